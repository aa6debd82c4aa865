package routing

import (
	"math"
	"slices"
	"time"

	"recua.dev/recua/api/v1alpha1"
)

const (
	// A prefix is hot when one endpoint runs hotUsers requests with it, plus hotShare of an endpoint's mean load. The turns
	// of one conversation follow each other, so they never make it so.
	hotUsers = 2
	hotShare = 0.25
	// neglectRounds is how many of its turns an idle endpoint may miss.
	neglectRounds = 4
)

// choice is an endpoint for a request. Without a replica, or with a positive hold in seconds, the request must wait.
type choice struct {
	replica    *replica
	uncached   int
	cost, hold float64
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

// survey finds how much of the prompt any endpoint holds, and how much of it is hot.
func (p *Pool) survey(l *Lease, now time.Duration) {
	running, full, count := 0, 0, float64(max(len(p.replicas), 1))
	for _, r := range p.replicas {
		running += r.own.Running + r.peers.Running + r.foreign.Running
		if p.queue.len > 0 && p.full(r) {
			full++
		}
	}
	// Requests also wait for other reasons, so the queue counts as far as endpoints are full. Peers have one like it.
	p.meanRunning, p.meanBacklog = float64(running)/count, float64(p.queue.len*(1+len(p.peers))*full)/count/count
	var blocks []Block
	if p.cacheAware() {
		blocks = l.blocks()
	}
	heat, moment := float32(hotUsers+hotShare*p.meanRunning), p.moment(now)
	held, longest, hot := 0, 0, 0
	for _, r := range p.replicas {
		// Most endpoints hold the same part of a prompt: its system text, or nothing.
		held = r.index.held(blocks, held)
		if r.held, longest = held, max(longest, held); held > hot {
			hot += r.index.hot(blocks[hot:held], heat, moment)
		}
	}
	l.hot, l.uncached = l.tokensIn(hot), l.tokens-l.tokensIn(longest)
	if len(blocks) > 0 {
		l.home = blocks[min(longest, len(blocks)-1)].Key
	}
}

// pick returns the best endpoint for l. A patient request may choose a full one, whose cache is worth the wait.
func (p *Pool) pick(l *Lease, now time.Duration, patient bool) choice {
	p.survey(l, now)
	patient = patient && p.mayHold() && l.request.Endpoint == ""
	var best, neglected choice
	rank := math.MaxInt
	for _, r := range p.candidates(&l.request) {
		demerit := p.demerit(l, r, now)
		if demerit > rank || !l.request.admits(r) {
			continue
		}
		if demerit < rank {
			best, neglected, rank = choice{}, choice{}, demerit
		}
		if p.full(r) && !patient {
			continue
		}
		c := p.weigh(l, r, now)
		if c.beats(best) {
			best = c
		}
		if p.neglected(r) && c.beats(neglected) {
			neglected = c
		}
	}
	// An endpoint that once looked slow gets a request that loses nothing there, or it could never show that it is not.
	if neglected.replica != nil && neglected.uncached <= best.uncached && p.cacheAware() {
		best = neglected
	}
	if best.replica != nil {
		best.hold = p.holdFor(best.replica, best.uncached, now)
	}
	return best
}

func (c choice) beats(other choice) bool {
	return other.replica == nil || c.cost < other.cost || c.cost == other.cost && c.replica.picked < other.replica.picked
}

func (p *Pool) neglected(r *replica) bool {
	return p.picks-r.picked > neglectRounds*uint64(len(p.replicas)) && r.load().Running == 0
}

func (p *Pool) weigh(l *Lease, r *replica, now time.Duration) choice {
	c := choice{replica: r, uncached: l.tokens}
	switch p.policy {
	case v1alpha1.RoutingRoundRobin:
	case v1alpha1.RoutingLeastLoad:
		c.cost = float64(r.load().Running)
	default:
		c.uncached = p.uncached(l, r)
		c.cost = p.delay(l, r, c.uncached, now)
		if p.full(r) {
			// The longer a place is overdue, the longer it is likely to take.
			c.cost += firstTokenWeight * max((now-max(l.queued, r.freed)).Seconds()-p.traffic.duration/2, 0)
		}
	}
	return c
}
