package controller

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/demand"
	"recua.dev/recua/internal/kubeclient"
	"recua.dev/recua/internal/plan"
)

const (
	// roomPoll is how often a Model that does not fit looks for one to evict.
	roomPoll = 300 * time.Millisecond
	// roomSettles gives the runtime time to place a waiting Replica in freed room, before another Model is evicted.
	roomSettles = 2 * time.Second
)

// memory is what the controller knows beyond the API. All of it may be lost.
type memory struct {
	mu      sync.Mutex
	queue   workqueue.TypedRateLimitingInterface[reconcile.Request]
	records map[client.ObjectKey]*record
	// victim is the one Model that is being evicted. No other is until it has left and the room has settled.
	victim  *record
	settled time.Time
}

type record struct {
	own     own
	scalers plan.Scalers
	// indifferent is true when demand cannot change the Model's replicas or status.
	indifferent bool
	spares      plan.Room
	evictFor    string
}

// own is used only by the Model's own reconcile, of which one runs at a time.
type own struct {
	writes    ownWrites
	blocked   kubeclient.Refusal[error]
	unexposed kubeclient.Refusal[syncResult]
}

func newMemory() *memory { return &memory{records: map[client.ObjectKey]*record{}} }

// attach takes the controller's queue. Demand before then needs no reconcile, since every Model gets a first one.
func (m *memory) attach(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.queue = queue
	return nil
}

// begin starts a reconcile. The Model has a record from then until forget.
func (m *memory) begin(key client.ObjectKey) *own {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.records[key] == nil {
		m.records[key] = &record{own: own{writes: ownWrites{}}}
	}
	return &m.records[key].own
}

func (m *memory) recall(key client.ObjectKey) (plan.Scalers, string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.records[key].scalers, m.records[key].evictFor
}

func (m *memory) remember(key client.ObjectKey, o *plan.Observation, d *plan.Decision, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	r, serving := m.records[key], d.Status.Serving
	r.scalers, r.spares = d.Scalers, d.Spares
	r.indifferent = d.Scalers == plan.Scalers{} && (serving == nil || !*serving.Routing.Precise)
	if o.EvictFor != "" || d.Status.Serving == nil {
		r.evictFor = ""
	}
	leaving := len(d.Delete) > 0 || slices.ContainsFunc(o.Replicas, func(r v1alpha1.Replica) bool { return r.DeletionTimestamp != nil })
	if m.victim == r && r.evictFor == "" && !leaving {
		m.victim, m.settled = nil, now.Add(roomSettles)
	}
}

func (m *memory) forget(key client.ObjectKey) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.victim == m.records[key] {
		m.victim = nil
	}
	delete(m.records, key)
}

func (m *memory) demandChanged(keys []demand.Key) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, key := range keys {
		m.nudge(client.ObjectKey(key))
	}
}

func (m *memory) allDemandChanged() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for key := range m.records {
		m.nudge(key)
	}
}

func (m *memory) nudge(key client.ObjectKey) {
	if r := m.records[key]; r != nil && !r.indifferent {
		m.queue.Add(reconcile.Request{NamespacedName: key})
	}
}

// makeRoom asks the least recently used idle Model to go to zero. Its own reconcile decides, on the demand of that moment.
func (m *memory) makeRoom(needy client.ObjectKey, needs plan.Room, loads *demand.Follower, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.victim != nil || now.Before(m.settled) {
		return
	}
	var keys []client.ObjectKey
	var tenants []plan.Tenant
	for key, r := range m.records {
		if r.spares != 0 && key != needy {
			keys = append(keys, key)
			tenants = append(tenants, plan.Tenant{Name: key.String(), Spares: r.spares, LastRequest: loads.Load(demand.Key(key)).LastActive})
		}
	}
	if i := plan.Victim(tenants, needs, now); i >= 0 {
		m.victim = m.records[keys[i]]
		m.victim.evictFor = "model " + needy.Name
		m.nudge(keys[i])
	}
}
