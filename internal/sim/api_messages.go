package sim

type anthropicMessage struct {
	ID          string          `json:"id"`
	Type        string          `json:"type"`
	Role        string          `json:"role"`
	Model       string          `json:"model"`
	Fingerprint string          `json:"system_fingerprint"`
	Content     []textBlock     `json:"content"`
	StopReason  *string         `json:"stop_reason"`
	Usage       *anthropicUsage `json:"usage"`
	Transfer    *transferParams `json:"kv_transfer_params,omitempty"`
}

// anthropicUsage leaves the cached tokens out of the input.
type anthropicUsage struct {
	Input  int `json:"input_tokens,omitempty"`
	Cached int `json:"cache_read_input_tokens,omitempty"`
	Output int `json:"output_tokens"`
}

type anthropicDelta struct {
	Type       string `json:"type,omitempty"`
	Text       string `json:"text,omitempty"`
	StopReason string `json:"stop_reason,omitempty"`
}

type anthropicEvent struct {
	Type    string            `json:"type"`
	Message *anthropicMessage `json:"message,omitempty"`
	Index   *int              `json:"index,omitempty"`
	Block   *textBlock        `json:"content_block,omitempty"`
	Delta   *anthropicDelta   `json:"delta,omitempty"`
	Usage   *anthropicUsage   `json:"usage,omitempty"`
}

type messagesAPI struct{}

func (messagesAPI) prompt(g *generation) ([]uint32, error) {
	if g.MaxTokens == nil {
		return nil, badRequest("max_tokens is required")
	}
	return g.chatTokens()
}

func (messagesAPI) message(g *generation) *anthropicMessage {
	return &anthropicMessage{ID: "msg_" + g.id, Type: "message", Role: "assistant", Model: g.Model, Fingerprint: fingerprint,
		Content: []textBlock{}, Usage: &anthropicUsage{Input: g.seq.Prompt - g.seq.Cached, Cached: g.seq.Cached}}
}

func (a messagesAPI) whole(g *generation) any {
	m := a.message(g)
	m.Content, m.StopReason = []textBlock{{Type: "text", Text: g.text()}}, new(g.reason("max_tokens", "end_turn"))
	m.Usage.Output, m.Transfer = g.seq.Output, g.handoff
	return m
}

func (messagesAPI) send(g *generation, event anthropicEvent) { g.send(event.Type, event) }

func (a messagesAPI) open(g *generation) {
	a.send(g, anthropicEvent{Type: "message_start", Message: a.message(g)})
	a.send(g, anthropicEvent{Type: "content_block_start", Index: new(0), Block: &textBlock{Type: "text"}})
}

func (a messagesAPI) token(g *generation, i int) {
	a.send(g, anthropicEvent{Type: "content_block_delta", Index: new(0), Delta: &anthropicDelta{Type: "text_delta", Text: g.word(i)}})
}

func (a messagesAPI) finish(g *generation) {
	a.send(g, anthropicEvent{Type: "content_block_stop", Index: new(0)})
	a.send(g, anthropicEvent{Type: "message_delta", Delta: &anthropicDelta{StopReason: g.reason("max_tokens", "end_turn")},
		Usage: &anthropicUsage{Output: g.seq.Output}})
	a.send(g, anthropicEvent{Type: "message_stop"})
}
