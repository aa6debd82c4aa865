package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/controller"
	"recua.dev/recua/internal/home"
	"recua.dev/recua/internal/launch"
	"recua.dev/recua/internal/runtime"
	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/internal/weights"
)

// Scripts that stand in for a launcher. Each writes the file "up" in the home once its traps are set.
const (
	idles = `env >"$OUT/env"; touch "$OUT/up"; exec sleep 120`
	// hasEngines starts one child with the member's mark and one without.
	hasEngines = `sleep 120 & echo $! >"$OUT/marked"; env -i sleep 120 & echo $! >"$OUT/unmarked"; echo last words; touch "$OUT/up"; wait`
	stubborn   = `trap '' TERM; ` + hasEngines
)

type machine struct {
	*Host
	t *testing.T
}

func open(t *testing.T, script string) *machine {
	dir := home.Home(t.TempDir())
	t.Setenv("OUT", string(dir))
	t.Setenv("RECUA_CACHE", "")
	m := &machine{t: t}
	m.open(Options{Home: dir, Memory: 10 << 30, Launcher: []string{"sh", "-c", script}})
	t.Cleanup(func() {
		m.reopen()
		if err := m.Shutdown(t.Context()); err != nil {
			t.Error(err)
		}
	})
	return m
}

func (m *machine) open(options Options) {
	var err error
	if m.Host, err = New(options); err != nil {
		m.t.Fatal(err)
	}
}

// reopen does what a kill of recua up and a new one do.
func (m *machine) reopen() {
	m.Close()
	m.open(m.options)
}

func newReplica(name string) *v1alpha1.Replica {
	return &v1alpha1.Replica{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, UID: types.UID(name), CreationTimestamp: metav1.Now()},
		Spec:       v1alpha1.ReplicaSpec{Model: "qwen", Role: v1alpha1.RoleServe},
	}
}

func (m *machine) start(replica *v1alpha1.Replica) error {
	var launches []runtime.Launch
	for rank := range runtime.Nodes(&replica.Spec) {
		launches = append(launches, runtime.Launch{Spec: launch.Spec{
			Namespace: replica.Namespace, Replica: replica.Name, Workload: replica.Spec, Member: strconv.Itoa(rank), Rank: rank,
		}})
	}
	return m.Start(m.t.Context(), replica, launches)
}

// run starts the Replica, waits for its script and returns its leader.
func (m *machine) run(replica *v1alpha1.Replica) runtime.Member {
	m.t.Helper()
	_ = os.Remove(m.file("up"))
	if err := m.start(replica); err != nil {
		m.t.Fatal(err)
	}
	m.until("the launcher runs", func() bool { _, err := os.Stat(m.file("up")); return err == nil })
	return m.list(replica)[0]
}

func (m *machine) list(replica *v1alpha1.Replica) []runtime.Member {
	members, _ := m.Members(m.t.Context(), client.ObjectKeyFromObject(replica))
	return members
}

func (m *machine) stopAll(replica *v1alpha1.Replica, grace time.Duration) {
	m.t.Helper()
	for _, member := range m.list(replica) {
		_ = m.Stop(m.t.Context(), client.ObjectKeyFromObject(replica), member, grace)
	}
	m.until("the members are gone", func() bool { return len(m.list(replica)) == 0 })
}

func (m *machine) until(what string, holds func() bool) {
	m.t.Helper()
	testkit.Eventually(m.t, func() error {
		if !holds() {
			return errors.New("not yet: " + what)
		}
		return nil
	})
}

func (m *machine) file(name string) string { return filepath.Join(string(m.options.Home), name) }

func (m *machine) read(name string) string {
	data, _ := os.ReadFile(m.file(name))
	return string(data)
}

func (m *machine) write(name, content string) {
	m.t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(m.file(name)), 0o700), os.WriteFile(m.file(name), []byte(content), 0o600)); err != nil {
		m.t.Fatal(err)
	}
}

func (m *machine) runs(pidFile string) bool {
	pid, _ := strconv.Atoi(strings.TrimSpace(m.read(pidFile)))
	_, alive := inspect(pid)
	return alive
}

func (m *machine) enginesGone() bool { return !m.runs("marked") && !m.runs("unmarked") }

func (m *machine) killLauncher(leader runtime.Member) {
	if err := syscall.Kill(int(leader.PID), syscall.SIGKILL); err != nil {
		m.t.Fatal(err)
	}
	m.until("the launcher is dead", func() bool { _, alive := inspect(int(leader.PID)); return !alive })
}

