package gateway

import (
	"bytes"
	"cmp"
	"slices"
	"unicode/utf8"

	"recua.dev/recua/internal/access"
	"recua.dev/recua/internal/gateway/meter"
	"recua.dev/recua/internal/gateway/rawjson"
	"recua.dev/recua/internal/routing/follow"
)

// The fields that the gateway edits.
var (
	fieldModel            = rawjson.NewField("model")
	fieldStream           = rawjson.NewField("stream")
	fieldStreamOptions    = rawjson.NewField("stream_options")
	fieldIncludeUsage     = rawjson.NewField("include_usage")
	fieldCacheSalt        = rawjson.NewField("cache_salt")
	fieldCachePrompt      = rawjson.NewField("cache_prompt")
	fieldPreviousResponse = rawjson.NewField("previous_response_id")
	fieldStore            = rawjson.NewField("store")
	fieldMaxTokens        = rawjson.NewField("max_tokens")
	fieldMaxCompletion    = rawjson.NewField("max_completion_tokens")
	fieldMaxOutput        = rawjson.NewField("max_output_tokens")
	fieldMinTokens        = rawjson.NewField("min_tokens")
	fieldLoRA             = rawjson.NewField("lora")
	fieldTransfer         = rawjson.NewField("kv_transfer_params")
	fieldBootstrapHost    = rawjson.NewField("bootstrap_host")
	fieldBootstrapPort    = rawjson.NewField("bootstrap_port")
	fieldBootstrapRoom    = rawjson.NewField("bootstrap_room")
)

// stripped are never taken from a client. They name hosts for an engine to dial, an adapter other than the one
// that was checked, or the id under which another caller's work is kept.
var stripped = []*rawjson.Field{
	fieldTransfer, fieldBootstrapHost, fieldBootstrapPort, fieldBootstrapRoom, fieldLoRA,
	rawjson.NewField("lora_path"), rawjson.NewField("request_id"), rawjson.NewField("rid"),
	rawjson.NewField("ec_transfer_params"), rawjson.NewField("disagg_prefill_dp_rank"),
}

// guarded are the fields that a check rests on. Parsers differ on which of two wins and on letter case, so a body that
// leaves room for doubt about one is refused.
var guarded = func() map[string]uint {
	bits := map[string]uint{"background": 0}
	for _, field := range append([]*rawjson.Field{
		fieldModel, fieldStream, fieldStreamOptions, fieldIncludeUsage, fieldCacheSalt, fieldPreviousResponse,
	}, stripped...) {
		bits[field.Name()] = uint(len(bits))
	}
	return bits
}()

var (
	jsonTrue     = []byte("true")
	jsonFalse    = []byte("false")
	jsonOne      = []byte("1")
	includeUsage = []byte(`{"include_usage":true}`)
)

const maxModelName = 1024

// asked is what a request asks for.
type asked struct {
	fields
	form      *form
	modelName string
	stream    bool
	// hideUsage is true when the gateway has asked for usage and the client has not.
	hideUsage bool
	maxOutput int64
	estimate  access.Tokens
	// salt is the one that the caller's policy sets.
	salt string
}

// fields are raw values in the body.
type fields struct {
	rawModel, rawStream, streamOptions, cacheSalt, previousResponse, background, choices []byte
	// promptParts are in the order in which a chat template prints them.
	promptParts [4][]byte
}

func (c *call) parseJSON() *failure {
	if err := c.object.Scan(c.body.data); err != nil {
		return invalid("invalid_json", "the body is not a valid JSON object: %v", err)
	}
	if f := refuseAmbiguous(&c.object); f != nil {
		return f
	}
	for i := range c.object.Len() {
		c.note(c.object.Key(i), c.object.Value(i))
	}
	name, ok := rawjson.String(c.rawModel)
	if !ok && !rawjson.Absent(c.rawModel) || len(name) > maxModelName {
		return invalid("invalid_field", `"model" must be a string of at most %d bytes`, maxModelName)
	}
	c.modelName = string(name)
	// Some engines read "yes" or 1 as true, and would then stream what the gateway had not asked usage for.
	if c.stream = bytes.Equal(c.rawStream, jsonTrue); !c.stream && !isFalse(c.rawStream) {
		return invalid("invalid_field", `"stream" must be true or false`)
	}
	if c.route.dialect == meter.Responses && !isFalse(c.background) {
		return invalid("unsupported_field", `"background" is not supported; stream the response, or wait for it`)
	}
	c.estimate = c.estimateTokens()
	if c.stream && c.route.generates && c.route.dialect == meter.OpenAI {
		return c.askForUsage()
	}
	return nil
}

