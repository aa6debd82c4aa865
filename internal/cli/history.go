package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"recua.dev/recua/api/v1alpha1"
)

func newHistory(a *app) *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:               "history NAME",
		Short:             "List the revisions that a Model can roll back to",
		Example:           "  recua history qwen -o wide",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeModels,
		RunE:              func(cmd *cobra.Command, args []string) error { return a.history(cmd.Context(), args[0], output) },
	}
	output.addFlag(cmd)
	return cmd
}

func (a *app) history(ctx context.Context, name string, output format) error {
	t, model, err := a.connectTo(ctx, name)
	if err != nil {
		return err
	}
	var list v1alpha1.RevisionList
	if err := t.List(ctx, &list, partsOf(model)...); err != nil {
		return err
	}
	slices.SortFunc(list.Items, func(a, b v1alpha1.Revision) int { return cmp.Compare(a.Spec.Number, b.Spec.Number) })
	if output.structured() {
		return output.print(a.Out, &list)
	}
	out := newTable(a.Out, slices.Concat([]string{"REVISION", "HASH", "STATE", "AGE"}, when(output.wide(), "SOURCE", "WEIGHTS", "IMAGE"), []string{"CHANGE"})...)
	for _, r := range list.Items {
		out.row(slices.Concat([]string{fmt.Sprint(r.Spec.Number), r.Spec.Hash, revisionState(model.Status, r.Spec.Hash), age(r.CreationTimestamp)},
			when(output.wide(), r.Spec.Settings.Source, r.Spec.WeightsDigest, r.Spec.Image), []string{r.Spec.Change})...)
	}
	return out.flush()
}

func revisionState(status v1alpha1.ModelStatus, hash string) string {
	switch {
	case status.Serving != nil && status.Serving.Canary != nil && status.Serving.Canary.Revision == hash:
		return fmt.Sprintf("canary(%d%%)", status.Serving.Canary.Percent)
	case hash == status.Revision && hash == status.StableRevision:
		return "current"
	case hash == status.Revision:
		return "wanted"
	case hash == status.StableRevision:
		return "stable"
	}
	return ""
}
