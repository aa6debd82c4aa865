package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/plan"
)

// The API server sees one object at a time. What shows only beside Presets, Replicas and Revisions is found here, by the
// controller's own planner.

func (t *target) platform() plan.Platform { return plan.Platform{Kubernetes: !t.Local} }

// presets returns those that a namespace's Models can name. It fails for a user who may not read them all.
func (t *target) presets(ctx context.Context, namespace string) ([]v1alpha1.Preset, error) {
	var own, system v1alpha1.PresetList
	err := errors.Join(t.List(ctx, &own, client.InNamespace(namespace)), t.List(ctx, &system, client.InNamespace(v1alpha1.SystemNamespace)))
	return slices.Concat(own.Items, system.Items), err
}

// warnOfRefusals names each Model of a manifest that the controller will not accept. It is no error, since a Preset
// may come later.
func (a *app) warnOfRefusals(ctx context.Context, t *target, items []item) {
	var given []v1alpha1.Preset
	for _, i := range items {
		var preset v1alpha1.Preset
		if i.isOur("Preset") && runtime.DefaultUnstructuredConverter.FromUnstructured(i.object.Object, &preset) == nil {
			given = append(given, preset)
		}
	}
	for _, i := range items {
		var model v1alpha1.Model
		if !i.isOur("Model") || runtime.DefaultUnstructuredConverter.FromUnstructured(i.object.Object, &model) != nil {
			continue
		}
		if err := t.refusal(ctx, &model, given); err != nil {
			a.notef("warning: %v", i.from.Fault("", fmt.Sprintf("%s will not be accepted: %v", title(&model), err)))
		}
	}
}

// refusal says why the controller will not accept a Model, as far as the user's rights let that be known.
func (t *target) refusal(ctx context.Context, model *v1alpha1.Model, given []v1alpha1.Preset) error {
	if len(model.Spec.Presets) > 0 {
		stored, err := t.presets(ctx, model.Namespace)
		if err != nil {
			return nil
		}
		given = slices.Concat(given, stored)
	}
	_, err := plan.Resolve(model, given, t.platform())
	return err
}

// preview returns the patch that an Operation would make to a Model if it ran now, or why it would fail at once.
func (t *target) preview(ctx context.Context, model *v1alpha1.Model, op *v1alpha1.Operation) (patch string, err error) {
	var replicas v1alpha1.ReplicaList
	var revisions v1alpha1.RevisionList
	if err := errors.Join(t.List(ctx, &replicas, partsOf(model)...), t.List(ctx, &revisions, partsOf(model)...)); err != nil {
		return "", err
	}
	seen := plan.Observation{Model: model, Replicas: replicas.Items, Revisions: revisions.Items, Operations: []v1alpha1.Operation{*op}}
	if seen.Presets, err = t.presets(ctx, model.Namespace); err != nil && len(model.Spec.Presets) > 0 {
		return "", err
	}
	for _, next := range plan.Decide(seen, t.platform(), time.Now()).Operations {
		if next.Status.Phase == v1alpha1.OperationFailed {
			return "", fmt.Errorf("the operation would fail: %s", next.Status.Message)
		}
		if next.Status.Change != nil {
			patch = next.Status.Change.Patch
		}
	}
	return patch, nil
}
