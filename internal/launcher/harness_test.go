package launcher

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
	"recua.dev/recua/internal/launch"
	"recua.dev/recua/internal/sim"
	"recua.dev/recua/internal/testkit"
)

const testToken, testKey = "launcher-token", "engine-key"

// TestMain lets the test binary stand in for recua, whose sim and launch commands the tests run as processes.
func TestMain(m *testing.M) {
	run := map[string]func(context.Context, []string) error{"sim": sim.Run, "launch": Main}[append(os.Args, "")[1]]
	if run == nil {
		os.Exit(m.Run())
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	err := run(ctx, os.Args[2:])
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var portsTaken atomic.Int32

// takePort counts through ports below those that the system hands out, so that no other connection takes one.
func takePort(int) (int, error) {
	for {
		port := 10000 + os.Getpid()%50*400 + int(portsTaken.Add(1))
		if listener, err := net.Listen("tcp", hostPort(loopback, port)); err == nil {
			return port, listener.Close()
		}
	}
}

// subject is a member under test.
type subject struct {
	t        *testing.T
	spec     launch.Spec
	env      []string
	patience patience
	stop     context.CancelFunc
	stopped  chan struct{}
}

// describe makes a member from the fields of a Replica's spec, in YAML's flow style.
func describe(t *testing.T, fields string) *subject {
	t.Helper()
	dir := t.TempDir()
	s := &subject{t: t, patience: defaultPatience, spec: launch.Spec{
		Version: launch.Version, Member: "0", Bind: loopback, Workload: v1alpha1.ReplicaSpec{ServedName: "m", Role: v1alpha1.RoleServe},
		CacheDir: filepath.Join(dir, "cache"), EnginesDir: filepath.Join(dir, "engines"), WorkDir: filepath.Join(dir, "work"), LogFile: filepath.Join(dir, "0.log"),
	}}
	s.env = append(os.Environ(), launch.EnvToken+"="+testToken, launch.EnvEngineKey+"="+testKey)
	s.patience.between, s.patience.resync = 20*time.Millisecond, 50*time.Millisecond
	check(t, yaml.UnmarshalStrict([]byte("{"+fields+"}"), &s.spec.Workload))
	var err error
	s.spec.Ports, err = engine.Ports(s.spec.Workload, takePort)
	check(t, err)
	return s
}

// worker describes another rank of the same Replica.
func (s *subject) worker(fields string, rank int) *subject {
	w := describe(s.t, fields)
	w.spec.Member, w.spec.Rank, w.spec.Leader, w.spec.LeaderPorts = strconv.Itoa(rank), rank, loopback, s.spec.Ports
	return w
}

func (s *subject) withLlamaCpp() *subject {
	bin := filepath.Join(s.spec.EnginesDir, "llamacpp", "bin")
	check(s.t, os.MkdirAll(bin, 0o755))
	check(s.t, os.Symlink(testkit.Tool(s.t, "llamacpp", "llama-server"), filepath.Join(bin, "llama-server")))
	// More threads than free cores make llama.cpp crawl.
	s.env = append(s.env, "LLAMA_ARG_THREADS=1")
	return s
}

func (s *subject) start() *subject {
	ctx, cancel := context.WithCancel(context.Background())
	s.stop, s.stopped = cancel, make(chan struct{})
	m := newMember(s.spec, s.env, s.patience)
	go func() {
		defer close(s.stopped)
		if err := m.serve(ctx); err != nil {
			s.t.Error(err)
		}
	}()
	s.t.Cleanup(func() {
		m.fail(context.Canceled)
		cancel()
		<-s.stopped
		if s.t.Failed() {
			s.t.Logf("the log of member %s:\n%s", s.spec.Member, s.log())
		}
	})
	return s
}

func (s *subject) log() string {
	text, _ := os.ReadFile(s.spec.LogFile)
	return string(text)
}

func (s *subject) awaitStop() {
	s.t.Helper()
	select {
	case <-s.stopped:
	case <-time.After(testkit.Patience):
		s.t.Fatal("the launcher has not stopped")
	}
}

func (s *subject) url() string { return "http://" + hostPort(loopback, s.spec.Ports.Launcher) }

// await returns the first status that pleases, and fails the test on a failure that does not.
func (s *subject) await(pleases func(launch.Status) bool) (status launch.Status) {
	s.t.Helper()
	testkit.Eventually(s.t, func() error {
		answer, err := newCaller(s.url(), testToken).call(s.t.Context(), time.Minute, launch.PathStatus, nil)
		if err != nil {
			return err
		}
		status = launch.Status{}
		check(s.t, json.Unmarshal(answer, &status))
		if pleases(status) {
			return nil
		}
		if status.Phase == v1alpha1.ReplicaFailed {
			s.t.Fatalf("failed: %s", answer)
		}
		return fmt.Errorf("the status is %s", answer)
	})
	return status
}

func (s *subject) awaitPhase(phase v1alpha1.ReplicaPhase) launch.Status {
	s.t.Helper()
	return s.await(func(status launch.Status) bool { return status.Phase == phase })
}

func (s *subject) ready() *v1alpha1.Endpoint {
	s.t.Helper()
	return s.awaitPhase(v1alpha1.ReplicaReady).Endpoint
}

func (s *subject) fails(reason, message string) *v1alpha1.Failure {
	s.t.Helper()
	f := s.awaitPhase(v1alpha1.ReplicaFailed).Failure
	if f.Reason != reason || !strings.Contains(f.Message, message) {
		s.t.Errorf("failed with %s: %s; want %s: %s", f.Reason, f.Message, reason, message)
	}
	return f
}

func (s *subject) update(u launch.Update) {
	s.t.Helper()
	body, err := json.Marshal(u)
	check(s.t, err)
	if status, answer := send(s.t, http.MethodPut, s.url()+launch.PathUpdate, testToken, body); status != http.StatusOK {
		s.t.Fatalf("the update got %d: %s", status, answer)
	}
}

func send(t *testing.T, method, url, token string, body []byte) (int, string) {
	t.Helper()
	response := open(t, method, url, token, body)
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	check(t, err)
	return response.StatusCode, string(answer)
}

func open(t *testing.T, method, url, token string, body []byte) *http.Response {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, bytes.NewReader(body))
	check(t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := newCaller("", "").http.Do(request)
	check(t, err)
	return response
}

func chatURL(e *v1alpha1.Endpoint) string {
	if e.TLS {
		return "https://" + e.Address + "/v1/chat/completions"
	}
	return "http://" + e.Address + "/v1/chat/completions"
}

func chatBody(model, more string) []byte {
	return fmt.Appendf(nil, `{"model":%q,"messages":[{"role":"user","content":"hi"}],"temperature":0,%s}`, model, more)
}

// pidIn waits for a file into which a script writes a process's ID.
func pidIn(t *testing.T, file string) (pid int) {
	t.Helper()
	testkit.Eventually(t, func() (err error) {
		text, _ := os.ReadFile(file)
		pid, err = strconv.Atoi(strings.TrimSpace(string(text)))
		return err
	})
	return pid
}

// script returns the fields of a custom engine that is a shell script. "$0" is the test binary.
func script(t *testing.T, text string) string {
	self, err := os.Executable()
	check(t, err)
	return fmt.Sprintf(`engine: {type: custom, command: [sh, -c, %q, %q]}`, text, self)
}

const execSim = `exec "$0" sim --host $(HOST) --port $(PORT) --served-model-name $(MODEL_NAME)`
