package cli

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"recua.dev/recua/api/v1alpha1"
)

type ran struct {
	code     int
	out, err string
}

// recua runs a command line against a home that does not exist, and fails the test if it made one.
func recua(t *testing.T, stdin string, args ...string) ran {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "home")
	t.Setenv("RECUA_HOME", dir)
	t.Setenv("RECUA_CONTEXT", "")
	var out, errs bytes.Buffer
	code := Main(t.Context(), append([]string{"recua"}, args...), Streams{In: strings.NewReader(stdin), Out: &out, Err: &errs})
	if _, err := os.Stat(dir); err == nil {
		t.Errorf("%v made a home", args)
	}
	return ran{code, out.String(), errs.String()}
}

func TestAWrongCommandLineIsNamedBeforeAnythingIsDone(t *testing.T) {
	for line, want := range map[string]string{
		"describe":                               "an argument is missing; usage: recua describe NAME",
		"describe a b":                           "too many arguments",
		"apply":                                  "--filename is missing",
		"apply m.yaml":                           `unexpected argument "m.yaml"; usage: recua apply -f FILE`,
		"cache prnue":                            "did you mean prune?",
		"list --status Runing":                   "use one of Pending, Creating, Running,",
		"ops list --type Reboot":                 "use one of Restart,",
		"bench m -o name":                        "use one of table, wide, json, yaml;",
		"usage -o xml":                           "json, yaml, csv",
		"usage --from 1/2/2026":                  "YYYY-MM-DD",
		"restart m --timeout 30":                 "such as 90s",
		"keys rotate k --grace -1h":              "such as 90s",
		"resize m --memory 16":                   "write the unit",
		"resize m --gpus 0.5":                    "a whole number",
		"serve --dry-run ./nothing":              "no such file",
		"chat m --temperature NaN":               "such as 0 or 0.7",
		"scale m --replicas -1":                  "0 or more",
		"serve --dry-run --engine ollama":        "use one of llamacpp,",
		"serve --dry-run --engine sim --name M":  "--served-name",
		"serve --dry-run --engine sim -n My_own": `namespace "My_own" is not valid`,
		"engine install ollama":                  "llamacpp",
		"backup --overwrite " + t.TempDir():      "is not a plain file",
	} {
		if got := recua(t, "", strings.Fields(line)...); got.code != exitUsage || got.out != "" || !strings.Contains(got.err, want) {
			t.Errorf("recua %s: got %+v, want %s", line, got, want)
		}
	}
}

func TestADurationMayBeInDaysOrZero(t *testing.T) {
	for text, want := range map[string]time.Duration{"7d": 168 * time.Hour, "1h30m": 90 * time.Minute, "0": 0, "0s": 0} {
		got := durationValue(1)
		if err := got.Set(text); err != nil || time.Duration(got) != want {
			t.Errorf("%s is %v (%v)", text, time.Duration(got), err)
		}
	}
}

func TestTheWaitsOfACommandShareOneTimeout(t *testing.T) {
	deadline := func(w *waiting) (time.Time, bool) {
		ctx, cancel := w.bound(t.Context())
		defer cancel()
		return ctx.Deadline()
	}
	w := &waiting{timeout: time.Hour}
	first, _ := deadline(w)
	if second, bounded := deadline(w); !bounded || !second.Equal(first) {
		t.Errorf("the deadline went from %v to %v", first, second)
	}
	if _, bounded := deadline(&waiting{}); bounded {
		t.Error("a timeout of 0 bounds the wait")
	}
}

func TestStrictConversionFailsOnWarningsAlone(t *testing.T) {
	const noted = "{apiVersion: kubeai.org/v1, kind: Model, metadata: {name: m}, spec: {url: 'hf://a/b', engine: VLLM, maxReplicas: 2}}"
	if got := recua(t, noted, "convert", "-f", "-", "--strict"); got.code != 0 || !strings.Contains(got.out, "source: hf://a/b") || !strings.HasPrefix(got.err, "note: stdin:1: ") {
		t.Errorf("with a note: %+v", got)
	}
	warned := strings.Replace(noted, ", maxReplicas: 2", "", 1)
	if got := recua(t, warned, "convert", "-f", "-", "--strict"); got.code != exitFailed || got.out != "" || !strings.Contains(got.err, "warning: stdin:1: spec.maxReplicas") {
		t.Errorf("with a warning: %+v", got)
	}
	if got := recua(t, warned, "convert", "-f", "-", "--quiet"); got.code != 0 || got.out == "" || !strings.HasPrefix(got.err, "warning: ") || strings.Contains(got.err, "note: ") {
		t.Errorf("with a warning, and not strict: %+v", got)
	}
}

func TestEachFaultGetsAnErrorLine(t *testing.T) {
	got := recua(t, "{apiVersion: kubeai.org/v1, kind: Model, metadata: {name: m}, spec: {a: 1, b: 2}}", "convert", "-f", "-")
	if got.code != exitFailed || strings.Count("\n"+got.err, "\nerror: stdin:1: spec.") != 2 {
		t.Errorf("got %+v", got)
	}
}

func TestServingAgainChangesVariablesByName(t *testing.T) {
	var old, given v1alpha1.Model
	old.Spec.Engine.Env = []corev1.EnvVar{{Name: "A", Value: "old"}, {Name: "B", Value: "kept"}}
	given.Spec.Engine.Env = []corev1.EnvVar{{Name: "A", Value: "new"}, {Name: "C", Value: "added"}}
	const want = `"env":[{"name":"A","value":"new"},{"name":"B","value":"kept"},{"name":"C","value":"added"}]`
	if patch, err := servePatch(&given, &old); err != nil || !strings.Contains(string(patch), want) {
		t.Errorf("got %s, %v", patch, err)
	}
}

func TestAKeyThatCannotBePrintedIsAnError(t *testing.T) {
	reader, closed := io.Pipe()
	_ = reader.Close()
	a := &app{Streams: Streams{Out: closed}}
	if err := a.printKey(&target{Namespace: "default"}, "ci", "secret"); err == nil || !strings.Contains(err.Error(), "recua keys rotate ci") {
		t.Errorf("got %v", err)
	}
}

func TestCtrlCEndsAReadOfSilentInput(t *testing.T) {
	silent, writer := io.Pipe()
	defer writer.Close()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := io.ReadAll(interruptibleReader{ctx, silent}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
