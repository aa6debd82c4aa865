package routing

import (
	"cmp"
	"time"

	"recua.dev/recua/api/v1alpha1"
)

// The weights of the parts of a delay. They are ratios between times, so they hold for any model and hardware.
const (
	// A second before the first token is worth several of those that follow.
	firstTokenWeight = 6
	decodeWeight     = 1.25
	// stallWeight and slowingWeight are below 1 because running requests are already part of the way through.
	stallWeight   = 0.75
	slowingWeight = 0.4
	// Computing what another endpoint holds uses up time that later requests would have had (wasteWeight). Text that is new
	// everywhere pushes out blocks that they would have hit, most where the cache turns over fastest (evictionWeight).
	// Both count once for each request that an endpoint runs on average.
	wasteWeight    = 4
	evictionWeight = 8
	// backlogWeight is how many running requests one that waits for a place counts for there. Without it a queue sends
	// requests to any free place, where they miss the cache and take longer, and the queue grows.
	backlogWeight = 16
	// crowdingWeight prices the preemptions and waits that come as an engine's memory fills up.
	crowdingWeight = 1.5
	// memoryMargin is the share of an engine's memory that the running requests' output and the next arrivals may take.
	memoryMargin = 0.2
	// copyShare is what one request is charged for copying a hot prefix, which many after it will use.
	copyShare = 0.02
	// transferShare is the cost of pulling a prompt from a prefill replica, against that of computing it.
	transferShare = 1.0 / 16
	// homeShare is by how much of its own prefill a request prefers the endpoint that rendezvous hashing gives it.
	homeShare = 0.01
	// overdueShare is how much of a prefill is taken to be left when its first token is later than predicted.
	overdueShare = 0.4
)

const (
	// An engine is kept supplied with this much prefill, in seconds and in tokens. The rest waits at the gateway.
	supplyTime   = 0.1
	supplyTokens = 1024
	// reconsider is how often, in seconds, a request that waits for room at one endpoint looks at the others again.
	reconsider = 0.25
)

// delay predicts, in seconds, what sending a request to r would cost it and all other requests.
func (p *Pool) delay(l *Lease, r *replica, uncached int, now time.Duration) float64 {
	t, load := &p.traffic, r.load().plus(r.planned, 1)
	perToken, running := p.perToken(r), float64(load.Running)

	private := min(uncached, l.tokens-l.hot)
	tokens := float64(work(private, l.tokens)) + copyShare*float64(uncached-private)
	ahead := max(p.ahead(r, now), overdueShare*float64(load.Awaited)) + float64(r.planned.Prefill)
	if p.offloads(r, uncached) {
		tokens, ahead = tokens*transferShare, 0
	}
	own := tokens * perToken
	first := ahead*perToken + own + p.waitForMemory(r, load, uncached) + p.waitForPlace(r, load)

	step := t.step(load.Context+l.tokens)*r.decodePace.factor + running*perToken
	slowing := running * (t.perContext()*float64(l.tokens)*r.decodePace.factor + perToken)
	decode := t.expectedOutput(&l.request) * (step*(decodeWeight+crowdingWeight*r.crowding(load)) + slowingWeight*slowing)

	stall := stallWeight * own * running
	if p.role == v1alpha1.RolePrefill {
		stall = 0
	}
	evicted := float64(min(l.uncached, private)) * t.reuse() * r.churn / max(p.meanChurn, 1e-9)
	later := (wasteWeight*tokens + evictionWeight*evicted) * t.perToken() * (p.meanRunning + backlogWeight*p.meanBacklog)

	return firstTokenWeight*first + decode + stall + later + homeShare*own*(1+p.meanRunning)*r.distance(l.home)
}

// distance, from 0 to 1, ranks the endpoints for a key in the same order at every gateway.
func (r *replica) distance(key uint64) float64 {
	if key == 0 {
		return 0
	}
	return float64(mix(key^r.seed)>>11) / (1 << 53)
}

func (p *Pool) offloads(r *replica, uncached int) bool {
	return r.Decodes && uncached >= p.splitThreshold
}

// memoryUse is the share of its cache that r needs to run the load and so many tokens more, or 0 when that is unknown.
func (r *replica) memoryUse(load Work, tokens int) float64 {
	size := r.cacheTokens()
	if size == 0 || load.Running == 0 {
		return 0
	}
	return (r.sharing*float64(load.Context) + float64(tokens)) / float64(size)
}

// crowding is next to nothing until the memory is three quarters full, and 1 when it is full.
func (r *replica) crowding(load Work) float64 {
	x := min(r.memoryUse(load, 0), 1)
	x *= x
	x *= x
	return x * x
}

// waitForMemory is the time until enough running requests have ended for a prompt to fit.
func (p *Pool) waitForMemory(r *replica, load Work, uncached int) float64 {
	return max(r.memoryUse(load, uncached)+memoryMargin-1, 0) * p.traffic.duration
}

// waitForPlace is the time until r runs fewer requests than its limit.
func (p *Pool) waitForPlace(r *replica, load Work) float64 {
	limit := p.limit(r)
	if limit == 0 || load.Running < limit {
		return 0
	}
	return float64(load.Running+1-limit) / float64(limit) * cmp.Or(p.traffic.duration, 1)
}

// mayHold says whether a request may wait though it need not. That must never be the cause of a 429.
func (p *Pool) mayHold() bool { return p.cacheAware() && 2*p.queue.len < p.maxQueue }

// holdFor is for how many seconds a request for r is better kept here. An engine serves in order of arrival, while in
// the gateway's queue a short or more deserving request can still pass, and a replica that frees up can still be chosen.
func (p *Pool) holdFor(r *replica, uncached int, now time.Duration) float64 {
	switch {
	case p.full(r):
		return reconsider
	case !p.mayHold():
		return 0
	case r.own.Running > 0 && r.memoryUse(r.load().plus(r.planned, 1), uncached) > 1:
		return reconsider
	}
	perToken := p.perToken(r)
	return p.ahead(r, now)*p.traffic.serial()*perToken - max(supplyTime, supplyTokens*perToken)
}
