// Package routing picks the replica for each request, and queues requests while replicas are full.
//
// A Pool serves one role of one Model and shares nothing with any other. It does no I/O and is handed its clock, so the
// same code runs in a gateway and in virtual time.
package routing

import (
	"errors"
	"slices"
	"sync"
	"time"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/demand"
)

// DefaultMaxQueue is how many requests may wait when the Model does not say.
const DefaultMaxQueue = 1024

var (
	// ErrQueueFull means that there was no room to wait, or that a request with a better claim took the place.
	ErrQueueFull = errors.New("every replica is busy and the queue is full")
	// ErrNoEndpoint means that the endpoint or revision which the request requires is not in the pool.
	ErrNoEndpoint = errors.New("the replica that the request needs is gone")
)

// Clock is the time as a Pool sees it.
type Clock interface {
	// Now is the time since any fixed moment.
	Now() time.Duration
	// AfterFunc calls f once, after d and never from within AfterFunc.
	AfterFunc(d time.Duration, f func())
}

type wallClock struct{ start time.Time }

func (c wallClock) Now() time.Duration                { return time.Since(c.start) }
func (wallClock) AfterFunc(d time.Duration, f func()) { time.AfterFunc(d, f) }

// Endpoint is one ready engine.
type Endpoint struct {
	Name string
	// Instance changes when the engine starts anew, which wipes what is known of its cache.
	Instance string
	Revision string
	// Adapters are those that it has loaded.
	Adapters []string
	// Concurrency is how many requests it runs at once, and CacheTokens the size of its cache. 0 means unknown.
	Concurrency int
	CacheTokens int64
	// Decodes is true when a prefill replica computes the long prompts for it.
	Decodes bool
	// Target is the caller's own, such as a pool of connections. It comes back with each lease.
	Target any
}

// Pool holds the endpoints of one role of one Model. It is safe for concurrent use, and runs no goroutine.
type Pool struct {
	clock Clock
	role  v1alpha1.Role

	mu                     sync.Mutex
	policy                 v1alpha1.RoutingPolicy
	maxConcurrency         int
	maxQueue               int
	splitThreshold         int
	canary                 v1alpha1.Canary
	canaryCredit           int32
	replicas               []*replica
	byName                 map[string]*replica
	queue                  queue
	traffic                traffic
	running                int
	picks                  uint64
	lastUsed               time.Duration
	meanRunning, meanChurn float64
	// meanBacklog is how many requests wait for a place at each endpoint.
	meanBacklog float64
	peers       map[string]peer
	outbox      outbox
	// alarm is when the earliest pending timer looks at the queue again.
	alarm time.Duration
}

// NewPool returns an empty pool with the default settings. A nil clock means the real one.
func NewPool(role v1alpha1.Role, clock Clock) *Pool {
	if clock == nil {
		clock = wallClock{start: time.Now()}
	}
	return &Pool{clock: clock, role: role, maxQueue: DefaultMaxQueue, byName: map[string]*replica{}, peers: map[string]peer{}, traffic: newTraffic()}
}

// Configure applies a Model's settings. The canary may be nil.
func (p *Pool) Configure(routing v1alpha1.Routing, canary *v1alpha1.Canary) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.policy, p.maxConcurrency, p.maxQueue, p.canary = routing.Policy, 0, DefaultMaxQueue, v1alpha1.Canary{}
	if routing.MaxConcurrency != nil {
		p.maxConcurrency = int(*routing.MaxConcurrency)
	}
	if routing.MaxQueue != nil {
		p.maxQueue = int(*routing.MaxQueue)
	}
	if routing.SplitThreshold != nil {
		p.splitThreshold = int(*routing.SplitThreshold)
	}
	if canary != nil {
		p.canary = *canary
	}
	p.drain(p.clock.Now())
}

// Set adds an endpoint, or updates the one of that name.
func (p *Pool) Set(e Endpoint) {
	e.Adapters = slices.Sorted(slices.Values(e.Adapters))
	p.mu.Lock()
	defer p.mu.Unlock()
	r := p.byName[e.Name]
	if r == nil || r.Instance != e.Instance {
		p.remove(e.Name)
		r = newReplica(e.Name)
		p.replicas = append(p.replicas, r)
		p.byName[e.Name] = r
		for _, other := range p.replicas {
			other.index.shrink(p.entriesEach())
		}
	}
	r.Endpoint = &e
	p.drain(p.clock.Now())
}

// Remove takes an endpoint out of routing. Its leases stay good until they are released.
func (p *Pool) Remove(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.remove(name)
	p.queue.fail(ErrNoEndpoint, func(l *Lease) bool { return !p.satisfiable(&l.request) })
	p.drain(p.clock.Now())
}

func (p *Pool) remove(name string) {
	if r := p.byName[name]; r != nil {
		delete(p.byName, name)
		p.replicas = slices.DeleteFunc(p.replicas, func(other *replica) bool { return other == r })
		r.index = index{}
	}
}

// Len is the number of endpoints.
func (p *Pool) Len() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.replicas)
}

// UsedWithin says whether a request runs, or has ended within the given time.
func (p *Pool) UsedWithin(d time.Duration) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.running > 0 || p.picks > 0 && p.clock.Now()-p.lastUsed < d
}

// FailWaiting ends the wait of every queued request with err.
func (p *Pool) FailWaiting(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.queue.fail(err, func(*Lease) bool { return true })
}

// RetryAfter is how long the queue should need to make room, in whole seconds from 1 to 60.
func (p *Pool) RetryAfter() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	wait := p.traffic.duration * float64(p.queue.len+1) / float64(max(p.running, 1)) / 2
	return time.Duration(min(1+wait, 60)) * time.Second
}

// Load is what this gateway has put on a pool.
type Load struct {
	// Running counts leases, those of removed endpoints included, and Queued the requests that wait for one.
	Running, Queued int
	// Ejected counts the endpoints that are being passed over because they failed.
	Ejected  int
	Replicas []demand.Replica
}

// Load returns the present load.
func (p *Pool) Load() Load {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.clock.Now()
	load := Load{Running: p.running, Queued: p.queue.len}
	for _, r := range p.replicas {
		if r.ejected(now) {
			load.Ejected++
		}
		load.Replicas = append(load.Replicas, demand.Replica{
			Name:          r.Name,
			Running:       r.own.Running,
			PrefillTokens: r.uncached,
			CachedTokens:  int(float64(min(r.index.weight, p.horizon(r))) * p.traffic.tokensPerByte()),
			KVUsage:       r.engine.KVUse,
		})
	}
	return load
}
