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
	// Exact is set in precise mode.
	Exact Exact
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

// plausible drops counts that no engine could mean, since they would spoil all that was learnt.
func (r Result) plausible() Result {
	const mostTokens = 1 << 25
	if min(r.Input, r.Cached, r.Output) < 0 || max(r.Input, r.Cached, r.Output) > mostTokens {
		r.Input, r.Cached, r.Output = 0, 0, 0
	}
	return r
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
	waits bool
	flow  *flow
	due   time.Duration

	replica                *replica
	endpoint               *Endpoint
	active                 bool
	offloaded              bool
	size, tokens, uncached int
	// hot counts the leading tokens that so many requests share that more endpoints should hold them.
	hot int
	// home is the first block that no endpoint is known to hold, by which gateways agree where a new prefix goes.
	home uint64
	// work is what the lease now adds to the endpoint's load, and charged what it took from its caller's share.
	work    Work
	charged float64

	// The rest is kept to learn from: the endpoint's state at the start and at the first token.
	queued, started, first time.Duration
	decodes                bool
	probe                  probe
	found, firstWork       Work
	ahead, mark, firstDone float64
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
	if request.Exact != nil {
		l.tokens = request.Exact.Tokens()
	}
	if p.queue.len > 0 {
		p.survey(l, now)
	} else if best := p.pick(l, now, true); best.replica != nil && best.hold <= 0 {
		p.grant(l, best, now)
		return false, nil
	}
	return p.enqueue(l, now)
}

// enqueue lets l take its turn among those that wait, which may be at once.
func (p *Pool) enqueue(l *Lease, now time.Duration) (waits bool, err error) {
	l.due = now + seconds(ageing*float64(work(l.uncached, l.tokens))*p.traffic.perToken())
	p.queue.push(l)
	p.drain(now)
	for p.queue.len > p.maxQueue && l.flow != nil {
		p.queue.shed(l)
	}
	if l.flow == nil && !l.active {
		return false, ErrQueueFull
	}
	if l.waits = !l.active; l.waits && l.notify == nil && l.wake == nil {
		l.wake = make(chan error, 1)
	}
	return l.waits, nil
}

func (p *Pool) grant(l *Lease, c choice, now time.Duration) {
	r := c.replica
	l.replica, l.endpoint, l.active, l.started, l.uncached = r, r.Endpoint, true, now, c.uncached
	l.work = p.adds(l, c)
	l.ahead = p.ahead(r, now)
	r.own = r.own.plus(l.work, 1)
	r.uncached += l.uncached
	r.backlog.sent += float64(l.work.Prefill)
	l.found, l.mark = r.load(), r.backlog.sent
	p.running++
	p.picks++
	r.picked = p.picks
	var blocks []Block
	if p.cacheAware() && len(l.blocks()) > 0 {
		blocks, l.probe = l.blocks(), r.probe(l)
		p.credit(r, blocks, r.held, now)
	}
	p.outbox.place(l, blocks, now)
}

// adds is the load that the request brings to an endpoint.
func (p *Pool) adds(l *Lease, c choice) Work {
	w := Work{Running: 1, Context: l.tokens, Prefill: 1}
	if !p.offloads(c.replica, c.uncached) {
		w.Prefill = max(work(c.uncached, l.tokens), 1)
	}
	if l.request.Streamed {
		w.Awaited = w.Prefill
	}
	return w
}

// tokensIn estimates the tokens in the first n blocks of the prompt.
func (l *Lease) tokensIn(n int) int { return l.tokens * int(end(l.blocks(), n)) / max(l.size, 1) }

func (l *Lease) blocks() []Block {
	if l.request.Prompt == nil {
		return nil
	}
	return l.request.Prompt.blocks
}

func (l *Lease) finishWait(err error) {
	switch {
	case !l.waits:
		// Submit has not returned yet, and tells the outcome itself.
	case l.notify != nil:
		l.notify(err)
	default:
		l.wake <- err
	}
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
	l.offloaded = true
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
	now, r := p.clock.Now(), l.replica
	if p.ahead(r, now); l.work.Prefill > 0 {
		r.backlog.done = l.mark
	}
	l.endPrefill()
	l.decodes, l.first, l.firstWork, l.firstDone = true, now, r.load(), r.backlog.done
	p.drain(now)
}

func (l *Lease) endPrefill() {
	if l.work.Prefill == 0 {
		return
	}
	r, ended := l.replica, Work{Prefill: l.work.Prefill, Awaited: l.work.Awaited}
	r.own, l.work = r.own.plus(ended, -1), l.work.plus(ended, -1)
	r.uncached -= l.uncached
	l.pool.outbox.changed = true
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
	l.endPrefill()
	p.ahead(r, now)
	result = result.plausible()
	if result.Input > 0 && !result.Failed {
		p.learn(l, result, now)
	}
	l.active, r.own, p.outbox.changed = false, r.own.plus(l.work, -1), true
	p.running--
	p.lastUsed, r.freed = now, now
	p.judge(r, result, l.decodes, now)
	p.queue.settle(l, result)
	p.drain(now)
	l.request, l.replica = Request{}, nil
}
