package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"recua.dev/recua/api/v1alpha1"
)

// eventLimit is how many events a Model's status keeps.
const eventLimit = 50

// stamp has the precision at which times are stored.
func stamp(now time.Time) *metav1.Time { return &metav1.Time{Time: now.Truncate(time.Second)} }

// withEvents returns the latest of the events, the new ones last.
func withEvents(events []v1alpha1.Event, added ...v1alpha1.Event) []v1alpha1.Event {
	events = slices.Concat(events, added)
	return events[max(0, len(events)-eventLimit):]
}

// newEvent returns a Normal event, or a Warning.
func newEvent(warning bool, reason, message string, now time.Time) v1alpha1.Event {
	event := v1alpha1.Event{Time: *stamp(now), Type: corev1.EventTypeNormal, Reason: reason, Message: clipped(message)}
	if warning {
		event.Type = corev1.EventTypeWarning
	}
	return event
}

func (p *pass) note(reason, format string, args ...any) {
	p.out.Events = append(p.out.Events, newEvent(false, reason, fmt.Sprintf(format, args...), p.now))
}

func (p *pass) warn(reason, message string) {
	p.out.Events = append(p.out.Events, newEvent(true, reason, message, p.now))
}

// recordTransitions derives events from the difference between two statuses, so that a Model at rest has none.
func (p *pass) recordTransitions() {
	was, is := &p.Model.Status, &p.out.Status
	if is.Revision != was.Revision && p.wanted != nil {
		p.note("NewRevision", "revision %d: %s", p.wanted.Number, p.wanted.Change)
	}
	if was.Serving != nil && !p.Model.Spec.Stopped {
		p.recordScaling(front, "replicas", &was.ReplicaCounts, &is.ReplicaCounts)
		p.recordScaling(prefill, "prefill replicas", was.Prefill, is.Prefill)
	}
	p.recordReplicas("ReplicaCreated", "created", p.out.Create)
	p.recordReplicas("ReplicaDraining", "draining", p.out.Delete)
	if is.StableRevision != was.StableRevision && was.StableRevision != "" {
		p.note("RolledOut", "revision %d is rolled out", p.wanted.Number)
	}
	p.recordCondition(v1alpha1.ConditionAccepted, "Accepted", "the spec is accepted", v1alpha1.ReasonInvalidSpec, v1alpha1.ReasonPresetNotFound)
	p.recordCondition(v1alpha1.ConditionNameUnique, "ModelNameConflictResolved", "no other Model uses its names", v1alpha1.ReasonModelNameConflict)
	p.recordCondition(v1alpha1.ConditionAdaptersReady, "AdaptersLoaded", "no adapter fails", v1alpha1.ReasonAdapterFailed)
	p.recordCondition(v1alpha1.ConditionPreciseRouting, "PreciseRouting", "routing no longer falls back to the estimate", v1alpha1.ReasonEstimating)
	p.recordCondition(v1alpha1.ConditionStorageSized, "StorageSized", "no claim fails to grow", v1alpha1.ReasonNotExpandable, v1alpha1.ReasonExpansionFailed)
	if is.Phase != was.Phase {
		bad := is.Phase == v1alpha1.ModelFailed || is.Phase == v1alpha1.ModelDegraded
		p.out.Events = append(p.out.Events, newEvent(bad, string(is.Phase), phaseNote(is), p.now))
	}
}

func phaseNote(status *v1alpha1.ModelStatus) string {
	switch {
	case status.Phase == v1alpha1.ModelStopped:
		return "nothing runs until recua start"
	case status.Phase != v1alpha1.ModelRunning:
		return status.Message
	case status.Serving.External != nil:
		return "routing to " + plural(len(status.Serving.External.URLs), "external server")
	}
	return plural(int(status.ReadyReplicas), "replica") + " ready"
}

func (p *pass) recordScaling(side side, noun string, was, is *v1alpha1.ReplicaCounts) {
	if was == nil || is == nil || was.DesiredReplicas == is.DesiredReplicas {
		return
	}
	reason, why := "ScaledUp", "as the spec says"
	if is.DesiredReplicas < was.DesiredReplicas {
		reason = "ScaledDown"
	}
	if scaler := p.out.Scalers[side]; scaler != nil {
		why = cmp.Or(scaler.Reason, why)
	} else if side == prefill && (was.DesiredReplicas == 0 || is.DesiredReplicas == 0) && p.out.Scalers[front] != nil {
		why = "with the decode replicas"
	}
	p.note(reason, "%s from %d to %d: %s", noun, was.DesiredReplicas, is.DesiredReplicas, why)
}

func (p *pass) recordReplicas(reason, verb string, replicas []v1alpha1.Replica) {
	var names []string
	for i := range replicas {
		names = append(names, replicas[i].Name)
	}
	if len(names) > 0 {
		p.note(reason, "%s %s", verb, listed(names))
	}
}

// recordCondition warns when a condition takes one of the bad reasons, and notes when it has left them.
func (p *pass) recordCondition(kind, resolved, message string, bad ...string) {
	was, is := meta.FindStatusCondition(p.Model.Status.Conditions, kind), meta.FindStatusCondition(p.out.Status.Conditions, kind)
	wasBad, isBad := was != nil && slices.Contains(bad, was.Reason), is != nil && slices.Contains(bad, is.Reason)
	switch {
	case isBad && (!wasBad || was.Reason != is.Reason || was.ObservedGeneration != is.ObservedGeneration && was.Message != is.Message):
		p.warn(is.Reason, is.Message)
	case wasBad && !isBad:
		p.note(resolved, "%s", message)
	}
}

// Deleting returns the status of a Model that is being deleted, and the events that are new in it.
func Deleting(model *v1alpha1.Model, waitingFor string, now time.Time) (status v1alpha1.ModelStatus, events []v1alpha1.Event) {
	status = *model.Status.DeepCopy()
	status.ObservedGeneration, status.Phase = model.Generation, v1alpha1.ModelDeleting
	status.ReplicaCounts, status.Prefill, status.Download = v1alpha1.ReplicaCounts{}, nil, nil
	status.Message = clipped(waitingFor)
	if status.Serving != nil {
		status.Serving.Wakes = false
	}
	setCondition(&status, v1alpha1.ConditionReady, fails(string(status.Phase), status.Message), now)
	if model.Status.Phase != status.Phase {
		events = append(events, newEvent(false, string(status.Phase), status.Message, now))
	}
	status.Events = withEvents(status.Events, events...)
	return status, events
}
