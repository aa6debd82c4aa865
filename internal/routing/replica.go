package routing

import (
	"cmp"
	"slices"
	"time"

	"github.com/zeebo/xxh3"
)

const (
	failuresToEject = 3
	firstEjection   = time.Second
	longestEjection = 30 * time.Second
)

// Work is the load on one endpoint.
type Work struct {
	Running int
	// Context counts the prompt tokens of the running requests.
	Context int
	// Prefill is the work of those that have had no first token, and Awaited that of the streamed ones among them.
	Prefill, Awaited int
}

func (w Work) plus(other Work, times int) Work {
	return Work{
		Running: w.Running + times*other.Running,
		Context: w.Context + times*other.Context,
		Prefill: w.Prefill + times*other.Prefill,
		Awaited: w.Awaited + times*other.Awaited,
	}
}

// backlog follows the prefill work at an endpoint as a queue that drains at the learnt rate. That needs no first token,
// which a request that is not streamed never shows, and is set right by each one that comes.
type backlog struct {
	sent, done float64
	at         time.Duration
}

// replica is what a pool knows of one instance of an engine.
type replica struct {
	*Endpoint
	seed   uint64
	picked uint64
	// freed is when this gateway last gave a place back.
	freed time.Duration

	// own is this gateway's load, peers that of the other gateways, and foreign what the engine reports beyond both.
	own, peers, foreign Work
	uncached            int
	backlog             backlog
	// planned is the work of the waiting requests that chose this endpoint in the present pass over the queue.
	planned     Work
	engine      EngineLoad
	unexplained int
	// sharing is the memory that the engine uses for each token of context: below 1 where prompts share prefixes.
	sharing float64

	prefillPace, decodePace pace

	index index
	// trust is how far the engine's reports have borne the index out, as a multiple of the cache's stated size.
	trust float64
	// hope is how often blocks deeper than that were still there. It starts at 1: an engine may keep more than it states.
	hope        float64
	reportsHits bool
	// churn is how much of its cache was written lately. The more, the sooner a block there is lost.
	churn float64
	// held is how many blocks it has of the prompt that was surveyed last.
	held int

	failures     int
	ejection     time.Duration
	ejectedUntil time.Duration
}

func newReplica(name string) *replica {
	return &replica{seed: xxh3.HashString(name), trust: 1, hope: 1, prefillPace: pace{factor: 1}, decodePace: pace{factor: 1}}
}

func (r *replica) load() Work { return r.own.plus(r.peers, 1).plus(r.foreign, 1) }

func (r *replica) cacheTokens() int64 { return cmp.Or(r.CacheTokens, r.engine.CacheTokens) }

func (r *replica) ejected(now time.Duration) bool { return now < r.ejectedUntil }

func (r *replica) holds(adapter string) bool {
	_, found := slices.BinarySearch(r.Adapters, adapter)
	return found
}

func (p *Pool) perToken(r *replica) float64 { return p.traffic.perToken() * r.prefillPace.factor }

// ahead returns the prefill work that r has yet to do.
func (p *Pool) ahead(r *replica, now time.Duration) float64 {
	b := &r.backlog
	if b.done < b.sent {
		b.done += (now - b.at).Seconds() / p.perToken(r)
		b.done = min(max(b.done, b.sent-float64(r.own.Prefill+r.peers.Prefill)), b.sent)
	}
	b.at = now
	return b.sent - b.done
}

func (p *Pool) limit(r *replica) int { return cmp.Or(p.maxConcurrency, r.Concurrency) }

// full says whether r has no room. Other gateways' requests count, but cannot shut this one out of its share.
func (p *Pool) full(r *replica) bool {
	limit := p.limit(r)
	return limit > 0 && r.own.Running+r.peers.Running >= limit && r.own.Running*(len(p.peers)+1) >= limit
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

// EngineLoad is what an engine says of itself.
type EngineLoad struct {
	Running, Waiting int
	// KVUse is the share of the cache that running requests hold, and CacheTokens its size, or 0.
	KVUse       float64
	CacheTokens int64
}

// Observe takes an engine's own figures, which show the load that no gateway knows of. The zero value forgets them.
func (p *Pool) Observe(name string, load EngineLoad) {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := p.byName[name]
	if r == nil {
		return
	}
	known := r.own.plus(r.peers, 1)
	// Requests come and go during a scrape, so only what two in a row show is believed.
	unexplained := max(load.Running+load.Waiting-known.Running, 0)
	foreign := min(unexplained, r.unexplained)
	load.CacheTokens = cmp.Or(load.CacheTokens, r.engine.CacheTokens)
	r.engine, r.unexplained = load, unexplained
	used := load.KVUse * float64(r.cacheTokens())
	r.foreign = Work{Running: foreign, Context: int(used) * foreign / max(load.Running, foreign, 1)}
	// Requests that wait in the engine have context but no memory, and would make the sharing look better than it is.
	if context := r.load().Context; context > 0 && (load.Waiting == 0 || r.sharing == 0) {
		r.sharing = min(used/float64(context), 2)
	}
	p.drain(p.clock.Now())
}
