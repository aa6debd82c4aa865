package launcher

import (
	"context"
	"fmt"
	"sync"
	"time"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
	"recua.dev/recua/internal/launch"
	"recua.dev/recua/internal/weights"
)

const firstRetry, lastRetry = 2 * time.Second, 5 * time.Minute

// keeper makes the adapters of a running engine those that the runtime wants. On a worker it only fetches them, since
// every rank reads an adapter from its own disk. One goroutine owns all of its state.
type keeper struct {
	board  *board
	fetch  func(ctx context.Context, source string) (*weights.Weights, error)
	resync time.Duration

	// client is nil until the engine answers.
	client   *engineClient
	attached chan *engineClient
	// settled is closed once every adapter has had its first try.
	settled chan struct{}

	versions map[version]*liveAdapter
	// loaded is the version that the engine holds under each name. Adapters that engine.args gave it are left alone.
	loaded  map[string]version
	fetched chan fetchResult
	slots   chan struct{}
}

// A version is an adapter from one source. The old one serves until the new one is on disk.
type version struct{ name, source string }

type liveAdapter struct {
	files *weights.Weights
	// cancel is set while it is being fetched.
	cancel  context.CancelFunc
	err     string
	backOff time.Duration
	retryAt time.Time
}

type fetchResult struct {
	adapter   *liveAdapter
	files     *weights.Weights
	err       error
	calledOff bool
}

func newKeeper(b *board, fetch func(context.Context, string) (*weights.Weights, error), resync time.Duration) *keeper {
	return &keeper{
		board: b, fetch: fetch, resync: resync,
		attached: make(chan *engineClient, 1), settled: make(chan struct{}),
		versions: map[version]*liveAdapter{}, loaded: map[string]version{},
		fetched: make(chan fetchResult), slots: make(chan struct{}, parallelFetches),
	}
}

// keepAdapters starts fetching while the engine starts. It returns nil for an engine without live adapters.
func (m *member) keepAdapters(ctx context.Context, watchers *sync.WaitGroup) *keeper {
	spec := m.start.Spec
	if !engine.Of(spec.Engine.Type).LiveAdapters() || !engine.WantsAdapters(spec) {
		return nil
	}
	k := newKeeper(m.board, m.fetchAdapter, m.patience.resync)
	watchers.Go(func() { k.run(ctx) })
	m.undo = append(m.undo, func() {
		for _, a := range k.versions {
			_ = a.files.Close()
		}
	})
	return k
}

// attach lets the keeper at the engine, and returns a channel that is closed once every adapter has had its first try.
func (k *keeper) attach(client *engineClient) <-chan struct{} {
	k.attached <- client
	return k.settled
}

func (k *keeper) run(ctx context.Context) {
	settle := sync.OnceFunc(func() { close(k.settled) })
	for {
		wanted := k.board.latest().Adapters
		k.fetchMissing(ctx, wanted)
		if k.client != nil && k.reconcile(ctx, wanted) {
			settle()
		}
		k.forgetUnused(wanted)
		select {
		case <-ctx.Done():
			return
		case k.client = <-k.attached:
		case <-k.board.updated:
		case result := <-k.fetched:
			result.record()
		case <-time.After(k.nextLook()):
		}
	}
}

func (k *keeper) nextLook() time.Duration {
	next := k.resync
	for _, a := range k.versions {
		if wait := time.Until(a.retryAt); wait > 0 {
			next = min(next, wait)
		}
	}
	return next
}

func (a *liveAdapter) due() bool { return !time.Now().Before(a.retryAt) }

func (a *liveAdapter) failed(err error) {
	a.backOff = min(max(firstRetry, 2*a.backOff), lastRetry)
	a.err, a.retryAt = err.Error(), time.Now().Add(a.backOff)
}

func (r fetchResult) record() {
	a := r.adapter
	a.cancel()
	a.cancel, a.files, a.err = nil, r.files, ""
	// A fetch was called off if its adapter was not wanted for a while, which is no fault of the adapter's.
	if r.err != nil && !r.calledOff {
		a.failed(r.err)
	}
}

