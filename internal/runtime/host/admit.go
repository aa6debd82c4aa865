package host

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
	"recua.dev/recua/internal/runtime"
	"recua.dev/recua/internal/weights"
)

// queued is a waiter, with the size that the source gave for its weights.
type queued struct {
	waiter
	announced int64
}

// admit returns an Obstacle unless there is room for the members. The caller holds mu.
func (h *Host) admit(replica *v1alpha1.Replica, launches []runtime.Launch, devices gpus, announced int64) error {
	key := client.ObjectKeyFromObject(replica)
	estimate := estimator{weights.Cache(h.options.Home.Cache()), h.options.Memory, map[string]int64{}}
	asker := waiter{replica: replica.Name, created: replica.CreationTimestamp.Time}
	for _, l := range launches {
		asker.load = asker.plus(load{engine.GPUs(runtime.Resources(l.Spec)), estimate.bytes(memoryOf(l.Spec, announced))})
	}
	var obstacle *runtime.Obstacle
	if asker.load != (load{}) {
		obstacle = h.room(key, devices, estimate).refuse(asker)
	}
	// An elastic worker does not queue: the demand for it may pass, and nothing would say so.
	if obstacle != nil && obstacle.Reason == v1alpha1.ReasonNoRoom && launches[0].Spec.Group == "" {
		h.waiting[key] = queued{asker, announced}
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
			r.waiters = append(r.waiters, w.waiter)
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
