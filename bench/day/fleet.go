package main

import (
	"cmp"
	"slices"
	"time"

	"recua.dev/recua/internal/plan"
	"recua.dev/recua/internal/sim/batch"
)

// tick is the period of a quiet gateway's demand reports.
const tick = 500 * time.Millisecond

// engine has the speed of the routing benchmark's engines, and runs twice the target at once.
var engine = batch.Config{
	MaxSeqs: 2 * target, MaxStepTokens: 8192, Blocks: 512, BlockSize: 512,
	Step: 12 * time.Millisecond, PerToken: 55 * time.Microsecond, PerContext: 48 * time.Nanosecond, AttentionParity: 30_000,
}

type result struct {
	replicaHours float64
	firstTokens  []time.Duration
	changes      int
}

type replica struct {
	*batch.Engine
	// next is when it has started, or else when its present step ends.
	next                        time.Duration
	started, stepping, draining bool
	running                     int
}

// fleet is a gateway with one queue and its replicas. Those that load or drain are paid for.
type fleet struct {
	result
	now, start  time.Duration
	replicas    []*replica
	queue       []request
	lastRequest time.Time
}

func replay(requests []request, p policy, start time.Duration) result {
	f, total := &fleet{start: start}, len(requests)
	for nextTick := time.Duration(0); f.now < day || len(f.firstTokens) < total; {
		f.now = nextTick
		if len(requests) > 0 {
			f.now = min(f.now, requests[0].at)
		}
		for _, r := range f.replicas {
			if r.stepping || !r.started {
				f.now = min(f.now, r.next)
			}
		}
		for ; len(requests) > 0 && requests[0].at <= f.now; requests = requests[1:] {
			f.queue, f.lastRequest = append(f.queue, requests[0]), epoch.Add(f.now)
		}
		if f.now == nextTick {
			f.resize(p.want(f.now, f.pressure()))
			f.replicaHours += float64(len(f.replicas)) * tick.Hours()
			nextTick += tick
		}
		f.work()
	}
	return f.result
}

func (f *fleet) pressure() plan.Pressure {
	p := plan.Pressure{Requests: len(f.queue), LastRequest: f.lastRequest}
	for _, r := range f.replicas {
		p.Requests += r.running
		p.KVUsage += r.Stats().Usage
		p.Loading = p.Loading || !r.started
	}
	p.Busy = p.Requests > 0
	return p
}

func (f *fleet) resize(want int) {
	live := slices.DeleteFunc(slices.Clone(f.replicas), func(r *replica) bool { return r.draining })
	if want != len(live) && f.now > 0 {
		f.changes++
	}
	for range want - len(live) {
		f.add()
	}
	// Of those without work, one that still loads goes first.
	slices.SortFunc(live, func(a, b *replica) int { return cmp.Or(cmp.Compare(b.running, a.running), cmp.Compare(a.next, b.next)) })
	for _, r := range live[min(want, len(live)):] {
		r.draining = true
	}
	f.replicas = slices.DeleteFunc(f.replicas, func(r *replica) bool { return r.draining && r.running == 0 })
}

func (f *fleet) add() {
	r := &replica{next: f.now + f.start, started: f.now == 0}
	r.Engine = batch.New(engine, batch.Observer{Token: func(q *batch.Request) {
		if q.Generated == 1 {
			f.firstTokens = append(f.firstTokens, f.now-q.Owner.(time.Duration))
		}
		if q.Done() {
			r.running--
		}
	}})
	f.replicas = append(f.replicas, r)
}

// work ends the steps that are due, hands out queued requests, and begins the next steps.
func (f *fleet) work() {
	for _, r := range f.replicas {
		if r.next > f.now {
			continue
		}
		if r.stepping {
			r.End()
		}
		r.started, r.stepping = true, false
	}
	for ; len(f.queue) > 0; f.queue = f.queue[1:] {
		r, q := f.leastLoaded(), f.queue[0]
		if r == nil {
			break
		}
		r.running++
		r.Add(&batch.Request{Prompt: q.prompt, Output: q.output, Owner: q.at})
	}
	for _, r := range f.replicas {
		if !r.stepping && r.Busy() {
			r.next, r.stepping = f.now+r.Begin(), true
		}
	}
}

func (f *fleet) leastLoaded() (best *replica) {
	for _, r := range f.replicas {
		if r.started && !r.draining && r.running < engine.MaxSeqs && (best == nil || r.running < best.running) {
			best = r
		}
	}
	return best
}
