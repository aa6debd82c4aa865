package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/trust"
)

// DefaultPlacementTimeout is the default of Options.PlacementTimeout.
const DefaultPlacementTimeout = 5 * time.Minute

// Options are the settings of the Replica reconciler.
type Options struct {
	// Root is what the launchers' and engines' credentials derive from.
	Root trust.Root
	// KeepFailed leaves a failed member in place during the back-off, for a backend whose logs go with the member.
	KeepFailed bool
	// PlacementTimeout is how long a group may hold machines for only some of its nodes.
	PlacementTimeout time.Duration
}

// Setup has the manager run Replicas on the backend.
func Setup(mgr manager.Manager, backend Backend, options Options) error {
	options.PlacementTimeout = cmp.Or(options.PlacementTimeout, DefaultPlacementTimeout)
	r := &reconciler{
		client: mgr.GetClient(), backend: backend, options: options,
		tracker: &tracker{root: options.Root, client: launcherClient(), replicas: map[types.NamespacedName]*tracked{}},
	}
	return builder.ControllerManagedBy(mgr).
		Named("replica").
		For(&v1alpha1.Replica{}).
		WatchesRawSource(backend.Source()).
		WatchesRawSource(r.tracker).
		WithOptions(controller.Options{MaxConcurrentReconciles: 16, SkipNameValidation: ptr.To(true)}).
		Complete(r)
}

type reconciler struct {
	client  client.Client
	backend Backend
	options Options
	tracker *tracker
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	v, err := r.observe(ctx, request.NamespacedName)
	if err != nil {
		return reconcile.Result{}, err
	}
	wake, err := r.apply(ctx, v, next(v))
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		// The Replica has changed, and that change brings the next reconcile. The wait covers a backend's own conflicts.
		return reconcile.Result{RequeueAfter: time.Second}, nil
	}
	if err != nil || wake.IsZero() {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: max(time.Until(wake), time.Millisecond)}, nil
}

func (r *reconciler) observe(ctx context.Context, key types.NamespacedName) (view, error) {
	replica := new(v1alpha1.Replica)
	if err := r.client.Get(ctx, key, replica); apierrors.IsNotFound(err) {
		// Whatever still runs under the name belongs to no one, and is stopped like the members of a deleted Replica.
		replica.ObjectMeta = metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, DeletionTimestamp: ptr.To(metav1.Now())}
	} else if err != nil {
		return view{}, err
	}
	replica = r.tracker.get(key).newest(replica)
	members, err := r.backend.Members(ctx, key)
	if err != nil {
		return view{}, fmt.Errorf("listing members: %w", err)
	}
	return view{replica: replica, members: r.tracker.observe(key, replica, members), now: time.Now(), options: r.options}, nil
}

// apply takes the step, and returns when to look again.
func (r *reconciler) apply(ctx context.Context, v view, s step) (time.Time, error) {
	if s.gone {
		return time.Time{}, r.release(ctx, v.replica)
	}
	if s.status.Attempt != v.replica.Status.Attempt {
		if s.status.Reason != "" {
			slog.Warn("restarting a replica", "namespace", v.replica.Namespace, "replica", v.replica.Name, "cause", s.status.Message)
		}
		return v.now, r.write(ctx, v.replica, s.status)
	}
	key := client.ObjectKeyFromObject(v.replica)
	for _, order := range s.stop {
		if err := r.backend.Stop(ctx, key, order.member, order.grace); err != nil {
			return time.Time{}, fmt.Errorf("stopping %s: %w", describe(order.member.Member), err)
		}
	}
	if len(s.start) > 0 {
		obstacle, refusal := r.start(ctx, v.replica, s.start), &r.tracker.get(key).refusal
		if obstacle == nil {
			refusal.Clear()
			// The new members bring the next reconcile, which has more to say.
			return v.now.Add(time.Second), nil
		}
		s.status = blocked(s.status, v.replica.Status, refusal.Steady(obstacle, v.now), v.now)
		s.wakeAt(v.now.Add(min(max(v.now.Sub(s.status.Since.Time)/4, time.Second), 30*time.Second)))
	}
	if err := r.scaleWorkers(ctx, v, &s); err != nil {
		return time.Time{}, err
	}
	return s.wake, r.write(ctx, v.replica, s.status)
}

// start returns what kept the members from being started, if anything.
func (r *reconciler) start(ctx context.Context, replica *v1alpha1.Replica, seats []seat) *Obstacle {
	err := r.backend.Start(ctx, replica, launches(replica, seats, r.options.Root))
	if err == nil {
		return nil
	}
	if obstacle, ok := errors.AsType[*Obstacle](err); ok {
		return obstacle
	}
	return &Obstacle{Reason: reasonCannotStart, Message: err.Error()}
}

// write stores the status, unless it is unchanged or the Replica no longer exists.
func (r *reconciler) write(ctx context.Context, replica *v1alpha1.Replica, status v1alpha1.ReplicaStatus) error {
	if replica.UID == "" || equality.Semantic.DeepEqual(replica.Status, status) {
		return nil
	}
	updated := replica.DeepCopy()
	updated.Status = status
	if err := r.client.Status().Update(ctx, updated); err != nil {
		return fmt.Errorf("writing status: %w", err)
	}
	r.tracker.get(client.ObjectKeyFromObject(replica)).written = updated
	return nil
}

func (r *reconciler) release(ctx context.Context, replica *v1alpha1.Replica) error {
	key := client.ObjectKeyFromObject(replica)
	if err := r.backend.Release(ctx, key); err != nil {
		return fmt.Errorf("releasing the replica: %w", err)
	}
	r.tracker.forget(key)
	if !controllerutil.RemoveFinalizer(replica, v1alpha1.ReplicaFinalizer) {
		return nil
	}
	return r.client.Update(ctx, replica)
}
