package e2e

import (
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/test/cluster"
	"recua.dev/recua/test/rig"
)

func expectRefusal(t *testing.T, result rig.Result, words ...string) {
	t.Helper()
	for _, word := range words {
		if result.Code == 0 || strings.Count(result.Stderr, "\n") != 1 || !strings.Contains(result.Stderr, word) {
			t.Errorf("want a failure in one line with %q; got exit code %d and:\n%s", word, result.Code, result.Stderr)
		}
	}
}

func TestUpRefusesASecondUpABusyPortAndANewerHome(t *testing.T) {
	r := rig.Host(t)
	expectRefusal(t, r.Try(t, "", "up"), "already running", "recua down", r.URL)

	other := rig.NewHost(t, nil)
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	defer busy.Close()
	expectRefusal(t, other.Try(t, "", "up", "--listen", busy.Addr().String()), "already in use", "--listen")

	newer := rig.NewHost(t, nil)
	dir := string(newer.Up.Home)
	rig.Check(t, os.MkdirAll(dir, 0o700))
	rig.Check(t, os.WriteFile(filepath.Join(dir, "format"), []byte("999\n"), 0o600))
	expectRefusal(t, newer.Try(t, "", "up"), "format 999", "newer Recua")
	expectRefusal(t, newer.Try(t, "", "serve", "--engine", "sim", "--name", "x"), "format 999")
	if entries, _ := os.ReadDir(dir); len(entries) != 1 {
		t.Errorf("the newer home was touched: %v", entries)
	}
}

func TestUpNeedsKeysBeyondLoopbackUnlessToldOtherwise(t *testing.T) {
	if !cluster.Isolated() {
		testkit.Unavailable(t, "listening on every address needs a private network namespace")
	}
	for flags, want := range map[string]int{"--listen 0.0.0.0:0": http.StatusUnauthorized, "--listen 0.0.0.0:0 --auth none": http.StatusOK} {
		r := rig.Host(t, strings.Fields(flags)...)
		r.Serve(t, "m", "{engine: {type: sim}}")
		awaitStatusAs(t, r, "", "m", want)
		if hinted := strings.Contains(r.Up.Log(), "recua keys create"); hinted != (want != http.StatusOK) {
			t.Errorf("with %s it printed:\n%s", flags, r.Up.Log())
		}
	}
}

func TestDownFinishesStreamsAndUpBringsTheModelsBack(t *testing.T) {
	r := rig.Host(t)
	r.Serve(t, "m", "{engine: {type: sim}}")
	response, err := http.Post(r.URL+"/v1/chat/completions", "application/json", strings.NewReader(rig.ChatBody("m", 300, true)))
	rig.Check(t, err)
	defer response.Body.Close()
	r.Recua(t, "down")
	if body, err := io.ReadAll(response.Body); err != nil || !strings.HasSuffix(string(body), "data: [DONE]\n\n") {
		t.Errorf("the stream was cut (%v) after %d bytes", err, len(body))
	}
	if code := r.Up.Stop(); code != 0 {
		t.Errorf("exit code %d", code)
	}
	r.Up.Start(t)
	r.Chat(t, "m")
	if restarts := r.Replicas(t, "m")[0].Status.Restarts; restarts != 0 {
		t.Errorf("a shutdown counted as %d restarts", restarts)
	}
}

func TestABackupRestoresModelsKeysSecretsAndUsage(t *testing.T) {
	r := rig.Host(t, "--auth", "required")
	secret := filepath.Join("default", "hub", "HF_TOKEN")
	rig.Check(t, os.MkdirAll(filepath.Dir(filepath.Join(r.Up.Home.Secrets(), secret)), 0o700))
	rig.Check(t, os.WriteFile(filepath.Join(r.Up.Home.Secrets(), secret), []byte("value"), 0o600))
	key := createKey(t, r, "ci", "--user", "ci", "--grant", "*")
	r.Serve(t, "m", "{engine: {type: sim, args: [--sim-reply, first]}}")
	r.Serve(t, "m", "{engine: {type: sim, args: [--sim-reply, second]}}")
	awaitStatusAs(t, r, key, "m", http.StatusOK)
	used := r.Recua(t, "usage", "-o", "csv")

	live, stopped := filepath.Join(t.TempDir(), "live.tar.gz"), filepath.Join(t.TempDir(), "stopped.tar.gz")
	r.Recua(t, "backup", live)
	expectRefusal(t, r.Try(t, "", "backup", live), "exists")
	expectRefusal(t, r.Try(t, "", "restore", live), "recua down")
	r.Up.Stop()
	r.Recua(t, "backup", stopped)
	expectRefusal(t, r.Try(t, "", "restore", live), "already holds")

	for _, file := range []string{live, stopped} {
		restored := rig.NewHost(t, nil, "--auth", "required")
		archive, err := os.ReadFile(file)
		rig.Check(t, err)
		expectRefusal(t, restored.Try(t, string(archive[:len(archive)-4]), "restore", "-"), "not a whole backup")
		restored.Recua(t, "restore", file)
		restored.Up.Start(t)
		if got := restored.Recua(t, "usage", "-o", "csv"); got != used || !strings.Contains(got, "ci,m,1,") {
			t.Errorf("usage was:\n%sand is:\n%s", used, got)
		}
		if value, _ := os.ReadFile(filepath.Join(restored.Up.Home.Secrets(), secret)); string(value) != "value" {
			t.Errorf("the secret is %q", value)
		}
		restored.AwaitPhase(t, "m", "Running")
		restored.Recua(t, "rollback", "m")
		if text := awaitStatusAs(t, restored, key, "m", http.StatusOK).Text(); !strings.Contains(text, "first") {
			t.Errorf("after a rollback it says %q", text)
		}
	}
}
