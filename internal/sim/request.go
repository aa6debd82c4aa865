package sim

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"
)

// bytesPerToken is the whole tokenizer: a token's id is its bytes.
const bytesPerToken = 4

// request holds the fields of all the APIs, which barely overlap.
type request struct {
	Model         string `json:"model"`
	Stream        bool   `json:"stream"`
	StreamOptions *struct {
		IncludeUsage    bool `json:"include_usage"`
		ContinuousUsage bool `json:"continuous_usage_stats"`
	} `json:"stream_options"`
	MaxTokens           *int `json:"max_tokens"`
	MaxCompletionTokens *int `json:"max_completion_tokens"`
	MaxOutputTokens     *int `json:"max_output_tokens"`
	MinTokens           int  `json:"min_tokens"`

	Tools              json.RawMessage `json:"tools"`
	System             content         `json:"system"`
	Instructions       string          `json:"instructions"`
	Messages           []message       `json:"messages"`
	Prompt             json.RawMessage `json:"prompt"`
	Input              json.RawMessage `json:"input"`
	CacheSalt          string          `json:"cache_salt"`
	PreviousResponseID string          `json:"previous_response_id"`
	Store              *bool           `json:"store"`

	Transfer *transferParams `json:"kv_transfer_params"`
	bootstrap
	Fault string `json:"sim_fault"`
}

type message struct {
	Role    string  `json:"role"`
	Content content `json:"content"`
}

// content is a string, or the text of a list of parts.
type content string

func (c *content) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return json.Unmarshal(data, (*string)(c))
	}
	var parts []struct {
		Text string `json:"text"`
	}
	err := json.Unmarshal(data, &parts)
	for _, part := range parts {
		*c += content(part.Text)
	}
	return err
}

func (r *request) limit() *int { return cmp.Or(r.MaxCompletionTokens, r.MaxOutputTokens, r.MaxTokens) }

// template prints a conversation after its history, with the tools as they were sent.
func (r *request) template(history string, messages []message) string {
	var text strings.Builder
	turn := func(role, body string) {
		if body != "" {
			text.WriteString("<|" + role + "|>")
			text.WriteString(body)
			text.WriteByte('\n')
		}
	}
	text.WriteString(history)
	turn("tools", string(r.Tools))
	turn("system", string(r.System)+r.Instructions)
	for _, m := range messages {
		turn(m.Role, string(m.Content))
	}
	text.WriteString("<|assistant|>")
	return text.String()
}

func (r *request) chatTokens() ([]uint32, error) {
	if len(r.Messages) == 0 {
		return nil, badRequest("messages must hold at least one message")
	}
	return encode(r.template("", r.Messages)), nil
}

// prompts reads a string, a list of token ids, or a list of either.
func prompts(field string, raw json.RawMessage) ([][]uint32, error) {
	one := func(raw json.RawMessage) []uint32 {
		var text string
		if json.Unmarshal(raw, &text) == nil {
			return encode(text)
		}
		var ids []uint32
		if json.Unmarshal(raw, &ids) != nil {
			return nil
		}
		return ids
	}
	if tokens := one(raw); len(tokens) > 0 {
		return [][]uint32{tokens}, nil
	}
	var items []json.RawMessage
	_ = json.Unmarshal(raw, &items)
	var all [][]uint32
	for _, item := range items {
		all = append(all, one(item))
	}
	if len(all) == 0 || slices.ContainsFunc(all, func(tokens []uint32) bool { return len(tokens) == 0 }) {
		return nil, badRequest("%s must be text, token ids or a list of either, and not empty", field)
	}
	return all, nil
}

func encode(text string) []uint32 {
	tokens := make([]uint32, (len(text)+bytesPerToken-1)/bytesPerToken)
	for i := range len(text) {
		tokens[i/bytesPerToken] = tokens[i/bytesPerToken]<<8 | uint32(text[i])
	}
	return tokens
}

func hashTokens(tokens []uint32, seed uint64) uint64 {
	var room [256]byte
	data := room[:0]
	for _, token := range tokens {
		data = binary.LittleEndian.AppendUint32(data, token)
	}
	return xxh3.HashSeed(data, seed)
}

// newSequence refuses what the engine has no room for.
func (s *server) newSequence(tokens []uint32, output int, adapter, salt string) (*sequence, error) {
	if output > s.maxModelLen-len(tokens) {
		return nil, badRequest("This model's maximum context length is %d tokens, and the request needs %d for its prompt and %d for its output.",
			s.maxModelLen, len(tokens), output)
	}
	seq := &sequence{tokens: tokens, adapter: adapter, salt: salt}
	seq.Prompt, seq.Output = len(tokens), output
	hash, size := xxh3.HashString(adapter+"\x00"+salt), s.engine.BlockSize
	for ; len(tokens) >= size && !s.noPrefixCache; tokens = tokens[size:] {
		hash = hashTokens(tokens[:size], hash)
		seq.Hashes = append(seq.Hashes, hash)
	}
	return seq, nil
}

// tokensOf reads the body of a chat or a text completion.
func (s *server) tokensOf(r *http.Request) ([][]uint32, error) {
	var req request
	if err := s.readJSON(r, &req); err != nil {
		return nil, err
	}
	if _, err := s.adapterOf(req.Model); err != nil {
		return nil, err
	}
	if req.Prompt != nil {
		return prompts("prompt", req.Prompt)
	}
	tokens, err := req.chatTokens()
	return [][]uint32{tokens}, err
}

func (s *server) tokenize(w http.ResponseWriter, r *http.Request) error {
	all, err := s.tokensOf(r)
	if err != nil {
		return err
	}
	return writeJSON(w, struct {
		Count       int      `json:"count"`
		MaxModelLen int      `json:"max_model_len"`
		Tokens      []uint32 `json:"tokens"`
	}{len(all[0]), s.maxModelLen, all[0]})
}

func (s *server) render(w http.ResponseWriter, r *http.Request) error {
	all, err := s.tokensOf(r)
	if err != nil {
		return err
	}
	rendered := make([]struct {
		TokenIDs []uint32 `json:"token_ids"`
	}, len(all))
	for i, tokens := range all {
		rendered[i].TokenIDs = tokens
	}
	if strings.Contains(r.URL.Path, "/chat/") {
		return writeJSON(w, rendered[0])
	}
	return writeJSON(w, rendered)
}

func (s *server) countTokens(w http.ResponseWriter, r *http.Request) error {
	all, err := s.tokensOf(r)
	if err != nil {
		return err
	}
	return writeJSON(w, map[string]int{"input_tokens": len(all[0])})
}
