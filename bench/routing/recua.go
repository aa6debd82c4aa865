package main

import (
	"strconv"
	"time"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/routing"
)

// recua is the production pool with its default settings, fed as a gateway feeds it. It has no KV events.
type recua struct {
	world *world
	pools []*routing.Pool
}

func startRecua(w *world) router {
	r := &recua{world: w}
	for gateway := range w.gateways {
		pool := routing.NewPool(v1alpha1.RoleServe, w)
		// No baseline refuses requests, so Recua must not better its means by doing so.
		pool.Configure(v1alpha1.Routing{MaxQueue: new(int32(1 << 30))}, nil)
		for i, n := range w.nodes {
			name := "replica-" + strconv.Itoa(i)
			pool.Set(routing.Endpoint{Name: name, Concurrency: w.engine(1).MaxSeqs, CacheTokens: int64(w.cacheTokens), Target: i})
			w.every(time.Second, func() {
				stats := n.Stats()
				pool.Observe(name, routing.EngineLoad{Running: stats.Running, Waiting: stats.Waiting, KVUse: stats.Usage})
			})
		}
		r.pools = append(r.pools, pool)
		if w.gateways > 1 {
			w.every(routing.NewsInterval, func() { r.spreadNews(gateway) })
		}
	}
	return r
}

func (r *recua) spreadNews(from int) {
	news := r.pools[from].News()
	if news == nil {
		return
	}
	r.world.AfterFunc(latency, func() {
		for to, pool := range r.pools {
			if to != from {
				pool.Hear(strconv.Itoa(from), news)
			}
		}
	})
}

func (r *recua) route(f *flight) {
	lease := &routing.Lease{}
	f.state = lease
	granted := func(err error) {
		if err != nil {
			panic(err)
		}
		r.world.dispatch(f, lease.Endpoint().Target.(int))
	}
	if waits, err := r.pools[f.gateway].Submit(&routing.Request{Prompt: &f.text, Streamed: true}, lease, granted); !waits {
		granted(err)
	}
}

func (r *recua) firstToken(f *flight) { f.state.(*routing.Lease).FirstToken() }

func (r *recua) done(f *flight) {
	f.state.(*routing.Lease).Release(routing.Result{Input: f.prompt, Cached: f.sequence.Cached, Output: f.output})
}
