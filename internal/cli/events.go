package cli

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"recua.dev/recua/api/v1alpha1"
)

func newEvents(a *app) *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:               "events NAME",
		Short:             "List what has lately happened to a Model",
		Example:           "  recua events qwen",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeModels,
		RunE:              func(cmd *cobra.Command, args []string) error { return a.events(cmd.Context(), args[0], output) },
	}
	output.addReportFlag(cmd)
	return cmd
}

func (a *app) events(ctx context.Context, name string, output format) error {
	_, model, err := a.connectTo(ctx, name)
	switch {
	case err != nil:
		return err
	case output.structured():
		return output.print(a.Out, append([]v1alpha1.Event{}, model.Status.Events...))
	case len(model.Status.Events) == 0:
		a.notef("Model %q has no events yet.", name)
		return nil
	}
	return printEvents(a.Out, "", model.Status.Events)
}

func printEvents(w io.Writer, indent string, events []v1alpha1.Event) error {
	out := newIndentedTable(w, indent, "AGE", "TYPE", "REASON", "MESSAGE")
	for _, event := range events {
		out.row(age(event.Time), event.Type, event.Reason, event.Message)
	}
	return out.flush()
}
