package e2e

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/image"
	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/internal/testkit/storetest"
	"recua.dev/recua/test/rig"
)

// TestCommandLine runs each script of testdata/cli against a home of its own. Besides testscript's commands they have
// up, which starts recua up; exits CODE PROGRAM..., which is exec with an exit code; and keep NAME PATTERN, which puts
// the pattern's first match in standard output into a variable.
func TestCommandLine(t *testing.T) {
	t.Parallel()
	bin := t.TempDir()
	for name, program := range map[string]string{"recua": rig.Binary(), "kubectl-recua": rig.Binary(), "kubectl": testkit.Tool(t, "kubectl", "kubectl")} {
		rig.Check(t, os.Symlink(program, filepath.Join(bin, name)))
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata/cli",
		Setup: func(env *testscript.Env) error {
			t := env.T().(testing.TB)
			r := rig.NewHost(t, nil)
			env.Setenv("RECUA_HOME", string(r.Up.Home))
			env.Setenv("RECUA_LISTEN", "127.0.0.1:0")
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("PATH", bin+string(filepath.ListSeparator)+env.Getenv("PATH"))
			env.Values["up"] = func() { r.Up.Start(t) }
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"up": func(ts *testscript.TestScript, _ bool, _ []string) { ts.Value("up").(func())() },
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				if err := ts.Exec(args[1], args[2:]...); fmt.Sprint(err) != "exit status "+args[0] {
					ts.Fatalf("want exit status %s, got %v", args[0], err)
				}
			},
			"keep": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Setenv(args[0], regexp.MustCompile(args[1]).FindString(ts.ReadFile("stdout")))
			},
		},
	})
}

func TestAModelAnswersAfterEveryDayTwoStep(t *testing.T) {
	t.Parallel()
	rig.Both(t, func(t *testing.T, r *rig.Rig) {
		run := func(command, want string) {
			t.Helper()
			if out := r.Recua(t, strings.Fields(command)...); !regexp.MustCompile(want).MatchString(out) {
				t.Fatalf("recua %s printed\n%s\nwant %s", command, out, want)
			}
		}
		step := func(command, want string) {
			t.Helper()
			run(command, want)
			run("chat m Hello", "simulated")
		}
		first, second := servedWeights(t, r)
		storage := ""
		if r.Up == nil {
			storage = ", storage: {size: 1Gi}"
		}
		r.Serve(t, "m", "{source: '"+first+"', engine: {type: sim}, replicas: 3, rollout: {maxSurge: 3}"+storage+"}")
		step("get m", "Running +3/3")
		step("label m team=search", "labelled")
		run("list --show-labels -l team=search", `m +Running +3/3 .* team=search`)

		before := r.Recua(t, "replicas", "m", "-o", "name")
		step("restart m", `succeeded \(3/3\)`)
		for name := range strings.Lines(r.Recua(t, "replicas", "m", "-o", "name")) {
			if strings.Contains(before, name) {
				t.Errorf("the restart left %s", name)
			}
		}

		run("stop m", "succeeded")
		run("replicas m", "^$")
		if result := r.Try(t, "", "chat", "m", "Hello"); result.Code != 1 || !strings.Contains(result.Stderr, "stopped") {
			t.Errorf("chat with a stopped Model: %+v", result)
		}
		step("start m", `succeeded \(3/3\)`)
		step("scale m --replicas 2", "succeeded")
		step("resize m --cpu 100m --memory 300Mi", `succeeded \(2/2\)`)
		run("describe m", `Ready: +2/2(?s:.*)cpu=100m,memory=300Mi`)
		step("upgrade m --source "+second, `succeeded \(2/2\)`)
		run("history m -o wide", `3 +\w+ +current +\w+ +`+second)
		step("rollback m", `succeeded \(2/2\)`)
		run("get m -o yaml", "source: "+first)

		step("scale m --replicas 1", "succeeded")
		step("scale m --nodes 2", `succeeded \(1/1\)`)
		run("replicas m", `m-\w+/1 +worker +Ready`)
		step("scale m --add-nodes -1 --replicas 2", `succeeded \(2/2\)`)

		if storage != "" {
			const other = "localhost/recua:other"
			spec, err := image.Recua(rig.Binary(), runtime.GOARCH)
			rig.Check(t, err)
			spec.Tags = []string{other}
			rig.Check(t, rig.OwnKubernetes(t).Load(t.Context(), spec))
			step("upgrade m --image "+other, `succeeded \(2/2\)`)
			for _, pod := range r.Pods(t, "m") {
				if pod.DeletionTimestamp == nil && pod.Spec.Containers[0].Image != other {
					t.Errorf("pod %s runs %s", pod.Name, pod.Spec.Containers[0].Image)
				}
			}
			step("expand-volume m --size 2Gi", "succeeded")
			run("describe m", `Bound +2Gi +2Gi`)
		}

		run("update m --termination-policy DoNotTerminate", "DoNotTerminate")
		if result := r.Try(t, "", "delete", "m", "--yes"); result.Code != 1 || !strings.Contains(result.Stderr, "DoNotTerminate") {
			t.Errorf("deleting a protected Model: %+v", result)
		}
		step("update m --termination-policy Delete", "Delete")
		step("logs m", `\[m-\w+\] .*simulated engine ready(?s:.*)\[m-\w+\] .*simulated engine ready`)
		run("top m", `m +Running +2/2`)
		run("doctor", `ok +gateway`)
		run("delete m --yes", "deleted")
		if left := r.Replicas(t, "m"); len(left) > 0 {
			t.Errorf("%d Replicas outlived their Model", len(left))
		}
	})
}

