// Package follow keeps a Model's pools informed of what its engines say of themselves: their metrics, and in precise mode
// their KV events and tokens.
package follow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"recua.dev/recua/internal/engine"
	"recua.dev/recua/internal/kvevents"
	"recua.dev/recua/internal/routing"
)

const (
	scrapeEvery = time.Second
	// scrapesEach bounds a round, so that a large pool costs no more than this and each engine is read less often.
	scrapesEach    = 64
	scrapesAtOnce  = 8
	requestTimeout = 2 * time.Second
	// restAfter is how long after the last request the scraping stops.
	restAfter = 3 * time.Second
)

// Fetch makes one request to an engine with its key, and returns the whole reply.
type Fetch func(ctx context.Context, method, path string, body []byte) (status int, reply []byte, err error)

// Engine is one ready replica.
type Engine struct {
	// Pool has the engine as the endpoint of this Name and Instance.
	Pool           *routing.Pool
	Name, Instance string
	// ModelName is what the engine knows the base model by.
	ModelName string
	// Metrics is true when it serves /metrics.
	Metrics bool
	// Events is empty unless it publishes KV events.
	Events kvevents.Source
	Fetch  Fetch
}

type followed struct {
	Engine
	mirror *kvevents.Mirror
	stop   context.CancelFunc
	// noRender is set once the engine has shown that it has only /tokenize.
	noRender atomic.Bool
}

// Engines follows the engines of one Model. Without requests it runs nothing but its subscriptions, and without engines
// nothing at all, so it needs no closing. The zero value is ready.
type Engines struct {
	hints kvevents.Hints

	scraping atomic.Bool
	// count is the number of engines, and precise that of those with a mirror.
	count, precise atomic.Int32
	turn           atomic.Uint32

	mu sync.Mutex
	// all is replaced, never changed.
	all       []*followed
	tokenizer tokenizerState
}

// Set follows an engine. It does nothing when that instance is followed already.
func (e *Engines) Set(engine Engine) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if slices.ContainsFunc(e.all, func(f *followed) bool { return f.Name == engine.Name && f.Instance == engine.Instance }) {
		return
	}
	e.remove(engine.Name)
	f := &followed{Engine: engine}
	if engine.Events.Events != "" {
		ctx, stop := context.WithCancel(context.Background())
		f.mirror, f.stop = kvevents.NewMirror(&e.hints), stop
		e.precise.Add(1)
		go f.mirror.Follow(ctx, engine.Events)
	}
	e.all = append(slices.Clip(e.all), f)
	e.count.Add(1)
}

// Remove stops following an engine.
func (e *Engines) Remove(name string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.remove(name)
}

func (e *Engines) remove(name string) {
	i := slices.IndexFunc(e.all, func(f *followed) bool { return f.Name == name })
	if i < 0 {
		return
	}
	if f := e.all[i]; f.mirror != nil {
		f.stop()
		e.precise.Add(-1)
	}
	e.all = slices.Concat(e.all[:i], e.all[i+1:])
	e.count.Add(-1)
}

func (e *Engines) snapshot() []*followed {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.all
}

// Touch says that a request has come. It starts the scraping, and otherwise costs one atomic load.
func (e *Engines) Touch() {
	if e.count.Load() > 0 && !e.scraping.Load() && e.scraping.CompareAndSwap(false, true) {
		go e.scrapeWhileUsed()
	}
}

func (e *Engines) scrapeWhileUsed() {
	defer e.scraping.Store(false)
	for next := 0; ; next += scrapesEach {
		time.Sleep(scrapeEvery)
		all := e.snapshot()
		if !slices.ContainsFunc(all, func(f *followed) bool { return f.Pool.UsedWithin(restAfter) }) {
			for _, f := range all {
				f.Pool.Observe(f.Name, routing.EngineLoad{})
			}
			return
		}
		var round errgroup.Group
		round.SetLimit(scrapesAtOnce)
		for i := range min(len(all), scrapesEach) {
			if f := all[(next+i)%len(all)]; f.Metrics {
				round.Go(func() error {
					f.Pool.Observe(f.Name, f.scrape())
					return nil
				})
			}
		}
		_ = round.Wait()
	}
}

// scrape gives no figures for an engine that does not answer. Its requests, not its metrics, decide whether it is ejected.
func (f *followed) scrape() routing.EngineLoad {
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	status, text, err := f.Fetch(ctx, http.MethodGet, "/metrics", nil)
	if err != nil || status != http.StatusOK {
		return routing.EngineLoad{}
	}
	load := engine.ParseLoad(text)
	return routing.EngineLoad{Running: load.Running, Waiting: load.Waiting, KVUse: load.KVUse, CacheTokens: load.CacheTokens}
}

// Precision is the state of precise mode.
type Precision struct {
	// Problem says why it has fallen back to the estimate, or is empty.
	Problem string
	// Tokens is how much the engines' events say that they hold.
	Tokens int
}

// Precision returns the state of precise mode.
func (e *Engines) Precision() Precision {
	e.mu.Lock()
	all, state := e.all, Precision{Problem: e.tokenizer.problem}
	e.mu.Unlock()
	if e.precise.Load() == 0 {
		return Precision{}
	}
	for _, f := range all {
		if f.mirror == nil {
			continue
		}
		state.Tokens += f.mirror.Tokens()
		if err := f.mirror.Problem(); err != nil && !errors.Is(err, kvevents.ErrConnecting) {
			state.Problem = cmp.Or(state.Problem, fmt.Sprintf("KV events of replica %s: %v", f.Name, err))
		}
	}
	return state
}
