// Package meter reads what an engine says it has used out of its replies, streamed or not.
package meter

import "recua.dev/recua/internal/gateway/rawjson"

// Dialect is the API that a reply belongs to.
type Dialect int

// The dialects.
const (
	// OpenAI covers chat and text completions, embeddings, rerank and audio.
	OpenAI Dialect = iota
	// Responses is OpenAI's Responses API.
	Responses
	// Messages is Anthropic's Messages API.
	Messages
)

// Usage counts the tokens of one request. Cached is the part of Input that came from the cache.
type Usage struct {
	Input, Cached, Output int64
	// HasInput, HasCached and HasOutput say which counts the engine gave.
	HasInput, HasCached, HasOutput bool
}

// tally keeps the last value of each count, since a stream may spread them over events or repeat them as they grow.
type tally struct {
	input, total, cached, output, cacheRead, cacheWritten count

	object, details rawjson.Object
}

type count struct {
	n     int64
	known bool
}

func (c *count) set(raw []byte) {
	if n, ok := rawjson.Count(raw); ok {
		*c = count{n, true}
	}
}

func (t *tally) reset() {
	t.object.Reset()
	t.details.Reset()
	*t = tally{object: t.object, details: t.details}
}

// add takes in a raw usage object of any dialect, and says whether it was one.
func (t *tally) add(usage []byte) bool {
	if rawjson.Absent(usage) || t.object.Scan(usage) != nil {
		return false
	}
	for i := range t.object.Len() {
		value := t.object.Value(i)
		switch string(t.object.Key(i)) {
		case "prompt_tokens", "input_tokens":
			t.input.set(value)
		case "completion_tokens", "output_tokens":
			t.output.set(value)
		case "total_tokens":
			t.total.set(value)
		case "cache_read_input_tokens":
			t.cacheRead.set(value)
		case "cache_creation_input_tokens":
			t.cacheWritten.set(value)
		case "prompt_tokens_details", "input_tokens_details":
			if !rawjson.Absent(value) && t.details.Scan(value) == nil {
				t.cached.set(t.details.Get("cached_tokens"))
			}
		}
	}
	return true
}

func (t *tally) usage() Usage {
	u := Usage{
		Input: t.input.n, Cached: t.cached.n, Output: t.output.n,
		HasInput: t.input.known, HasCached: t.cached.known, HasOutput: t.output.known,
	}
	switch {
	case !t.input.known && t.total.known: // Rerank may give the total alone.
		u.Input, u.HasInput = max(t.total.n-t.output.n, 0), true
	case !t.cached.known: // The Messages API leaves the cache's share out of input_tokens.
		u.Input += t.cacheRead.n + t.cacheWritten.n
		u.Cached, u.HasCached = t.cacheRead.n, t.cacheRead.known
	}
	u.Cached = min(u.Cached, u.Input)
	return u
}

// Body meters a reply that is one JSON object. Only a top-level usage counts, so that a caller cannot set the bill
// through a field that the reply echoes. Reset it before each use.
type Body struct {
	finder rawjson.Finder
	tally  tally
}

// Reset prepares for another reply.
func (b *Body) Reset() {
	b.finder.Reset(`"usage"`)
	b.tally.reset()
}

// Feed takes the next piece of the reply.
func (b *Body) Feed(piece []byte) { b.finder.Feed(piece) }

// Usage returns what the reply has reported so far.
func (b *Body) Usage() Usage {
	b.tally.add(b.finder.Value())
	return b.tally.usage()
}
