package plan

import (
	"cmp"
	"fmt"
	"strings"

	"recua.dev/recua/api/v1alpha1"
)

// outlook sums up a Model's replicas. Its status and its Operations both read it.
type outlook struct {
	// wanted is how many replicas should exist, and up how many of those are ready.
	wanted, up int
	// outdated wait to be replaced, and leaving are draining.
	outdated, leaving int
	// answers is true when a request would be served now.
	answers bool
	// failed is a wanted replica that fails, and awaited one that is not ready for any reason.
	failed, awaited *v1alpha1.Replica
}

func (o *outlook) settled() bool { return o.up == o.wanted && o.outdated+o.leaving == 0 }

func (p *pass) survey() outlook {
	var o outlook
	for _, s := range p.target.shares {
		o.wanted += s.count
	}
	for i, m := range p.members {
		r := &p.replicas[i]
		switch {
		case m.state == draining:
			o.leaving++
		case !m.kept:
			o.outdated++
		case m.state == ready:
			o.up++
		case m.state == failing && (o.failed == nil || crashLooping(r) && !crashLooping(o.failed)):
			o.failed = r
		case o.awaited == nil:
			o.awaited = r
		}
	}
	o.awaited = cmp.Or(o.failed, o.awaited)
	f := fleet{p.target, p.members}
	o.answers = f.tally().serving[front] > 0
	return o
}

// rolloutFailed reports whether a replica that should take the place of a working one does not start.
func (p *pass) rolloutFailed() bool {
	return p.outlook.failed != nil && (p.course.stalled || p.outlook.outdated > 0)
}

// hopeless reports whether some side has only replicas that are down after a failure, or that have never worked.
func (p *pass) hopeless() bool {
	var live, lost [sides]int
	for i, m := range p.members {
		if m.state == draining {
			continue
		}
		live[sideOf(m.role)]++
		if m.state == failing && (p.replicas[i].Status.Phase == v1alpha1.ReplicaFailed || m.revision != p.Model.Status.StableRevision) {
			lost[sideOf(m.role)]++
		}
	}
	return lost[front] > 0 && lost[front] == live[front] || lost[prefill] > 0 && lost[prefill] == live[prefill]
}

// waitingFor says what stands between the replicas and their target, or nothing.
func (p *pass) waitingFor() string {
	o := &p.outlook
	switch {
	case p.Blocked != nil:
		return p.Blocked.Error()
	case p.course.stalled && o.failed != nil && o.answers:
		return fmt.Sprintf("revision %d does not start, and revision %d keeps serving: %s", p.wanted.Number, p.course.stable.Number, describe(o.failed))
	case o.awaited != nil && o.awaited.Status.Phase == v1alpha1.ReplicaPending && o.outdated > 0 && p.target.budgets[front].surges && lacksPlace(o.awaited):
		return describe(o.awaited) + "; with rollout.maxSurge 0 a rollout needs no spare room"
	case o.awaited != nil:
		return describe(o.awaited)
	case o.leaving > 0:
		return cmp.Or(Stuck(p.replicas), plural(o.leaving, "replica")+" draining")
	case !o.settled():
		return plural(o.wanted-o.up, "replica") + " to be created"
	}
	return ""
}

// Stuck says why a deleted replica takes longer than its drain, or nothing.
func Stuck(replicas []v1alpha1.Replica) string {
	r := find(replicas, func(r *v1alpha1.Replica) bool {
		return r.Status.Phase == v1alpha1.ReplicaDraining && r.Status.Reason != ""
	})
	if r == nil {
		return ""
	}
	return fmt.Sprintf("replica %s: %s", r.Name, r.Status.Message)
}

func lacksPlace(r *v1alpha1.Replica) bool {
	return r.Status.Reason == v1alpha1.ReasonNoRoom || r.Status.Reason == v1alpha1.ReasonUnschedulable
}

// describe says where a replica that is not ready stands.
func describe(r *v1alpha1.Replica) string {
	switch status := &r.Status; {
	case status.LastFailure != nil:
		return fmt.Sprintf("replica %s failed: %s", r.Name, status.LastFailure.Message)
	case status.Message != "":
		return fmt.Sprintf("replica %s: %s", r.Name, status.Message)
	}
	return fmt.Sprintf("replica %s is %s", r.Name, strings.ToLower(string(cmp.Or(r.Status.Phase, v1alpha1.ReplicaStarting))))
}
