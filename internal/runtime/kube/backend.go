package kube

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/kubeclient"
	"recua.dev/recua/internal/runtime"
	"recua.dev/recua/internal/trust"
)

// Options configure the runtime.
type Options struct {
	Config
	Root      trust.Root
	Authority *trust.Authority
}

// Backend runs the members of Replicas as pods.
type Backend struct {
	Options

	// client reads from the cache. live reads what is not cached: Secrets, Events, and the users' own claims.
	client client.Client
	live   client.Reader
	cache  cache.Cache
}

var _ runtime.Backend = (*Backend)(nil)

const (
	byReplica = "kube.replica"
	byModel   = "kube.model"
)

// CacheOptions keeps all that Recua did not make out of the manager's cache.
func CacheOptions() cache.Options {
	ours := cache.ByObject{Label: labels.SelectorFromSet(labels.Set{kubeclient.LabelManagedBy: kubeclient.ManagedBy})}
	return cache.Options{
		DefaultTransform: cache.TransformStripManagedFields(),
		ByObject: map[client.Object]cache.ByObject{
			&corev1.Pod{}: ours, &corev1.PersistentVolumeClaim{}: ours, &corev1.Service{}: ours, &policyv1.PodDisruptionBudget{}: ours,
		},
	}
}

// New returns the backend for a manager whose cache has CacheOptions.
func New(ctx context.Context, mgr manager.Manager, options Options) (*Backend, error) {
	b := &Backend{Options: options, client: mgr.GetClient(), live: mgr.GetAPIReader(), cache: mgr.GetCache()}
	replicaOf := func(o client.Object) []string { return []string{o.GetAnnotations()[annotationReplica]} }
	if err := b.cache.IndexField(ctx, &corev1.Pod{}, byReplica, replicaOf); err != nil {
		return nil, err
	}
	modelOf := func(o client.Object) []string { return []string{o.GetLabels()[v1alpha1.LabelModel]} }
	for _, kind := range []client.Object{&corev1.Pod{}, &corev1.PersistentVolumeClaim{}, &v1alpha1.Replica{}} {
		if err := b.cache.IndexField(ctx, kind, byModel, modelOf); err != nil {
			return nil, err
		}
	}
	return b, mgr.Add(manager.RunnableFunc(b.renewCertificates))
}

// Source implements runtime.Backend.
func (b *Backend) Source() source.Source {
	return b.watch(&corev1.Pod{}, func(pod client.Object) string { return pod.GetAnnotations()[annotationReplica] })
}

// watch requests, for each change to an object of a kind, what name returns in the object's namespace.
func (b *Backend) watch(kind client.Object, name func(client.Object) string) source.Source {
	return source.Kind(b.cache, kind, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, o client.Object) []reconcile.Request {
		if name(o) == "" {
			return nil
		}
		return []reconcile.Request{{NamespacedName: types.NamespacedName{Namespace: o.GetNamespace(), Name: name(o)}}}
	}))
}

// Members implements runtime.Backend.
func (b *Backend) Members(ctx context.Context, replica types.NamespacedName) ([]runtime.Member, error) {
	var pods corev1.PodList
	err := b.client.List(ctx, &pods, client.InNamespace(replica.Namespace), client.MatchingFields{byReplica: replica.Name}, client.UnsafeDisableDeepCopy)
	if err != nil {
		return nil, err
	}
	pods.Items = slices.DeleteFunc(pods.Items, onlyHeldByFinalizers)
	members := make([]runtime.Member, len(pods.Items))
	for i := range pods.Items {
		members[i] = memberOf(&pods.Items[i])
		if node, err := b.node(ctx, members[i].Node); err == nil {
			members[i].Zone = node.Labels[corev1.LabelTopologyZone]
		}
	}
	b.explainSetUp(ctx, pods.Items, members)
	return members, nil
}

// onlyHeldByFinalizers is true of a pod that would be gone but for another controller, such as Kueue's. Nothing of it
// runs, so no Replica waits for it.
func onlyHeldByFinalizers(pod corev1.Pod) bool {
	return len(pod.Finalizers) > 0 && ptr.Deref(pod.DeletionGracePeriodSeconds, 1) == 0
}

func (b *Backend) node(ctx context.Context, name string) (*metav1.PartialObjectMetadata, error) {
	node := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}}
	return node, b.client.Get(ctx, client.ObjectKey{Name: name}, node)
}

// Start implements runtime.Backend.
func (b *Backend) Start(ctx context.Context, replica *v1alpha1.Replica, members []runtime.Launch) error {
	singleNode, err := b.singleNodeClaims(ctx, replica)
	if err != nil {
		return err
	}
	pods := make([]*corev1.Pod, len(members))
	for i, member := range members {
		if pods[i], err = b.Pod(replica, member.Spec, singleNode); err != nil {
			return &runtime.Obstacle{Reason: reasonRefused, Message: err.Error(), NeedsUser: true}
		}
	}
	if err := b.keepSecret(ctx, replica); err != nil {
		return err
	}
	for _, object := range b.groupObjects(replica) {
		if err := b.create(ctx, object); err != nil {
			return err
		}
	}
	for i, pod := range pods {
		if err := b.createClaim(ctx, Claim(replica, members[i].Spec), pod); err != nil {
			return err
		}
		if err := b.create(ctx, pod); err != nil {
			return err
		}
	}
	return nil
}

// create takes an object that exists for success, since every name that it is given holds the Replica's UID.
func (b *Backend) create(ctx context.Context, object client.Object, options ...client.CreateOption) error {
	err := b.client.Create(ctx, object, options...)
	// A quota is checked before the name is, and would count the object twice.
	if apierrors.IsAlreadyExists(err) || apierrors.IsForbidden(err) && b.podExists(ctx, object) {
		return nil
	}
	return refusal(err)
}

func (b *Backend) podExists(ctx context.Context, object client.Object) bool {
	_, isPod := object.(*corev1.Pod)
	return isPod && b.live.Get(ctx, client.ObjectKeyFromObject(object), &corev1.Pod{}) == nil
}

// singleNodeClaims names those claims of the Replica's pvc:// sources that cannot attach to two nodes.
func (b *Backend) singleNodeClaims(ctx context.Context, replica *v1alpha1.Replica) ([]string, error) {
	var names []string
	for _, name := range sourceClaims(&replica.Spec) {
		var claim corev1.PersistentVolumeClaim
		err := b.live.Get(ctx, client.ObjectKey{Namespace: replica.Namespace, Name: name}, &claim)
		if apierrors.IsNotFound(err) {
			message := fmt.Sprintf("claim %q of the pvc:// source not found; create it in namespace %q", name, replica.Namespace)
			return nil, &runtime.Obstacle{Reason: reasonUnboundClaim, Message: message}
		}
		if err != nil {
			return nil, err
		}
		if modes := claim.Spec.AccessModes; !slices.Contains(modes, corev1.ReadWriteMany) && !slices.Contains(modes, corev1.ReadOnlyMany) {
			names = append(names, name)
		}
	}
	return names, nil
}

// Stop implements runtime.Backend.
func (b *Backend) Stop(ctx context.Context, replica types.NamespacedName, member runtime.Member, grace time.Duration) error {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: replica.Namespace, Name: member.Pod}}
	err := b.client.Delete(ctx, pod, client.GracePeriodSeconds(math.Ceil(grace.Seconds())), client.Preconditions{UID: new(types.UID(member.ID))})
	if apierrors.IsConflict(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}

// Release implements runtime.Backend. The garbage collector removes what a Replica owns, and claims belong to slots.
func (b *Backend) Release(context.Context, types.NamespacedName) error { return nil }
