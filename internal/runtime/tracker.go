package runtime

import (
	"context"
	"net/http"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/kubeclient"
	"recua.dev/recua/internal/launch"
	"recua.dev/recua/internal/trust"
)

// tracker holds what is kept in memory between reconciles, none of which a restart needs. It is the source of the
// events that come from launchers.
type tracker struct {
	root   trust.Root
	client *http.Client

	// running and queue are set by Start, before the first reconcile.
	running context.Context
	queue   workqueue.TypedRateLimitingInterface[reconcile.Request]

	mu       sync.Mutex
	replicas map[types.NamespacedName]*tracked
}

// tracked belongs to the reconciles of one Replica, which never overlap.
type tracked struct {
	followers map[string]*followed
	// written is the Replica as it was last stored from here, until the cache has caught up.
	written *v1alpha1.Replica
	scaler  scaler
	refusal kubeclient.Refusal[*Obstacle]
}

type followed struct {
	*follower
	foundReady bool
}

// Start implements source.Source.
func (t *tracker) Start(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
	t.running, t.queue = ctx, queue
	return nil
}

func (*tracker) String() string { return "launchers" }

func (t *tracker) get(key types.NamespacedName) *tracked {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.replicas[key] == nil {
		t.replicas[key] = &tracked{followers: map[string]*followed{}}
	}
	return t.replicas[key]
}

func (t *tracker) forget(key types.NamespacedName) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if state := t.replicas[key]; state != nil {
		state.dropFollowers(nil)
		state.scaler.close()
		delete(t.replicas, key)
	}
}

// observe adds to each member what its launcher has said, and tells the launcher of changes to the Replica.
func (t *tracker) observe(key types.NamespacedName, replica *v1alpha1.Replica, members []Member) []observed {
	state := t.get(key)
	state.dropFollowers(members)
	slices.SortFunc(members, byRank)
	all := make([]observed, len(members))
	for i, m := range members {
		all[i].Member = m
		f := state.followers[m.ID]
		if f == nil && m.Launcher != "" && m.Ended == nil && m.Owner == replica.UID {
			token := t.root.LauncherToken(replica.Namespace, replica.Spec.Model)
			f = &followed{
				follower:   follow(t.running, t.client, m.Launcher, token, func() { t.queue.Add(reconcile.Request{NamespacedName: key}) }),
				foundReady: phaseIn(&replica.Status, m.Member) == v1alpha1.ReplicaReady,
			}
			state.followers[m.ID] = f
		}
		if f == nil {
			continue
		}
		all[i].hearsay, all[i].foundReady = f.hearsay(), f.foundReady
		if report := all[i].report; report != nil && report.Generation != replica.Generation && m.Owner == replica.UID {
			f.offer(launch.Update{Generation: replica.Generation, Adapters: replica.Spec.Adapters, DrainTimeout: replica.Spec.DrainTimeout})
		}
	}
	return all
}

// dropFollowers stops following all but these members. What an ended one said is kept, though it is asked no more.
func (s *tracked) dropFollowers(keep []Member) {
	members := make(map[string]Member, len(keep))
	for _, m := range keep {
		members[m.ID] = m
	}
	for id, f := range s.followers {
		m, exists := members[id]
		if !exists || m.Ended != nil {
			f.cancel()
		}
		if !exists {
			delete(s.followers, id)
		}
	}
}

// newest guards against a cache that lags behind this reconciler's own writes, and would bring back an old attempt.
func (s *tracked) newest(cached *v1alpha1.Replica) *v1alpha1.Replica {
	if s.written != nil && s.written.UID == cached.UID {
		if order, err := resourceversion.CompareResourceVersion(s.written.ResourceVersion, cached.ResourceVersion); err == nil && order > 0 {
			return s.written.DeepCopy()
		}
	}
	s.written = nil
	return cached
}