func TestStartingAMemberTwiceStartsItOnce(t *testing.T) {
	m, replica := open(t, idles), newReplica("a")
	m.run(replica)
	if err := m.start(replica); err != nil || len(m.list(replica)) != 1 {
		t.Errorf("error %v, members %v", err, m.list(replica))
	}
}

func TestALauncherIsAdoptedAndCanThenBeStopped(t *testing.T) {
	m, replica := open(t, hasEngines), newReplica("a")
	before := m.run(replica)
	m.reopen()
	if after := m.list(replica); len(after) != 1 || after[0].ID != before.ID || after[0].Launcher != before.Launcher || after[0].Ended != nil {
		t.Fatalf("adopted %+v in place of %+v", after, before)
	}
	if !m.runs("marked") || !m.runs("unmarked") {
		t.Fatal("the engines did not outlive the Host")
	}
	m.stopAll(replica, time.Minute)
	if left, _ := os.ReadDir(m.options.Home.Run()); !m.enginesGone() || len(left) > 0 {
		t.Errorf("the member is gone, but not its engines or its folder %v", left)
	}
}

func TestEnginesGoWithAKilledLauncher(t *testing.T) {
	for _, watched := range []bool{true, false} {
		t.Run(fmt.Sprint("watched=", watched), func(t *testing.T) {
			m, replica := open(t, hasEngines), newReplica("a")
			leader := m.run(replica)
			if !watched {
				m.Close()
			}
			m.killLauncher(leader)
			if !watched {
				m.reopen()
			}
			m.until("the engines are gone", m.enginesGone)
			if ended := m.list(replica)[0].Ended; ended == nil || ended.Reason != "LauncherExited" || fmt.Sprint(ended.Log) != "[last words]" {
				t.Errorf("ended with %+v", ended)
			}
		})
	}
}

func TestAProcessThatOnlyHasALaunchersPIDIsNeitherAdoptedNorKilled(t *testing.T) {
	m, replica := open(t, idles), newReplica("a")
	stranger := exec.Command("sleep", "120")
	stranger.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := stranger.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = stranger.Process.Kill(), stranger.Wait() }()
	p, _ := inspect(stranger.Process.Pid)
	m.write("run/0123456789abcdef/member.json", fmt.Sprintf(
		`{"namespace":"default","replica":"a","name":"0","boot":%q,"launcher":{"pid":%d,"born":%d}}`, bootID(), p.PID, p.Born-1))
	m.write("run/fedcba9876543210/member.json", fmt.Sprintf(
		`{"namespace":"default","replica":"a","name":"1","boot":"earlier","launcher":{"pid":%d,"born":%d}}`, p.PID, p.Born))
	m.reopen()
	if members := m.list(replica); len(members) != 1 || members[0].Ended == nil {
		t.Errorf("members are %+v", members)
	}
	if m.stopAll(replica, 0); !p.alive() {
		t.Error("the stranger was killed")
	}
}

func TestALauncherWithoutAUsableRecordIsKilled(t *testing.T) {
	m := open(t, `touch "$OUT/up"; exec sleep 120`)
	leader := m.run(newReplica("a"))
	m.write(filepath.Join("run", leader.ID, recordFile), `{"namesp`)
	m.reopen()
	m.until("it is gone with its folder", func() bool {
		_, alive := inspect(int(leader.PID))
		left, _ := os.ReadDir(m.options.Home.Run())
		return !alive && len(left) == 0
	})
}

