package rig

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/internal/home"
	"recua.dev/recua/internal/kubeclient"
	"recua.dev/recua/internal/testkit"
)

// Up is a recua up that a test runs.
type Up struct {
	// Up holds its process id and its addresses.
	home.Up

	Home home.Home
	// Flags are those of its next start.
	Flags []string

	rig     *Rig
	log     string
	process *exec.Cmd
	exited  chan struct{}
}

// Host starts recua up with the flags, in a new home. It is stopped, with its engines, when the test ends.
func Host(t testing.TB, flags ...string) *Rig {
	t.Helper()
	r := NewHost(t, nil, flags...)
	r.Up.Start(t)
	return r
}

// NewHost is Host with more variables, and leaves starting to the test.
func NewHost(t testing.TB, env []string, flags ...string) *Rig {
	dir := t.TempDir()
	path := os.Getenv("PATH")
	for _, set := range []string{"llamacpp", "ray"} {
		path += string(filepath.ListSeparator) + filepath.Join(testkit.ToolsDir(), set, "bin")
	}
	r := &Rig{Namespace: "default"}
	u := &Up{Home: home.Home(filepath.Join(dir, "home")), Flags: flags, rig: r, log: filepath.Join(dir, "up.log")}
	r.Up, r.Kubeconfig = u, u.Home.Kubeconfig()
	r.env = append([]string{"RECUA_HOME=" + string(u.Home), "RECUA_LISTEN=127.0.0.1:0", "RECUA_CONTEXT=", "RECUA_CACHE=", "PATH=" + path}, env...)
	r.restartController = func(t testing.TB) {
		u.Kill()
		u.Start(t)
	}
	t.Cleanup(func() {
		if t.Failed() {
			lines := strings.Split(u.Log(), "\n")
			t.Logf("the end of recua up's log:\n%s\n%s", strings.Join(lines[max(0, len(lines)-40):], "\n"), r.Try(t, "", "list", "-A", "-o", "wide").Stdout)
		}
		u.Kill()
		if result := r.Try(t, "", "down", "--now"); result.Code != 0 && u.Home.CheckFormat() == nil {
			t.Errorf("recua down: %s", result.Stderr)
		}
	})
	return r
}

// Start runs recua up and waits until it is ready. After a first start it listens where it did before.
func (u *Up) Start(t testing.TB) {
	t.Helper()
	args := []string{"up"}
	if address, err := url.Parse(u.URL); err == nil && address.Host != "" {
		args = append(args, "--listen", address.Host)
	}
	log, err := os.OpenFile(u.log, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	Check(t, err)
	defer log.Close()
	process, exited := u.rig.Command(context.Background(), append(args, u.Flags...)...), make(chan struct{})
	process.Stdout, process.Stderr = log, log
	Check(t, process.Start())
	u.process, u.exited = process, exited
	go func() {
		_ = process.Wait()
		close(exited)
	}()
	testkit.Eventually(t, func() error {
		select {
		case <-exited:
			t.Fatalf("recua up ended (%s):\n%s", process.ProcessState, u.Log())
		default:
		}
		if u.Up, err = u.Home.Running(); err == nil && u.PID != process.Process.Pid {
			return fmt.Errorf("the home still names process %d", u.PID)
		}
		return err
	})
	config, err := clientcmd.BuildConfigFromFlags("", u.Home.Kubeconfig())
	Check(t, err)
	config.QPS = -1
	u.rig.Client, err = client.NewWithWatch(config, client.Options{Scheme: kubeclient.Scheme()})
	Check(t, err)
	if u.rig.URL != u.URL {
		u.rig.URL = u.URL
	}
	if u.KeysRequired && u.rig.Key == "" {
		u.rig.Key = config.BearerToken
	}
}

// Kill is kill -9.
func (u *Up) Kill() { u.end(syscall.SIGKILL) }

// Stop sends SIGTERM and returns the exit code.
func (u *Up) Stop() int { return u.end(syscall.SIGTERM) }

func (u *Up) end(signal syscall.Signal) int {
	if u.process == nil {
		return 0
	}
	_ = u.process.Process.Signal(signal)
	<-u.exited
	return u.process.ProcessState.ExitCode()
}

// Log returns all that it has printed, over all its starts.
func (u *Up) Log() string {
	data, _ := os.ReadFile(u.log)
	return string(data)
}
