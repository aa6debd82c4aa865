package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/logs"
)

type logsOptions struct {
	logs.Options
	prefix bool
}

func newLogs(a *app) *cobra.Command {
	var o logsOptions
	cmd := &cobra.Command{
		Use:               "logs NAME",
		Short:             "Print the output of a Model's engines",
		Long:              "Prints the output of a Model's engines. With several, each line starts with its replica.",
		Example:           "  recua logs qwen -f --tail 20\n  recua logs qwen --previous",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeModels,
		RunE:              func(cmd *cobra.Command, args []string) error { return o.run(cmd.Context(), a, args[0]) },
	}
	flags := cmd.Flags()
	flags.BoolVarP(&o.Follow, "follow", "f", false, "go on printing, also from replicas that start later")
	flags.IntVar(&o.Tail, "tail", -1, "start with this many of each log's last lines; -1 is all")
	flags.BoolVarP(&o.Previous, "previous", "p", false, "print the run before the last restart")
	flags.StringVar(&o.Replica, "replica", "", "only this replica")
	flags.StringVar(&o.Member, "member", "", "only this node of each replica: a rank (0 leads) or a Ray worker")
	roleFlag(cmd, &o.Role, "only replicas in this role: serve, prefill or decode")
	flags.BoolVar(&o.prefix, "prefix", false, "start each line with its replica, also when there is only one")
	return cmd
}

func (o *logsOptions) run(ctx context.Context, a *app, name string) error {
	t, model, err := a.connectTo(ctx, name)
	if err != nil {
		return err
	}
	replicas, err := t.replicasOf(ctx, model)
	if err != nil {
		return err
	}
	if o.Replica != "" && !slices.ContainsFunc(replicas.Items, func(r v1alpha1.Replica) bool { return r.Name == o.Replica }) {
		return fmt.Errorf("model %q has no replica %q; see %s", name, o.Replica, a.hint(t.Namespace, "replicas", name))
	}
	reader := logs.Reader{Client: t, Source: logs.Pods{Config: t.Config}, Model: t.key(name), Options: o.Options}
	if t.Local {
		reader.Source = logs.Files(t.Home)
	}
	prefix, first := o.prefix || o.several(replicas.Items), ""
	err = reader.Read(ctx, func(line logs.Line) error {
		first = cmp.Or(first, line.From)
		if prefix = prefix || line.From != first; prefix {
			line.Text = "[" + line.From + "] " + line.Text
		}
		_, err := fmt.Fprintln(a.Out, plain(line.Text))
		return err
	})
	switch {
	case errors.Is(err, logs.ErrNone) && o.Previous:
		return fmt.Errorf("model %q has no log of an earlier run; leave out --previous", name)
	case errors.Is(err, logs.ErrNone):
		a.notef("Model %q has no such log; it is %s.", name, modelPhase(model))
		return nil
	}
	return err
}

func (o *logsOptions) several(replicas []v1alpha1.Replica) bool {
	hasWorkers := func(r v1alpha1.Replica) bool { return len(r.Status.Members) > 1 }
	return o.Replica == "" && len(replicas) > 1 || o.Member == "" && slices.ContainsFunc(replicas, hasWorkers)
}