func (k *keeper) fetchMissing(ctx context.Context, wanted []v1alpha1.Adapter) {
	for _, adapter := range wanted {
		v := version{adapter.Name, adapter.Source}
		if k.versions[v] == nil {
			k.versions[v] = &liveAdapter{}
		}
		if a := k.versions[v]; a.files == nil && a.cancel == nil && a.due() {
			fetching, cancel := context.WithCancel(ctx)
			a.cancel = cancel
			go k.download(ctx, fetching, a, v.source)
		}
	}
}

// download always reports, also when only this fetch is cancelled, so that the keeper can let go of the files.
func (k *keeper) download(ctx, fetching context.Context, a *liveAdapter, source string) {
	k.slots <- struct{}{}
	files, err := k.fetch(fetching, source)
	<-k.slots
	select {
	case k.fetched <- fetchResult{a, files, err, fetching.Err() != nil}:
	case <-ctx.Done():
		_ = files.Close()
	}
}

// reconcile changes the engine and publishes the outcome. It reports whether every adapter is loaded or has an error.
func (k *keeper) reconcile(ctx context.Context, wanted []v1alpha1.Adapter) (tried bool) {
	held, err := k.client.adapters(ctx)
	if err != nil {
		return false // An engine that stays like this fails its health check.
	}
	for name := range k.loaded {
		if _, still := held[name]; !still {
			delete(k.loaded, name)
		}
	}
	sources := map[string]string{}
	for _, adapter := range wanted {
		sources[adapter.Name] = adapter.Source
	}
	for name, have := range k.loaded {
		source, keep := sources[name]
		next := k.versions[version{name, source}]
		if keep && (source == have.source || next.files == nil || !next.due()) {
			continue
		}
		if err := k.client.unloadAdapter(ctx, name); err == nil {
			delete(k.loaded, name)
			delete(held, name)
		} else if keep {
			next.failed(fmt.Errorf("its earlier source still serves, and cannot be unloaded: %w", err))
		}
	}
	for _, adapter := range wanted {
		k.load(ctx, version{adapter.Name, adapter.Source}, held[adapter.Name])
	}
	return k.publish(wanted)
}

// load gives the engine an adapter that is on disk and due. heldPath is what the engine has under that name.
func (k *keeper) load(ctx context.Context, v version, heldPath string) {
	a := k.versions[v]
	if _, taken := k.loaded[v.name]; taken || a.files == nil || !a.due() {
		return
	}
	// A load whose answer was lost may have worked.
	if heldPath != a.files.Path {
		if err := k.client.loadAdapter(ctx, v.name, a.files.Path); err != nil {
			a.failed(err)
			return
		}
	}
	k.loaded[v.name], a.err, a.backOff = v, "", 0
}

func (k *keeper) publish(wanted []v1alpha1.Adapter) (tried bool) {
	tried = true
	var statuses []v1alpha1.AdapterStatus
	for _, adapter := range wanted {
		_, loaded := k.loaded[adapter.Name]
		status := v1alpha1.AdapterStatus{Name: adapter.Name, Loaded: loaded, Error: k.versions[version{adapter.Name, adapter.Source}].err}
		statuses, tried = append(statuses, status), tried && (loaded || status.Error != "")
	}
	k.board.change(func(s *launch.Status) { s.Adapters = statuses })
	return tried
}

func (k *keeper) forgetUnused(wanted []v1alpha1.Adapter) {
	used := map[version]bool{}
	for _, adapter := range wanted {
		used[version{adapter.Name, adapter.Source}] = true
	}
	for v, a := range k.versions {
		switch {
		case used[v] || k.loaded[v.name] == v:
		case a.cancel != nil:
			a.cancel()
		default:
			_ = a.files.Close()
			delete(k.versions, v)
		}
	}
}
