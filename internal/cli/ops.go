package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
)

func newOps(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "ops", Aliases: []string{"operations"}, Short: "List, follow, cancel and delete operations"}
	cmd.AddCommand(newOpsList(a), newOpsDescribe(a), newOpsWait(a), newOpsCancel(a), newOpsDelete(a))
	return cmd
}

type opsListOptions struct {
	selection
	output format
	status v1alpha1.OperationPhase
	kind   v1alpha1.OperationType
}

func newOpsList(a *app) *cobra.Command {
	var o opsListOptions
	cmd := &cobra.Command{
		Use:               "list [MODEL]",
		Aliases:           []string{"ls"},
		Short:             "List operations, oldest first",
		Example:           "  recua ops list qwen --status Failed",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeModels,
		RunE:              func(cmd *cobra.Command, args []string) error { return o.run(cmd.Context(), a, append(args, "")[0]) },
	}
	o.addFlags(cmd)
	o.output.addFlag(cmd)
	choiceFlag(cmd, &o.status, "status", "only operations in this phase, such as Running",
		v1alpha1.OperationPending, v1alpha1.OperationRunning, v1alpha1.OperationSucceeded, v1alpha1.OperationFailed, v1alpha1.OperationCancelled)
	choiceFlag(cmd, &o.kind, "type", "only operations of this type, such as Restart",
		v1alpha1.OperationRestart, v1alpha1.OperationReplaceReplica, v1alpha1.OperationStop, v1alpha1.OperationStart, v1alpha1.OperationScale,
		v1alpha1.OperationResize, v1alpha1.OperationExpandVolume, v1alpha1.OperationUpgrade, v1alpha1.OperationReconfigure,
		v1alpha1.OperationRollback, v1alpha1.OperationPromote)
	return cmd
}

func (o *opsListOptions) run(ctx context.Context, a *app, model string) error {
	t, err := a.connect()
	if err != nil {
		return err
	}
	options, err := o.options(t)
	if err != nil {
		return err
	}
	var list v1alpha1.OperationList
	if err := t.List(ctx, &list, options); err != nil {
		return err
	}
	list.Items = oldestFirst(slices.DeleteFunc(list.Items, func(op v1alpha1.Operation) bool {
		return !matches(model, op.Spec.Model) || !matches(o.status, operationPhase(&op)) || !matches(o.kind, op.Spec.Type)
	}))
	switch {
	case o.output.structured():
		return o.output.print(a.Out, &list)
	case len(list.Items) == 0:
		a.notef("No operations.")
		return nil
	}
	return printOperations(a.Out, "", list.Items, o.allNamespaces)
}

func operationPhase(op *v1alpha1.Operation) v1alpha1.OperationPhase {
	return cmp.Or(op.Status.Phase, v1alpha1.OperationPending)
}

func oldestFirst(operations []v1alpha1.Operation) []v1alpha1.Operation {
	slices.SortStableFunc(operations, func(a, b v1alpha1.Operation) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Status.Sequence, b.Status.Sequence))
	})
	return operations
}

func printOperations(w io.Writer, indent string, operations []v1alpha1.Operation, namespaces bool) error {
	out := newIndentedTable(w, indent, append(when(namespaces, "NAMESPACE"), "NAME", "MODEL", "TYPE", "PHASE", "PROGRESS", "AGE", "MESSAGE")...)
	for _, op := range operations {
		out.row(append(when(namespaces, op.Namespace), op.Name, op.Spec.Model, string(op.Spec.Type), string(operationPhase(&op)),
			op.Status.Progress, age(op.CreationTimestamp), cmp.Or(op.Status.WaitingFor, op.Status.Message))...)
	}
	return out.flush()
}

// onOperation completes a command whose one argument is an Operation.
func (a *app) onOperation(cmd *cobra.Command, run func(context.Context, *target, *v1alpha1.Operation) error) *cobra.Command {
	cmd.Args = cobra.ExactArgs(1)
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
		return a.complete(cmd, &v1alpha1.OperationList{}, args, prefix)
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		t, err := a.connect()
		if err != nil {
			return err
		}
		var op v1alpha1.Operation
		if err := t.Get(cmd.Context(), t.key(args[0]), &op); apierrors.IsNotFound(err) {
			return fmt.Errorf("operation %q not found; see %s", args[0], a.hint(t.Namespace, "ops", "list"))
		} else if err != nil {
			return err
		}
		return run(cmd.Context(), t, &op)
	}
	return cmd
}

func newOpsDescribe(a *app) *cobra.Command {
	var output format
	cmd := a.onOperation(&cobra.Command{
		Use:     "describe OPERATION",
		Short:   "Show an operation's change, the values before it, and each replica's state",
		Example: "  recua ops describe qwen-scale-x7k2p",
	}, func(_ context.Context, _ *target, op *v1alpha1.Operation) error {
		if output.structured() {
			return output.print(a.Out, op)
		}
		return describeOperation(a.Streams, op)
	})
	output.addFlag(cmd)
	return cmd
}

