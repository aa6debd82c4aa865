package launcher

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
	"recua.dev/recua/internal/launch"
	"recua.dev/recua/internal/testkit"
)

func TestAReadyEngineAnswersAndDemandsItsKey(t *testing.T) {
	t.Parallel()
	s := describe(t, `engine: {type: sim, args: [--sim-start-delay, 200ms, --max-num-seqs, "7"]}`).start()
	e := s.ready()
	if e.Concurrency != 7 || e.CacheTokens == 0 || e.Instance == "" {
		t.Errorf("the endpoint is %+v", e)
	}
	for token, want := range map[string]int{testKey: http.StatusOK, testToken: http.StatusUnauthorized} {
		if got, answer := send(t, http.MethodPost, chatURL(e), token, chatBody("m", `"max_tokens":1`)); got != want {
			t.Errorf("%s got %d: %s", token, got, answer)
		}
	}
	for path, want := range map[string]int{launch.PathStatus: http.StatusUnauthorized, launch.PathReady: http.StatusOK, launch.PathLive: http.StatusOK} {
		if got, _ := send(t, http.MethodGet, s.url()+path, testKey, nil); got != want {
			t.Errorf("%s without the token got %d", path, got)
		}
	}
}

func TestLlamaCppIsChosenForGGUFAndReportsItsSlots(t *testing.T) {
	t.Parallel()
	s := describe(t, `source: "file://`+testkit.TinyGGUF(t)+`", engine: {args: [--parallel, "2", --ctx-size, "1024"]}`).withLlamaCpp().start()
	status := s.awaitPhase(v1alpha1.ReplicaReady)
	if e := status.Endpoint; status.Engine != v1alpha1.EngineLlamaCpp || e.Concurrency != 2 || e.CacheTokens != 1024 {
		t.Errorf("%s has the endpoint %+v", status.Engine, e)
	}
}

func TestAnExitIsReportedWithItsCodeCauseAndLog(t *testing.T) {
	t.Parallel()
	s := describe(t, script(t, `seq 50; printf '\033[31mImportError: no vllm\033[0m\r\nkey %s\nbye' "$ENGINE_API_KEY" >&2; exit 3`)).start()
	f := s.fails("EngineExited", "engine exited (code 3): ImportError: no vllm")
	if *f.ExitCode != 3 || len(f.Log) != failureLines || !slices.Equal(f.Log[failureLines-2:], []string{"key ***", "bye"}) {
		t.Errorf("got code %d and the log %q", *f.ExitCode, f.Log)
	}
	if log := s.log(); strings.Contains(log, testKey) || !strings.Contains(log, "\n1\n2\n") {
		t.Errorf("the log file holds %q", log)
	}
	if got, _ := send(t, http.MethodGet, s.url()+launch.PathReady, "", nil); got != http.StatusServiceUnavailable {
		t.Errorf("a failed member's readiness is %d", got)
	}
}

func TestWhatCannotRunFailsWithTheWayOut(t *testing.T) {
	safetensors := t.TempDir()
	for _, name := range []string{"config.json", "model.safetensors"} {
		check(t, os.WriteFile(filepath.Join(safetensors, name), []byte("{}"), 0o644))
	}
	plain, gguf := `source: "file://`+safetensors+`"`, `source: "file://`+testkit.TinyGGUF(t)+`"`
	sh := testkit.Tool(t, "", "sh")
	t.Setenv("PATH", t.TempDir())
	for _, c := range []struct{ fields, reason, message string }{
		{gguf, reasonMissing, "recua engine install llamacpp"},
		{plain, reasonMissing, "recua engine install transformers"},
		{plain + `, lora: true`, reasonMissing, "this Model needs vLLM: run `pip install vllm`"},
		{gguf + `, nodes: 2`, "Refused", "llama.cpp cannot span nodes"},
		{plain + `, engine: {type: sglang}`, reasonMissing, "pip install sglang"},
		{plain + `, engine: {type: llamacpp, command: [` + sh + `]}`, "UnusableWeights", "llama.cpp cannot run safetensors weights; set engine.type to vllm"},
		{`engine: {type: custom, command: [no-such-server]}`, reasonMissing, "no-such-server"},
		{`engine: {type: none}, ray: {}`, reasonMissing, "ray is not installed"},
		{`engine: {type: sim}, source: "file:///no/such/folder"`, "WeightsNotFound", "/no/such/folder"},
	} {
		describe(t, c.fields).start().fails(c.reason, c.message)
	}
	inPod := describe(t, plain+`, engine: {type: vllm, image: busybox}`)
	inPod.spec.EnginesDir = ""
	inPod.start().fails(reasonMissing, "the image busybox has no vllm")
}

