package chaos

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/test/rig"
)

// onHost is recua up, with quotas in Valkey and its home on a small disk of its own.
type onHost struct {
	*run
	valkeyArgs []string
	valkey     *exec.Cmd
}

func newHostRun(t *testing.T) *run {
	// The network is private, so any port is free.
	h := &onHost{run: &run{}, valkeyArgs: []string{testkit.Tool(t, "valkey", "valkey-server"), "--bind", "127.0.0.1", "--port", "6380", "--save", ""}}
	h.platform = h
	h.startValkey(t)
	t.Cleanup(h.killValkey)

	// Cleanups run last to first, so this one follows the rig's and precedes the removal of its folder.
	t.TempDir()
	t.Cleanup(func() { _ = exec.Command("umount", "--lazy", string(h.Up.Home)).Run() })
	h.Rig = rig.NewHost(t, nil, "--auth", "required", "--valkey-url", "redis://127.0.0.1:6380", "--access-log=false")
	rig.Check(t, os.MkdirAll(string(h.Up.Home), 0o700))
	if out, err := exec.Command("mount", "-t", "tmpfs", "-o", "size=256m,mode=0700", "tmpfs", string(h.Up.Home)).CombinedOutput(); err != nil {
		t.Fatalf("mounting a small disk: %v: %s", err, out)
	}
	h.Up.Start(t)
	return h.run
}

func (h *onHost) faults() []fault {
	return []fault{
		{"kill-up", disconnected, func(t *testing.T) { h.RestartController(t) }},
		{"pause-up", 0, func(t *testing.T) { pause(t, int32(h.Up.PID)) }},
		{"kill-up-and-engine", disconnected | broken, func(t *testing.T) {
			h.ends(t, func(v victim) {
				signal(t, v.engine, syscall.SIGKILL)
				time.Sleep(time.Duration(h.random.IntN(30)) * time.Millisecond)
				h.RestartController(t)
			})
		}},
		{"stop-valkey", 0, func(t *testing.T) {
			h.killValkey()
			time.Sleep(outage)
			h.startValkey(t)
		}},
		{"fill-disk", broken, h.fillDisk},
	}
}

func (h *onHost) startValkey(t *testing.T) {
	h.valkey = exec.Command(h.valkeyArgs[0], h.valkeyArgs[1:]...)
	rig.Check(t, h.valkey.Start())
	testkit.Eventually(t, func() error {
		conn, err := net.Dial("tcp", "127.0.0.1:6380")
		if err == nil {
			_ = conn.Close()
		}
		return err
	})
}

func (h *onHost) killValkey() { _, _ = h.valkey.Process.Kill(), h.valkey.Wait() }

// fillDisk leaves no byte free while an engine dies and objects are written.
func (h *onHost) fillDisk(t *testing.T) {
	v := h.victim(t, false)
	filler := filepath.Join(string(h.Up.Home), "filler")
	if err := os.WriteFile(filler, make([]byte, 256<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("the disk did not fill: %v", err)
	}
	signal(t, v.engine, syscall.SIGKILL)
	ctx, cancel := context.WithTimeout(t.Context(), 2*outage)
	defer cancel()
	for ctx.Err() == nil {
		// A write may be refused now. One that is acknowledged must last.
		_ = h.write(ctx)
		time.Sleep(50 * time.Millisecond)
	}
	rig.Check(t, os.Remove(filler))
	h.awaitRestart(t, v)
}

func (*onHost) launcher(_ *testing.T, _ string, member v1alpha1.Member) int32 { return member.PID }

// members takes an engine without a launcher for a member too, so that an orphan shows.
func (h *onHost) members(t *testing.T) int {
	ours := h.Up.Processes(t)
	return len(processes(t, func(p *process.Process) bool {
		parent, _ := p.Ppid()
		return slices.Contains(ours, p.Pid) && !slices.Contains(ours, parent)
	}))
}

func (h *onHost) metrics(t *testing.T) ([]string, error) {
	page, err := get(t.Context(), h.Up.MetricsURL)
	return []string{page}, err
}
