package plan

import (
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
	if side == front && bounds.Min == 0 && !pressure.Busy && !pressure.Partial && !p.loading() {
		p.out.Spares = roomOf(p.Replicas, holdsRoom)
		if p.out.Spares != 0 && p.EvictFor != "" && p.now.Sub(p.Load.LastActive) >= evictAfter {
			next, p.out.Spares = next.Sleep("making room for "+p.EvictFor), 0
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
		Loading: p.loading() || p.Model.Status.StableRevision == "" && find(p.Replicas, lacksRoom) == nil,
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