func TestCtrlCLeavesAnOperationRunningAndSaysHowToFollowIt(t *testing.T) {
	t.Parallel()
	r := rig.Host(t)
	r.Serve(t, "m", "{engine: {type: sim}}")
	cmd := r.Command(t.Context(), "configure", "m", "--", "--sim-start-delay", "1h")
	stderr, err := cmd.StderrPipe()
	rig.Check(t, err)
	rig.Check(t, cmd.Start())
	progress := bufio.NewReader(stderr)
	for line := ""; !strings.Contains(line, "0/1"); {
		line, err = progress.ReadString('\n')
		rig.Check(t, err)
	}
	rig.Check(t, cmd.Process.Signal(os.Interrupt))
	rest, _ := io.ReadAll(progress)
	hint := regexp.MustCompile(`Follow it with recua ops wait ([\w-]+)`).FindSubmatch(rest)
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 130 || hint == nil {
		t.Fatalf("%v after printing %s", cmd.ProcessState, rest)
	}
	if running := r.Recua(t, "ops", "list", "--status", "Running", "-o", "name"); running != string(hint[1])+"\n" {
		t.Fatalf("running operations: %q", running)
	}
	r.Recua(t, "ops", "cancel", string(hint[1]))
	if args := r.AwaitPhase(t, "m", v1alpha1.ModelRunning).Spec.Engine.Args; len(args) > 0 {
		t.Errorf("the cancelled change left %v", args)
	}
}

func TestFollowedLogsTakeInTheReplicasOfARestart(t *testing.T) {
	t.Parallel()
	rig.Both(t, func(t *testing.T, r *rig.Rig) {
		r.Serve(t, "m", "{engine: {type: sim}}")
		ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
		cmd := r.Command(ctx, "logs", "m", "-f", "--prefix")
		stdout, err := cmd.StdoutPipe()
		rig.Check(t, err)
		rig.Check(t, cmd.Start())
		defer func() {
			cancel()
			_ = cmd.Wait()
		}()
		lines := bufio.NewReader(stdout)
		awaitReady := func() {
			prefix := "[" + r.Replicas(t, "m")[0].Name + "] "
			for line := ""; !strings.HasPrefix(line, prefix) || !strings.Contains(line, "engine ready"); {
				line, err = lines.ReadString('\n')
				rig.Check(t, err)
			}
		}
		awaitReady()
		r.Recua(t, "restart", "m")
		awaitReady()
	})
}

// servedWeights returns two addresses of a tiny model that the rig's engines can download.
func servedWeights(t *testing.T, r *rig.Rig) (first, second string) {
	listener, err := net.Listen("tcp", net.JoinHostPort(r.HostIP(t), "0"))
	rig.Check(t, err)
	weights := testkit.TinyGGUFBytes()
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(weights))
	})}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	base := "http://" + listener.Addr().String()
	return base + "/first.gguf", base + "/second.gguf"
}

func TestServeNamesTheFixForAGatedOrMissingRepository(t *testing.T) {
	t.Parallel()
	hub := storetest.NewHub(t, "127.0.0.1")
	hub.Commit("org/gated", storetest.Files{"model.gguf": testkit.TinyGGUFBytes()})
	hub.Gate("org/gated", "token")
	r := rig.NewHost(t, []string{"HF_ENDPOINT=" + hub.URL, "HF_TOKEN=", "HOME=" + t.TempDir()})
	for repo, want := range map[string]string{"gated": `gated.*HF_TOKEN`, "missing": `org/missing`} {
		result := r.Try(t, "", "serve", "hf://org/"+repo, "--engine", "sim")
		if result.Code != 1 || !regexp.MustCompile(`\nerror: model "`+repo+`": .*`+want+`.*\n$`).MatchString(result.Stderr) {
			t.Errorf("%s: %+v", repo, result)
		}
	}
}

func TestApplyOnAClusterTakesOtherKindsAndStillAppliesAllOrNothing(t *testing.T) {
	t.Parallel()
	r := rig.Cluster(t)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: r.Namespace + "-new"}}
	others := "---\n{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {k: v}}\n" +
		"---\n{apiVersion: v1, kind: Namespace, metadata: {name: " + namespace.Name + "}}\n"
	result := r.Try(t, rig.Manifest("m", "{source: nowhere}")+others, "apply", "-f", "-", "-n", namespace.Name)
	err := r.Client.Get(t.Context(), client.ObjectKeyFromObject(namespace), namespace)
	if result.Code != 1 || !strings.Contains(result.Stderr, "stdin:5: spec.source") || !apierrors.IsNotFound(err) {
		t.Fatalf("%+v, and the namespace: %v", result, err)
	}
	result = r.Try(t, rig.Manifest("m", "{engine: {type: sim}, replicas: 0}")+others, "apply", "-f", "-", "-n", namespace.Name)
	if want := fmt.Sprintf("namespace %q created\nsecret \"s\" created\nmodel \"m\" created\n", namespace.Name); result.Stdout != want {
		t.Errorf("%+v", result)
	}
	rig.Check(t, r.Client.Delete(t.Context(), namespace))
}
