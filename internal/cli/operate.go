package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
)

// verb is what the commands that create an Operation share.
type verb struct {
	waiting
	output        format
	spec          v1alpha1.OperationSpec
	deadline, ttl time.Duration
	dryRun        bool
	// complete fills in the payload, and refuses what the flags and the Model show to be wrong.
	complete func(t *target, model *v1alpha1.Model) error
}

// command completes cmd, whose first argument is the Model, with the flags of every operation.
func (v *verb) command(a *app, kind v1alpha1.OperationType, cmd *cobra.Command) *cobra.Command {
	v.spec.Type = kind
	if cmd.Args == nil {
		cmd.Args = cobra.ExactArgs(1)
	}
	cmd.ValidArgsFunction = a.completeModels
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return v.run(cmd.Context(), a, args[0]) }
	flags := cmd.Flags()
	flags.BoolVar(&v.spec.Force, "force", false, "end the Model's earlier operations and run at once")
	durationFlag(cmd, &v.deadline, "deadline", 0, "fail the operation after it has run this long (default 30m)")
	durationFlag(cmd, &v.ttl, "ttl", 0, "keep the operation this long after it has ended (default 7d)")
	v.addFlags(cmd)
	v.output.addFlag(cmd)
	dryRunFlag(cmd, &v.dryRun)
	acceptYes(cmd)
	return cmd
}

func (v *verb) addRoleFlag(cmd *cobra.Command) {
	roleFlag(cmd, &v.spec.Role, "the role to change: prefill, or else the main one")
}

func (v *verb) run(ctx context.Context, a *app, name string) error {
	t, model, err := a.connectTo(ctx, name)
	if err != nil {
		return err
	}
	if v.complete != nil {
		if err := v.complete(t, model); err != nil {
			return err
		}
	}
	op := v.operation(model)
	if err := t.Create(ctx, op, &client.CreateOptions{DryRun: when(v.dryRun, "All")}); err != nil {
		return invalidFlags(err)
	}
	switch {
	case v.dryRun:
		return v.rehearse(ctx, a, t, model, op)
	case v.noWait && !v.output.structured():
		a.printf("%s created", title(op))
		a.notef("Follow it with %s", a.hint(op.Namespace, "ops", "wait", op.Name))
		return nil
	case v.noWait:
		return v.output.print(a.Out, op)
	}
	return a.awaitOperation(ctx, t, client.ObjectKeyFromObject(op), &v.waiting, v.output)
}

// rehearse prints the Operation as a manifest, and says what it would do.
func (v *verb) rehearse(ctx context.Context, a *app, t *target, model *v1alpha1.Model, op *v1alpha1.Operation) error {
	patch, err := t.preview(ctx, model, op)
	if err != nil {
		return err
	}
	a.notef("Dry run. The Model would be patched with %s", cmp.Or(patch, "{}"))
	if !v.output.structured() {
		v.output = "yaml"
	}
	return v.output.print(a.Out, v.operation(model))
}

func (v *verb) operation(model *v1alpha1.Model) *v1alpha1.Operation {
	op := &v1alpha1.Operation{Spec: v.spec}
	op.Namespace, op.Spec.Model = model.Namespace, model.Name
	op.GenerateName = model.Name + "-" + strings.ToLower(string(v.spec.Type)) + "-"
	if v.deadline != 0 {
		op.Spec.Deadline = v1alpha1.NewDuration(v.deadline)
	}
	if v.ttl != 0 {
		op.Spec.TTL = v1alpha1.NewDuration(v.ttl)
	}
	return op
}

// awaitOperation waits until an Operation has ended, and fails unless it succeeded.
func (a *app) awaitOperation(ctx context.Context, t *target, key client.ObjectKey, w *waiting, output format) error {
	op, err := a.followOperation(ctx, t, key, w)
	if err != nil {
		return err
	}
	if output.structured() {
		err = output.print(a.Out, op)
	}
	if op.Status.Phase != v1alpha1.OperationSucceeded {
		return errors.New(outcome(op))
	}
	if !output.structured() {
		a.printf("%s", outcome(op))
	}
	return err
}

func (a *app) followOperation(ctx context.Context, t *target, key client.ObjectKey, w *waiting) (op *v1alpha1.Operation, err error) {
	goesOn := fmt.Sprintf("the operation goes on. Follow it with %s, or undo it with %s",
		a.hint(key.Namespace, "ops", "wait", key.Name), a.hint(key.Namespace, "ops", "cancel", key.Name))
	err = a.wait(ctx, w, goesOn, func(ctx context.Context, p *progress) error {
		return t.until(ctx, &v1alpha1.OperationList{}, key, func() (bool, error) {
			op = &v1alpha1.Operation{}
			if err := t.Get(ctx, key, op); apierrors.IsNotFound(err) {
				return false, fmt.Errorf("operation %q was deleted before its end was seen", key.Name)
			} else if err != nil || op.Status.Phase.Ended() {
				return err == nil, err
			}
			text := fmt.Sprintf("%s: %s %s", key.Name, operationPhase(op), op.Status.Progress)
			var model v1alpha1.Model
			if t.Get(ctx, client.ObjectKey{Namespace: key.Namespace, Name: op.Spec.Model}, &model) == nil && model.Status.Download != nil {
				text += ", downloading"
			} else if op.Status.WaitingFor != "" {
				text = strings.TrimSpace(text) + ", " + op.Status.WaitingFor
			}
			p.show(text, model.Status.Download)
			return false, nil
		})
	})
	return op, err
}

// outcome says how an Operation ended, as in: operation "qwen-restart-x7k2p" succeeded (3/3).
func outcome(op *v1alpha1.Operation) string {
	text := title(op) + " " + strings.ToLower(string(op.Status.Phase))
	if op.Status.Progress != "" {
		text += " (" + op.Status.Progress + ")"
	}
	return strings.TrimSuffix(text+": "+op.Status.Message, ": ")
}
