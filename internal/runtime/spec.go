package runtime

import (
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/launch"
	"recua.dev/recua/internal/trust"
)

// stopMargin is how long a launcher has, after its drain, to stop the engine.
const stopMargin = 30 * time.Second

// Grace is how long a member of the Replica may take to drain and stop before it is killed.
func Grace(spec *v1alpha1.ReplicaSpec) time.Duration {
	return spec.DrainTimeout.Or(launch.DefaultDrainTimeout) + stopMargin
}

// Nodes is the number of a Replica's fixed members.
func Nodes(spec *v1alpha1.ReplicaSpec) int { return int(ptr.Deref(spec.Nodes, 1)) }

// WorkerGroup returns the Ray worker group of that name, or nil.
func WorkerGroup(spec *v1alpha1.ReplicaSpec, name string) *v1alpha1.RayWorkerGroup {
	if spec.Ray == nil {
		return nil
	}
	for i := range spec.Ray.WorkerGroups {
		if group := &spec.Ray.WorkerGroups[i]; group.Name == name {
			return group
		}
	}
	return nil
}

// Resources are those of one member: its worker group's, or else the Replica's.
func Resources(spec launch.Spec) corev1.ResourceRequirements {
	if group := WorkerGroup(&spec.Workload, spec.Group); group != nil {
		return group.Resources
	}
	return spec.Workload.Resources
}

// seat names a member that should exist: a fixed rank, or a worker of a group.
type seat struct {
	name  string
	rank  int
	group string
}

func fixedSeat(rank int) seat { return seat{name: strconv.Itoa(rank), rank: rank} }

func launches(replica *v1alpha1.Replica, seats []seat, root trust.Root) []Launch {
	// The spec travels in one environment variable, of at most 128 KiB, so it holds only what a launcher reads.
	work := replica.Spec.DeepCopy()
	work.PodTemplate, work.WorkerPodTemplate, work.Engine.Env = nil, nil, nil
	if work.Ray != nil {
		for i := range work.Ray.WorkerGroups {
			work.Ray.WorkerGroups[i].PodTemplate = nil
		}
	}
	all := make([]Launch, len(seats))
	for i, s := range seats {
		all[i] = Launch{
			Spec: launch.Spec{
				Version: launch.Version, Namespace: replica.Namespace, Replica: replica.Name, Workload: *work,
				Member: s.name, Rank: s.rank, Group: s.group,
			},
			Token:     root.LauncherToken(replica.Namespace, work.Model),
			EngineKey: root.EngineKey(replica.Namespace, work.Model),
		}
	}
	return all
}
