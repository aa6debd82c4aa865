package sim

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"recua.dev/recua/internal/sim/batch"
)

// loop drives the batching model by the real clock. It sleeps while there is no request.
type loop struct {
	mu     sync.Mutex
	engine *batch.Engine
	work   chan struct{}
	// events is nil unless KV events are on.
	events *publisher
}

// sequence is one request in the loop.
type sequence struct {
	batch.Request
	tokens        []uint32
	adapter, salt string
	// eager asks for a signal at each token, not only at the last.
	eager     bool
	generated atomic.Int64
	signal    chan struct{}
}

func newLoop(config batch.Config) *loop {
	l := &loop{work: make(chan struct{}, 1)}
	l.engine = batch.New(config, batch.Observer{
		Token: func(r *batch.Request) {
			seq := r.Owner.(*sequence)
			if seq.generated.Store(int64(r.Generated)); seq.eager || r.Done() {
				nudge(seq.signal)
			}
		},
		Stored:  func(r *batch.Request, from, to int) { l.events.stored(r.Owner.(*sequence), from, to) },
		Evicted: func(hashes []uint64) { l.events.removed(hashes) },
	})
	return l
}

func nudge(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (l *loop) run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.work:
		}
		// Steps are laid end to end from here, so that a timer that fires late does not slow the engine.
		due := time.Now()
		for busy := true; busy && ctx.Err() == nil; {
			l.mu.Lock()
			due = due.Add(l.engine.Begin())
			l.events.flush()
			l.mu.Unlock()
			if wait := time.Until(due); wait > 0 {
				_ = sleep(ctx, wait)
			} else if wait < -time.Second {
				due = time.Now()
			}
			l.mu.Lock()
			l.engine.End()
			busy = l.engine.Busy()
			l.mu.Unlock()
		}
	}
}

// generate runs seq, and calls progress with the range of each batch of new tokens. It says whether seq got to its end.
func (l *loop) generate(ctx context.Context, seq *sequence, progress func(from, to int)) bool {
	seq.Owner, seq.signal = seq, make(chan struct{}, 1)
	l.mu.Lock()
	l.engine.Add(&seq.Request)
	l.mu.Unlock()
	nudge(l.work)
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.engine.Abort(&seq.Request)
	}()
	for seen := 0; seen < seq.Output; {
		select {
		case <-ctx.Done():
			return false
		case <-seq.signal:
		}
		now := int(seq.generated.Load())
		if progress != nil && now > seen {
			progress(seen, now)
		}
		seen = now
	}
	return true
}

func (l *loop) stats() batch.Stats {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.engine.Stats()
}
