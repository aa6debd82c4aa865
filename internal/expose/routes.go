// Package expose attaches Models to Gateway API gateways, and reports how those took it.
//
// Every route leads to Recua's gateway, never to an engine. The Gateway API is optional, and may be installed at any time.
package expose

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	gatewayv1beta1 "sigs.k8s.io/gateway-api/apis/v1beta1"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/kubeclient"
)

const (
	lookEvery = 5 * time.Second
	// byWatched indexes Models by the routes that they name, and all exposed ones under anyGateway.
	byWatched  = "expose.watched"
	anyGateway = "*"
)

// Routes keeps the HTTPRoutes of Models. As a source, it names each Model whose routes or gateways have changed.
type Routes struct {
	client    client.Client
	cache     cache.Cache
	installed atomic.Bool
}

// New returns the Routes of a manager that has not started, and adds the Gateway API to its scheme.
func New(ctx context.Context, mgr manager.Manager) (*Routes, error) {
	r := &Routes{client: mgr.GetClient(), cache: mgr.GetCache()}
	return r, errors.Join(
		gatewayv1.Install(mgr.GetScheme()),
		gatewayv1beta1.Install(mgr.GetScheme()),
		r.cache.IndexField(ctx, &v1alpha1.Model{}, byWatched, func(o client.Object) []string {
			if model := o.(*v1alpha1.Model); exposeOf(model) != nil {
				return append([]string{anyGateway}, routeNames(model)...)
			}
			return nil
		}),
	)
}

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// Start implements source.Source. It looks for the Gateway API before it returns, so that a restart of the controller
// changes no condition.
func (r *Routes) Start(ctx context.Context, q queue) error {
	found, err := r.watch(ctx, q)
	if found || err != nil {
		return err
	}
	go func() {
		_ = wait.PollUntilContextCancel(ctx, lookEvery, false, func(ctx context.Context) (bool, error) {
			found, err := r.watch(ctx, q)
			if err != nil {
				slog.Error("looking for the Gateway API", "error", err)
			}
			return found, nil
		})
	}()
	return nil
}

func (r *Routes) watch(ctx context.Context, q queue) (found bool, err error) {
	kinds := []client.Object{&gatewayv1.HTTPRoute{}, &gatewayv1.Gateway{}, &gatewayv1beta1.ReferenceGrant{}}
	informers := make([]cache.Informer, len(kinds))
	for i, kind := range kinds {
		if informers[i], err = r.cache.GetInformer(ctx, kind); meta.IsNoMatchError(err) {
			return false, nil
		} else if err != nil {
			return false, err
		}
	}
	r.installed.Store(true)
	changed := func(object any) { r.enqueue(ctx, q, object) }
	for _, informer := range informers {
		_, failed := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
			AddFunc: changed, DeleteFunc: changed, UpdateFunc: func(_, object any) { changed(object) },
		})
		err = errors.Join(err, failed)
	}
	changed(nil)
	return true, err
}

// enqueue names the Models that a change to a route or a grant concerns, and for anything else all that are exposed.
func (r *Routes) enqueue(ctx context.Context, q queue, object any) {
	options := []client.ListOption{client.UnsafeDisableDeepCopy, client.MatchingFields{byWatched: anyGateway}}
	switch o := object.(type) {
	case *gatewayv1.HTTPRoute:
		options = []client.ListOption{client.UnsafeDisableDeepCopy, client.InNamespace(o.Namespace), client.MatchingFields{byWatched: o.Name}}
	case *gatewayv1beta1.ReferenceGrant:
		if kubeclient.Ours(o) && len(o.Spec.From) > 0 {
			q.Add(reconcile.Request{NamespacedName: client.ObjectKey{Namespace: string(o.Spec.From[0].Namespace), Name: o.Labels[v1alpha1.LabelModel]}})
		}
		return
	}
	var models v1alpha1.ModelList
	if err := r.client.List(ctx, &models, options...); err != nil && ctx.Err() == nil {
		slog.Error("listing exposed Models", "error", err)
	}
	for i := range models.Items {
		q.Add(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&models.Items[i])})
	}
}

// Sync makes a Model's route as its status.serving says. The condition is nil for a Model that is not exposed.
func (r *Routes) Sync(ctx context.Context, model *v1alpha1.Model) (*metav1.Condition, []string, error) {
	expose := exposeOf(model)
	switch installed := r.installed.Load(); {
	case expose == nil || model.DeletionTimestamp != nil && installed:
		return nil, nil, r.Remove(ctx, model)
	case !installed:
		return failing("GatewayAPIMissing", "the cluster has no Gateway API; install its standard CRDs and a gateway"), nil, nil
	}
	err := errors.Join(r.keep(ctx, grantOf(model), true), r.keep(ctx, routeOf(model), len(expose.Gateways) > 0))
	seen, readErr := r.observe(ctx, model)
	if readErr != nil {
		return failing(v1alpha1.ReasonRoutePending, "reading the routes: %v", readErr), nil, readErr
	}
	condition, urls := seen.judge(model)
	// The condition already says more of a route that is another's.
	if err != nil && condition.Reason != reasonNameTaken && !apierrors.IsConflict(err) {
		condition = failing("RouteRefused", "%v", err)
	}
	return condition, urls, err
}

// Remove deletes a Model's route and its grant, which lives in another namespace and so can have no owner.
func (r *Routes) Remove(ctx context.Context, model *v1alpha1.Model) error {
	if !r.installed.Load() {
		return nil
	}
	return errors.Join(r.keep(ctx, grantOf(model), false), r.keep(ctx, routeOf(model), false))
}

// keep needs no live reader, since the cache holds every route and grant.
func (r *Routes) keep(ctx context.Context, object client.Object, wanted bool) error {
	return kubeclient.Keep(ctx, r.client, r.client, object, wanted)
}

func (r *Routes) observe(ctx context.Context, model *v1alpha1.Model) (observed, error) {
	seen := observed{routes: map[string]*gatewayv1.HTTPRoute{}, gateways: map[client.ObjectKey]*gatewayv1.Gateway{}}
	for _, name := range routeNames(model) {
		route := &gatewayv1.HTTPRoute{}
		if err := r.client.Get(ctx, client.ObjectKey{Namespace: model.Namespace, Name: name}, route); apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return seen, err
		}
		seen.routes[name] = route
		for _, parent := range route.Spec.ParentRefs {
			gateway, key := &gatewayv1.Gateway{}, parentKey(route, parent)
			if err := r.client.Get(ctx, key, gateway); err == nil {
				seen.gateways[key] = gateway
			} else if !apierrors.IsNotFound(err) {
				return seen, err
			}
		}
	}
	return seen, nil
}
