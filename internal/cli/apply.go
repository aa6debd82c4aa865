package cli

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/internal/manifest"
)

// fieldOwner is Recua's name in server-side apply.
const fieldOwner = client.FieldOwner("recua-apply")

type applyOptions struct {
	waiting
	files        []string
	wait, dryRun bool
}

func newApply(a *app) *cobra.Command {
	var o applyOptions
	cmd := &cobra.Command{
		Use:   "apply -f FILE",
		Short: "Create or update the objects of manifests",
		Long: `Creates or updates the objects of YAML or JSON manifests. All are checked first, and if one is refused none is applied.

Fields that a manifest states win. Those that it leaves out keep what recua scale, other operations or an
autoscaler have set. Manifests of KServe and other systems are converted on the way, as by recua convert.`,
		Example: "  recua apply -f examples/simulated.yaml --wait\n  recua apply -f models/ --dry-run",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context(), a) },
	}
	filesFlag(cmd, &o.files)
	_ = cmd.MarkFlagRequired("filename")
	cmd.Flags().BoolVar(&o.wait, "wait", false, "wait until each Model is rolled out and each Operation has ended")
	o.addTimeoutFlag(cmd)
	dryRunFlag(cmd, &o.dryRun)
	return cmd
}

func (o *applyOptions) run(ctx context.Context, a *app) error {
	t, err := a.connect()
	if err != nil {
		return err
	}
	items, err := a.load(ctx, t, o.files)
	if err != nil {
		return err
	}
	outcomes, err := a.rehearse(ctx, t, items)
	if err != nil {
		return err
	}
	for n, i := range items {
		if !o.dryRun {
			// Ctrl-C must not leave the manifest half applied.
			if err := t.send(context.WithoutCancel(ctx), i.object, false); err != nil {
				return fmt.Errorf("%s: %w; %d of %d objects were applied, and applying again is safe", title(i.object), err, n, len(items))
			}
		}
		a.printf("%s %s%s", title(i.object), outcomes[n], dryRunNote(o.dryRun))
	}
	if !o.wait || o.dryRun {
		a.warnOfRefusals(ctx, t, items)
		return nil
	}
	return o.await(ctx, a, t, items)
}

// rehearse has the server check every item, and returns what applying each would do.
func (a *app) rehearse(ctx context.Context, t *target, items []item) (outcomes []string, err error) {
	var faults []error
	for _, i := range items {
		outcome, err := t.rehearseOne(ctx, i.object)
		if apierrors.IsNotFound(err) && slices.ContainsFunc(items, func(other item) bool {
			return other.object.GetKind() == "Namespace" && other.object.GetName() == i.object.GetNamespace()
		}) {
			// The namespace is yet to be made, so another stands in for it.
			elsewhere := i.object.DeepCopy()
			elsewhere.SetNamespace("default")
			outcome, err = "created", t.send(ctx, elsewhere, true)
		}
		switch {
		case apierrors.IsInvalid(err):
			faults = append(faults, manifest.RewordInvalid(err, func(field, message string) error { return i.from.Fault(field, message) }))
		case errors.As(err, new(*apierrors.StatusError)) && !apierrors.IsUnauthorized(err), errors.Is(err, errBeingDeleted):
			faults = append(faults, i.from.Fault("", err.Error()))
		case err != nil:
			return nil, err
		}
		outcomes = append(outcomes, outcome)
	}
	return outcomes, errors.Join(faults...)
}

var errBeingDeleted = errors.New("is being deleted; try again once it has gone")

func (t *target) rehearseOne(ctx context.Context, object *unstructured.Unstructured) (outcome string, err error) {
	before, after := object.DeepCopy(), object.DeepCopy()
	if err := t.send(ctx, after, true); err != nil || object.GetName() == "" {
		return "created", err
	}
	switch err := t.Get(ctx, client.ObjectKeyFromObject(object), before); {
	case err != nil:
		return "created", client.IgnoreNotFound(err)
	case before.GetDeletionTimestamp() != nil:
		return "", fmt.Errorf("%s %w", title(object), errBeingDeleted)
	case reflect.DeepEqual(intent(before), intent(after)):
		return "unchanged", nil
	}
	return "configured", nil
}

// intent is the part of an object that users write.
func intent(object *unstructured.Unstructured) []any {
	body := object.DeepCopy().Object
	delete(body, "metadata")
	delete(body, "status")
	return []any{object.GetLabels(), object.GetAnnotations(), body}
}

// send applies an object, or creates it if the server is to name it. The object then holds the server's answer.
func (t *target) send(ctx context.Context, object *unstructured.Unstructured, dryRun bool) error {
	var c client.Client = t
	if dryRun {
		c = client.NewDryRunClient(t)
	}
	if object.GetName() == "" {
		return c.Create(ctx, object, fieldOwner)
	}
	return c.Apply(ctx, client.ApplyConfigurationFromUnstructured(object), fieldOwner, client.ForceOwnership)
}

func (o *applyOptions) await(ctx context.Context, a *app, t *target, items []item) error {
	if slices.ContainsFunc(items, func(i item) bool { return i.isOur("Preset") }) {
		// A Preset changes a Model without a new generation, so nothing shows whether the controller has seen it yet.
		pause(ctx, settle)
	}
	var failures []error
	for _, i := range items {
		var err error
		switch key := client.ObjectKeyFromObject(i.object); {
		case i.isOur("Model"):
			_, err = a.awaitModel(ctx, t, key, &o.waiting)
		case i.isOur("Operation"):
			err = a.awaitOperation(ctx, t, key, &o.waiting, "")
		}
		if ctx.Err() != nil {
			return err
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}
