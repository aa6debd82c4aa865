package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/demand"
	"recua.dev/recua/internal/plan"
)

// finalize drains a deleted Model's Replicas, carries out its termination policy, and lets it go.
func (v *visit) finalize(ctx context.Context, o plan.Observation) error {
	v.memory.remember(v.key, &o, &plan.Decision{Delete: o.Replicas}, time.Now())
	if !controllerutil.ContainsFinalizer(o.Model, v1alpha1.ModelFinalizer) {
		return nil
	}
	if len(o.Replicas) > 0 {
		return errors.Join(
			v.reportDeleting(ctx, o.Model, cmp.Or(plan.Stuck(o.Replicas), "waiting for its replicas to drain")),
			removeAll(ctx, v, o.Replicas),
			v.failAll(ctx, o.Operations, "the Model is being deleted"))
	}
	if err := v.cleanUp(ctx, &o); err != nil {
		err = fmt.Errorf("cleaning up: %w", err)
		return errors.Join(err, v.reportDeleting(ctx, o.Model, err.Error()))
	}
	if err := errors.Join(removeAll(ctx, v, o.Operations), removeAll(ctx, v, o.Revisions)); err != nil {
		return err
	}
	return v.setFinalizer(ctx, o.Model, false)
}

func (v *visit) reportDeleting(ctx context.Context, model *v1alpha1.Model, waitingFor string) error {
	status, events := plan.Deleting(model, waitingFor, time.Now())
	return v.writeStatus(ctx, model, status, events)
}

func (v *visit) cleanUp(ctx context.Context, o *plan.Observation) (err error) {
	if v.CleanUp == nil {
		return nil
	}
	removal := Removal{Model: o.Model, Policy: cmp.Or(o.Model.Spec.TerminationPolicy, v1alpha1.TerminationDelete)}
	switch removal.Policy {
	case v1alpha1.TerminationDoNotTerminate:
		// Admission should have refused. A deletion cannot be taken back, so as much as possible is kept.
		removal.Policy = v1alpha1.TerminationHalt
	case v1alpha1.TerminationWipeOut:
		removal.Sources = plan.Sources(o.Revisions)
		if removal.InUse, err = v.sourcesInUse(ctx); err != nil {
			return err
		}
	}
	return v.CleanUp(ctx, removal)
}

// sourcesInUse leaves out every Model that is being wiped out, or two that go together would each spare the other's weights.
func (v *visit) sourcesInUse(ctx context.Context) ([]string, error) {
	var within client.InNamespace
	if v.Platform.Kubernetes {
		// The list goes into a pod that the namespace's users can read.
		within = client.InNamespace(v.key.Namespace)
	}
	var revisions v1alpha1.RevisionList
	if err := v.client.List(ctx, &revisions, within); err != nil {
		return nil, err
	}
	return plan.Sources(slices.DeleteFunc(revisions.Items, func(r v1alpha1.Revision) bool {
		key := client.ObjectKey{Namespace: r.Namespace, Name: r.Spec.Model}
		var model v1alpha1.Model
		return key == v.key || v.client.Get(ctx, key, &model) == nil &&
			model.DeletionTimestamp != nil && model.Spec.TerminationPolicy == v1alpha1.TerminationWipeOut
	})), nil
}

// sweep handles what names a Model that does not exist. Under recua up no garbage collector would.
func (v *visit) sweep(ctx context.Context, o plan.Observation) (recheck time.Time, err error) {
	expired, recheck := plan.Expired(o.Operations, time.Now())
	err = errors.Join(
		removeAll(ctx, v, o.Replicas),
		removeAll(ctx, v, o.Revisions),
		removeAll(ctx, v, expired),
		v.failAll(ctx, o.Operations, fmt.Sprintf("model %q not found in namespace %s; see recua list", v.key.Name, v.key.Namespace)))
	v.memory.forget(v.key)
	v.demand.Forget(demand.Key(v.key))
	return recheck, err
}

func (v *visit) failAll(ctx context.Context, operations []v1alpha1.Operation, cause string) error {
	for _, op := range operations {
		if !op.Status.Phase.Ended() {
			if err := v.writeOperation(ctx, new(plan.Fail(op, cause, time.Now()))); err != nil {
				return err
			}
		}
	}
	return nil
}
