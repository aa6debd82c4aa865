package routing

import (
	"math"
	"slices"
	"time"
)

// maxPatient is how many requests may wait for a full endpoint while another has room. A pass over the queue ends after
// twice as many were held, which bounds its cost.
const maxPatient = 32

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
	soonest, held := math.Inf(1), 0
	open := func(r *replica) bool {
		if p.full(r) {
			return false
		}
		hold := p.holdFor(r, 0, now)
		if hold > 0 {
			soonest = min(soonest, hold)
		}
		return hold <= 0
	}
	for p.queue.len > 0 && held < 2*maxPatient && slices.ContainsFunc(p.replicas, open) {
		l := p.queue.next()
		if l == nil {
			break
		}
		if r := p.byName[l.request.Endpoint]; r != nil && p.full(r) {
			p.queue.skip(l)
			continue
		}
		switch best := p.pick(l, now, held < maxPatient); {
		case best.replica == nil:
			p.queue.skip(l)
		case best.hold > 0:
			best.replica.plan(p.adds(l, best))
			soonest, held = min(soonest, best.hold), held+1
			p.queue.skip(l)
		default:
			p.queue.serve(l, p.traffic.output)
			p.grant(l, best, now)
			l.finishWait(nil)
		}
	}
	for _, r := range p.replicas {
		r.planned = Work{}
	}
	if p.queue.len > 0 && !math.IsInf(soonest, 1) {
		p.wakeIn(seconds(min(soonest, 1))+time.Millisecond, now)
	}
}

func (r *replica) plan(w Work) {
	w.Awaited = 0
	r.planned = r.planned.plus(w, 1)
}

func (p *Pool) wakeIn(wait, now time.Duration) {
	if p.alarm <= now || now+wait < p.alarm {
		p.alarm = now + wait
		p.clock.AfterFunc(wait, p.redrain)
	}
}
