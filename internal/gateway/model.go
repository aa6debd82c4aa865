package gateway

import (
	"crypto/tls"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
	"recua.dev/recua/internal/gateway/upstream"
	"recua.dev/recua/internal/routing"
	"recua.dev/recua/internal/routing/follow"
)

// engineIdleTimeout is below the 5 s after which engines close an idle connection.
const engineIdleTimeout = 4 * time.Second

// model is one Model at this gateway. Requests to different Models share nothing that has a lock.
type model struct {
	nameKey
	// mark stands for the Model in the ids of its responses.
	mark     string
	options  *Options
	settings atomic.Pointer[settings]
	// main has the replicas that answer, which in a split Model are those that decode.
	main, prefill *routing.Pool
	engines       follow.Engines
	external      atomic.Pointer[provider]

	// active counts admitted requests that have not ended, and total all that were admitted.
	active atomic.Int64
	total  atomic.Uint64
	// buffered counts the bytes of the bodies of those requests.
	buffered atomic.Int64
	// lookups counts the requests about stored responses.
	lookups atomic.Int64

	mu sync.Mutex
	// targets are the ready replicas, and routed those of them and of the external servers that are in main.
	targets, routed map[string]*target
	// draining has the connections to replicas that left routing, which may still carry requests.
	draining map[string]*upstream.Pool
	// prefills counts the ready prefill replicas of each revision.
	prefills map[string]int
}

func newModel(key nameKey, options *Options) *model {
	m := &model{
		nameKey: key, mark: markOf(key.namespace + "/" + key.name), options: options,
		main: routing.NewPool(v1alpha1.RoleServe, nil), prefill: routing.NewPool(v1alpha1.RolePrefill, nil),
		targets: map[string]*target{}, routed: map[string]*target{}, draining: map[string]*upstream.Pool{}, prefills: map[string]int{},
	}
	m.settings.Store(goneSettings(key.name))
	return m
}

func (m *model) exists() bool { return m.settings.Load().standing != gone }

func (m *model) unused() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return !m.exists() && len(m.targets) == 0 && len(m.draining) == 0
}

// configure returns the settings that next replaces.
func (m *model) configure(next *settings) *settings {
	m.mu.Lock()
	defer m.mu.Unlock()
	previous := m.settings.Swap(next)
	m.main.Configure(next.Routing, next.Canary)
	m.prefill.Configure(next.Routing, nil)
	if !reflect.DeepEqual(previous.External, next.External) || next.External != nil && previous.Name != next.Name {
		m.setProvider(next)
	}
	m.failWaiting()
	return previous
}

// refusal says why a request must not wait for this Model, if so.
func (m *model) refusal() *failure {
	s := m.settings.Load()
	if s.closed == nil && s.unavailable != nil && m.main.Len() == 0 {
		return s.unavailable
	}
	return s.closed
}

func (m *model) failWaiting() {
	if f := m.refusal(); f != nil {
		m.main.FailWaiting(f)
	}
}

func (m *model) setReplica(replica *v1alpha1.Replica) {
	status := &replica.Status
	m.mu.Lock()
	defer m.mu.Unlock()
	previous := m.targets[replica.Name]
	if replica.DeletionTimestamp != nil || status.Phase != v1alpha1.ReplicaReady || status.Endpoint == nil {
		m.withdraw(previous)
		// The engine is being killed, and if it is frozen its requests would otherwise wait for that to be retried.
		if conns := m.draining[replica.Name]; conns != nil && status.Phase == v1alpha1.ReplicaFailed {
			conns.Abort()
		}
		return
	}
	t := replicaTarget(replica, m.options.Root.EngineKey(m.namespace, m.name))
	if previous != nil && previous.sameEngine(t) {
		t.conns = previous.conns
	} else {
		m.withdraw(previous)
		t.conns = upstream.NewPool(m.server(status.Endpoint))
		m.countPrefill(t, 1)
	}
	m.targets[t.name] = t
	m.place(t)
	m.engines.Set(m.followed(t))
}

func (m *model) removeReplica(replica *v1alpha1.Replica) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.withdraw(m.targets[replica.Name])
	delete(m.draining, replica.Name)
}

func (m *model) server(endpoint *v1alpha1.Endpoint) upstream.Server {
	server := upstream.Server{Address: endpoint.Address, Host: endpoint.Address, IdleTimeout: engineIdleTimeout}
	if endpoint.TLS {
		server.TLS = func() *tls.Config {
			if m.options.EngineTLS == nil {
				return nil
			}
			return m.options.EngineTLS(m.namespace, m.name)
		}
	}
	return server
}

// place puts a ready replica where it belongs. An SGLang decode replica cannot answer alone, so it is in routing
// only while its revision has a prefill replica, and requests are held meanwhile.
func (m *model) place(t *target) {
	switch {
	case t.role == v1alpha1.RolePrefill:
		m.prefill.Set(t.endpoint)
	case t.split == engine.SplitSGLang && m.prefills[t.endpoint.Revision] == 0:
		m.unroute(t)
	default:
		m.route(t)
	}
}

func (m *model) route(t *target) {
	m.routed[t.name] = t
	m.main.Set(t.endpoint)
}

func (m *model) unroute(t *target) {
	delete(m.routed, t.name)
	m.main.Remove(t.name)
}

// withdraw takes a replica, which may be nil, out of routing. The launcher's drain waits for open connections, so
// each is closed as soon as its request ends.
func (m *model) withdraw(t *target) {
	if t == nil {
		return
	}
	delete(m.targets, t.name)
	m.engines.Remove(t.name)
	m.countPrefill(t, -1)
	m.unroute(t)
	m.prefill.Remove(t.name)
	t.conns.Retire()
	m.draining[t.name] = t.conns
	m.failWaiting()
}

func (m *model) countPrefill(t *target, change int) {
	if t.role != v1alpha1.RolePrefill {
		return
	}
	revision := t.endpoint.Revision
	before := m.prefills[revision]
	if m.prefills[revision] += change; before+change == 0 {
		delete(m.prefills, revision)
	} else if before > 0 {
		return
	}
	if change > 0 {
		m.prefill.Set(t.endpoint) // Held requests get their decode replica below, and look for this one at once.
	}
	for _, other := range m.targets {
		if other.role == v1alpha1.RoleDecode && other.endpoint.Revision == revision {
			m.place(other)
		}
	}
}

// find returns an endpoint in routing that matches, or nil.
func (m *model) find(matches func(*target) bool) *target {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, t := range m.routed {
		if matches(t) {
			return t
		}
	}
	return nil
}

// hasOther says whether an endpoint in routing is not among those named.
func (m *model) hasOther(names []string) bool {
	return m.find(func(t *target) bool { return !slices.Contains(names, t.name) }) != nil
}