func TestAnotherServerOnThePortIsNotTakenForTheEngine(t *testing.T) {
	t.Parallel()
	s := describe(t, script(t, "sleep 600"))
	other, err := net.Listen("tcp", hostPort(loopback, s.spec.Ports.Engine))
	check(t, err)
	defer func() { _ = other.Close() }()
	s.start().fails("PortTaken", "address already in use")
}

func TestASilentStartEnds(t *testing.T) {
	t.Parallel()
	s := describe(t, script(t, "sleep 600"))
	s.patience.silentStart = 100 * time.Millisecond
	s.start().fails("StartTimeout", "connection refused")
}

func TestTheEngineGetsNoneOfTheLaunchersCredentials(t *testing.T) {
	t.Parallel()
	env := environment{launch.EnvSpec + "=a", launch.EnvToken + "=b", launch.EnvEngineKey + "=c", launch.EnvSourcePrefix + "HF_TOKEN=d", "MINE=user", "KEY=user", "PATH=/bin"}
	got := environment(env.forCommand("/venv/bin/vllm", engine.Command{Defaults: []string{"MINE=default"}, Env: []string{"KEY=recua"}}))
	if strings.Contains(strings.Join(got, " "), "RECUA_") || got.get("MINE") != "user" || got.get("KEY") != "recua" || got.get("PATH") != "/venv/bin:/bin" {
		t.Errorf("got %q", got)
	}
}

func awaitGone(t *testing.T, pid int) {
	t.Helper()
	testkit.Eventually(t, func() error {
		if states, err := (&process.Process{Pid: int32(pid)}).Status(); err == nil && !slices.Contains(states, process.Zombie) {
			return fmt.Errorf("process %d is %v", pid, states)
		}
		return nil
	})
}

func TestStoppingEndsTheWholeGroupEvenIfItIgnoresSIGTERM(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "pid")
	s := describe(t, script(t, `trap '' TERM; sleep 600 & echo $! >`+file+`; wait`))
	s.patience.stop = 100 * time.Millisecond
	s.start()
	grandchild := pidIn(t, file)
	s.stop()
	s.awaitStop()
	awaitGone(t, grandchild)
}

// asProcess runs the launcher as a process of its own, until the test ends.
func (s *subject) asProcess(wrapper ...string) (*exec.Cmd, error) {
	spec, err := json.Marshal(s.spec)
	check(s.t, err)
	self, err := os.Executable()
	check(s.t, err)
	argv := append(wrapper, self, "launch")
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = append(s.env, launch.EnvSpec+"="+string(spec))
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	s.t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	return cmd, nil
}

func TestTheEngineDiesWithAKilledLauncher(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("elsewhere the runtime ends it")
	}
	t.Parallel()
	file := filepath.Join(t.TempDir(), "pid")
	launcher, err := describe(t, script(t, `echo $$ >`+file+`; exec sleep 600`)).asProcess()
	check(t, err)
	pid := pidIn(t, file)
	check(t, launcher.Process.Kill())
	awaitGone(t, pid)
}

func TestAsPID1ItReapsOrphans(t *testing.T) {
	t.Parallel()
	unshare := []string{"unshare", "--map-root-user", "--pid", "--kill-child", "--mount-proc"}
	if err := exec.Command(unshare[0], append(unshare[1:], "true")...).Run(); err != nil {
		t.Skip("no PID namespace can be made here: ", err)
	}
	// kill -0 finds a process until it is reaped.
	s := describe(t, script(t, `orphan=$(sh -c 'sleep 0.1 >/dev/null & echo $!'); while kill -0 $orphan; do sleep 0.05; done; exit $((40+PPID))`))
	_, err := s.asProcess(unshare...)
	check(t, err)
	s.fails("EngineExited", "code 41")
}

