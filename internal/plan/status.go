package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"recua.dev/recua/api/v1alpha1"
)

func (p *pass) writeStatus() {
	was, status := &p.Model.Status, &p.out.Status
	p.outlook = p.survey()
	*status = v1alpha1.ModelStatus{
		ObservedGeneration: p.Model.Generation,
		ReplicaCounts:      p.counts(front),
		StableRevision:     was.StableRevision,
		URL:                was.URL,
		URLs:               was.URLs,
		Conditions:         slices.Clone(was.Conditions),
	}
	if p.wanted != nil {
		p.describeRevision(status)
	}
	for i, m := range p.members {
		if m.kept && m.state != ready {
			status.Download = cmp.Or(status.Download, p.replicas[i].Status.Download)
		}
	}
	if failed := p.outlook.failed; failed != nil {
		status.LastFailure = failed.Status.LastFailure
	}
	status.Phase, status.Message = p.phase()
	if p.rejected != nil && p.wanted != nil {
		status.Message = fmt.Sprintf("revision %d stays in force, because the spec is not accepted: %v", p.wanted.Number, p.rejected)
		if status.Phase == v1alpha1.ModelRunning {
			status.Phase = v1alpha1.ModelDegraded
		}
	}
	status.Message = clipped(status.Message)
	p.writeConditions()
	p.recordTransitions()
}

func (p *pass) describeRevision(status *v1alpha1.ModelStatus) {
	status.Revision, status.Serving = p.wanted.Hash, serving(p.wanted)
	status.Serving.Canary = p.course.canary
	status.Serving.Wakes = status.Serving.Wakes && !p.Model.Spec.Stopped
	if p.wanted.Settings.Prefill != nil {
		status.Prefill = new(p.counts(prefill))
	}
	o, external := &p.outlook, p.wanted.Settings.External != nil
	if external || o.wanted > 0 && o.up == o.wanted && o.outdated == 0 && p.course.canary == nil && !p.course.stalled {
		status.StableRevision = p.wanted.Hash
	}
	if external {
		return
	}
	status.Selector = labels.Set{
		v1alpha1.LabelModel: p.Model.Name, v1alpha1.LabelRole: string(roles(p.wanted)[0]), v1alpha1.LabelMember: "0",
	}.String()
	status.Engine = p.wanted.Engine
	for i := range p.replicas {
		if r := &p.replicas[i]; r.Spec.Revision == p.wanted.Hash {
			status.Engine = cmp.Or(status.Engine, r.Status.Engine)
		}
	}
	status.Engine = cmp.Or(status.Engine, p.Model.Status.Engine)
}

func (p *pass) counts(side side) v1alpha1.ReplicaCounts {
	counts := v1alpha1.ReplicaCounts{DesiredReplicas: int32(p.course.desired[side])}
	for _, m := range p.members {
		if sideOf(m.role) != side || m.state == draining {
			continue
		}
		counts.Replicas++
		if m.state == ready {
			counts.ReadyReplicas++
			if m.kept && m.revision == p.wanted.Hash {
				counts.UpdatedReplicas++
			}
		}
	}
	return counts
}

func (p *pass) phase() (v1alpha1.ModelPhase, string) {
	o := &p.outlook
	switch {
	case p.Model.Spec.Stopped && len(p.replicas) > 0:
		return v1alpha1.ModelStopping, p.waitingFor()
	case p.Model.Spec.Stopped:
		return v1alpha1.ModelStopped, ""
	case p.wanted == nil:
		return v1alpha1.ModelFailed, p.rejected.Error()
	case p.wanted.Settings.External != nil:
		return v1alpha1.ModelRunning, p.waitingFor()
	case o.wanted == 0 && p.out.Status.Serving.Wakes:
		return v1alpha1.ModelIdle, "the next request wakes it"
	case o.wanted == 0:
		return v1alpha1.ModelIdle, "replicas is 0"
	case o.settled() && p.course.canary != nil:
		return v1alpha1.ModelUpdating, p.canaryNote()
	}
	return p.activePhase(), cmp.Or(p.waitingFor(), p.remark())
}

// remark is what is amiss although the replicas are ready, as when a claim cannot grow or Ray workers cannot be placed.
func (p *pass) remark() string {
	if sized := p.storageSized(); sized != nil && sized.Status == metav1.ConditionFalse && sized.Reason != v1alpha1.ReasonExpanding {
		return sized.Message
	}
	if r := find(p.replicas, func(r *v1alpha1.Replica) bool { return stateOf(r) == ready && r.Status.Message != "" }); r != nil {
		return describe(r)
	}
	return ""
}

// activePhase is the phase of a Model that wants replicas.
func (p *pass) activePhase() v1alpha1.ModelPhase {
	o := &p.outlook
	switch {
	case !o.answers && p.hopeless():
		return v1alpha1.ModelFailed
	case o.failed != nil || o.awaited != nil && o.awaited.Status.Restarts > 0:
		return v1alpha1.ModelDegraded
	case o.up == o.wanted && o.outdated == 0 && p.course.canary == nil:
		return v1alpha1.ModelRunning
	case !o.answers && (o.awaited == nil && o.leaving == 0 || o.awaited != nil && o.awaited.Status.Phase == v1alpha1.ReplicaPending):
		return v1alpha1.ModelPending
	case o.outdated == 0 && (!o.answers || p.course.stable == nil):
		return v1alpha1.ModelCreating
	}
	return v1alpha1.ModelUpdating
}

func (p *pass) canaryNote() string {
	return fmt.Sprintf("revision %d gets %d%% of the traffic until recua promote or recua rollback", p.wanted.Number, p.course.canary.Percent)
}

// Expose completes the status with the Model's addresses, the best first, and with the state of its routes, if it has any.
func (d *Decision) Expose(condition *metav1.Condition, urls []string, now time.Time) {
	d.Status.URL, d.Status.URLs = cmp.Or(urls...), urls
	was := meta.FindStatusCondition(d.Status.Conditions, v1alpha1.ConditionExposed)
	if condition != nil && (was == nil || was.Status != condition.Status || was.Reason != condition.Reason) {
		faulty := condition.Status == metav1.ConditionFalse && condition.Reason != v1alpha1.ReasonRoutePending
		event := newEvent(faulty, condition.Reason, cmp.Or(condition.Message, d.Status.URL), now)
		d.Events, d.Status.Events = append(d.Events, event), withEvents(d.Status.Events, event)
	}
	setCondition(&d.Status, v1alpha1.ConditionExposed, condition, now)
}
