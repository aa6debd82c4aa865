package gateway

import (
	"context"
	"fmt"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
)

// Watch keeps the gateway's view up to date until ctx ends. Someone else starts the cache.
func (g *Gateway) Watch(ctx context.Context, informers cache.Informers) error {
	replicas, err := watch(ctx, informers, &v1alpha1.Replica{}, g.view.setReplica, g.view.deleteReplica)
	if err != nil {
		return err
	}
	models, err := watch(ctx, informers, &v1alpha1.Model{}, g.view.setModel, g.view.deleteModel)
	if err != nil {
		return err
	}
	if toolscache.WaitFor(ctx, "", replicas, models) {
		close(g.synced)
	}
	<-ctx.Done()
	return nil
}

// Synced is closed once the gateway knows every Model and Replica.
func (g *Gateway) Synced() <-chan struct{} { return g.synced }

func watch[T client.Object](ctx context.Context, informers cache.Informers, kind T, set, remove func(T)) (toolscache.DoneChecker, error) {
	informer, err := informers.GetInformer(ctx, kind, cache.BlockUntilSynced(false))
	if err != nil {
		return nil, fmt.Errorf("watching %T: %w", kind, err)
	}
	registration, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { set(object.(T)) },
		UpdateFunc: func(_, object any) { set(object.(T)) },
		DeleteFunc: func(object any) {
			if unseen, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
				object = unseen.Obj
			}
			if last, ok := object.(T); ok {
				remove(last)
			}
		},
	})
	if err != nil {
		return nil, fmt.Errorf("watching %T: %w", kind, err)
	}
	return registration.HasSyncedChecker(), nil
}
