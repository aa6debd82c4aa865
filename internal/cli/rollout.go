package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/runtime/host"
)

// settle is how long a failure must last to count. The controller may report one before its cache holds a Preset that
// came in the same manifest.
const settle = 500 * time.Millisecond

// verdict is how a rollout stands.
type verdict int

const (
	rolling verdict = iota
	rolledOut
	rolloutFailed
)

func judge(model *v1alpha1.Model) verdict {
	status := model.Status
	upToDate := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionUpToDate)
	switch {
	case status.ObservedGeneration < model.Generation:
		return rolling
	case status.Phase == v1alpha1.ModelFailed, meta.IsStatusConditionFalse(status.Conditions, v1alpha1.ConditionAccepted),
		upToDate != nil && upToDate.Reason == v1alpha1.ReasonRolloutFailed:
		return rolloutFailed
	case meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionUpToDate):
		return rolledOut
	}
	return rolling
}

// awaitModel waits until a Model is as its spec says, and reports how it then stands.
func (a *app) awaitModel(ctx context.Context, t *target, key client.ObjectKey, w *waiting) (*v1alpha1.Model, error) {
	var model *v1alpha1.Model
	var failingSince time.Time
	goesOn := "the rollout goes on. See " + a.hint(key.Namespace, "describe", key.Name)
	err := a.wait(ctx, w, goesOn, func(ctx context.Context, p *progress) error {
		return t.until(ctx, &v1alpha1.ModelList{}, key, func() (bool, error) {
			model = &v1alpha1.Model{}
			if err := t.Get(ctx, key, model); apierrors.IsNotFound(err) || model.DeletionTimestamp != nil {
				return false, fmt.Errorf("model %q was deleted in the meantime", key.Name)
			} else if err != nil {
				return false, err
			}
			stands := judge(model)
			if stands == rolling && t.tooLarge(ctx, model) {
				stands = rolloutFailed
			}
			switch stands {
			case rolledOut:
				return true, nil
			case rolloutFailed:
				if failingSince = cmp.Or(failingSince, time.Now()); time.Since(failingSince) >= settle {
					return false, a.modelFailure(model)
				}
			case rolling:
				failingSince = time.Time{}
				p.show(key.Name+": "+waitingFor(model), model.Status.Download)
			}
			return false, nil
		})
	})
	if err == nil {
		a.printf("model %q is %s", key.Name, standing(model))
	}
	return model, err
}

// tooLarge reports whether the wanted revision needs more than this machine has. Unlike a cluster, it will not grow.
func (t *target) tooLarge(ctx context.Context, model *v1alpha1.Model) bool {
	if !t.Local || model.Status.ObservedGeneration < model.Generation || model.Spec.Stopped || model.Status.DesiredReplicas == 0 {
		return false
	}
	replicas, err := t.replicasOf(ctx, model)
	return err == nil && slices.ContainsFunc(replicas.Items, func(r v1alpha1.Replica) bool {
		// The Model's message follows the Replica's a moment later.
		return r.Status.Reason == host.ReasonTooLarge && r.Spec.Revision == model.Status.Revision && strings.Contains(model.Status.Message, r.Status.Message)
	})
}

func waitingFor(model *v1alpha1.Model) string {
	switch {
	case model.Status.ObservedGeneration < model.Generation:
		return "waiting for the controller"
	case model.Status.Download != nil:
		return "downloading"
	}
	return cmp.Or(model.Status.Message, readiness(model)+" replicas ready")
}

func standing(model *v1alpha1.Model) string {
	if model.Status.Phase == v1alpha1.ModelRunning {
		return "ready at " + model.Status.URL
	}
	return strings.TrimSuffix(strings.ToLower(string(model.Status.Phase))+": "+model.Status.Message, ": ")
}

// modelFailure gives the cause, and the engine's last lines if it has any.
func (a *app) modelFailure(model *v1alpha1.Model) error {
	text := fmt.Sprintf("model %q: %s", model.Name, model.Status.Message)
	if failure := model.Status.LastFailure; failure != nil && len(failure.Log) > 0 {
		text += "\n  | " + strings.Join(last(failure.Log, recent), "\n  | ")
		text += "\nThe whole log: " + a.hint(model.Namespace, "logs", model.Name)
	}
	if model.Status.ReadyReplicas > 0 {
		text += "\nThe replicas that were ready go on serving."
	}
	return errors.New(text)
}