func TestTheCopyForAPodRunsForAnyUser(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "recua")
	check(t, Main(t.Context(), []string{"--copy-to", path}))
	self, err := os.Executable()
	check(t, err)
	original, err := os.Stat(self)
	check(t, err)
	if copied, err := os.Stat(path); err != nil || copied.Mode().Perm() != 0o755 || copied.Size() != original.Size() {
		t.Errorf("the copy is %v: %v", copied, err)
	}
}

func TestAStoppedEngineIsFoundFrozen(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "pid")
	s := describe(t, script(t, `echo $$ >`+file+`; `+execSim))
	s.patience.probe, s.patience.frozen = time.Second, 2*time.Second
	s.start().ready()
	pid := pidIn(t, file)
	check(t, syscall.Kill(pid, syscall.SIGSTOP))
	s.fails("EngineFrozen", "failed its health check")
	awaitGone(t, pid)
}

func TestABusyEngineIsGivenTimeAndAnIdleMuteOneIsNot(t *testing.T) {
	t.Parallel()
	// survives returns how long an engine that misses every check lasts, when it uses so much processor time in each.
	survives := func(use time.Duration) time.Duration {
		v, now, cpu := vitals{patience: defaultPatience}, time.Unix(1, 0), time.Hour
		for v.silent(now, now.Add(5*time.Second), cpu, errors.New("timeout")) == nil {
			now, cpu = now.Add(5*time.Second), cpu+use
		}
		return now.Sub(time.Unix(1, 0))
	}
	if idle, busy := survives(10*time.Millisecond), survives(time.Second); idle != 15*time.Second || busy < 9*time.Minute || busy > 10*time.Minute {
		t.Errorf("an idle engine lasts %v, and a busy one %v", idle, busy)
	}
}

func TestAnEngineThatAnswersButMakesNoTokenIsFrozen(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		before, after engine.Load
		frozen        bool
	}{
		"stuck":       {engine.Load{Running: 2, Work: 5}, engine.Load{Running: 2, Work: 5}, true},
		"working":     {engine.Load{Running: 2, Work: 5}, engine.Load{Running: 2, Work: 6}, false},
		"idle":        {engine.Load{Work: 5}, engine.Load{Work: 5}, false},
		"no counters": {engine.Load{Running: 2}, engine.Load{Running: 2}, false},
	} {
		v, now := vitals{patience: defaultPatience}, time.Now()
		if err := errors.Join(v.worked(now, c.before), v.worked(now.Add(time.Hour), c.after)); (err != nil) != c.frozen {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestTheCauseIsPickedFromALog(t *testing.T) {
	t.Parallel()
	for want, log := range map[string][]string{
		"ValueError: No available memory": {"ValueError: No available memory", "Traceback", "RuntimeError: Engine core initialization failed. See root cause above."},
		"error: invalid argument: --x":    {"error: invalid argument: --x", "usage:"},
		"E error loading model: bad":      {"E error loading model: bad", "E main: exiting due to model loading error"},
		"goodbye":                         {"hello", "goodbye"},
	} {
		if got := tellingLine(log); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTheLogIsRotatedAndItsTailBounded(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	log := newEngineLog(filepath.Join(dir, "0.log"), "")
	log.copyFrom(strings.NewReader(strings.Repeat("\xff", (logMegabytes+5)<<20)))
	log.close()
	files, err := filepath.Glob(filepath.Join(dir, "0*.log"))
	if tail := log.tail(); err != nil || len(files) != 2 || len(tail) != tailLines || tail[0] != "?" {
		t.Errorf("there are the files %q and %d lines", files, len(tail))
	}
}

func TestARayWorkerSaysWhatItWaitsForAndGivesUp(t *testing.T) {
	t.Parallel()
	const cluster = `engine: {type: none}, nodes: 2, ray: {joinTimeout: 300ms}`
	worker := describe(t, cluster).worker(cluster, 1)
	// Without a head, ray is looked for but never started.
	bin := filepath.Join(worker.spec.EnginesDir, "ray", "bin")
	check(t, errors.Join(os.MkdirAll(bin, 0o755), os.WriteFile(filepath.Join(bin, "ray"), nil, 0o755)))
	worker.start().fails("JoinTimeout", "waiting for the Ray head at "+hostPort(loopback, worker.spec.LeaderPorts.RayGCS))
}
