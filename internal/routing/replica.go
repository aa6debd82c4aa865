package routing

import (
	"slices"
	"time"
)

const (
	// maxPoolEntries caps a pool's index at about 32 MB, and maxReplicaEntries one endpoint's part of it.
	maxPoolEntries    = 1 << 19
	maxReplicaEntries = 1 << 15
	// defaultCacheTokens stands in for a size that the engine does not tell. Its reports then correct it.
	defaultCacheTokens = 1 << 19

	failuresToEject = 3
	firstEjection   = time.Second
	longestEjection = 30 * time.Second
)

// Work is the load on one endpoint.
type Work struct {
	Running int
	// Prefill counts uncached tokens of requests that await their first token, and Context all their prompt tokens.
	Prefill, Context int
}

func (w *Work) add(other Work) {
	w.Running += other.Running
	w.Prefill += other.Prefill
	w.Context += other.Context
}

// replica is what a pool knows of one instance of an engine.
type replica struct {
	*Endpoint
	seed   uint64
	picked uint64

	own     Work
	kvUsage float64

	index index
	// trust is the share of the cache's stated size within which the engine's reports have borne the index out.
	trust float64

	failures     int
	ejection     time.Duration
	ejectedUntil time.Duration
}

func (r *replica) ejected(now time.Duration) bool { return now < r.ejectedUntil }

func (r *replica) holds(adapter string) bool {
	_, found := slices.BinarySearch(r.Adapters, adapter)
	return found
}

func (p *Pool) full(r *replica) bool {
	limit := p.maxConcurrency
	if limit == 0 {
		limit = r.Concurrency
	}
	return limit > 0 && r.own.Running >= limit
}

// capacity is the size of the endpoint's cache, as a weight.
func (p *Pool) capacity(r *replica) float64 {
	tokens := r.CacheTokens
	if tokens == 0 {
		tokens = defaultCacheTokens
	}
	return float64(tokens) / p.traffic.tokensPerByte()
}

// horizon is the age up to which a block is believed to be cached.
func (p *Pool) horizon(r *replica) int64 { return int64(p.capacity(r) * r.trust) }

// credit records that the endpoint, which had the first matched blocks, will now have them all.
func (p *Pool) credit(r *replica, blocks []Block, matched int) {
	fresh := int64(end(blocks, len(blocks)) - end(blocks, matched))
	r.index.store(blocks, fresh, int64(p.capacity(r)), min(maxReplicaEntries, maxPoolEntries/len(p.replicas)))
}

// judge ejects an endpoint that keeps failing, for twice as long each time until it answers again.
func (p *Pool) judge(r *replica, result Result, answered bool, now time.Duration) {
	if !result.Failed && !result.Unreachable {
		if (answered || result.Input > 0) && !r.ejected(now) {
			r.failures, r.ejection = 0, 0
		}
		return
	}
	r.failures++
	if r.ejected(now) || !result.Unreachable && r.failures < failuresToEject {
		return
	}
	r.ejection = min(max(2*r.ejection, firstEjection), longestEjection)
	r.ejectedUntil = now + r.ejection
	p.clock.AfterFunc(r.ejection, p.redrain)
}
