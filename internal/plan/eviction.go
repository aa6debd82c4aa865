package plan

import (
	"time"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
)

// evictAfter is how long a Model must have had no request to give up its room. It spares one between two calls of a client.
const evictAfter = 2 * time.Second

// Room is a set of the resources that Models on one machine compete for.
type Room uint8

const (
	gpus Room = 1 << iota
	memory
)

func lacksRoom(r *v1alpha1.Replica) bool {
	return r.DeletionTimestamp == nil && r.Status.Phase == v1alpha1.ReplicaPending && r.Status.Reason == v1alpha1.ReasonNoRoom
}

func holdsRoom(r *v1alpha1.Replica) bool {
	return r.DeletionTimestamp == nil && r.Status.Phase != v1alpha1.ReplicaPending
}

// roomOf returns what the matching replicas use. Weights on a GPU take memory from the budget only where that is stated.
func roomOf(replicas []v1alpha1.Replica, match func(*v1alpha1.Replica) bool) (room Room) {
	for i := range replicas {
		if !match(&replicas[i]) {
			continue
		}
		resources := replicas[i].Spec.Resources
		onGPU := engine.GPUs(resources) > 0
		if onGPU {
			room |= gpus
		}
		if !onGPU || !resources.Limits.Memory().IsZero() || !resources.Requests.Memory().IsZero() {
			room |= memory
		}
	}
	return room
}

// Tenant is an idle Model that could make room.
type Tenant struct {
	Name        string
	Spares      Room
	LastRequest time.Time
}

// Victim returns the index of the least recently used tenant that spares some of what is needed, or -1 for none.
func Victim(tenants []Tenant, needs Room, now time.Time) int {
	victim := -1
	for i, t := range tenants {
		if t.Spares&needs == 0 || now.Sub(t.LastRequest) < evictAfter {
			continue
		}
		if victim < 0 || t.LastRequest.Before(tenants[victim].LastRequest) ||
			t.LastRequest.Equal(tenants[victim].LastRequest) && t.Name < tenants[victim].Name {
			victim = i
		}
	}
	return victim
}
