// Package batch models an engine that batches continuously, after vLLM's scheduler: first come first served, chunked
// prefills that share each step with the decodes, an LRU cache of blocks, and preemption when memory runs out.
//
// It has no clock and no I/O. Its driver calls Begin, lets the returned time pass, and calls End.
package batch

import (
	"slices"
	"time"
)

// Config is an engine's size and speed.
type Config struct {
	// MaxSeqs bounds the running requests, and MaxStepTokens the tokens computed in one step.
	MaxSeqs, MaxStepTokens int
	// Blocks of BlockSize tokens are the memory.
	Blocks, BlockSize int
	// Step is the cost of any step: reading the weights. PerToken is added for each token computed, and PerContext for
	// each token of context read.
	Step, PerToken, PerContext time.Duration
	// AttentionParity is the context at which a prompt token costs twice PerToken. 0 leaves attention out.
	AttentionParity int
}

// Request is one sequence. Its prompt and output together must fit in the memory.
type Request struct {
	// Hashes name its whole blocks, each with all that precedes it. They may go on into the output, or stop early.
	Hashes         []uint64
	Prompt, Output int
	// Transferred means that another engine computed the prompt.
	Transferred bool
	// Owner is the driver's own.
	Owner any

	// Cached counts the prompt tokens that were not computed, and Generated the output so far.
	Cached, Generated int

	shared            []*block
	private           int
	computed, planned int
	admitted          bool
}

// Done says whether all the output is there.
func (r *Request) Done() bool { return r.Generated >= r.Output }

// Observer hears of what an engine does. Any field may be nil, and none may call the engine.
type Observer struct {
	// Token follows each output token.
	Token func(r *Request)
	// Stored says that r.Hashes[from:to] entered the cache.
	Stored func(r *Request, from, to int)
	// Evicted says that blocks left the cache. The slice is used again.
	Evicted func(hashes []uint64)
}

// Stats are an engine's gauges and counters.
type Stats struct {
	Running, Waiting int
	// Usage is the share of the memory that running requests hold.
	Usage                                       float64
	PromptTokens, CachedTokens, GeneratedTokens int64
	Preemptions                                 int64
}

// Engine is one simulated engine. It is not safe for concurrent use.
type Engine struct {
	config           Config
	observer         Observer
	cache            *cache
	running, waiting []*Request
	stats            Stats
}

// New returns an idle engine with an empty cache.
func New(config Config, observer Observer) *Engine {
	return &Engine{config: config, observer: observer, cache: newCache(config.Blocks)}
}

// Add queues a request.
func (e *Engine) Add(r *Request) { e.waiting = append(e.waiting, r) }

// Abort drops a request, if the engine still has it.
func (e *Engine) Abort(r *Request) {
	is := func(other *Request) bool { return other == r }
	e.running, e.waiting = slices.DeleteFunc(e.running, is), slices.DeleteFunc(e.waiting, is)
	e.free(r)
}

// Busy says whether there is a step to take.
func (e *Engine) Busy() bool { return len(e.running)+len(e.waiting) > 0 }

// Stats returns the present figures.
func (e *Engine) Stats() Stats {
	stats := e.stats
	stats.Running, stats.Waiting = len(e.running), len(e.waiting)
	stats.Usage = 1 - float64(e.cache.available())/float64(e.config.Blocks)
	return stats
}

// Holds counts the leading hashes that are in the cache.
func (e *Engine) Holds(hashes []uint64) int {
	found, _ := e.cache.match(hashes)
	return found
}

// Begin plans the next step and returns how long it takes.
func (e *Engine) Begin() time.Duration {
	budget, preemptions := e.config.MaxStepTokens, e.stats.Preemptions
	// Preemption shortens the slice from its end as the loop goes.
	for i := 0; i < len(e.running) && budget > 0; i++ {
		budget -= e.plan(e.running[i], budget)
	}
	for preemptions == e.stats.Preemptions && budget > 0 && e.admit() {
		budget -= e.plan(e.running[len(e.running)-1], budget)
	}
	if len(e.cache.evicted) > 0 && e.observer.Evicted != nil {
		e.observer.Evicted(e.cache.evicted)
	}
	e.cache.evicted = e.cache.evicted[:0]
	return e.stepTime()
}

