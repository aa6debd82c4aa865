package sim

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"strings"
	"sync"
)

// keptResponses is how many responses can be followed up or fetched.
const keptResponses = 1024

type response struct {
	ID          string          `json:"id"`
	Object      string          `json:"object"`
	CreatedAt   int64           `json:"created_at"`
	Model       string          `json:"model"`
	Fingerprint string          `json:"system_fingerprint"`
	Status      string          `json:"status"`
	Previous    string          `json:"previous_response_id,omitempty"`
	Output      []outputItem    `json:"output"`
	Usage       *responseUsage  `json:"usage"`
	Transfer    *transferParams `json:"kv_transfer_params,omitempty"`

	transcript string
}

type outputItem struct {
	ID      string      `json:"id"`
	Type    string      `json:"type"`
	Role    string      `json:"role"`
	Status  string      `json:"status"`
	Content []textBlock `json:"content"`
}

type textBlock struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

type responseUsage struct {
	Input   int          `json:"input_tokens"`
	Details cachedTokens `json:"input_tokens_details"`
	Output  int          `json:"output_tokens"`
	Total   int          `json:"total_tokens"`
}

type responseEvent struct {
	Type         string      `json:"type"`
	Sequence     int         `json:"sequence_number"`
	Response     *response   `json:"response,omitempty"`
	Item         *outputItem `json:"item,omitempty"`
	ItemID       string      `json:"item_id,omitempty"`
	OutputIndex  int         `json:"output_index"`
	ContentIndex int         `json:"content_index"`
	Part         *textBlock  `json:"part,omitempty"`
	Delta        string      `json:"delta,omitempty"`
	Text         string      `json:"text,omitempty"`
}

type responseStore struct {
	mu    sync.Mutex
	byID  map[string]*response
	order []string
}

func (s *responseStore) put(r *response) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byID == nil {
		s.byID = map[string]*response{}
	}
	s.byID[r.ID], s.order = r, append(s.order, r.ID)
	if len(s.order) > keptResponses {
		delete(s.byID, s.order[0])
		s.order = s.order[1:]
	}
}

func (s *responseStore) get(id string) (*response, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.byID[id]; r != nil {
		return r, nil
	}
	return nil, refusal(http.StatusNotFound, "Response with id '%s' not found.", id)
}

func (s *server) storedResponse(w http.ResponseWriter, r *http.Request) error {
	stored, err := s.responses.get(r.PathValue("id"))
	if err != nil {
		return err
	}
	return writeJSON(w, stored)
}

type responsesAPI struct{}

func (responsesAPI) prompt(g *generation) ([]uint32, error) {
	messages := []message{{Role: "user"}}
	if json.Unmarshal(g.Input, (*string)(&messages[0].Content)) != nil && json.Unmarshal(g.Input, &messages) != nil {
		return nil, badRequest("input must be text or a list of messages")
	}
	if g.PreviousResponseID != "" {
		previous, err := g.server.responses.get(g.PreviousResponseID)
		if err != nil {
			return nil, err
		}
		g.transcript = previous.transcript
	}
	g.responseID = "resp_" + strings.ToLower(rand.Text())
	g.transcript = g.template(g.transcript, messages)
	return encode(g.transcript), nil
}

func (g *generation) response(status string) *response {
	return &response{ID: g.responseID, Object: "response", CreatedAt: g.created, Model: g.Model, Fingerprint: fingerprint,
		Status: status, Previous: g.PreviousResponseID, Output: []outputItem{}}
}

func (g *generation) item(status string) *outputItem {
	return &outputItem{ID: "msg_" + g.id, Type: "message", Role: "assistant", Status: status, Content: []textBlock{}}
}

func (g *generation) completedResponse() *response {
	r, item, seq := g.response("completed"), g.item("completed"), g.seq
	item.Content = []textBlock{{Type: "output_text", Text: g.text()}}
	r.Output, r.Transfer, r.transcript = []outputItem{*item}, g.handoff, g.transcript+g.text()+"\n"
	r.Usage = &responseUsage{Input: seq.Prompt, Details: cachedTokens{seq.Cached}, Output: seq.Output, Total: seq.Prompt + seq.Output}
	if g.Store == nil || *g.Store {
		g.server.responses.put(r)
	}
	return r
}

func (responsesAPI) send(g *generation, kind string, event responseEvent) {
	event.Type, event.Sequence = "response."+kind, g.events
	if event.Response == nil && event.Item == nil {
		event.ItemID = "msg_" + g.id
	}
	g.send(event.Type, event)
}

func (responsesAPI) whole(g *generation) any { return g.completedResponse() }

func (a responsesAPI) open(g *generation) {
	a.send(g, "created", responseEvent{Response: g.response("in_progress")})
	a.send(g, "in_progress", responseEvent{Response: g.response("in_progress")})
	a.send(g, "output_item.added", responseEvent{Item: g.item("in_progress")})
	a.send(g, "content_part.added", responseEvent{Part: &textBlock{Type: "output_text"}})
}

func (a responsesAPI) token(g *generation, i int) {
	a.send(g, "output_text.delta", responseEvent{Delta: g.word(i)})
}

func (a responsesAPI) finish(g *generation) {
	r := g.completedResponse()
	part := &r.Output[0].Content[0]
	a.send(g, "output_text.done", responseEvent{Text: part.Text})
	a.send(g, "content_part.done", responseEvent{Part: part})
	a.send(g, "output_item.done", responseEvent{Item: &r.Output[0]})
	a.send(g, "completed", responseEvent{Response: r})
}