func TestWhatWillNotStopIsKilledAtItsDeadlineAlsoByTheNextHost(t *testing.T) {
	m, replica := open(t, stubborn), newReplica("a")
	leader := m.run(replica)
	if err := syscall.Kill(int(leader.PID), syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	_ = m.Stop(t.Context(), client.ObjectKeyFromObject(replica), leader, time.Hour)
	_ = m.Stop(t.Context(), client.ObjectKeyFromObject(replica), leader, 300*time.Millisecond)
	m.reopen()
	m.until("all is gone", func() bool { return len(m.list(replica)) == 0 && m.enginesGone() })
}

func TestShutdownStopsTheLeaderBeforeItsWorkers(t *testing.T) {
	m, replica := open(t, `
		case $RECUA_LAUNCH in *'"member":"0"'*) role=leader pause=0.3 ;; *) role=worker pause=0 ;; esac
		trap 'sleep $pause; echo $role >>"$OUT/order"; exit' TERM
		touch "$OUT/$role"; test -e "$OUT/leader" -a -e "$OUT/worker" && touch "$OUT/up"
		sleep 120 & wait`), newReplica("a")
	replica.Spec.Nodes = new(int32(2))
	m.run(replica)
	m.Close()
	if count, err := StopLeftovers(t.Context(), m.options.Home); err != nil || count != 2 || m.read("order") != "leader\nworker\n" {
		t.Errorf("stopped %d with error %v, in the order %q", count, err, m.read("order"))
	}
}

func TestACancelledShutdownKills(t *testing.T) {
	m := open(t, stubborn)
	m.run(newReplica("a"))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := m.Shutdown(ctx); err != nil || !m.enginesGone() {
		t.Errorf("error %v, engines gone: %t", err, m.enginesGone())
	}
}

func TestTheEnvironmentIsAsAContainers(t *testing.T) {
	m, replica := open(t, idles), newReplica("a")
	secret := func(name, key string, optional bool) *corev1.EnvVarSource {
		return &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
			LocalObjectReference: corev1.LocalObjectReference{Name: name}, Key: key, Optional: &optional,
		}}
	}
	replica.Spec.SourceSecret = "hub"
	replica.Spec.Engine.Env = []corev1.EnvVar{
		{Name: "KEY", ValueFrom: secret("hub", "HF_TOKEN", false)},
		{Name: "MAYBE", ValueFrom: secret("none", "key", true)},
		{Name: "WHERE", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.namespace"}}},
		{Name: "JOINED", Value: "$(KEY) $$(KEY) $(UNKNOWN) $KEY"},
		{Name: launch.EnvAddress, Value: "overruled"},
	}
	obstacle, _ := errors.AsType[*runtime.Obstacle](m.start(replica))
	if obstacle == nil || !obstacle.NeedsUser || !strings.Contains(obstacle.Message, m.file("secrets/default/hub")) {
		t.Fatalf("without the secret: %+v", obstacle)
	}
	m.write("secrets/default/hub/HF_TOKEN", "hush\n")
	m.write("secrets/default/hub/.DS_Store", "\x00\x01")
	m.run(replica)
	env := "\n" + m.read("env")
	for _, want := range []string{"KEY=hush", "WHERE=default", "JOINED=hush $(KEY) $(UNKNOWN) $KEY", "RECUA_SOURCE_HF_TOKEN=hush", "RECUA_ADDRESS=127.0.0.1"} {
		if !strings.Contains(env, "\n"+want+"\n") {
			t.Errorf("the launcher lacks %s", want)
		}
	}
	if strings.Contains(env, "\nMAYBE=") {
		t.Error("an optional reference to nothing was set")
	}
}

func TestLogsOfTheRunBeforeAreKeptAndOldOnesAreBounded(t *testing.T) {
	m, replica := open(t, idles), newReplica("a")
	m.write("logs/default/qwen/a/0.log", "first run")
	for i := range keptLogs + 3 {
		m.write(fmt.Sprintf("logs/default/qwen/gone-%d/0.log", i), "")
	}
	if err := os.Chtimes(m.file("logs/default/qwen/gone-1"), time.Time{}, time.Now().Add(-time.Hour)); err != nil {
		t.Fatal(err)
	}
	m.run(replica)
	if got := m.read("logs/default/qwen/a/0.previous.log"); got != "first run" {
		t.Errorf("the previous log holds %q", got)
	}
	left, _ := filepath.Glob(m.file("logs/default/qwen/gone-*"))
	if _, err := os.Stat(m.file("logs/default/qwen/gone-1")); err == nil || len(left) != keptLogs {
		t.Errorf("kept %v", left)
	}
}

func TestOnlyWipeOutRemovesADeletedModelsWeights(t *testing.T) {
	m := open(t, idles)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "m.gguf", time.Time{}, bytes.NewReader(testkit.TinyGGUFBytes()))
	}))
	defer server.Close()
	own, shared := server.URL+"/own.gguf", server.URL+"/shared.gguf"
	for _, uri := range []string{own, shared} {
		fetched, err := weights.Fetch(t.Context(), weights.Request{Source: uri, CacheDir: m.options.Home.Cache()})
		if err != nil {
			t.Fatal(err)
		}
		_ = fetched.Close()
	}
	model, cache := &v1alpha1.Model{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "qwen"}}, weights.Cache(m.options.Home.Cache())
	for _, policy := range []v1alpha1.TerminationPolicy{v1alpha1.TerminationDelete, v1alpha1.TerminationWipeOut} {
		err := m.CleanUp(t.Context(), controller.Removal{Model: model, Policy: policy, Sources: []string{own, shared}, InUse: []string{shared}})
		if wiped := cache.Size(own) == 0; err != nil || wiped != (policy == v1alpha1.TerminationWipeOut) || cache.Size(shared) == 0 {
			t.Errorf("%s: error %v, with %d and %d bytes left", policy, err, cache.Size(own), cache.Size(shared))
		}
	}
}
