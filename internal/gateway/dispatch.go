package gateway

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
	"recua.dev/recua/internal/gateway/meter"
	"recua.dev/recua/internal/routing"
)

// fault is what a failed attempt shows of its replica.
type fault int

const (
	// blameless is a failure that another attempt would not mend.
	blameless fault = iota
	// unreachable never got the request.
	unreachable
	// broken took the request and gave no whole answer.
	broken
	// erring answered with a 5xx, and busy with a 429.
	erring
	busy
	// unready lacks the adapter or the prefill replica for now.
	unready
)

const (
	// maxDeliveries bounds how many engines get one request, which may be what crashes them.
	maxDeliveries = 3
	// patience is how long a request retries replicas that refuse connections. Their runtime needs less to notice, and
	// the request is then held or told the reason.
	patience   = 15 * time.Second
	retryPause = 100 * time.Millisecond
)

// retries is the history of a request's failed attempts.
type retries struct {
	deliveries int
	// refusedSince is when the present run of refused connections began.
	refusedSince time.Time
}

// situation is what the decision to retry rests on, besides the history.
type situation struct {
	fault fault
	// alternative says that there is an endpoint which the request has not failed on.
	alternative bool
	external    bool
}

// next says whether to try again, and after what pause.
func (r *retries) next(s situation, now time.Time) (pause time.Duration, again bool) {
	if !s.alternative {
		pause = retryPause
	}
	switch s.fault {
	case unreachable:
		if r.refusedSince.IsZero() {
			r.refusedSince = now
		}
		return pause, s.alternative || !s.external && now.Sub(r.refusedSince) < patience
	case broken, erring, busy:
		r.deliveries++
		r.refusedSince = time.Time{}
		return pause, r.deliveries < maxDeliveries && (s.alternative || s.fault == broken)
	case unready:
		return retryPause, true
	}
	return 0, false
}

// dispatch gets an answer from some replica. A request is retried for as long as the client has been sent nothing.
func (c *call) dispatch() *failure {
	for {
		f := c.attempt()
		c.endAttempt(f)
		if f == nil || c.started || f.fault == blameless {
			return f
		}
		if f.fault != unready && !slices.Contains(c.placement.Avoid, f.replica) {
			c.placement.Avoid = append(c.placement.Avoid, f.replica)
		}
		now := time.Now()
		pause, again := c.retries.next(situation{f.fault, c.hasAlternative(), c.model.external.Load() != nil}, now)
		if !again || now.Add(pause).After(c.holdDeadline()) {
			return f
		}
		if f.fault != unready {
			c.record.Retries++
		}
		select {
		case <-c.r.Context().Done():
			return clientLeft()
		case <-time.After(pause):
		}
	}
}

// hasAlternative also counts the replica that a Model with none in routing is about to get.
func (c *call) hasAlternative() bool {
	return c.model.main.Len() == 0 || c.placement.Endpoint == "" && c.model.hasOther(c.placement.Avoid)
}

func (c *call) attempt() *failure {
	c.usage, c.charged, c.rewrites, c.sealed = meter.Usage{}, false, nil, false
	if f := c.model.refusal(); f != nil {
		return f
	}
	err := c.acquire(c.model.main, &c.placement, &c.lease)
	if errors.Is(err, routing.ErrNoEndpoint) {
		// The replica that held the previous response is gone. Another may share its store, or will say that it does not.
		c.placement.Endpoint = ""
		err = c.acquire(c.model.main, &c.placement, &c.lease)
	}
	if err != nil {
		return c.unplaced(c.model.main, err)
	}
	t := targetOf(&c.lease)
	if !t.holds(c.adapter) {
		return c.adapterMissing(t)
	}
	c.noteReplica(t)
	switch {
	case t.role != v1alpha1.RoleDecode || !c.route.generates:
	case t.split == engine.SplitVLLM:
		return c.splitInSequence(t)
	case t.split == engine.SplitSGLang:
		return c.splitAtOnce(t)
	}
	return c.forward(c.r.Context(), t, nil)
}

func (c *call) noteReplica(t *target) {
	c.record.Replica, c.record.Engine = t.name, string(t.engine)
	c.w.Header()["X-Recua-Replica"] = t.replicaHeader
}

// acquire takes a place in a pool. One that is free at once costs no timer.
func (c *call) acquire(pool *routing.Pool, request *routing.Request, lease *routing.Lease) error {
	var start time.Time
	if c.trace != nil {
		start = time.Now()
	}
	waits, err := pool.Submit(request, lease, nil)
	if waits {
		err = c.wait(lease)
	}
	if err == nil {
		c.trace.Picked(start, lease.Waited(), lease.Endpoint().Name, lease.Uncached())
	}
	return err
}

func (c *call) wait(lease *routing.Lease) error {
	c.hurry()
	// The Model may have failed between the check and the queue.
	c.model.failWaiting()
	ctx, cancel := context.WithDeadline(c.r.Context(), c.holdDeadline())
	defer cancel()
	start := time.Now()
	err := lease.Wait(ctx)
	c.record.Queued += time.Since(start)
	return err
}

// unplaced explains why a request got no place in a pool.
func (c *call) unplaced(pool *routing.Pool, err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	name := c.model.name
	switch {
	case c.r.Context().Err() != nil:
		return clientLeft()
	case errors.Is(err, routing.ErrQueueFull):
		c.hurry()
		return fail(http.StatusTooManyRequests, "queue_full", "model %q has no free replica and its queue is full; try again later", name).
			retryAfter(pool.RetryAfter())
	case pool.Len() == 0:
		return fail(http.StatusServiceUnavailable, "model_not_ready", "model %q had no ready replica within its timeout: %s",
			name, cmp.Or(c.model.settings.Load().progress, "see recua describe "+name)).retryAfter(pool.RetryAfter())
	}
	return fail(http.StatusServiceUnavailable, "queue_timeout", "model %q had no free replica within its timeout", name).retryAfter(pool.RetryAfter())
}

// adapterMissing keeps a request from a replica that would answer it with the base model.
func (c *call) adapterMissing(t *target) *failure {
	if _, offered := c.model.settings.Load().names[c.adapter]; !offered {
		return c.notFound(c.adapter)
	}
	if problem := t.adapters[c.adapter].Error; problem != "" {
		return fail(http.StatusServiceUnavailable, "adapter_failed", "adapter %q could not be loaded: %s", c.adapter, problem)
	}
	f := fail(http.StatusServiceUnavailable, "adapter_not_ready", "adapter %q is not loaded yet; see recua describe %s", c.adapter, c.model.name)
	f.fault = unready
	return f
}

// endAttempt is the one place where a replica's load is given back. It does nothing when no attempt is under way.
func (c *call) endAttempt(f *failure) {
	c.endPair(f)
	release(&c.prefillSlot, meter.Usage{}, f)
	release(&c.lease, c.usage, f)
}

func release(lease *routing.Lease, usage meter.Usage, f *failure) {
	var result routing.Result
	if usage.HasInput {
		result = routing.Result{Input: int(usage.Input), Cached: int(usage.Cached), Output: int(usage.Output)}
	}
	if f != nil && lease.Endpoint() != nil && f.replica == lease.Endpoint().Name {
		result.Unreachable, result.Failed = f.fault == unreachable, f.fault == broken || f.fault == erring
	}
	lease.Release(result)
}
