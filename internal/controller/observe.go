package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/plan"
)

// observe reads a Model and what belongs to it. Its Model is nil when there is none.
func (v *visit) observe(ctx context.Context) (o plan.Observation, err error) {
	var (
		replicas   v1alpha1.ReplicaList
		revisions  v1alpha1.RevisionList
		operations v1alpha1.OperationList
	)
	for _, list := range []client.ObjectList{&replicas, &revisions, &operations} {
		if err := v.client.List(ctx, list, client.InNamespace(v.key.Namespace), client.MatchingFields{byModel: v.key.Name}); err != nil {
			return o, err
		}
	}
	var errs [3]error
	o.Replicas, errs[0] = caughtUp(ctx, v, replicas.Items)
	o.Revisions, errs[1] = caughtUp(ctx, v, revisions.Items)
	o.Operations, errs[2] = caughtUp(ctx, v, operations.Items)
	if err := errors.Join(errs[:]...); err != nil {
		return o, err
	}
	if o.Model, err = v.model(ctx, &o); err != nil || o.Model == nil {
		return o, err
	}
	if o.Presets, err = v.presets(ctx, &o); err != nil {
		return o, err
	}
	o.Namesakes = v.namesakes(ctx, o.Model)
	if v.Cluster != nil {
		if o.Claims, err = v.Cluster.Claims(ctx, o.Model); err != nil {
			o.Blocked = fmt.Errorf("listing claims: %w", err)
		}
	}
	return o, nil
}

// model goes past the cache when acting on an old view could not be taken back: each kind has a cache of its own, so a
// Model that was made or edited just before an Operation may not be there yet.
func (v *visit) model(ctx context.Context, o *plan.Observation) (*v1alpha1.Model, error) {
	models := make([]v1alpha1.Model, 1)
	if err := v.client.Get(ctx, v.key, &models[0]); apierrors.IsNotFound(err) {
		models = nil
	} else if err != nil {
		return nil, err
	}
	waits := slices.ContainsFunc(o.Operations, func(op v1alpha1.Operation) bool {
		return op.Status.StartedAt == nil && !op.Status.Phase.Ended()
	})
	if waits || models == nil && len(o.Replicas)+len(o.Revisions) > 0 {
		v.writes.doubt(&v1alpha1.Model{}, v.key.Name)
	}
	models, err := caughtUp(ctx, v, models)
	if err != nil || len(models) == 0 {
		return nil, err
	}
	return &models[0], nil
}

// presets returns those that the Model names, and those that a Rollback may bring back.
func (v *visit) presets(ctx context.Context, o *plan.Observation) ([]v1alpha1.Preset, error) {
	names := slices.Clone(o.Model.Spec.Presets)
	for i := range o.Revisions {
		names = append(names, o.Revisions[i].Spec.Presets...)
	}
	slices.Sort(names)
	var presets []v1alpha1.Preset
	for _, name := range slices.Compact(names) {
		preset, err := v.preset(ctx, v.client, name)
		if preset == nil && err == nil && slices.Contains(o.Model.Spec.Presets, name) {
			// One that was applied together with the Model must not be reported as missing.
			preset, err = v.preset(ctx, v.live, name)
		}
		if err != nil {
			return nil, fmt.Errorf("preset %q: %w", name, err)
		}
		if preset != nil {
			presets = append(presets, *preset)
		}
	}
	return presets, nil
}

func (v *visit) preset(ctx context.Context, from client.Reader, name string) (*v1alpha1.Preset, error) {
	for _, namespace := range []string{v.key.Namespace, v1alpha1.SystemNamespace} {
		var preset v1alpha1.Preset
		if err := from.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &preset); !apierrors.IsNotFound(err) {
			return &preset, err
		}
	}
	return nil, nil
}

// ownWrites holds, by type and name, the version that the cache must reach to show this controller's writes to one
// Model's objects. The version is empty when it is unknown, as after a write that timed out.
type ownWrites map[objectID]string

type objectID struct{ kind, name string }

func idOf(kind client.Object, name string) objectID { return objectID{fmt.Sprintf("%T", kind), name} }

func (w ownWrites) doubt(kind client.Object, name string) { w[idOf(kind, name)] = "" }

// note records the outcome of a write, and returns its error.
func (w ownWrites) note(object client.Object, err error) error {
	w.doubt(object, object.GetName())
	if err == nil {
		w[idOf(object, object.GetName())] = object.GetResourceVersion()
	}
	return err
}

// caughtUp replaces each cached object that is behind this controller's own writes with the live one. It is why a stale
// cache never makes a Replica twice, nor applies an Operation twice.
func caughtUp[T any, P interface {
	*T
	client.Object
}](ctx context.Context, v *visit, items []T) ([]T, error) {
	kind := idOf(P(new(T)), "").kind
	for id, version := range v.writes {
		if id.kind != kind {
			continue
		}
		at := slices.IndexFunc(items, func(item T) bool { return P(&item).GetName() == id.name })
		if at >= 0 && version != "" && plan.CompareVersions(P(&items[at]).GetResourceVersion(), version) >= 0 {
			delete(v.writes, id)
			continue
		}
		if at >= 0 {
			items = slices.Delete(items, at, at+1)
		}
		live := P(new(T))
		err := v.live.Get(ctx, client.ObjectKey{Namespace: v.key.Namespace, Name: id.name}, live)
		switch {
		case client.IgnoreNotFound(err) != nil:
			return nil, err
		case err == nil && modelOf(live) == v.key.Name:
			items, v.writes[id] = append(items, *live), live.GetResourceVersion()
		case at < 0:
			delete(v.writes, id)
		}
	}
	// The cache lists in no fixed order, and status must not change with it.
	slices.SortFunc(items, func(a, b T) int { return cmp.Compare(P(&a).GetName(), P(&b).GetName()) })
	return items, nil
}