func isFalse(raw []byte) bool { return rawjson.Absent(raw) || bytes.Equal(raw, jsonFalse) }

func (c *call) note(key, value []byte) {
	switch string(key) {
	case "model":
		c.rawModel = value
	case "stream":
		c.rawStream = value
	case "stream_options":
		c.streamOptions = value
	case "cache_salt":
		c.cacheSalt = value
	case "previous_response_id":
		c.previousResponse = value
	case "background":
		c.background = value
	case "n":
		c.choices = value
	case "max_tokens", "max_completion_tokens", "max_output_tokens":
		limit, _ := rawjson.Count(value)
		c.maxOutput = max(c.maxOutput, min(limit, 1<<24))
	case "tools":
		c.promptParts[0] = value
	case "system", "instructions", "query", "text_1":
		c.promptParts[1] = value
	case "messages", "documents", "text_2":
		c.promptParts[2] = value
	case "prompt", "input":
		c.promptParts[3] = value
	default:
		if i := slices.IndexFunc(stripped, func(f *rawjson.Field) bool { return f.Name() == string(key) }); i >= 0 {
			c.edits = append(c.edits, rawjson.Edit{Field: stripped[i]})
		}
	}
}

func refuseAmbiguous(object *rawjson.Object) *failure {
	var seen uint64
	for i := range object.Len() {
		key := object.Key(i)
		if bit, ok := guarded[string(key)]; ok {
			if seen&(1<<bit) != 0 {
				return invalid("duplicate_field", "the body has the field %q more than once; send it once", key)
			}
			seen |= 1 << bit
			continue
		}
		if !slices.ContainsFunc(key, mayFold) {
			continue
		}
		for name := range guarded {
			if bytes.EqualFold(key, []byte(name)) {
				return invalid("invalid_field", "the field %q must be spelt %q", key, name)
			}
		}
	}
	return nil
}

func mayFold(c byte) bool { return c >= 'A' && c <= 'Z' || c >= utf8.RuneSelf }

// askForUsage has the engine end the stream with its counts, and keeps the client's other options.
func (c *call) askForUsage() *failure {
	value := includeUsage
	switch {
	case bytes.Equal(c.streamOptions, includeUsage):
		return nil
	case !rawjson.Absent(c.streamOptions):
		var options rawjson.Object
		if options.Scan(c.streamOptions) != nil {
			return invalid("invalid_field", `"stream_options" must be an object`)
		}
		if f := refuseAmbiguous(&options); f != nil {
			return f
		}
		if bytes.Equal(options.Get(fieldIncludeUsage.Name()), jsonTrue) {
			return nil
		}
		value = bytes.Join(options.Splice(nil, []rawjson.Edit{{Field: fieldIncludeUsage, Value: jsonTrue}}), nil)
	}
	c.hideUsage, c.edits = true, append(c.edits, rawjson.Edit{Field: fieldStreamOptions, Value: value})
	return nil
}

const (
	bytesPerToken = 4
	// usualOutput is reserved for a request that sets no limit.
	usualOutput = 256
)

func (c *call) estimateTokens() access.Tokens {
	var estimate access.Tokens
	if c.route.free {
		return estimate
	}
	for _, part := range c.promptParts {
		estimate.Input += textTokens(part)
	}
	if c.route.generates {
		choices, _ := rawjson.Count(c.choices)
		estimate.Output = cmp.Or(c.maxOutput, usualOutput) * min(max(choices, 1), 1024)
	}
	return estimate
}

// textTokens estimates the tokens of raw JSON. An image or a sound in base64 costs far less than text of its size.
func textTokens(raw []byte) int64 {
	const block, encodedBlockCost = 4096, 4
	var tokens int64
	for ; len(raw) >= block; raw = raw[block:] {
		if raw[0] < utf8.RuneSelf && bytes.IndexByte(raw[:block], ' ') < 0 && bytes.IndexByte(raw[:block], ',') < 0 {
			tokens += encodedBlockCost
		} else {
			tokens += block / bytesPerToken
		}
	}
	return tokens + int64(len(raw)+bytesPerToken-1)/bytesPerToken
}

// describePrompt gives routing what it needs to find the replica that has the most of the prompt cached.
func (c *call) describePrompt() {
	salt := c.salt
	if salt == "" {
		salt = string(c.cacheSalt)
	}
	c.prompt.Reset(c.adapter, salt)
	for _, part := range c.promptParts {
		c.prompt.Add(part)
	}
	c.model.engines.Touch()
	c.placement.Exact = c.model.engines.Exact(c.r.Context(), follow.Query{Path: c.route.path, Body: c.body.data, Adapter: c.adapter, Salt: salt})
}
