package sim

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"time"
)

const defaultReply = "This reply is simulated. No model wrote it, and it is the same for every prompt."

// api is the form that one of the generating routes gives to a request and its reply.
type api interface {
	prompt(g *generation) ([]uint32, error)
	whole(g *generation) any
	// open is called with the first token, as vLLM sends nothing but headers before that.
	open(g *generation)
	token(g *generation, i int)
	finish(g *generation)
}

// generation is one request to a generating route.
type generation struct {
	request
	server  *server
	w       http.ResponseWriter
	id      string
	created int64
	seq     *sequence
	// limited is true when the client's limit ends the reply.
	limited bool
	// The Responses API keeps the transcript under responseID.
	responseID, transcript string
	// handoff is what a prefill engine tells of the cache that it holds.
	handoff *transferParams
	events  int
}

func (s *server) generation(form api) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		g := &generation{server: s, w: w, id: cmp.Or(r.Header.Get("X-Request-Id"), rand.Text()), created: time.Now().Unix()}
		if err := s.readJSON(r, &g.request); err != nil {
			return err
		}
		g.Fault = cmp.Or(g.Fault, s.faults.of(s.requests.Add(1)))
		if err := g.prepare(form); err != nil {
			return err
		}
		if err := s.inject(r.Context(), g.Fault); err != nil {
			return err
		}
		if err := s.receiveCache(r.Context(), g); err != nil {
			return err
		}
		return g.run(r.Context(), form)
	}
}

func (g *generation) prepare(form api) error {
	s := g.server
	adapter, err := s.adapterOf(g.Model)
	if err != nil {
		return err
	}
	g.Model = cmp.Or(g.Model, s.names[0])
	output := cmp.Or(s.replyTokens, len(s.words))
	switch limit := g.limit(); {
	case g.StreamOptions != nil && !g.Stream:
		return badRequest("Stream options can only be defined when `stream=True`.")
	case limit == nil:
	case *limit < max(1, g.MinTokens):
		return badRequest("max_tokens must be at least 1, and at least min_tokens")
	case s.replyTokens == 0 || *limit <= output:
		output, g.limited = *limit, true
	}
	tokens, err := form.prompt(g)
	if err != nil {
		return err
	}
	if g.seq, err = s.newSequence(tokens, output, adapter, g.CacheSalt); err != nil {
		return err
	}
	return s.checkSplit(g)
}

func (g *generation) run(ctx context.Context, form api) error {
	s := g.server
	if g.Fault == faultCut {
		g.seq.Output = (g.seq.Output + 1) / 2
	}
	var progress func(from, to int)
	if g.Stream {
		g.w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
		g.flush()
		g.seq.eager, progress = true, func(from, to int) { g.stream(form, from, to) }
	}
	if !s.loop.generate(ctx, g.seq, progress) || s.sendCache(ctx, g) != nil || g.Fault == faultCut {
		s.aborted.Add(1)
		panic(http.ErrAbortHandler)
	}
	s.finished.Add(1)
	if !g.Stream {
		return writeJSON(g.w, form.whole(g))
	}
	form.finish(g)
	return nil
}

func (g *generation) stream(form api, from, to int) {
	if from == 0 {
		form.open(g)
	}
	for i := from; i < to; i++ {
		form.token(g, i)
	}
	g.flush()
}

// A write fails only when the client has left, which the request's context tells.
func (g *generation) flush() { _ = http.NewResponseController(g.w).Flush() }

func (g *generation) send(event string, data any) {
	if event != "" {
		_, _ = io.WriteString(g.w, "event: "+event+"\n")
	}
	_, _ = io.WriteString(g.w, "data: ")
	_ = json.NewEncoder(g.w).Encode(data)
	_, _ = io.WriteString(g.w, "\n")
	g.events++
}

// word is the ith output token. The first one names the adapter, so that its use shows.
func (g *generation) word(i int) string {
	word := g.server.words[i%len(g.server.words)]
	switch {
	case i > 0:
		return " " + word
	case g.seq.adapter != "":
		return "[" + g.seq.adapter + "] " + word
	}
	return word
}

func (g *generation) text() string {
	var text strings.Builder
	for i := range g.seq.Output {
		text.WriteString(g.word(i))
	}
	return text.String()
}

func (g *generation) reason(limited, ended string) string {
	if g.limited {
		return limited
	}
	return ended
}
