package cli

import (
	"context"
	"encoding/json"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
)

// mergePatch changes the fields of a Model that need no Operation, and no others.
type mergePatch struct {
	Metadata *metadataPatch      `json:"metadata,omitempty"`
	Spec     *v1alpha1.ModelSpec `json:"spec,omitempty"`
}

type metadataPatch struct {
	Labels labelChanges `json:"labels"`
}

func (mergePatch) Type() types.PatchType { return types.MergePatchType }

func (p mergePatch) Data(client.Object) ([]byte, error) { return json.Marshal(p) }

type updateOptions struct {
	policy v1alpha1.TerminationPolicy
	dryRun bool
}

func newUpdate(a *app) *cobra.Command {
	var o updateOptions
	cmd := &cobra.Command{
		Use:   "update NAME --termination-policy POLICY",
		Short: "Change what deleting a Model does",
		Long: `DoNotTerminate refuses the delete. Halt keeps the claims for a later Model of the same name.
Delete removes them. WipeOut also removes cached weights that no other Model uses.`,
		Example:           "  recua update qwen --termination-policy DoNotTerminate",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeModels,
		RunE:              func(cmd *cobra.Command, args []string) error { return o.run(cmd.Context(), a, args[0]) },
	}
	choiceFlag(cmd, &o.policy, "termination-policy", "DoNotTerminate, Halt, Delete or WipeOut",
		v1alpha1.TerminationDoNotTerminate, v1alpha1.TerminationHalt, v1alpha1.TerminationDelete, v1alpha1.TerminationWipeOut)
	_ = cmd.MarkFlagRequired("termination-policy")
	dryRunFlag(cmd, &o.dryRun)
	acceptYes(cmd)
	return cmd
}

func (o *updateOptions) run(ctx context.Context, a *app, name string) error {
	t, model, err := a.connectTo(ctx, name)
	if err != nil {
		return err
	}
	if err := t.Patch(ctx, model, mergePatch{Spec: &v1alpha1.ModelSpec{TerminationPolicy: o.policy}}, patchOptions(o.dryRun)); err != nil {
		return err
	}
	a.printf("%s has termination policy %s%s", title(model), o.policy, dryRunNote(o.dryRun))
	return nil
}
