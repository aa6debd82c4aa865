package plan

import (
	"fmt"
	"maps"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"recua.dev/recua/api/v1alpha1"
)

// editable is the part of a Model that an Operation may change, in the Model's own JSON form.
type editable struct {
	Metadata struct {
		// Annotations is never nil, or a patch could remove them all.
		Annotations map[string]string `json:"annotations"`
	} `json:"metadata"`
	Spec v1alpha1.ModelSpec `json:"spec"`
}

func editableOf(model *v1alpha1.Model) editable {
	e := editable{Spec: *model.Spec.DeepCopy()}
	e.Metadata.Annotations = map[string]string{}
	maps.Copy(e.Metadata.Annotations, model.Annotations)
	return e
}

// diff returns the merge patch between two values. Both are JSON objects, so it cannot fail.
func diff(from, to editable) string {
	patch, _ := jsonpatch.CreateMergePatch(encode(from), encode(to))
	return string(patch)
}

// annotationPatch sets an annotation, or removes it when value is nil.
func annotationPatch(key string, value *string) []byte {
	return fmt.Appendf(nil, `{"metadata":{"annotations":%s}}`, encode(map[string]*string{key: value}))
}

// run takes the Operation at the head of the queue one step further.
//
// Its change is made exactly once because one write carries both the change and a mark with the Operation's UID, and
// because that write is refused if the Model has changed since it was observed.
func (p *pass) run(op *v1alpha1.Operation) {
	status := &op.Status
	if status.StartedAt == nil {
		status.Phase, status.StartedAt, status.WaitingFor = v1alpha1.OperationRunning, stamp(p.now), ""
	}
	mark := p.Model.Annotations[v1alpha1.AnnotationOperation]
	if status.Change != nil && mark == string(op.UID) {
		status.Change.Applied = true
	}
	switch applied := status.Change != nil && status.Change.Applied; {
	case mark == undoneMark(op) && op.Spec.Cancel:
		end(op, v1alpha1.OperationCancelled, "cancelled, and its change undone", p.now)
	case mark == undoneMark(op):
		end(op, v1alpha1.OperationFailed, status.Message+"; the change was undone", p.now)
	case op.Spec.Cancel && !applied:
		end(op, v1alpha1.OperationCancelled, "cancelled before it changed anything", p.now)
	case op.Spec.Cancel:
		if !p.undo(op) {
			end(op, v1alpha1.OperationCancelled, "cancelled; nothing was undone, because the same part of the spec has since been edited", p.now)
		}
	case op.Spec.Type == v1alpha1.OperationExpandVolume && p.Blocked != nil:
		status.WaitingFor = clipped(p.Blocked.Error())
	case !applied:
		p.begin(op)
	case !p.stillInSpec(status.Change):
		end(op, v1alpha1.OperationCancelled, "superseded by an edit of the spec", p.now)
	case op.Spec.Type == v1alpha1.OperationExpandVolume:
		p.followClaims(op)
	default:
		p.followReplicas(op)
	}
	p.enforceDeadline(op)
}

func (p *pass) enforceDeadline(op *v1alpha1.Operation) {
	if op.Status.Phase.Ended() {
		return
	}
	limit := op.Spec.Deadline.Or(defaultDeadline)
	// StartedAt was cut to the second.
	if deadline := op.Status.StartedAt.Add(limit + time.Second); p.now.Before(deadline) {
		p.recheck(deadline)
		return
	}
	p.out.Edit, p.out.Claims = nil, nil
	message := fmt.Sprintf("not done within its deadline of %v", limit)
	if op.Status.WaitingFor != "" {
		message += ": " + op.Status.WaitingFor
	}
	end(op, v1alpha1.OperationFailed, message, p.now)
}

func (p *pass) begin(op *v1alpha1.Operation) {
	before, after := editableOf(p.Model), editableOf(p.Model)
	previous, err := p.change(op, &after)
	if err == nil {
		err = p.check(op, &before, &after)
	}
	if err != nil {
		end(op, v1alpha1.OperationFailed, err.Error(), p.now)
		return
	}
	patch := diff(before, after)
	// Going back to an earlier restart's value would restart everything again. Without one, the rollout just ends.
	delete(before.Metadata.Annotations, v1alpha1.AnnotationRestart)
	op.Status.Previous, op.Status.Change = previous, &v1alpha1.OperationChange{Patch: patch, Undo: diff(after, before)}
	p.edit(op, patch, string(op.UID))
}

// check refuses a change of settings that would not be accepted, or that a Preset would defeat.
func (p *pass) check(op *v1alpha1.Operation, before, after *editable) error {
	if op.Spec.Reconfigure == nil && op.Spec.ExpandVolume == nil && same(before.Spec.Settings, after.Spec.Settings) && same(before.Spec.Presets, after.Spec.Presets) {
		return nil
	}
	resolved, err := p.resolve(after.Spec)
	switch {
	case err != nil:
		return fmt.Errorf("nothing was changed: %w", err)
	case op.Spec.Reconfigure != nil:
		return checkReconfigured(op.Spec.Reconfigure, settingsWorkload(&resolved.Settings, op.Spec.Role).Engine)
	case op.Spec.ExpandVolume != nil:
		return p.checkClaims(&resolved.Settings, op.Spec.ExpandVolume.Size)
	}
	return nil
}

func (p *pass) edit(op *v1alpha1.Operation, patch, mark string) {
	// Both are JSON objects, so they cannot fail to merge.
	p.out.Edit, _ = jsonpatch.MergeMergePatches([]byte(patch), annotationPatch(v1alpha1.AnnotationOperation, &mark))
}

func undoneMark(op *v1alpha1.Operation) string { return string(op.UID) + "/undone" }

// undoing is true in the pass that first sees the spec as an Operation's undo has left it.
func (p *pass) undoing() bool {
	mark := p.Model.Annotations[v1alpha1.AnnotationOperation]
	return find(p.Operations, func(op *v1alpha1.Operation) bool { return mark == undoneMark(op) && !op.Status.Phase.Ended() }) != nil
}

// undo takes a change back, unless that would lose an edit that was made since.
func (p *pass) undo(op *v1alpha1.Operation) bool {
	change := op.Status.Change
	undone, err := patched(editableOf(p.Model), []byte(change.Undo))
	if err != nil || !p.yieldsSpec(undone, change.Patch) {
		return false
	}
	p.edit(op, change.Undo, undoneMark(op))
	return true
}

func (p *pass) stillInSpec(change *v1alpha1.OperationChange) bool {
	return p.yieldsSpec(editableOf(p.Model), change.Patch)
}

// yieldsSpec reports whether a patch turns from into the Model's present spec.
func (p *pass) yieldsSpec(from editable, patch string) bool {
	to, err := patched(from, []byte(patch))
	return err == nil && sameJSON(to.Spec, p.Model.Spec)
}
