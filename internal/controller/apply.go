package controller

import (
	"context"
	"fmt"
	"slices"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/plan"
)

func (v *visit) applyWorkload(ctx context.Context, d *plan.Decision) error {
	for _, revision := range d.Revisions {
		if err := v.save(ctx, revision.DeepCopy()); err != nil {
			return fmt.Errorf("saving revision %d: %w", revision.Spec.Number, err)
		}
	}
	// Deletes go first: the plan counts on the room that they free.
	if err := removeAll(ctx, v, d.Delete); err != nil {
		return fmt.Errorf("deleting a replica: %w", err)
	}
	for _, replica := range slices.Concat(d.Create, d.Update) {
		if err := v.save(ctx, replica.DeepCopy()); err != nil {
			return fmt.Errorf("saving a replica: %w", err)
		}
	}
	return removeAll(ctx, v, d.OldRevisions)
}

func (v *visit) save(ctx context.Context, object client.Object) error {
	if object.GetResourceVersion() == "" {
		return v.writes.note(object, v.client.Create(ctx, object))
	}
	return v.writes.note(object, v.client.Update(ctx, object))
}

func removeAll[T any, P interface {
	*T
	client.Object
}](ctx context.Context, v *visit, items []T) error {
	for i := range items {
		object := P(&items[i])
		if object.GetDeletionTimestamp() != nil {
			continue
		}
		v.writes.doubt(object, object.GetName())
		if err := v.client.Delete(ctx, object, client.Preconditions{UID: new(object.GetUID())}); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// writeStatus is the one place where a Model's status is written. It leaves model as stored.
func (v *visit) writeStatus(ctx context.Context, model *v1alpha1.Model, status v1alpha1.ModelStatus, events []v1alpha1.Event) error {
	if equality.Semantic.DeepEqual(model.Status, status) {
		return nil
	}
	next := model.DeepCopy()
	status.DeepCopyInto(&next.Status)
	if err := v.writes.note(next, v.client.Status().Update(ctx, next)); err != nil {
		return fmt.Errorf("writing status: %w", err)
	}
	*model = *next
	v.publish(model, events)
	return nil
}

func (v *visit) setFinalizer(ctx context.Context, model *v1alpha1.Model, present bool) error {
	if controllerutil.ContainsFinalizer(model, v1alpha1.ModelFinalizer) == present {
		return nil
	}
	patch := client.MergeFromWithOptions(model.DeepCopy(), client.MergeFromWithOptimisticLock{})
	if present {
		controllerutil.AddFinalizer(model, v1alpha1.ModelFinalizer)
	} else {
		controllerutil.RemoveFinalizer(model, v1alpha1.ModelFinalizer)
	}
	return v.writes.note(model, v.client.Patch(ctx, model, patch))
}

func (v *visit) applyOperations(ctx context.Context, o plan.Observation, d *plan.Decision) error {
	for i := range d.Operations {
		if err := v.writeOperation(ctx, &d.Operations[i]); err != nil {
			return err
		}
	}
	err := v.edit(ctx, o.Model, d.Edit)
	for i := 0; i < len(d.Claims) && err == nil; i++ {
		err = v.grow(ctx, d.Claims[i])
	}
	if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) {
		// Trying again would not help. The newest copy of the Operation comes first.
		for _, op := range slices.Concat(d.Operations, o.Operations) {
			if op.Name == d.Acting {
				return v.writeOperation(ctx, new(plan.Fail(op, "the API server refused the change: "+err.Error(), time.Now())))
			}
		}
	}
	if err != nil {
		return err
	}
	return removeAll(ctx, v, d.OldOperations)
}

func (v *visit) writeOperation(ctx context.Context, op *v1alpha1.Operation) error {
	if err := v.writes.note(op, v.client.Status().Update(ctx, op)); err != nil {
		return fmt.Errorf("writing the status of operation %s: %w", op.Name, err)
	}
	return nil
}

// edit patches the Model unless it has changed since it was observed, so that no edit of a user's is lost.
func (v *visit) edit(ctx context.Context, model *v1alpha1.Model, patch []byte) error {
	if patch == nil {
		return nil
	}
	locked, err := jsonpatch.MergeMergePatches(patch, fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q}}`, model.ResourceVersion))
	if err != nil {
		return err
	}
	edited := model.DeepCopy()
	return v.writes.note(edited, v.client.Patch(ctx, edited, client.RawPatch(types.MergePatchType, locked)))
}

func (v *visit) grow(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	patch := fmt.Appendf(nil, `{"spec":{"resources":{"requests":{"storage":%q}}}}`, claim.Spec.Resources.Requests.Storage().String())
	return v.client.Patch(ctx, claim, client.RawPatch(types.MergePatchType, patch))
}
