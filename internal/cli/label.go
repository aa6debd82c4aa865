package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
)

type labelOptions struct {
	selection
	overwrite, list, dryRun bool
}

func newLabel(a *app) *cobra.Command {
	var o labelOptions
	cmd := &cobra.Command{
		Use:               "label (NAME... | -l SELECTOR) [KEY=VALUE | KEY-]...",
		Short:             "Set, remove or list the labels of Models",
		Example:           "  recua label qwen team=search tier-\n  recua label -l team=search --list",
		Args:              cobra.ArbitraryArgs,
		ValidArgsFunction: a.completeMoreModels,
		RunE:              func(cmd *cobra.Command, args []string) error { return o.run(cmd.Context(), a, args) },
	}
	o.addLabelFlag(cmd)
	cmd.Flags().BoolVar(&o.overwrite, "overwrite", false, "replace a label that has another value")
	cmd.Flags().BoolVar(&o.list, "list", false, "print the labels")
	dryRunFlag(cmd, &o.dryRun)
	return cmd
}

// labelChanges holds each label's new value, or nil to remove it.
type labelChanges map[string]*string

func parseLabelArgs(args []string) (names []string, changes labelChanges, err error) {
	changes = labelChanges{}
	for _, arg := range args {
		key, value, set := strings.Cut(arg, "=")
		switch {
		case set:
			changes[key] = &value
		case strings.HasSuffix(arg, "-"):
			key = strings.TrimSuffix(arg, "-")
			changes[key] = nil
		default:
			names = append(names, arg)
			continue
		}
		if len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(value)) > 0 {
			return nil, nil, usagef("label %q is not valid; a key or value has at most 63 letters, digits, '-', '_' and '.', and starts and ends with a letter or digit", arg)
		}
	}
	return names, changes, nil
}

func (c labelChanges) apply(model *v1alpha1.Model, overwrite bool) error {
	for key, value := range c {
		switch old, exists := model.Labels[key]; {
		case value == nil:
			delete(model.Labels, key)
		case exists && old != *value && !overwrite:
			return fmt.Errorf("%s already has %s=%s; add --overwrite to replace it", title(model), key, old)
		default:
			metav1.SetMetaDataLabel(&model.ObjectMeta, key, *value)
		}
	}
	return nil
}

func (o *labelOptions) run(ctx context.Context, a *app, args []string) error {
	names, changes, err := parseLabelArgs(args)
	if err != nil {
		return err
	}
	if len(changes) == 0 && !o.list {
		return usagef("nothing to change; give KEY=VALUE to set a label, KEY- to remove one, or --list")
	}
	t, err := a.connect()
	if err != nil {
		return err
	}
	models, err := t.models(ctx, names, o.selection)
	if err != nil {
		return err
	}
	// Every Model is checked before the first is changed.
	for _, model := range models {
		if err := changes.apply(model.DeepCopy(), o.overwrite); err != nil {
			return err
		}
	}
	for _, model := range models {
		if len(changes) > 0 {
			if err := t.Patch(ctx, &model, mergePatch{Metadata: &metadataPatch{Labels: changes}}, patchOptions(o.dryRun)); err != nil {
				return err
			}
		}
		o.report(a, &model, len(models) > 1)
	}
	return nil
}

func (o *labelOptions) report(a *app, model *v1alpha1.Model, several bool) {
	if !o.list {
		a.printf("%s labelled%s", title(model), dryRunNote(o.dryRun))
		return
	}
	for _, key := range slices.Sorted(maps.Keys(model.Labels)) {
		a.printf("%s", strings.Join(append(when(several, model.Name), key+"="+model.Labels[key]), " "))
	}
}

func patchOptions(dryRun bool) *client.PatchOptions {
	return &client.PatchOptions{DryRun: when(dryRun, metav1.DryRunAll)}
}
