package batch

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

var small = Config{MaxSeqs: 4, MaxStepTokens: 32, Blocks: 16, BlockSize: 8, Step: time.Millisecond, PerToken: time.Millisecond}

func request(family uint64, prompt, output int) *Request {
	r := &Request{Prompt: prompt, Output: output}
	for i := range uint64((prompt + output) / small.BlockSize) {
		r.Hashes = append(r.Hashes, family<<16+i)
	}
	return r
}

func finish(e *Engine, requests ...*Request) (took time.Duration) {
	for _, r := range requests {
		e.Add(r)
	}
	for e.Busy() {
		took += e.Begin()
		e.End()
	}
	return took
}

func TestPrefillsCompeteAndTheCacheShortensThem(t *testing.T) {
	e := New(small, Observer{})
	if took := finish(e, request(1, 64, 1), request(2, 32, 1)); took != (3+96)*time.Millisecond {
		t.Errorf("two cold prompts took %v", took)
	}
	again := request(1, 64, 1)
	if took := finish(e, again); again.Cached != 56 || took != (1+8)*time.Millisecond {
		t.Errorf("a warm prompt took %v with %d cached", took, again.Cached)
	}
}

func TestTheTailOfTheOldestPromptIsEvictedFirst(t *testing.T) {
	e, old, recent := New(small, Observer{}), request(1, 64, 1), request(2, 32, 1)
	for _, r := range []*Request{old, recent, request(3, 56, 1)} {
		finish(e, r)
	}
	if a, b := e.Holds(old.Hashes), e.Holds(recent.Hashes); a != 5 || b != 4 {
		t.Errorf("holds %d blocks of the old prompt and %d of the recent one, want 5 and 4", a, b)
	}
}

func TestEveryRequestEndsAndNoBlockLeaks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		e := New(small, Observer{})
		var all []*Request
		aborted := map[*Request]bool{}
		for range rapid.IntRange(1, 30).Draw(t, "requests") {
			r := request(rapid.Uint64Range(1, 3).Draw(t, "family"), rapid.IntRange(1, 64).Draw(t, "prompt"), rapid.IntRange(1, 64).Draw(t, "output"))
			all = append(all, r)
			e.Add(r)
			e.Begin()
			if i := rapid.IntRange(0, 60).Draw(t, "abort"); i < len(all) {
				e.Abort(all[i])
				aborted[all[i]] = true
			}
			e.End()
		}
		finish(e)
		for _, r := range all {
			if !aborted[r] && r.Generated != r.Output {
				t.Fatalf("got %d of %d tokens", r.Generated, r.Output)
			}
		}
		if usage := e.Stats().Usage; usage != 0 {
			t.Fatalf("an idle engine uses %v of its memory", usage)
		}
	})
}
