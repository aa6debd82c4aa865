package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"recua.dev/recua/api/v1alpha1"
)

type listOptions struct {
	selection
	output     format
	showLabels bool
	status     v1alpha1.ModelPhase
}

func (o *listOptions) addFlags(cmd *cobra.Command) {
	o.selection.addFlags(cmd)
	o.output.addFlag(cmd)
	cmd.Flags().BoolVar(&o.showLabels, "show-labels", false, "add a column of labels")
	choiceFlag(cmd, &o.status, "status", "only Models in this phase, such as Failed",
		v1alpha1.ModelPending, v1alpha1.ModelCreating, v1alpha1.ModelRunning, v1alpha1.ModelUpdating, v1alpha1.ModelIdle,
		v1alpha1.ModelStopping, v1alpha1.ModelStopped, v1alpha1.ModelDegraded, v1alpha1.ModelFailed, v1alpha1.ModelDeleting)
}

func newList(a *app) *cobra.Command {
	var o listOptions
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List Models",
		Example: "  recua list -A -l team=search --show-labels",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context(), a, nil) },
	}
	o.addFlags(cmd)
	return cmd
}

func newGet(a *app) *cobra.Command {
	var o listOptions
	cmd := &cobra.Command{
		Use:               "get [NAME...]",
		Short:             "Show Models, or print their objects",
		Example:           "  recua get qwen -o yaml",
		Args:              cobra.ArbitraryArgs,
		ValidArgsFunction: a.completeMoreModels,
		RunE:              func(cmd *cobra.Command, names []string) error { return o.run(cmd.Context(), a, names) },
	}
	o.addFlags(cmd)
	return cmd
}

func (o *listOptions) run(ctx context.Context, a *app, names []string) error {
	t, err := a.connect()
	if err != nil {
		return err
	}
	list, err := o.pick(ctx, t, names)
	if err != nil {
		return err
	}
	list.Items = slices.DeleteFunc(list.Items, func(m v1alpha1.Model) bool { return !matches(o.status, modelPhase(&m)) })
	switch {
	case o.output.structured() && len(names) == 1 && len(list.Items) == 1:
		return o.output.print(a.Out, &list.Items[0])
	case o.output.structured():
		return o.output.print(a.Out, list)
	case len(list.Items) > 0:
		return o.printTable(a, list.Items)
	case o.labels != "" || o.status != "":
		a.notef("No Model matches.")
	case o.allNamespaces:
		a.notef("No Models. Start one with recua serve SOURCE.")
	default:
		a.notef("No Models in namespace %q. Start one with recua serve SOURCE.", t.Namespace)
	}
	return nil
}

// matches reports whether a value passes a filter flag, which may be unset.
func matches[T ~string](filter, value T) bool { return filter == "" || filter == value }

func (o *listOptions) printTable(a *app, models []v1alpha1.Model) error {
	wide := o.output.wide()
	out := newTable(a.Out, slices.Concat(when(o.allNamespaces, "NAMESPACE"), []string{"NAME", "PHASE", "READY", "ENGINE", "AGE"},
		when(wide, "SERVED-NAME", "SOURCE", "URL"), when(o.showLabels, "LABELS"), []string{"MESSAGE"})...)
	for _, m := range models {
		message := oneLine(m.Status.Message)
		if !wide {
			message = clip(message, 72)
		}
		out.row(slices.Concat(when(o.allNamespaces, m.Namespace),
			[]string{m.Name, string(modelPhase(&m)), readiness(&m), engineName(&m), age(m.CreationTimestamp)},
			when(wide, servedName(&m), m.Spec.Source, m.Status.URL), when(o.showLabels, labels.Set(m.Labels).String()), []string{message})...)
	}
	return out.flush()
}
