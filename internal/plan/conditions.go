package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
)

func holds(reason, message string) *metav1.Condition {
	return &metav1.Condition{Status: metav1.ConditionTrue, Reason: reason, Message: message}
}

func fails(reason, message string) *metav1.Condition {
	return &metav1.Condition{Status: metav1.ConditionFalse, Reason: reason, Message: message}
}

// setCondition puts a condition in status, or removes it when it is nil.
func setCondition(status *v1alpha1.ModelStatus, kind string, condition *metav1.Condition, now time.Time) {
	if condition == nil {
		meta.RemoveStatusCondition(&status.Conditions, kind)
		return
	}
	meta.SetStatusCondition(&status.Conditions, metav1.Condition{
		Type:               kind,
		Status:             condition.Status,
		Reason:             condition.Reason,
		Message:            clipped(condition.Message),
		ObservedGeneration: status.ObservedGeneration,
		LastTransitionTime: *stamp(now),
	})
}

func (p *pass) writeConditions() {
	status := &p.out.Status
	setCondition(status, v1alpha1.ConditionReady, p.ready(), p.now)
	setCondition(status, v1alpha1.ConditionAccepted, p.accepted(), p.now)
	setCondition(status, v1alpha1.ConditionUpToDate, p.upToDate(), p.now)
	setCondition(status, v1alpha1.ConditionNameUnique, p.nameUnique(), p.now)
	setCondition(status, v1alpha1.ConditionAdaptersReady, p.adaptersReady(), p.now)
	setCondition(status, v1alpha1.ConditionPreciseRouting, p.preciseRouting(), p.now)
	setCondition(status, v1alpha1.ConditionStorageSized, p.storageSized(), p.now)
}

func (p *pass) ready() *metav1.Condition {
	switch status := &p.out.Status; {
	case p.Model.Spec.Stopped || p.wanted == nil:
	case p.wanted.Settings.External != nil:
		return holds(v1alpha1.ReasonExternal, "")
	case p.outlook.answers:
		return holds(v1alpha1.ReasonServing, "")
	case status.Serving.Wakes && p.outlook.wanted == 0:
		return holds(v1alpha1.ReasonIdle, "the next request wakes it")
	case status.Serving.Wakes && p.course.stable != nil && p.outlook.failed == nil:
		return holds(v1alpha1.ReasonWaking, "requests are held")
	}
	return fails(string(p.out.Status.Phase), p.out.Status.Message)
}

func (p *pass) accepted() *metav1.Condition {
	switch {
	case p.rejected == nil:
		return holds(v1alpha1.ReasonAccepted, "")
	case errors.Is(p.rejected, ErrPresetNotFound):
		return fails(v1alpha1.ReasonPresetNotFound, p.rejected.Error())
	}
	return fails(v1alpha1.ReasonInvalidSpec, p.rejected.Error())
}

func (p *pass) upToDate() *metav1.Condition {
	switch o := &p.outlook; {
	case p.rejected != nil:
		return fails(v1alpha1.ReasonNotAccepted, p.rejected.Error())
	case p.rolloutFailed():
		return fails(v1alpha1.ReasonRolloutFailed, p.waitingFor())
	case o.failed != nil:
		return fails(v1alpha1.ReasonReplicaFailed, p.waitingFor())
	case !o.settled() || p.Blocked != nil:
		return fails(v1alpha1.ReasonProgressing, p.waitingFor())
	case p.course.canary != nil && o.wanted > 0:
		return holds(v1alpha1.ReasonCanary, p.canaryNote())
	}
	return holds(v1alpha1.ReasonUpToDate, "")
}

// Names lists what a Model answers to: its served name and those of its adapters.
func Names(serving *v1alpha1.Serving) []string {
	if serving == nil {
		return nil
	}
	names := []string{serving.Name}
	for _, adapter := range serving.Adapters {
		names = append(names, adapter.Name)
	}
	return names
}

func older(a, b *v1alpha1.Model) int {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
}

func (p *pass) nameUnique() *metav1.Condition {
	names := Names(p.out.Status.Serving)
	if names == nil {
		return nil
	}
	var rival *v1alpha1.Model
	var contested string
	for i := range p.Namesakes {
		other := &p.Namesakes[i]
		if other.Name == p.Model.Name || other.DeletionTimestamp != nil || rival != nil && older(rival, other) < 0 {
			continue
		}
		if name := find(Names(other.Status.Serving), func(name *string) bool { return slices.Contains(names, *name) }); name != nil {
			rival, contested = other, *name
		}
	}
	switch {
	case rival == nil:
		return holds(v1alpha1.ReasonUnique, "")
	case older(p.Model, rival) < 0:
		return fails(v1alpha1.ReasonModelNameConflict, fmt.Sprintf("model %s also uses the name %q; this one is older and keeps it", rival.Name, contested))
	}
	return fails(v1alpha1.ReasonModelNameConflict, fmt.Sprintf("model %s is older and keeps the name %q; this one answers at /%s/%s/v1 until one is renamed",
		rival.Name, contested, p.Model.Namespace, p.Model.Name))
}

func (p *pass) adaptersReady() *metav1.Condition {
	if p.wanted == nil || len(p.wanted.Settings.Adapters) == 0 {
		return nil
	}
	var waiting *metav1.Condition
	if p.outlook.wanted > 0 && !p.outlook.answers {
		waiting = fails(v1alpha1.ReasonLoading, "no replica is ready")
	}
	for i, m := range p.members {
		if m.state != ready {
			continue
		}
		reported := map[string]v1alpha1.AdapterStatus{}
		for _, adapter := range p.replicas[i].Status.Adapters {
			reported[adapter.Name] = adapter
		}
		for _, adapter := range p.adaptersFor(m.revision) {
			if state := reported[adapter.Name]; state.Error != "" && m.kept {
				return fails(v1alpha1.ReasonAdapterFailed, fmt.Sprintf("adapter %q: %s", adapter.Name, state.Error))
			} else if !state.Loaded && waiting == nil {
				waiting = p.lacksAdapter(&p.replicas[i], adapter.Name)
			}
		}
	}
	return cmp.Or(waiting, holds(v1alpha1.ReasonLoaded, ""))
}

func (p *pass) lacksAdapter(r *v1alpha1.Replica, name string) *metav1.Condition {
	if same(r.Spec.Adapters, p.adaptersFor(r.Spec.Revision)) || p.takesAdaptersLive(r) {
		return fails(v1alpha1.ReasonLoading, fmt.Sprintf("replica %s does not hold adapter %q yet", r.Name, name))
	}
	why := "a pod cannot gain a mount"
	if can := engine.Of(firstSet(r.Spec.Engine.Type, r.Status.Engine)); !can.LiveAdapters() {
		why = can.Title + " takes adapters only as it starts"
	} else if !r.Spec.LoRA {
		why = "it started with neither adapters nor engine.lora"
	}
	return fails(v1alpha1.ReasonRolling, fmt.Sprintf("replica %s must be replaced to serve adapter %q, since %s", r.Name, name, why))
}

func (p *pass) preciseRouting() *metav1.Condition {
	switch serving := p.out.Status.Serving; {
	case serving == nil || !*serving.Routing.Precise:
		return nil
	case p.Load.PreciseError != "":
		return fails(v1alpha1.ReasonEstimating, p.Load.PreciseError)
	case !p.Load.Complete:
		return meta.FindStatusCondition(p.Model.Status.Conditions, v1alpha1.ConditionPreciseRouting)
	}
	return holds(v1alpha1.ReasonKVEvents, "")
}
