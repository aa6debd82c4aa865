package cli

import (
	"bytes"
	"context"
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"recua.dev/recua/api/v1alpha1"
)

func TestTextCannotDriveTheTerminal(t *testing.T) {
	for text, want := range map[string]string{
		"\x1b[31mred\x1b[0m":        "red",
		"\x1b]52;c;c2VjcmV0\aclip":  "clip",
		"a\rb\bc\u009b2J\x1b":       "abc2J",
		"safe\u202egnp.exe":         "safegnp.exe",
		"tab\tand\nline, größe 👩‍🔬": "tab\tand\nline, größe 👩‍🔬",
	} {
		if got := plain(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

func TestACellCannotForgeARowOrAColumn(t *testing.T) {
	var out bytes.Buffer
	table := newTable(&out, "A", "B")
	table.row("x\ny\tz", "")
	if err := table.flush(); err != nil || out.String() != "A       B\nx y z   -\n" {
		t.Errorf("got %q, %v", &out, err)
	}
}

func TestAShellReadsPrintedWordsBack(t *testing.T) {
	words := []string{"plain", "", "it's", "a b", `"$HOME"`, "a;b", "`x`", "*", "~"}
	out, err := exec.Command("sh", "-c", `printf '%s\n' `+shellJoin(words)).Output()
	if err != nil || string(out) != strings.Join(words, "\n")+"\n" {
		t.Errorf("got %q, %v", out, err)
	}
}

func TestProgressWithoutATerminalPrintsChangesAndTenths(t *testing.T) {
	var out bytes.Buffer
	p := newProgress(&out)
	p.show("waiting", nil)
	p.show("waiting", nil)
	for done := range int64(1001) {
		p.show("downloading", &v1alpha1.Progress{Done: done * 1e6, Total: 1e9})
	}
	if lines := strings.Split(strings.TrimSpace(out.String()), "\n"); len(lines) != 12 || !strings.HasPrefix(lines[6], "downloading  50% of 1.0 GB") {
		t.Errorf("got %q", lines)
	}
}

func TestProgressOnATerminalDrawsABarInPlace(t *testing.T) {
	var out bytes.Buffer
	p := newProgress(&out)
	p.terminal = true
	p.show("downloading", &v1alpha1.Progress{Done: 1, Total: 4})
	if got := out.String(); !strings.Contains(got, " ██████░░░░░░░░░░░░░░░░░░ 25%") || strings.Contains(got, "\n") {
		t.Errorf("got %q", got)
	}
}

func TestAWaitJudgesOnlyThePresentSpec(t *testing.T) {
	upToDate := func(status metav1.ConditionStatus, reason string) []metav1.Condition {
		return []metav1.Condition{{Type: v1alpha1.ConditionUpToDate, Status: status, Reason: reason}}
	}
	for name, c := range map[string]struct {
		status v1alpha1.ModelStatus
		want   verdict
	}{
		"old success":      {v1alpha1.ModelStatus{ObservedGeneration: 1, Conditions: upToDate("True", "")}, rolling},
		"old failure":      {v1alpha1.ModelStatus{ObservedGeneration: 1, Phase: v1alpha1.ModelFailed}, rolling},
		"one crash":        {v1alpha1.ModelStatus{ObservedGeneration: 2, Conditions: upToDate("False", v1alpha1.ReasonReplicaFailed)}, rolling},
		"stalled rollout":  {v1alpha1.ModelStatus{ObservedGeneration: 2, Conditions: upToDate("False", v1alpha1.ReasonRolloutFailed)}, rolloutFailed},
		"idle by its spec": {v1alpha1.ModelStatus{ObservedGeneration: 2, Phase: v1alpha1.ModelIdle, Conditions: upToDate("True", "")}, rolledOut},
	} {
		if got := judge(&v1alpha1.Model{ObjectMeta: metav1.ObjectMeta{Generation: 2}, Status: c.status}); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestTheKubeconfigsTokenGoesToNoGatewayThatAFlagNames(t *testing.T) {
	t.Setenv("RECUA_API_KEY", "")
	cluster := &target{Config: &rest.Config{BearerToken: "admin"}}
	g, err := new(app).gateway(t.Context(), cluster, gatewayFlags{url: "https://llm.example/v1/"})
	if err != nil || g.key != "" || g.URL != "https://llm.example" || cluster.token() != "admin" {
		t.Errorf("got %+v, %v, token %q", g, err, cluster.token())
	}
}

func TestEachKindOfEndHasItsExitCode(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	a := &app{Streams: Streams{Err: &bytes.Buffer{}}}
	for want, err := range map[int]error{0: nil, 1: errors.New("x"), 2: errors.Join(usagef("x")), 130: context.Canceled} {
		if got := a.exit(ctx, err); got != want {
			t.Errorf("%v gives %d, want %d", err, got, want)
		}
	}
}

func TestEveryCommandChecksItsArgumentsAndHasHelp(t *testing.T) {
	var visit func(cmd *cobra.Command)
	visit = func(cmd *cobra.Command) {
		if cmd.Args == nil || cmd.Short == "" {
			t.Errorf("%s lacks Args or Short", cmd.CommandPath())
		}
		for _, child := range cmd.Commands() {
			visit(child)
		}
	}
	visit(newRoot(&app{}))
}