func describeOperation(s Streams, op *v1alpha1.Operation) error {
	err := printFields(s.Out, [][2]string{
		{"Name", op.Name},
		{"Namespace", op.Namespace},
		{"Model", op.Spec.Model},
		{"Type", string(op.Spec.Type)},
		{"Role", string(op.Spec.Role)},
		{"Change", payloadText(&op.Spec.OperationPayload)},
		{"Previous", payloadText(op.Status.Previous)},
		{"Phase", string(operationPhase(op))},
		{"Progress", op.Status.Progress},
		{"Waiting for", op.Status.WaitingFor},
		{"Message", op.Status.Message},
		{"Created", timeText(&op.CreationTimestamp)},
		{"Started", timeText(op.Status.StartedAt)},
		{"Ended", timeText(op.Status.EndedAt)},
	})
	if err != nil || len(op.Status.Rows) == 0 {
		return err
	}
	s.printf("")
	out := newTable(s.Out, "NAME", "DONE", "STATE")
	for _, row := range op.Status.Rows {
		out.row(row.Name, fmt.Sprint(row.Done), row.State)
	}
	return out.flush()
}

func payloadText(payload *v1alpha1.OperationPayload) string {
	text, err := json.Marshal(payload)
	if err != nil || payload == nil || *payload == (v1alpha1.OperationPayload{}) {
		return ""
	}
	return string(text)
}

func timeText(t *metav1.Time) string {
	if t == nil {
		return ""
	}
	return fmt.Sprintf("%s (%s ago)", t.Format(time.RFC3339), age(*t))
}

func newOpsWait(a *app) *cobra.Command {
	var w waiting
	var output format
	cmd := a.onOperation(&cobra.Command{
		Use:     "wait OPERATION",
		Short:   "Follow an operation until it ends, and fail unless it succeeded",
		Example: "  recua ops wait qwen-scale-x7k2p",
	}, func(ctx context.Context, t *target, op *v1alpha1.Operation) error {
		return a.awaitOperation(ctx, t, t.key(op.Name), &w, output)
	})
	w.addTimeoutFlag(cmd)
	output.addFlag(cmd)
	return cmd
}

type opsCancelOptions struct {
	waiting
	dryRun bool
}

func newOpsCancel(a *app) *cobra.Command {
	var o opsCancelOptions
	cmd := a.onOperation(&cobra.Command{
		Use:     "cancel OPERATION",
		Short:   "End an operation and undo its change",
		Example: "  recua ops cancel qwen-upgrade-x7k2p",
	}, func(ctx context.Context, t *target, op *v1alpha1.Operation) error { return o.run(ctx, a, t, op) })
	o.addFlags(cmd)
	dryRunFlag(cmd, &o.dryRun)
	acceptYes(cmd)
	return cmd
}

func (o *opsCancelOptions) run(ctx context.Context, a *app, t *target, op *v1alpha1.Operation) (err error) {
	if !op.Status.Phase.Ended() {
		cancel := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"cancel":true}}`))
		if err := t.Patch(ctx, op, cancel, patchOptions(o.dryRun)); err != nil {
			return err
		}
		if o.dryRun || o.noWait {
			a.printf("%s is being cancelled%s", title(op), dryRunNote(o.dryRun))
			return nil
		}
		if op, err = a.followOperation(ctx, t, t.key(op.Name), &o.waiting); err != nil {
			return err
		}
	}
	if op.Status.Phase != v1alpha1.OperationCancelled {
		return fmt.Errorf("too late to cancel: %s", outcome(op))
	}
	a.printf("%s", outcome(op))
	return nil
}

type opsDeleteOptions struct {
	consent
	force, dryRun bool
}

func newOpsDelete(a *app) *cobra.Command {
	var o opsDeleteOptions
	cmd := a.onOperation(&cobra.Command{
		Use:     "delete OPERATION",
		Short:   "Delete the record of an operation that has ended",
		Example: "  recua ops delete qwen-scale-x7k2p --yes",
	}, func(ctx context.Context, t *target, op *v1alpha1.Operation) error { return o.run(ctx, a, t, op) })
	o.addFlags(cmd)
	cmd.Flags().BoolVar(&o.force, "force", false, "delete it also if it has not ended; its change is not undone")
	dryRunFlag(cmd, &o.dryRun)
	return cmd
}

func (o *opsDeleteOptions) run(ctx context.Context, a *app, t *target, op *v1alpha1.Operation) error {
	if !op.Status.Phase.Ended() && !o.force {
		return fmt.Errorf("%s has not ended; undo it with %s, or add --force", title(op), a.hint(t.Namespace, "ops", "cancel", op.Name))
	}
	if err := a.confirm(ctx, consent{yes: o.yes || o.dryRun}, "delete "+title(op)); err != nil {
		return err
	}
	if err := t.Delete(ctx, op, &client.DeleteOptions{DryRun: when(o.dryRun, metav1.DryRunAll)}); client.IgnoreNotFound(err) != nil {
		return err
	}
	a.printf("%s deleted%s", title(op), dryRunNote(o.dryRun))
	return nil
}
