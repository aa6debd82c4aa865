package routing

import (
	"cmp"
	"math"
	"time"
)

const (
	// maxPoolEntries caps a pool's index at about 35 MB, and maxReplicaEntries one endpoint's part of it.
	maxPoolEntries    = 1 << 19
	maxReplicaEntries = 1 << 16
	// defaultCacheTokens stands in for a size that the engine does not tell. Its reports then correct it.
	defaultCacheTokens = 1 << 20
	// leastRemembered is the weight that an index keeps however small the cache is said to be. An engine may have a
	// second tier in host memory, as llama.cpp has by default, which shows only in its reports.
	leastRemembered = 1 << 20
	// leastTrust keeps the newest prompts credited whatever an engine reports.
	leastTrust = 1.0 / 1024
	// leastHope keeps blocks past the horizon worth a little, since trying them is the only way to learn that they last.
	leastHope = 0.25
)

// Exact knows what engines hold of one prompt from their own events.
type Exact interface {
	// Tokens is the length of the prompt.
	Tokens() int
	// Cached is how many of its leading tokens an endpoint holds, if that is known. It is called with the pool locked.
	Cached(endpoint string) (tokens int, known bool)
}

// capacity is the size of the endpoint's cache, as a weight.
func (p *Pool) capacity(r *replica) float64 {
	return float64(cmp.Or(r.cacheTokens(), defaultCacheTokens)) / p.traffic.tokensPerByte()
}

// horizon is the depth up to which a block is believed to be cached.
func (p *Pool) horizon(r *replica) int64 { return int64(p.capacity(r) * r.trust) }

// reach is the depth up to which a block may well be cached.
func (p *Pool) reach(r *replica) float64 { return p.capacity(r) * max(r.trust, 1) }

// uncached estimates the tokens that r would have to compute of the prompt that was just surveyed.
func (p *Pool) uncached(l *Lease, r *replica) int {
	blocks := l.blocks()[:r.held]
	if l.request.Exact != nil {
		if tokens, known := l.request.Exact.Cached(r.Name); known {
			// Events tell of a prompt only once it is computed. Until then the index has to.
			pending := int64(float64(r.load().Prefill) / p.traffic.tokensPerByte())
			return max(l.tokens-max(tokens, l.tokensIn(r.index.pending(blocks, pending))), 0)
		}
	}
	if r.held == 0 {
		return l.tokens
	}
	all, sure := l.tokensIn(r.held), l.tokensIn(r.index.within(blocks, p.horizon(r)))
	return l.tokens - sure - int(float64(all-sure)*r.hope*r.hope)
}

// credit records that the endpoint, which had so many of the blocks, will now hold them all.
func (p *Pool) credit(r *replica, blocks []Block, held int, now time.Duration) {
	reach := p.reach(r)
	fresh := end(blocks, len(blocks)) - end(blocks, r.index.within(blocks[:held], int64(reach)))
	most := bounds{weight: int64(max(1.25*reach, leastRemembered)), horizon: p.horizon(r), entries: p.entriesEach()}
	r.index.store(blocks, fresh, most, p.moment(now))
	if fresh == 0 {
		return
	}
	// Churn remembers about as far back as it takes to write half of all the caches anew.
	share, count := float64(fresh)/reach, float64(len(p.replicas))
	fade := max(1-2*share/count, 0)
	r.churn += share
	p.meanChurn = 0
	for _, other := range p.replicas {
		other.churn *= fade
		p.meanChurn += other.churn / count
	}
}

func (p *Pool) entriesEach() int { return min(maxReplicaEntries, 1+maxPoolEntries/len(p.replicas)) }

func (p *Pool) moment(now time.Duration) moment {
	return moment{now: now, life: seconds(cmp.Or(p.traffic.duration, 1)) + 1}
}

// probe is the deepest part of a prompt that the index had for an endpoint. The engine's report says whether it was
// still there, and so whether blocks of that depth are.
type probe struct {
	// top and bottom are the depths of its first and last block.
	top, bottom int64
	// needs is the share of the prompt that must have been cached for most of the part to be.
	needs float64
}

func (r *replica) probe(l *Lease) probe {
	if r.held == 0 {
		return probe{}
	}
	blocks := l.blocks()[:r.held]
	bottom := r.index.depth(blocks[r.held-1])
	first := r.index.within(blocks, bottom/2)
	from, to := end(blocks, first), end(blocks, r.held)
	// A small part is lost in the difference between bytes and tokens.
	if int(to-from) < max(l.size/4, 2*minBlock) {
		return probe{}
	}
	return probe{top: r.index.depth(blocks[first]), bottom: bottom, needs: float64(from+to) / 2 / float64(l.size)}
}

// correct moves the horizon towards the depth at which hits turn into misses.
func (p *Pool) correct(l *Lease, cachedShare float64) {
	// A surprise moves it by step, and by more the further from the horizon it came.
	const step, missPull, hopeStep = 1.02, 0.15, 0.2
	if l.probe.bottom == 0 {
		return
	}
	r := l.replica
	top, bottom := float64(l.probe.top)/p.capacity(r), float64(l.probe.bottom)/p.capacity(r)
	hit := cachedShare >= l.probe.needs
	if top > r.trust {
		if r.hope = max(r.hope*(1-hopeStep), leastHope); hit {
			r.hope += hopeStep
		}
	}
	switch {
	case hit && bottom > r.trust:
		r.trust = max(r.trust*step, math.Sqrt(r.trust*bottom))
	case !hit && top <= r.trust:
		r.trust = max(r.trust*math.Pow(max(top/r.trust, 0.5), missPull)/step, leastTrust)
	}
}
