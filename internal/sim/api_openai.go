package sim

import "io"

type completion struct {
	ID          string          `json:"id"`
	Object      string          `json:"object"`
	Created     int64           `json:"created"`
	Model       string          `json:"model"`
	Fingerprint string          `json:"system_fingerprint"`
	Choices     []choice        `json:"choices"`
	Usage       *usage          `json:"usage,omitempty"`
	Transfer    *transferParams `json:"kv_transfer_params,omitempty"`
}

type choice struct {
	Index        int     `json:"index"`
	Text         *string `json:"text,omitempty"`
	Message      *delta  `json:"message,omitempty"`
	Delta        *delta  `json:"delta,omitempty"`
	FinishReason *string `json:"finish_reason"`
}

type delta struct {
	Role    string `json:"role,omitempty"`
	Content string `json:"content"`
}

type usage struct {
	Prompt     int           `json:"prompt_tokens"`
	Total      int           `json:"total_tokens"`
	Completion int           `json:"completion_tokens"`
	Details    *cachedTokens `json:"prompt_tokens_details,omitempty"`
}

type cachedTokens struct {
	Cached int `json:"cached_tokens"`
}

func (g *generation) usage(output int) *usage {
	return &usage{Prompt: g.seq.Prompt, Total: g.seq.Prompt + output, Completion: output, Details: &cachedTokens{g.seq.Cached}}
}

// completionKind tells a chat's objects from a text completion's.
type completionKind struct{ idPrefix, whole, chunk string }

var (
	chatKind = completionKind{"chatcmpl-", "chat.completion", "chat.completion.chunk"}
	textKind = completionKind{"cmpl-", "text_completion", "text_completion"}
)

func (k completionKind) envelope(g *generation, object string) *completion {
	return &completion{ID: k.idPrefix + g.id, Object: object, Created: g.created, Model: g.Model, Fingerprint: fingerprint, Choices: []choice{}}
}

func (k completionKind) reply(g *generation, c choice) *completion {
	reply := k.envelope(g, k.whole)
	c.FinishReason = new(g.reason("length", "stop"))
	reply.Choices, reply.Usage, reply.Transfer = []choice{c}, g.usage(g.seq.Output), g.handoff
	return reply
}

func (k completionKind) send(g *generation, c choice, output int) {
	if output == g.seq.Output && g.Fault != faultCut {
		c.FinishReason = new(g.reason("length", "stop"))
	}
	chunk := k.envelope(g, k.chunk)
	chunk.Choices = []choice{c}
	if o := g.StreamOptions; o != nil && o.IncludeUsage && o.ContinuousUsage {
		chunk.Usage = g.usage(output)
	}
	g.send("", chunk)
}

func (k completionKind) finish(g *generation) {
	if g.StreamOptions != nil && g.StreamOptions.IncludeUsage {
		chunk := k.envelope(g, k.chunk)
		chunk.Usage = g.usage(g.seq.Output)
		g.send("", chunk)
	}
	_, _ = io.WriteString(g.w, "data: [DONE]\n\n")
}

type chatAPI struct{}

func (chatAPI) prompt(g *generation) ([]uint32, error) { return g.chatTokens() }

func (chatAPI) whole(g *generation) any {
	return chatKind.reply(g, choice{Message: &delta{Role: "assistant", Content: g.text()}})
}

func (chatAPI) open(g *generation) { chatKind.send(g, choice{Delta: &delta{Role: "assistant"}}, 0) }

func (chatAPI) token(g *generation, i int) {
	chatKind.send(g, choice{Delta: &delta{Content: g.word(i)}}, i+1)
}

func (chatAPI) finish(g *generation) { chatKind.finish(g) }

type completionAPI struct{}

func (completionAPI) prompt(g *generation) ([]uint32, error) {
	all, err := prompts("prompt", g.Prompt)
	if err != nil {
		return nil, err
	}
	if len(all) > 1 {
		return nil, badRequest("the simulated engine takes one prompt a request")
	}
	return all[0], nil
}

func (completionAPI) whole(g *generation) any { return textKind.reply(g, choice{Text: new(g.text())}) }

func (completionAPI) open(*generation) {}

func (completionAPI) token(g *generation, i int) { textKind.send(g, choice{Text: new(g.word(i))}, i+1) }

func (completionAPI) finish(g *generation) { textKind.finish(g) }
