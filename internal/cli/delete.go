package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
)

type deleteOptions struct {
	selection
	consent
	waiting
	files  []string
	dryRun bool
}

func newDelete(a *app) *cobra.Command {
	var o deleteOptions
	cmd := &cobra.Command{
		Use:   "delete (NAME... | -l SELECTOR | -f FILE)",
		Short: "Drain and delete Models",
		Long: `Deletes Models, or the objects of a manifest, and waits until their requests have finished and they are gone.
Each Model's termination policy says what is kept. If one of them may not be deleted, none is.`,
		Example:           "  recua delete qwen --yes",
		Args:              cobra.ArbitraryArgs,
		ValidArgsFunction: a.completeMoreModels,
		RunE:              func(cmd *cobra.Command, names []string) error { return o.run(cmd.Context(), a, names) },
	}
	o.addLabelFlag(cmd)
	o.consent.addFlags(cmd)
	o.waiting.addFlags(cmd)
	filesFlag(cmd, &o.files)
	dryRunFlag(cmd, &o.dryRun)
	return cmd
}

func (o *deleteOptions) run(ctx context.Context, a *app, names []string) error {
	t, err := a.connect()
	if err != nil {
		return err
	}
	objects, err := o.pick(ctx, a, t, names)
	if err != nil || len(objects) == 0 {
		return err
	}
	var losses []string
	for _, object := range objects {
		if err := t.Delete(ctx, object, client.DryRunAll); err != nil {
			return err
		}
		losses = append(losses, title(object)+loss(object, t.Local))
	}
	if !o.dryRun {
		if err := a.confirm(ctx, o.consent, fmt.Sprintf("delete %s on %s", strings.Join(losses, ", "), t)); err != nil {
			return err
		}
		for _, object := range objects {
			if err := t.Delete(ctx, object, client.Preconditions{UID: new(object.GetUID())}); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
	}
	for _, object := range objects {
		if err := o.report(ctx, a, t, object); err != nil {
			return err
		}
	}
	return nil
}

func (o *deleteOptions) pick(ctx context.Context, a *app, t *target, names []string) (objects []client.Object, err error) {
	if len(o.files) == 0 {
		models, err := t.models(ctx, names, o.selection)
		for i := range models {
			objects = append(objects, &models[i])
		}
		return objects, err
	}
	if len(names) > 0 || o.labels != "" {
		return nil, usagef("give names, -l or -f, and only one of them")
	}
	items, err := a.load(ctx, t, o.files)
	if err != nil {
		return nil, err
	}
	// What an object refers to goes after it.
	for _, item := range slices.Backward(items) {
		var object client.Object = item.object
		if item.isOur("Model") {
			object = &v1alpha1.Model{}
		}
		if item.object.GetName() == "" {
			continue
		} else if err := t.Get(ctx, client.ObjectKeyFromObject(item.object), object); apierrors.IsNotFound(err) {
			a.notef("%s does not exist", title(item.object))
		} else if err != nil {
			return nil, err
		} else {
			objects = append(objects, object)
		}
	}
	return objects, nil
}

// loss names the data that goes with an object.
func loss(object client.Object, local bool) string {
	model, isModel := object.(*v1alpha1.Model)
	switch {
	case !isModel:
		return ""
	case model.Spec.TerminationPolicy == v1alpha1.TerminationWipeOut:
		return " with its stored weights"
	case model.Spec.TerminationPolicy != v1alpha1.TerminationHalt && model.Spec.Storage != nil && !local:
		return " with its claims"
	}
	return ""
}

func (o *deleteOptions) report(ctx context.Context, a *app, t *target, object client.Object) error {
	model, isModel := object.(*v1alpha1.Model)
	if isModel && !o.dryRun {
		if o.noWait {
			a.printf("%s is being deleted", title(model))
			return nil
		}
		goesOn := "the deletion goes on. See " + a.hint(model.Namespace, "get", model.Name)
		if err := a.wait(ctx, &o.waiting, goesOn, func(ctx context.Context, p *progress) error { return t.awaitGone(ctx, model, p) }); err != nil {
			return err
		}
	}
	a.printf("%s deleted%s", title(object), dryRunNote(o.dryRun))
	return nil
}

func (t *target) awaitGone(ctx context.Context, model *v1alpha1.Model, p *progress) error {
	key := client.ObjectKeyFromObject(model)
	return t.until(ctx, &v1alpha1.ModelList{}, key, func() (bool, error) {
		var now v1alpha1.Model
		if err := t.Get(ctx, key, &now); err != nil {
			return apierrors.IsNotFound(err), client.IgnoreNotFound(err)
		}
		if now.Status.Phase == v1alpha1.ModelDeleting {
			p.show(model.Name+": "+cmp.Or(now.Status.Message, "deleting"), nil)
		}
		return now.UID != model.UID, nil
	})
}