func (e *Engine) stepTime() time.Duration {
	tokens, context := 0, 0
	for _, r := range e.running {
		tokens += r.planned
		context += r.computed
		if r.planned > 1 && e.config.AttentionParity > 0 {
			tokens += r.planned * (r.computed + r.planned/2) / e.config.AttentionParity
		}
	}
	return e.config.Step + time.Duration(tokens)*e.config.PerToken + time.Duration(context)*e.config.PerContext
}

// admit starts the first waiting request, if there is memory for all of its prompt.
func (e *Engine) admit() bool {
	if len(e.waiting) == 0 || len(e.running) >= e.config.MaxSeqs {
		return false
	}
	r, size := e.waiting[0], e.config.BlockSize
	length := r.Prompt + r.Generated
	// The last token is always computed, since it yields the next one.
	found, idle := e.cache.match(r.Hashes[:min(len(r.Hashes), (length-1)/size)])
	needed := (length+size-1)/size - found
	if needed > e.cache.available()-idle {
		return false
	}
	for _, hash := range r.Hashes[:found] {
		r.shared = append(r.shared, e.cache.pin(e.cache.byHash[hash]))
	}
	e.cache.take(needed)
	r.private, r.computed = needed, found*size
	if !r.admitted {
		if r.Transferred {
			r.computed = length - 1
		}
		r.admitted, r.Cached = true, r.computed
		e.stats.PromptTokens += int64(r.Prompt)
		e.stats.CachedTokens += int64(r.Cached)
	}
	e.waiting, e.running = e.waiting[1:], append(e.running, r)
	return true
}

// plan gives r its part of the step, and returns the tokens that it took from the budget.
func (e *Engine) plan(r *Request, budget int) int {
	tokens, size := min(r.Prompt+r.Generated-r.computed, budget), e.config.BlockSize
	if r.computed+tokens > (len(r.shared)+r.private)*size {
		if !e.makeRoom(r) {
			return 0
		}
		e.cache.take(1)
		r.private++
	}
	r.planned = tokens
	if r.computed+tokens >= (len(r.shared)+1)*size {
		e.share(r, min((r.computed+tokens)/size, len(r.Hashes)))
	}
	return tokens
}

// makeRoom preempts the newest requests until a block is available, and says whether r was spared.
func (e *Engine) makeRoom(r *Request) bool {
	for e.cache.available() == 0 {
		victim := e.running[len(e.running)-1]
		e.running, e.waiting = e.running[:len(e.running)-1], slices.Insert(e.waiting, 0, victim)
		e.free(victim)
		e.stats.Preemptions++
		if victim == r {
			return false
		}
	}
	return true
}

// share puts r's blocks up to the nth into the cache. That happens as they are planned, so requests of one step share.
func (e *Engine) share(r *Request, n int) {
	from := n
	for i := len(r.shared); i < n; i++ {
		b, added := e.cache.share(r.Hashes[i])
		r.shared, r.private = append(r.shared, b), r.private-1
		if added {
			from = min(from, i)
		}
	}
	if from < n && e.observer.Stored != nil {
		e.observer.Stored(r, from, n)
	}
}

// free lets go of the tail first, so that it is evicted before the prefix that others may share.
func (e *Engine) free(r *Request) {
	for _, b := range slices.Backward(r.shared) {
		e.cache.unpin(b)
	}
	e.cache.empty += r.private
	r.shared, r.private, r.computed, r.planned = nil, 0, 0, 0
}

// End completes the step that Begin planned.
func (e *Engine) End() {
	kept := e.running[:0]
	for _, r := range e.running {
		r.computed, r.planned = r.computed+r.planned, 0
		if r.computed == r.Prompt+r.Generated {
			r.Generated++
			e.stats.GeneratedTokens++
			if e.observer.Token != nil {
				e.observer.Token(r)
			}
		}
		if r.Done() {
			e.free(r)
		} else {
			kept = append(kept, r)
		}
	}
	clear(e.running[len(kept):])
	e.running = kept
}
