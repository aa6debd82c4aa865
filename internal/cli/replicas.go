package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"recua.dev/recua/api/v1alpha1"
)

func newReplicas(a *app) *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:               "replicas NAME",
		Short:             "List a Model's replicas",
		Example:           "  recua replicas qwen -o wide",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeModels,
		RunE:              func(cmd *cobra.Command, args []string) error { return a.replicas(cmd.Context(), args[0], output) },
	}
	output.addFlag(cmd)
	return cmd
}

func (a *app) replicas(ctx context.Context, name string, output format) error {
	t, model, err := a.connectTo(ctx, name)
	if err != nil {
		return err
	}
	list, err := t.replicasOf(ctx, model)
	switch {
	case err != nil:
		return err
	case output.structured():
		return output.print(a.Out, list)
	case len(list.Items) == 0:
		a.notef("Model %q has no replicas; it is %s.", name, modelPhase(model))
		return nil
	}
	return printReplicas(a.Out, "", list.Items, output.wide())
}

func (t *target) replicasOf(ctx context.Context, model *v1alpha1.Model) (*v1alpha1.ReplicaList, error) {
	list := &v1alpha1.ReplicaList{}
	err := t.List(ctx, list, partsOf(model)...)
	slices.SortStableFunc(list.Items, func(a, b v1alpha1.Replica) int {
		return cmp.Or(cmp.Compare(a.Spec.Role, b.Spec.Role), cmp.Compare(a.Spec.Slot, b.Spec.Slot))
	})
	return list, err
}

// printReplicas gives each Replica a row, followed by one for each member when it has several.
func printReplicas(w io.Writer, indent string, replicas []v1alpha1.Replica, wide bool) error {
	out := newIndentedTable(w, indent, slices.Concat([]string{"NAME", "ROLE", "STATE", "RESTARTS", "NODE", "ZONE", "AGE"},
		when(wide, "REVISION", "ADDRESS", "POD/PID"), []string{"MESSAGE"})...)
	for _, r := range replicas {
		leader, workers := v1alpha1.Member{}, r.Status.Members
		if len(workers) > 0 {
			leader, workers = workers[0], workers[1:]
		}
		address, message := cmp.Or(r.Status.Endpoint, &v1alpha1.Endpoint{}).Address, r.Status.Message
		if r.Status.Download != nil {
			message = "downloaded " + downloaded(*r.Status.Download)
		}
		out.row(slices.Concat([]string{r.Name, string(r.Spec.Role), string(replicaPhase(r)), fmt.Sprint(r.Status.Restarts), leader.Node, leader.Zone, age(r.CreationTimestamp)},
			when(wide, r.Spec.Revision, address, process(leader)), []string{message})...)
		for _, m := range workers {
			out.row(slices.Concat([]string{r.Name + "/" + m.Name, "worker", string(m.Phase), "", m.Node, m.Zone, ""},
				when(wide, "", "", process(m)), []string{""})...)
		}
	}
	return out.flush()
}

func replicaPhase(replica v1alpha1.Replica) v1alpha1.ReplicaPhase {
	if replica.DeletionTimestamp != nil {
		return v1alpha1.ReplicaDraining
	}
	return cmp.Or(replica.Status.Phase, v1alpha1.ReplicaPending)
}

func process(member v1alpha1.Member) string {
	if member.PID != 0 {
		return strconv.Itoa(int(member.PID))
	}
	return member.Pod
}
