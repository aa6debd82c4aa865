package follow

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/tidwall/sjson"

	"recua.dev/recua/internal/kvevents"
	"recua.dev/recua/internal/routing"
)

// tokenizerRest is for how long requests do without tokens after a call for them has failed.
const tokenizerRest = 5 * time.Second

// errUnsuited means that this one request has no tokens to match: it is bad, a batch, or has media.
var errUnsuited = errors.New("the request cannot be matched by its tokens")

type tokenizerState struct {
	problem string
	until   time.Time
}

// Query is a request as its client sent it.
type Query struct {
	// Path is the route, such as /v1/chat/completions.
	Path          string
	Body          []byte
	Adapter, Salt string
}

// Exact asks an engine for the request's tokens, and looks them up in every mirror. It returns nil, for the estimate to
// be used, outside precise mode and on any failure.
func (e *Engines) Exact(ctx context.Context, q Query) routing.Exact {
	if e.precise.Load() == 0 || q.Path != "/v1/chat/completions" && q.Path != "/v1/completions" {
		return nil
	}
	e.mu.Lock()
	all, resting := e.all, time.Now().Before(e.tokenizer.until)
	e.mu.Unlock()
	if resting || len(all) == 0 {
		return nil
	}
	asked := all[int(e.turn.Add(1))%len(all)]
	tokens, err := asked.tokenize(ctx, q)
	if ctx.Err() != nil || errors.Is(err, errUnsuited) {
		return nil
	}
	if e.recordTokenizer(asked.Name, err); err != nil {
		return nil
	}
	prompt := &kvevents.Prompt{Tokens: tokens, Adapter: q.Adapter, Salt: q.Salt}
	found := matches{tokens: len(tokens), cached: make(map[string]int, len(all))}
	for _, f := range all {
		if f.mirror == nil {
			continue
		}
		if cached, known := f.mirror.Cached(prompt); known {
			found.cached[f.Name] = cached
		}
	}
	return found
}

func (e *Engines) recordTokenizer(replica string, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.tokenizer = tokenizerState{}
	if err != nil {
		e.tokenizer = tokenizerState{fmt.Sprintf("tokens from replica %s: %v", replica, err), time.Now().Add(tokenizerRest)}
	}
}

type matches struct {
	tokens int
	cached map[string]int
}

func (m matches) Tokens() int { return m.tokens }

func (m matches) Cached(endpoint string) (int, bool) {
	cached, known := m.cached[endpoint]
	return cached, known
}

// tokenize prefers vLLM's render route, which treats the body exactly as inference will.
func (f *followed) tokenize(ctx context.Context, q Query) ([]uint32, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// Tokens are the base model's, and not every engine holds every adapter.
	body, err := sjson.SetBytes(q.Body, "model", f.ModelName)
	if err != nil {
		return nil, errUnsuited
	}
	path := q.Path + "/render"
	if f.noRender.Load() {
		path = "/tokenize"
	}
	status, reply, err := f.Fetch(ctx, http.MethodPost, path, body)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", path, err)
	case notServed(status) && path != "/tokenize":
		f.noRender.Store(true)
		return f.tokenize(ctx, q)
	case status == http.StatusBadRequest || status == http.StatusUnprocessableEntity:
		return nil, errUnsuited
	case status != http.StatusOK:
		return nil, fmt.Errorf("%s answered %d", path, status)
	}
	return parseTokens(reply)
}

// notServed includes 403, which is how vLLM answers on a route that its flags have not turned on.
func notServed(status int) bool {
	return status == http.StatusNotFound || status == http.StatusMethodNotAllowed || status == http.StatusNotImplemented || status == http.StatusForbidden
}

type rendered struct {
	TokenIDs []uint32 `json:"token_ids"`
	Tokens   []uint32 `json:"tokens"`
	Features *struct {
		Hashes map[string]json.RawMessage `json:"mm_hashes"`
	} `json:"features"`
}

func parseTokens(reply []byte) ([]uint32, error) {
	all := make([]rendered, 1)
	var into any = &all[0]
	if bytes.HasPrefix(reply, []byte("[")) {
		into = &all
	}
	if err := json.Unmarshal(reply, into); err != nil {
		return nil, fmt.Errorf("reading the reply: %w", err)
	}
	// Every image is the same placeholder tokens, while the estimate hashes the image itself.
	if len(all) != 1 || all[0].Features != nil && len(all[0].Features.Hashes) > 0 {
		return nil, errUnsuited
	}
	tokens := append(all[0].TokenIDs, all[0].Tokens...)
	if len(tokens) == 0 {
		return nil, errors.New("the reply has no tokens")
	}
	return tokens, nil
}
