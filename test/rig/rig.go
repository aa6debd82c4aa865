// Package rig runs the real recua binary for end-to-end tests and benchmarks, on this machine or on a cluster.
package rig

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/test/cluster"
)

// envBinary names a recua that is already built.
const envBinary = "RECUA_TEST_BINARY"

var hostOnly = flag.Bool("host-only", false, "skip the tests that need a cluster")

// Main is a package's TestMain. It builds recua and runs the tests, in private namespaces where it can: they then have
// no network but loopback, and nothing they start outlives them.
func Main(m *testing.M) {
	klog.SetLogger(logr.Discard())
	ctrllog.SetLogger(logr.Discard())
	if os.Getenv(envBinary) == "" {
		binary := filepath.Join(Repo(), "bin", "recua")
		build := exec.Command("go", "build", "-ldflags=-s -w", "-o", binary, "./cmd/recua")
		build.Dir, build.Env = Repo(), append(os.Environ(), "CGO_ENABLED=0")
		if out, err := build.CombinedOutput(); err != nil {
			fmt.Fprintf(os.Stderr, "building recua: %v\n%s", err, out)
			os.Exit(1)
		}
		_ = os.Setenv(envBinary, binary)
	}
	cluster.Isolate()
	code := m.Run()
	for _, tidy := range atExit {
		tidy()
	}
	os.Exit(code)
}

// atExit ends what tests share.
var atExit []func()

// Binary is the path of recua.
func Binary() string { return os.Getenv(envBinary) }

// Repo is the root of the checkout.
func Repo() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
}

// Rig is one test's view of a running Recua.
type Rig struct {
	// Client has every right, and Kubeconfig is a file that gives the same.
	Client     client.WithWatch
	Kubeconfig string
	// Namespace is the test's own.
	Namespace string
	// URL is the gateway, without /v1. Key is a credential for the namespace's Models, or empty when none is needed.
	URL, Key string
	// Up is the recua up of a rig on this machine. It is nil on a cluster.
	Up *Up

	// env and flags aim the command line at this rig.
	env, flags        []string
	restartController func(testing.TB)
}

// Both runs a test on each runtime.
func Both(t *testing.T, test func(t *testing.T, r *Rig)) {
	t.Run("host", func(t *testing.T) { test(t, Host(t)) })
	t.Run("cluster", func(t *testing.T) { test(t, Cluster(t)) })
}

// RestartController kills the controller, and returns when another has been started. On this machine the gateway is
// in the same process, so requests in flight end with it.
func (r *Rig) RestartController(t testing.TB) {
	t.Helper()
	r.restartController(t)
}

// Command returns a recua command that acts on this rig.
func (r *Rig) Command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, Binary(), append(append([]string{}, r.flags...), args...)...)
	cmd.Env = append(os.Environ(), r.env...)
	return cmd
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Try runs recua with the text as its standard input.
func (r *Rig) Try(t testing.TB, stdin string, args ...string) Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), testkit.Patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := r.Command(ctx, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil || ctx.Err() != nil {
		t.Fatalf("recua %s: %v\n%s", strings.Join(args, " "), err, &stderr)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Recua runs a command that must succeed, and returns its standard output.
func (r *Rig) Recua(t testing.TB, args ...string) string {
	t.Helper()
	return r.mustRun(t, "", args...)
}

func (r *Rig) mustRun(t testing.TB, stdin string, args ...string) string {
	t.Helper()
	result := r.Try(t, stdin, args...)
	if result.Code != 0 {
		t.Fatalf("recua %s: exit code %d\n%s%s", strings.Join(args, " "), result.Code, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

// Apply runs recua apply on manifests, with flags such as --wait.
func (r *Rig) Apply(t testing.TB, manifests string, flags ...string) {
	t.Helper()
	r.mustRun(t, manifests, append([]string{"apply", "-f", "-"}, flags...)...)
}

// Manifest returns a Model whose spec is given in YAML's flow style, such as "{engine: {type: sim}}".
func Manifest(name, spec string) string {
	return fmt.Sprintf("---\napiVersion: recua.dev/v1alpha1\nkind: Model\nmetadata: {name: %s}\nspec: %s\n", name, spec)
}

// Serve applies a Manifest and waits until it is rolled out.
func (r *Rig) Serve(t testing.TB, name, spec string) {
	t.Helper()
	r.Apply(t, Manifest(name, spec), "--wait")
}

// Model reads a Model of the namespace.
func (r *Rig) Model(t testing.TB, name string) *v1alpha1.Model {
	t.Helper()
	var model v1alpha1.Model
	Check(t, r.Client.Get(context.Background(), client.ObjectKey{Namespace: r.Namespace, Name: name}, &model))
	return &model
}

// Replicas lists a Model's Replicas.
func (r *Rig) Replicas(t testing.TB, model string) []v1alpha1.Replica {
	t.Helper()
	var replicas v1alpha1.ReplicaList
	Check(t, r.Client.List(context.Background(), &replicas, client.InNamespace(r.Namespace), client.MatchingLabels{v1alpha1.LabelModel: model}))
	return replicas.Items
}

// AwaitPhase waits until a Model's present spec has brought it to a phase.
func (r *Rig) AwaitPhase(t testing.TB, name string, phase v1alpha1.ModelPhase) (model *v1alpha1.Model) {
	t.Helper()
	testkit.Eventually(t, func() error {
		if model = r.Model(t, name); model.Status.Phase != phase || model.Status.ObservedGeneration != model.Generation {
			return fmt.Errorf("model %s is %s, not %s: %s", name, model.Status.Phase, phase, model.Status.Message)
		}
		return nil
	})
	return model
}

// Check ends the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
