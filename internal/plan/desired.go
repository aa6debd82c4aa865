package plan

import (
	"time"

	"k8s.io/utils/ptr"

	"recua.dev/recua/api/v1alpha1"
)

// Scalers is the autoscaler's memory of one Model. It is nil for a role that is not autoscaled, and is rebuilt from
// status when the controller restarts.
type Scalers [sides]*Scaler

func fixedPrefill(s *v1alpha1.Settings) int { return int(ptr.Deref(s.Prefill.Replicas, 1)) }

// desired returns the number of replicas of each side, by the spec or by demand.
func (p *pass) desired() (n [sides]int) {
	s := &p.wanted.Settings
	if p.Model.Spec.Stopped || s.External != nil {
		return n
	}
	n[front] = int(ptr.Deref(p.Model.Spec.Replicas, 1))
	if s.Autoscaling != nil {
		n[front] = p.autoscale(front, BoundsOf(s.Autoscaling, v1alpha1.RoleServe), n[front], &p.Model.Status.ReplicaCounts)
	}
	if s.Prefill == nil || n[front] == 0 {
		return n
	}
	n[prefill] = fixedPrefill(s)
	if a := s.Prefill.Autoscaling; a != nil {
		n[prefill] = p.autoscale(prefill, BoundsOf(a, v1alpha1.RolePrefill), n[prefill], p.Model.Status.Prefill)
	}
	return n
}

func (p *pass) autoscale(side side, bounds Bounds, initial int, last *v1alpha1.ReplicaCounts) int {
	scaler := p.Scalers[side]
	if scaler == nil {
		scaler = new(NewScaler(p.resumeFrom(side, initial, last), p.Load.LastActive, p.now))
	}
	pressure := p.pressure(side)
	next := scaler.Next(bounds, pressure, p.now)
	if side == front && bounds.Min == 0 {
		p.out.Evictable = !pressure.Busy && !pressure.Partial && !p.loading() &&
			find(p.Replicas, func(r *v1alpha1.Replica) bool { return r.DeletionTimestamp == nil && holdsRoom(r) }) != nil
		if p.out.Evictable && p.EvictFor != "" && !p.Load.LastActive.After(p.now.Add(-EvictAfter)) {
			next, p.out.Evictable = next.Sleep("making room for "+p.EvictFor), false
		}
	}
	p.out.Scalers[side] = &next
	p.recheck(next.Recheck(bounds))
	return next.Replicas
}

// resumeFrom is the count that a new Scaler starts from.
func (p *pass) resumeFrom(side side, initial int, last *v1alpha1.ReplicaCounts) int {
	status := &p.Model.Status
	if last == nil || status.Serving == nil || status.Phase == v1alpha1.ModelStopped || status.Phase == v1alpha1.ModelStopping {
		return initial
	}
	// Replicas are made before status is written, so a controller that died between the two left more than it says.
	live := count(p.Replicas, func(r *v1alpha1.Replica) bool {
		return sideOf(r.Spec.Role) == side && r.DeletionTimestamp == nil && r.Spec.Revision == p.wanted.Hash
	})
	return max(int(last.DesiredReplicas), live)
}

func (p *pass) pressure(side side) Pressure {
	pressure := Pressure{
		Requests:    max(0, p.Load.InFlight()-p.Load.Prefilling),
		Busy:        p.Load.InFlight() > 0,
		LastRequest: p.Load.LastActive,
		Partial:     !p.Load.Complete,
		// A Model that has never answered does not hide the reason behind Idle.
		Loading: p.loading() || p.Model.Status.StableRevision == "" && !p.lacksRoom(),
	}
	if side == prefill {
		pressure.Requests = p.Load.Prefilling
	}
	for i := range p.Replicas {
		if r := &p.Replicas[i]; sideOf(r.Spec.Role) == side && stateOf(r) == ready {
			pressure.KVUsage += p.Load.Replicas[r.Name].KVUsage
		}
	}
	return pressure
}

func (p *pass) loading() bool {
	return find(p.Replicas, func(r *v1alpha1.Replica) bool {
		return stateOf(r) == loading && r.Status.Phase != v1alpha1.ReplicaPending
	}) != nil
}

func (p *pass) lacksRoom() bool { return find(p.Replicas, lacksRoom) != nil }

func lacksRoom(r *v1alpha1.Replica) bool {
	return r.DeletionTimestamp == nil && r.Status.Phase == v1alpha1.ReplicaPending && r.Status.Reason == v1alpha1.ReasonNoRoom
}

func holdsRoom(r *v1alpha1.Replica) bool { return r.Status.Phase != v1alpha1.ReplicaPending }

// EvictAfter is how long a Model must have had no request to give up its room. It spares one between two calls of a client.
const EvictAfter = 2 * time.Second

// Tenant is an Evictable Model.
type Tenant struct {
	Name        string
	LastRequest time.Time
}

// Victim returns the index of the least recently used tenant, or -1 when none has been quiet for long enough.
func Victim(tenants []Tenant, now time.Time) int {
	victim := -1
	for i, t := range tenants {
		if now.Sub(t.LastRequest) < EvictAfter {
			continue
		}
		if victim < 0 || t.LastRequest.Before(tenants[victim].LastRequest) ||
			t.LastRequest.Equal(tenants[victim].LastRequest) && t.Name < tenants[victim].Name {
			victim = i
		}
	}
	return victim
}
