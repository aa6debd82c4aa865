package host

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
	"recua.dev/recua/internal/launch"
	"recua.dev/recua/internal/runtime"
	"recua.dev/recua/internal/weights"
	"recua.dev/recua/internal/weights/source"
)

// memory is what a member counts against the budget: the stated bytes, or else its share of the weights.
type memory struct {
	Bytes int64 `json:"bytes,omitempty"`
	// Source is the weights to estimate from, and Nodes the number of members that divide them.
	Source string `json:"source,omitempty"`
	Nodes  int64  `json:"nodes,omitempty"`
}

func memoryOf(spec launch.Spec) memory {
	resources := runtime.Resources(spec)
	for _, list := range []corev1.ResourceList{resources.Limits, resources.Requests} {
		if stated := list.Memory(); stated.Sign() > 0 {
			return memory{Bytes: stated.Value()}
		}
	}
	// Weights that go to a GPU do not stay in the machine's memory, and the simulator loads none.
	if spec.Group != "" || engine.GPUs(resources) > 0 || spec.Workload.Engine.Type == v1alpha1.EngineSim {
		return memory{}
	}
	return memory{Source: spec.Workload.Source, Nodes: int64(runtime.Nodes(&spec.Workload))}
}

// estimator sizes each source once, for one decision.
type estimator struct {
	cache  weights.Cache
	budget int64
	sizes  map[string]int64
}

// bytes adds a fifth to the weights for the engine's cache and buffers. It is 0 until they are downloaded. An estimate
// never exceeds the budget, so a guess keeps no Model from running alone.
func (e estimator) bytes(m memory) int64 {
	if m.Source == "" {
		return m.Bytes
	}
	if _, known := e.sizes[m.Source]; !known {
		e.sizes[m.Source] = e.weightsSize(m.Source)
	}
	return min(e.sizes[m.Source]*6/5, e.budget) / m.Nodes
}

func (e estimator) weightsSize(uri string) int64 {
	if parsed, err := source.Parse(uri); err != nil || !parsed.Local() {
		return e.cache.Size(uri)
	}
	// Local weights are only looked at. If that fails, the launcher says why.
	found, err := weights.Fetch(context.Background(), weights.Request{Source: uri})
	if err != nil {
		return 0
	}
	defer func() { _ = found.Close() }()
	return found.Size
}

// admit returns an Obstacle unless there is room for the members. The caller holds mu.
func (h *Host) admit(replica *v1alpha1.Replica, launches []runtime.Launch, devices gpus) error {
	key := client.ObjectKeyFromObject(replica)
	estimate := estimator{weights.Cache(h.options.Home.Cache()), h.options.Memory, map[string]int64{}}
	asker := waiter{replica: replica.Name, created: replica.CreationTimestamp.Time}
	for _, l := range launches {
		asker.load = asker.plus(load{engine.GPUs(runtime.Resources(l.Spec)), estimate.bytes(memoryOf(l.Spec))})
	}
	var obstacle *runtime.Obstacle
	if asker.load != (load{}) {
		obstacle = h.room(key, devices, estimate).refuse(asker)
	}
	// An elastic worker does not queue: the demand for it may pass, and nothing would say so.
	if obstacle != nil && obstacle.Reason == v1alpha1.ReasonNoRoom && launches[0].Spec.Group == "" {
		h.waiting[key] = asker
	} else {
		h.stopWaiting(key)
	}
	if obstacle != nil {
		return obstacle
	}
	return nil
}

func (h *Host) room(asker types.NamespacedName, devices gpus, estimate estimator) room {
	r := room{capacity: load{len(devices.names), h.options.Memory}}
	for _, m := range h.all() {
		// An adopted member may hold a device that is not this Host's to give.
		held := slices.DeleteFunc(slices.Clone(m.GPUs), func(name string) bool { return !slices.Contains(devices.names, name) })
		r.holders = append(r.holders, holder{load{len(held), estimate.bytes(m.Memory)}, m.Replica, !m.Deadline.IsZero()})
	}
	for key, w := range h.waiting {
		if key != asker {
			r.waiters = append(r.waiters, w)
		}
	}
	return r
}

func (h *Host) stopWaiting(key types.NamespacedName) {
	if _, waited := h.waiting[key]; waited {
		delete(h.waiting, key)
		h.wakeWaiters()
	}
}

func (h *Host) wakeWaiters() {
	for key := range h.waiting {
		h.changed(key)
	}
}
