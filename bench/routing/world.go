package main

import (
	"container/heap"
	"math/rand/v2"
	"slices"
	"time"

	"recua.dev/recua/internal/sim/batch"
)

// latency is the time that a message takes between two gateways.
const latency = time.Millisecond

// speeds are one model's on one kind of GPU. See batch.Config.
type speeds struct {
	step, perToken, perContext time.Duration
	attentionParity, slots     int
}

var hardware = map[string]speeds{
	// A 32B model on two H100s is the setting of llm-d's benchmarks, for which its default calibration is right.
	"32b": {12 * time.Millisecond, 55 * time.Microsecond, 48 * time.Nanosecond, 30_000, 256},
	// An 8B model on one A100, and a 70B model on four.
	"8b":  {10 * time.Millisecond, 80 * time.Microsecond, 80 * time.Nanosecond, 28_000, 256},
	"70b": {24 * time.Millisecond, 190 * time.Microsecond, 50 * time.Nanosecond, 52_000, 256},
	// An 8B model on a desktop GPU, in an engine that runs few requests at once.
	"desktop": {14 * time.Millisecond, 250 * time.Microsecond, 130 * time.Nanosecond, 28_000, 4},
}

type fleet struct {
	speeds
	replicas, cacheTokens int
}

func (f fleet) engine(slowness float64) batch.Config {
	scaled := func(d time.Duration) time.Duration { return time.Duration(float64(d) * slowness) }
	return batch.Config{
		MaxSeqs: f.slots, MaxStepTokens: 8192, Blocks: f.cacheTokens / blockTokens, BlockSize: blockTokens,
		Step: scaled(f.step), PerToken: scaled(f.perToken), PerContext: scaled(f.perContext), AttentionParity: f.attentionParity,
	}
}

// router is one policy at all the gateways.
type router interface {
	// route must lead to one call of world.dispatch.
	route(f *flight)
	firstToken(f *flight)
	done(f *flight)
}

// flight is a request under way.
type flight struct {
	*request
	gateway, replica int
	arrived, first   time.Duration
	sequence         batch.Request
	// state is the router's own.
	state any
}

type event struct {
	at    time.Duration
	order int
	run   func()
}

type events []*event

func (e events) Len() int { return len(e) }
func (e events) Less(i, j int) bool {
	return e[i].at < e[j].at || e[i].at == e[j].at && e[i].order < e[j].order
}
func (e events) Swap(i, j int) { e[i], e[j] = e[j], e[i] }
func (e *events) Push(x any)   { *e = append(*e, x.(*event)) }
func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}

type node struct {
	*batch.Engine
	stepping bool
	timer    event
}

// world is engines and gateways in virtual time. It is a routing.Clock.
type world struct {
	fleet
	gateways int
	random   *rand.Rand
	nodes    []*node
	router   router

	now    time.Duration
	events events
	order  int
	// onDone follows each request's last token.
	onDone func(f *flight)
	// unfinished counts the requests that have not ended, those yet to arrive included.
	unfinished int
}

func newWorld(hardware fleet, w workload, gateways int, p policy) *world {
	world := &world{fleet: hardware, gateways: gateways, random: rand.New(rand.NewPCG(1, 2)), unfinished: len(w.requests)}
	for i := range hardware.replicas {
		slowness := 1.0
		if w.unequal {
			slowness = []float64{1, 1.5, 1, 2.5}[i%4]
		}
		n := &node{Engine: batch.New(hardware.engine(slowness), batch.Observer{Token: world.token})}
		n.timer.run = func() { world.step(n) }
		world.nodes = append(world.nodes, n)
	}
	world.router = p.start(world)
	return world
}

func (w *world) Now() time.Duration { return w.now }

func (w *world) AfterFunc(d time.Duration, f func()) { w.schedule(&event{run: f}, d) }

func (w *world) schedule(e *event, after time.Duration) {
	w.order++
	e.at, e.order = w.now+after, w.order
	heap.Push(&w.events, e)
}

