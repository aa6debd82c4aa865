package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"recua.dev/recua/api/v1alpha1"
)

// level is how a check came out.
type level string

const (
	levelOK level = "ok"
	// levelNote is something that may matter, depending on what the user wants to run.
	levelNote level = "note"
	levelFail level = "fail"
)

type finding struct {
	Level  level  `json:"level"`
	Check  string `json:"check"`
	Detail string `json:"detail"`
}

type findings []finding

func (f *findings) add(l level, check, format string, args ...any) {
	*f = append(*f, finding{l, check, fmt.Sprintf(format, args...)})
}

func newDoctor(a *app) *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:     "doctor",
		Short:   "Check this machine or a cluster, and say how to mend what is wrong",
		Long:    "Checks what Recua needs, and changes nothing. It fails if a check does; a note is only advice.",
		Example: "  recua doctor\n  recua doctor --context prod",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.doctor(cmd.Context(), output) },
	}
	output.addReportFlag(cmd)
	return cmd
}

func (a *app) doctor(ctx context.Context, output format) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var f findings
	f.add(levelOK, "version", "%s", thisBuild())
	if a.namesCluster() {
		a.checkCluster(ctx, &f)
	} else {
		a.checkMachine(ctx, &f)
	}
	if err := f.print(a.Streams, output); err != nil {
		return err
	}
	if slices.ContainsFunc(f, func(one finding) bool { return one.Level == levelFail }) {
		return errors.New("a check failed; its line says what to do")
	}
	return nil
}

func (f findings) print(s Streams, output format) error {
	if output.structured() {
		return output.print(s.Out, f)
	}
	out := newTable(s.Out)
	for _, one := range f {
		out.row(strings.Replace(string(one.Level), "fail", "FAIL", 1), one.Check, one.Detail)
	}
	return out.flush()
}

// checkModels reports whether the API server has our kinds.
func (a *app) checkModels(ctx context.Context, f *findings, t *target) bool {
	list, err := t.listModels(ctx, selection{allNamespaces: t.Local})
	if err != nil {
		f.add(levelFail, "api", "%s", a.explain(err))
		return false
	}
	f.add(levelOK, "api", "%s answers; Models: %d", t.Config.Host, len(list.Items))
	for _, model := range list.Items {
		if judge(&model) == rolloutFailed || model.Status.Phase == v1alpha1.ModelDegraded {
			f.add(levelFail, "model", "%s: %s; see %s", model.Name, model.Status.Message, a.hint(model.Namespace, "describe", model.Name))
		}
	}
	return true
}
