package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/demand"
	"recua.dev/recua/internal/plan"
)

// afterRace is a fallback: the write that won the race normally brings the next reconcile sooner.
const afterRace = 250 * time.Millisecond

// reconciler handles a Model together with its Operations, so that both act on one observation and never race.
type reconciler struct {
	Options
	client client.Client
	// live reads past the cache.
	live   client.Reader
	demand *demand.Follower
	memory *memory
}

// visit is one reconcile of one Model.
type visit struct {
	*reconciler
	*own
	key client.ObjectKey
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	v := &visit{reconciler: r, key: request.NamespacedName, own: r.memory.begin(request.NamespacedName)}
	recheck, err := v.run(ctx)
	switch {
	case ctx.Err() != nil:
		return reconcile.Result{}, nil
	case lostRace(err):
		return reconcile.Result{RequeueAfter: afterRace}, nil
	case err != nil || recheck.IsZero():
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: max(time.Until(recheck), time.Millisecond)}, nil
}

// lostRace reports whether a write failed only because its object had changed since it was read.
func lostRace(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err)
}

func (v *visit) run(ctx context.Context) (recheck time.Time, err error) {
	o, err := v.observe(ctx)
	switch {
	case err != nil:
		return time.Time{}, err
	case o.Model == nil:
		return v.sweep(ctx, o)
	case o.Model.DeletionTimestamp != nil:
		return time.Time{}, v.finalize(ctx, o)
	}
	if err := v.setFinalizer(ctx, o.Model, true); err != nil {
		return time.Time{}, err
	}
	d := v.decide(o)
	if blocked := v.applyWorkload(ctx, &d); lostRace(blocked) {
		return time.Time{}, blocked
	} else if blocked != nil {
		// Status must say why, and Operations must still meet their deadlines.
		if o, err = v.observe(ctx); err != nil || o.Model == nil || o.Model.DeletionTimestamp != nil {
			return time.Time{}, errors.Join(blocked, err)
		}
		o.Blocked = blocked
		d = v.decide(o)
	}
	if o.Blocked == nil {
		v.blocked.Clear()
	}
	exposeErr := v.expose(ctx, o.Model, &d)
	if err := v.writeStatus(ctx, o.Model, d.Status, d.Events); err != nil {
		return time.Time{}, err
	}
	if err := v.applyOperations(ctx, o, &d); err != nil {
		return time.Time{}, err
	}
	return d.Recheck, errors.Join(o.Blocked, exposeErr)
}

func (v *visit) decide(o plan.Observation) plan.Decision {
	o.Scalers, o.EvictFor = v.memory.recall(v.key)
	o.Load = v.demand.Load(demand.Key(v.key))
	now := time.Now()
	if o.Blocked != nil {
		o.Blocked = v.blocked.Steady(o.Blocked, now)
	}
	d := plan.Decide(o, v.Platform, now)
	v.memory.remember(v.key, &o, &d, now)
	if d.Needs != 0 {
		v.memory.makeRoom(v.key, d.Needs, v.demand, now)
		if poll := now.Add(roomPoll); d.Recheck.IsZero() || poll.Before(d.Recheck) {
			d.Recheck = poll
		}
	}
	return d
}

// syncResult is what Cluster.Sync has returned.
type syncResult struct {
	Exposure
	err error
}

// expose completes the status with the Model's addresses, and with what the cluster has refused.
func (v *visit) expose(ctx context.Context, model *v1alpha1.Model, d *plan.Decision) (err error) {
	var exposure Exposure
	if v.Cluster != nil {
		next := &v1alpha1.Model{TypeMeta: model.TypeMeta, ObjectMeta: model.ObjectMeta, Spec: model.Spec, Status: d.Status}
		if exposure, err = v.Cluster.Sync(ctx, next); err == nil {
			v.unexposed.Clear()
		} else if !lostRace(err) {
			shown := v.unexposed.Steady(syncResult{exposure, err}, time.Now())
			exposure.Condition, d.Status.Message = shown.Condition, cmp.Or(d.Status.Message, shown.err.Error())
		}
	}
	if v.GatewayURL != "" && d.Status.Serving != nil {
		exposure.URLs = append(exposure.URLs, fmt.Sprintf("%s/%s/%s/v1", v.GatewayURL, model.Namespace, model.Name))
	}
	d.Expose(exposure.Condition, exposure.URLs, time.Now())
	return err
}

func (v *visit) publish(model *v1alpha1.Model, events []v1alpha1.Event) {
	for _, event := range events {
		slog.Info(event.Message, "model", v.key.String(), "reason", event.Reason)
		if v.Cluster != nil {
			v.Cluster.Record(model, event)
		}
	}
}