func (w *world) every(interval time.Duration, f func()) {
	e := &event{}
	e.run = func() {
		f()
		w.schedule(e, interval)
	}
	w.schedule(e, time.Duration(w.random.Int64N(int64(interval))))
}

func (w *world) run() {
	for w.unfinished > 0 {
		e := heap.Pop(&w.events).(*event)
		w.now = e.at
		e.run()
	}
}

// arrive hands a request to any gateway, as a Service would.
func (w *world) arrive(r *request) {
	w.router.route(&flight{request: r, gateway: int(mix(r.opening+uint64(r.prompt)+uint64(r.at*1e3)+uint64(r.output)) % uint64(w.gateways)), arrived: w.now})
}

func (w *world) dispatch(f *flight, replica int) {
	f.replica, f.sequence = replica, batch.Request{Hashes: f.hashes, Prompt: f.prompt, Output: f.output, Owner: f}
	n := w.nodes[replica]
	if n.Add(&f.sequence); !n.stepping {
		n.stepping = true
		w.schedule(&n.timer, 0)
	}
}

func (w *world) step(n *node) {
	n.End()
	if n.stepping = n.Busy(); n.stepping {
		w.schedule(&n.timer, n.Begin())
	}
}

// token tells the router after the step, since an observer must not call the engine.
func (w *world) token(r *batch.Request) {
	if r.Generated == 1 {
		f := r.Owner.(*flight)
		f.first = w.now
		w.AfterFunc(0, func() { w.router.firstToken(f) })
	}
	if r.Done() {
		f := r.Owner.(*flight)
		w.AfterFunc(0, func() {
			w.unfinished--
			w.router.done(f)
			w.onDone(f)
		})
	}
}

// outcome is the result of one run, in seconds. The first tenth of the requests warms up and is left out.
type outcome struct {
	First, FirstP99, Total, Hits float64
}

// replay offers the workload at rate requests a second.
func replay(hardware fleet, w workload, rate float64, gateways int, p policy) outcome {
	world := newWorld(hardware, w, gateways, p)
	var arrive func(i int)
	arrive = func(i int) {
		if i+1 < len(w.requests) {
			world.AfterFunc(time.Duration(w.requests[i+1].at/rate*1e9)-world.now, func() { arrive(i + 1) })
		}
		world.arrive(w.requests[i])
	}
	world.AfterFunc(0, func() { arrive(0) })
	var sum outcome
	var firsts []float64
	prompts := 0
	world.onDone = func(f *flight) {
		if f.at >= float64(len(w.requests))/10 {
			first := (f.first - f.arrived).Seconds()
			firsts, prompts = append(firsts, first), prompts+f.prompt
			sum.First, sum.Total, sum.Hits = sum.First+first, sum.Total+(world.now-f.arrived).Seconds(), sum.Hits+float64(f.sequence.Cached)
		}
	}
	world.run()
	slices.Sort(firsts)
	n := float64(len(firsts))
	return outcome{First: sum.First / n, FirstP99: firsts[len(firsts)*99/100], Total: sum.Total / n, Hits: sum.Hits / float64(prompts)}
}

// saturation is the requests a second that a policy completes with 48 outstanding for each replica.
func saturation(hardware fleet, w workload, p policy) float64 {
	world, next := newWorld(hardware, w, 1, p), 0
	var ends []time.Duration
	send := func() {
		if next++; next <= len(w.requests) {
			world.arrive(w.requests[next-1])
		}
	}
	world.onDone = func(*flight) {
		if next < len(w.requests) {
			ends = append(ends, world.now)
		}
		send()
	}
	for range min(48*hardware.replicas, len(w.requests)/4) {
		send()
	}
	world.run()
	ends = ends[len(ends)/10:]
	return float64(len(ends)-1) / (ends[len(ends)-1] - ends[0]).Seconds()
}
