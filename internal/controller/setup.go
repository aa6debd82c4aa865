package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/demand"
	"recua.dev/recua/internal/plan"
)

// The cache's indexes. The manager is shared, so their names say whose they are.
const (
	byModel  = "controller.model"
	byPreset = "controller.preset"
	byName   = "controller.name"
)

const (
	workers    = 8
	firstRetry = 20 * time.Millisecond
	lastRetry  = 15 * time.Second
)

// Setup adds the controller to a manager. It acts only while the manager leads.
func Setup(mgr manager.Manager, opts Options) error {
	if opts.Gateways == nil {
		opts.Gateways = func(context.Context) ([]string, error) { return nil, nil }
	}
	r := &reconciler{Options: opts, client: mgr.GetClient(), live: mgr.GetAPIReader(), memory: newMemory()}
	r.demand = demand.NewFollower(demand.FollowerOptions{
		Gateways: opts.Gateways, Token: opts.PeerToken, OnChange: r.memory.demandChanged, OnComplete: r.memory.allDemandChanged,
	})
	if err := errors.Join(addIndexes(mgr.GetFieldIndexer()), mgr.Add(r.demand), mgr.Add(&collector{mgr.GetCache()})); err != nil {
		return fmt.Errorf("controller: %w", err)
	}
	toModel := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, o client.Object) []reconcile.Request {
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: o.GetNamespace(), Name: modelOf(o)}}}
	})
	b := builder.ControllerManagedBy(mgr).
		Named("model").
		WithOptions(controller.Options{
			MaxConcurrentReconciles: workers,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](firstRetry, lastRetry),
			// A process may start a second controller once its first has stopped.
			SkipNameValidation: new(true),
		}).
		For(&v1alpha1.Model{}).
		Watches(&v1alpha1.Model{}, handler.EnqueueRequestsFromMapFunc(r.toNamesakes)).
		Watches(&v1alpha1.Preset{}, handler.EnqueueRequestsFromMapFunc(r.toUsers)).
		Watches(&v1alpha1.Replica{}, toModel).
		Watches(&v1alpha1.Revision{}, toModel).
		Watches(&v1alpha1.Operation{}, toModel).
		WatchesRawSource(source.Func(r.memory.attach))
	if opts.Cluster != nil {
		for _, watch := range opts.Cluster.Watches() {
			b = b.WatchesRawSource(watch)
		}
	}
	return b.Complete(r)
}

func modelOf(o client.Object) string {
	switch o := o.(type) {
	case *v1alpha1.Replica:
		return o.Spec.Model
	case *v1alpha1.Revision:
		return o.Spec.Model
	case *v1alpha1.Operation:
		return o.Spec.Model
	}
	return o.GetName()
}

func addIndexes(indexer client.FieldIndexer) error {
	ctx := context.Background()
	model := func(o client.Object) []string { return []string{modelOf(o)} }
	return errors.Join(
		indexer.IndexField(ctx, &v1alpha1.Replica{}, byModel, model),
		indexer.IndexField(ctx, &v1alpha1.Revision{}, byModel, model),
		indexer.IndexField(ctx, &v1alpha1.Operation{}, byModel, model),
		indexer.IndexField(ctx, &v1alpha1.Model{}, byPreset, func(o client.Object) []string { return o.(*v1alpha1.Model).Spec.Presets }),
		indexer.IndexField(ctx, &v1alpha1.Model{}, byName, func(o client.Object) []string { return plan.Names(o.(*v1alpha1.Model).Status.Serving) }),
	)
}

// namesakes returns the other Models that answer to one of a Model's names. They are the cache's own, not copies.
func (r *reconciler) namesakes(ctx context.Context, model *v1alpha1.Model) []v1alpha1.Model {
	var found []v1alpha1.Model
	for _, name := range plan.Names(model.Status.Serving) {
		for _, other := range r.indexed(ctx, model.Namespace, byName, name) {
			if other.Name != model.Name && !slices.ContainsFunc(found, func(m v1alpha1.Model) bool { return m.Name == other.Name }) {
				found = append(found, other)
			}
		}
	}
	return found
}

func (r *reconciler) indexed(ctx context.Context, namespace, index, value string) []v1alpha1.Model {
	var list v1alpha1.ModelList
	// A read of the cache by one of its indexes fails only as the manager stops.
	_ = r.client.List(ctx, &list, client.InNamespace(namespace), client.MatchingFields{index: value}, client.UnsafeDisableDeepCopy)
	return list.Items
}

func (r *reconciler) toNamesakes(ctx context.Context, o client.Object) []reconcile.Request {
	return requests(r.namesakes(ctx, o.(*v1alpha1.Model)))
}

func (r *reconciler) toUsers(ctx context.Context, preset client.Object) []reconcile.Request {
	namespace := preset.GetNamespace()
	if namespace == v1alpha1.SystemNamespace {
		namespace = ""
	}
	return requests(r.indexed(ctx, namespace, byPreset, preset.GetName()))
}

func requests(models []v1alpha1.Model) []reconcile.Request {
	all := make([]reconcile.Request, len(models))
	for i := range models {
		all[i].NamespacedName = client.ObjectKeyFromObject(&models[i])
	}
	return all
}
