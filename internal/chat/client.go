// Package chat is the streaming client behind recua chat and recua bench.
package chat

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/tidwall/gjson"
)

// maxEvent bounds one event of a stream, and the body of an error.
const maxEvent = 1 << 20

// Client sends chat requests to one base URL, which ends in /v1.
type Client struct {
	HTTP     *http.Client
	URL, Key string
}

// Message is one turn of a conversation.
type Message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// Request asks for the next turn.
type Request struct {
	Model       string    `json:"model"`
	Messages    []Message `json:"messages"`
	MaxTokens   int       `json:"max_tokens,omitempty"`
	Temperature *float64  `json:"temperature,omitempty"`
	// IgnoreEOS has the engines that know it write MaxTokens in full.
	IgnoreEOS bool `json:"ignore_eos,omitempty"`
}

// Delta is one piece of an answer.
type Delta struct {
	Content   string `json:"content"`
	Reasoning string `json:"reasoning"`
	// ReasoningContent is what some engines call Reasoning. Stream moves it there.
	ReasoningContent string `json:"reasoning_content"`
}

// Result describes a whole answer.
type Result struct {
	Replica      string
	FinishReason string
	// OutputTokens is the engine's count, or else the number of pieces.
	InputTokens, CachedTokens, OutputTokens int
	// FirstToken and LastToken are counted from the start of the request.
	FirstToken, LastToken time.Duration
}

// PerToken is the mean time between two tokens, or 0 when there were fewer.
func (r Result) PerToken() time.Duration {
	if r.OutputTokens < 2 {
		return 0
	}
	return (r.LastToken - r.FirstToken) / time.Duration(r.OutputTokens-1)
}

// Refusal is an answer other than 200.
type Refusal struct {
	Status  int
	Message string
}

func (r *Refusal) Error() string { return fmt.Sprintf("%s (HTTP %d)", r.Message, r.Status) }

// Stream sends a request, and hands each piece of the answer to emit as it arrives.
func (c Client) Stream(ctx context.Context, request Request, emit func(Delta)) (Result, error) {
	body, err := json.Marshal(struct {
		Request
		Stream  bool            `json:"stream"`
		Options json.RawMessage `json:"stream_options"`
	}{request, true, json.RawMessage(`{"include_usage":true}`)})
	if err != nil {
		return Result{}, err
	}
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, c.URL+"/chat/completions", bytes.NewReader(body))
	if err != nil {
		return Result{}, err
	}
	post.Header.Set("Content-Type", "application/json")
	if c.Key != "" {
		post.Header.Set("Authorization", "Bearer "+c.Key)
	}
	start := time.Now()
	response, err := c.HTTP.Do(post)
	if err != nil {
		return Result{}, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return Result{}, RefusalOf(response)
	}
	result, err := readStream(response.Body, start, emit)
	result.Replica = response.Header.Get("X-Recua-Replica")
	return result, err
}

// RefusalOf reads an error in OpenAI's form, or in any other.
func RefusalOf(response *http.Response) *Refusal {
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxEvent))
	return &Refusal{Status: response.StatusCode, Message: cmp.Or(errorMessage(body), http.StatusText(response.StatusCode))}
}

func errorMessage(body []byte) string {
	for _, message := range gjson.GetManyBytes(body, "error.message", "error", "message", "detail") {
		if message.Type == gjson.String {
			return message.Str
		}
	}
	return fmt.Sprintf("%.300s", bytes.TrimSpace(body))
}

type chunk struct {
	Choices []struct {
		Delta        Delta  `json:"delta"`
		FinishReason string `json:"finish_reason"`
	} `json:"choices"`
	Usage *struct {
		Input   int `json:"prompt_tokens"`
		Output  int `json:"completion_tokens"`
		Details struct {
			Cached int `json:"cached_tokens"`
		} `json:"prompt_tokens_details"`
	} `json:"usage"`
	Error *json.RawMessage `json:"error"`
}

func readStream(body io.Reader, start time.Time, emit func(Delta)) (result Result, err error) {
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, maxEvent)
	done := false
	for lines.Scan() {
		data, isData := bytes.CutPrefix(lines.Bytes(), []byte("data:"))
		data = bytes.TrimSpace(data)
		if done = done || string(data) == "[DONE]"; done || !isData || len(data) == 0 {
			continue
		}
		var c chunk
		if err := json.Unmarshal(data, &c); err != nil {
			return result, fmt.Errorf("the engine sent an event that is not a chat chunk: %w", err)
		}
		if c.Error != nil {
			return result, fmt.Errorf("the answer broke off: %s", errorMessage(data))
		}
		result.add(c, time.Since(start), emit)
	}
	if err := lines.Err(); err != nil {
		return result, fmt.Errorf("the answer broke off: %w", err)
	}
	if !done && result.FinishReason == "" {
		return result, errors.New("the answer broke off: the stream has no end")
	}
	return result, nil
}

func (r *Result) add(c chunk, elapsed time.Duration, emit func(Delta)) {
	for _, choice := range c.Choices {
		r.FinishReason = cmp.Or(choice.FinishReason, r.FinishReason)
		delta := Delta{Content: choice.Delta.Content, Reasoning: cmp.Or(choice.Delta.Reasoning, choice.Delta.ReasoningContent)}
		if delta != (Delta{}) {
			r.FirstToken, r.LastToken = cmp.Or(r.FirstToken, elapsed), elapsed
			r.OutputTokens++
			emit(delta)
		}
	}
	if c.Usage != nil {
		r.InputTokens, r.CachedTokens, r.OutputTokens = c.Usage.Input, c.Usage.Details.Cached, c.Usage.Output
	}
}
