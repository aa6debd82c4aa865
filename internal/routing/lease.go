package routing

import (
	"context"
	"time"

	"recua.dev/recua/api/v1alpha1"
)

// Request is what routing needs to know of a request.
type Request struct {
	// Prompt may be nil. It must not change while a lease waits; it may serve several attempts and pools.
	Prompt *Prompt
	// Adapter sends the request to endpoints that hold it, if there are any.
	Adapter string
	// Caller is who shares the queue fairly with other callers.
	Caller   string
	Priority v1alpha1.Priority
	// Streamed promises a call of FirstToken.
	Streamed bool
	// MaxOutput is the client's limit on output tokens, or 0.
	MaxOutput int
	// Avoid names endpoints that are used only when there is no other.
	Avoid []string
	// Endpoint and Revision, when set, are required. The request gets ErrNoEndpoint when the pool has none such.
	Endpoint, Revision string
}

// Result is how a request ended.
type Result struct {
	// Input, Cached and Output are the engine's own counts, or 0. Input includes Cached.
	Input, Cached, Output int
	// Failed blames the endpoint, as for a 5xx or a cut stream. Three in a row eject it.
	Failed bool
	// Unreachable ejects the endpoint at once.
	Unreachable bool
}

// Lease is one request's place at an endpoint. The zero value is ready, and may be used again once it is released, so
// a caller that keeps it in a pooled struct allocates nothing. One goroutine at a time may use it.
type Lease struct {
	pool    *Pool
	request Request
	notify  func(error)
	wake    chan error
	canary  bool

	// While it waits.
	flow *flow
	due  time.Duration

	replica  *replica
	endpoint *Endpoint
	active   bool
	size     int
	tokens   int
	uncached int
	// prefill is the part of uncached that still counts as load.
	prefill int
	charged float64
	queued  time.Duration
	started time.Duration
	first   time.Duration
	decodes bool
}

// Acquire picks an endpoint, and waits in the queue while all are full or there is none. After a nil error the lease
// must be released. Other errors are ErrQueueFull, ErrNoEndpoint, the one given to FailWaiting and the context's cause.
func (p *Pool) Acquire(ctx context.Context, request *Request, l *Lease) error {
	if waits, err := p.Submit(request, l, nil); !waits {
		return err
	}
	return l.Wait(ctx)
}

// Wait is the second half of Acquire. It must follow a Submit without notify that waits.
func (l *Lease) Wait(ctx context.Context) error {
	p := l.pool
	select {
	case err := <-l.wake:
		return err
	case <-ctx.Done():
	}
	p.mu.Lock()
	waiting := l.flow != nil
	if waiting {
		p.queue.remove(l)
	}
	p.mu.Unlock()
	if !waiting && <-l.wake == nil {
		l.Release(Result{})
	}
	return context.Cause(ctx)
}

// Submit is the first half of Acquire. When the request waits, the outcome comes from Wait, or goes to notify if that is
// not nil. Notify is called with the pool locked, so it must not call the pool.
func (p *Pool) Submit(request *Request, l *Lease, notify func(error)) (waits bool, err error) {
	*l = Lease{pool: p, request: *request, notify: notify, wake: l.wake}
	if request.Prompt != nil {
		l.size = request.Prompt.size()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.satisfiable(request) {
		return false, ErrNoEndpoint
	}
	now := p.clock.Now()
	l.queued, l.canary = now, p.drawCanary()
	l.tokens = int(float64(l.size) * p.traffic.tokensPerByte())
	best := p.pick(l, now)
	if best.replica != nil {
		p.grant(l, best, now)
		return false, nil
	}
	l.uncached = best.uncached
	l.due = now + time.Duration(ageing*float64(l.uncached)*p.traffic.secondsPerToken()*float64(time.Second))
	if notify == nil && l.wake == nil {
		l.wake = make(chan error, 1)
	}
	if !p.queue.push(l, p.maxQueue) {
		return false, ErrQueueFull
	}
	return true, nil
}

func (p *Pool) grant(l *Lease, c choice, now time.Duration) {
	r := c.replica
	l.replica, l.endpoint, l.active, l.started = r, r.Endpoint, true, now
	l.uncached, l.prefill = c.uncached, c.uncached
	r.own.add(Work{Running: 1, Prefill: l.prefill, Context: l.tokens})
	p.running++
	p.picks++
	r.picked = p.picks
	if blocks := l.blocks(); len(blocks) > 0 && p.cacheAware() {
		p.credit(r, blocks, c.matched)
	}
}

func (l *Lease) blocks() []Block {
	if l.request.Prompt == nil {
		return nil
	}
	return l.request.Prompt.blocks
}

func (l *Lease) finishWait(err error) {
	if l.notify != nil {
		l.notify(err)
		return
	}
	l.wake <- err
}

// Endpoint is the endpoint as it was when the lease was granted. It must not be changed.
func (l *Lease) Endpoint() *Endpoint { return l.endpoint }

// Tokens estimates the prompt's tokens.
func (l *Lease) Tokens() int { return l.tokens }

// Uncached estimates the prompt tokens that the endpoint has yet to compute.
func (l *Lease) Uncached() int { return l.uncached }

// Waited is the time that the request spent in the queue.
func (l *Lease) Waited() time.Duration { return l.started - l.queued }

// Offload says that a prefill replica computes the prompt in place of this endpoint.
func (l *Lease) Offload() {
	p := l.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	l.request.Streamed = false
	l.endPrefill()
}

// FirstToken says that the engine has sent its first data event. Further calls do nothing.
func (l *Lease) FirstToken() {
	if !l.active || l.decodes {
		return
	}
	p := l.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	l.decodes, l.first = true, p.clock.Now()
	l.endPrefill()
}

func (l *Lease) endPrefill() {
	l.replica.own.Prefill -= l.prefill
	l.prefill = 0
}

// Release gives the place back. It does nothing for a lease that is not held, so it can be deferred.
func (l *Lease) Release(result Result) {
	if !l.active {
		return
	}
	p, r := l.pool, l.replica
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.clock.Now()
	l.active = false
	l.endPrefill()
	r.own.add(Work{Running: -1, Context: -l.tokens})
	p.running--
	p.judge(r, result, l.decodes, now)
	p.traffic.learn(l, result, now)
	p.queue.settle(l, result)
	p.drain(now)
	l.request, l.replica = Request{}, nil
}
