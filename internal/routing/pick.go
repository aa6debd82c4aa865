package routing

import (
	"math"
	"slices"
	"time"

	"recua.dev/recua/api/v1alpha1"
)

// choice is an endpoint for a request. Without a replica the request must wait, and uncached is still an estimate.
type choice struct {
	replica  *replica
	matched  int
	uncached int
	cost     float64
}

func (p *Pool) cacheAware() bool {
	return p.policy != v1alpha1.RoutingLeastLoad && p.policy != v1alpha1.RoutingRoundRobin
}

func (p *Pool) satisfiable(request *Request) bool {
	if request.Endpoint == "" && request.Revision == "" {
		return true
	}
	return slices.ContainsFunc(p.candidates(request), request.admits)
}

func (p *Pool) candidates(request *Request) []*replica {
	if request.Endpoint == "" {
		return p.replicas
	}
	i := slices.Index(p.replicas, p.byName[request.Endpoint])
	if i < 0 {
		return nil
	}
	return p.replicas[i : i+1]
}

func (request *Request) admits(r *replica) bool {
	return request.Revision == "" || request.Revision == r.Revision
}

// drawCanary gives the canary its share exactly, and evenly spaced.
func (p *Pool) drawCanary() bool {
	if p.canaryCredit += p.canary.Percent; p.canaryCredit < 100 {
		return false
	}
	p.canaryCredit -= 100
	return true
}

// demerit ranks what speaks against an endpoint. A request waits for a better rank rather than take a worse one.
func (p *Pool) demerit(l *Lease, r *replica, now time.Duration) int {
	demerit := 0
	if l.request.Adapter != "" && !r.holds(l.request.Adapter) {
		demerit += 8
	}
	if slices.Contains(l.request.Avoid, r.Name) {
		demerit += 4
	}
	if r.ejected(now) {
		demerit += 2
	}
	if p.canary.Revision != "" && l.canary != (r.Revision == p.canary.Revision) {
		demerit++
	}
	return demerit
}

func (p *Pool) pick(l *Lease, now time.Duration) choice {
	best, rank := choice{uncached: l.tokens}, math.MaxInt
	for _, r := range p.candidates(&l.request) {
		demerit := p.demerit(l, r, now)
		if demerit > rank || !l.request.admits(r) {
			continue
		}
		if demerit < rank {
			best, rank = choice{uncached: l.tokens}, demerit
		}
		if p.full(r) {
			continue
		}
		c := p.weigh(l, r)
		if best.replica == nil || c.cost < best.cost || c.cost == best.cost && r.picked < best.replica.picked {
			best = c
		}
	}
	return best
}

func (p *Pool) weigh(l *Lease, r *replica) choice {
	c := choice{replica: r, uncached: l.tokens}
	switch p.policy {
	case v1alpha1.RoutingRoundRobin:
	case v1alpha1.RoutingLeastLoad:
		c.cost = float64(r.own.Running)
	default:
		blocks := l.blocks()
		c.matched = r.index.match(blocks, p.horizon(r))
		c.uncached -= l.tokens * int(end(blocks, c.matched)) / max(l.size, 1)
		c.cost = float64(r.own.Prefill+c.uncached) + float64(r.own.Running)*(float64(c.uncached)/4+p.traffic.output)
	}
	return c
}

func (p *Pool) redrain() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.drain(p.clock.Now())
}

// drain grants what it can of the queue, in the queue's order.
func (p *Pool) drain(now time.Duration) {
	if p.queue.len == 0 {
		return
	}
	p.queue.rewind()
	for slices.ContainsFunc(p.replicas, func(r *replica) bool { return !p.full(r) }) {
		l := p.queue.next()
		if l == nil {
			return
		}
		best := p.pick(l, now)
		if best.replica == nil {
			p.queue.skip(l)
			continue
		}
		p.queue.serve(l, p.traffic.output)
		p.grant(l, best, now)
		l.finishWait(nil)
	}
}
