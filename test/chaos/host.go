package chaos

import (
	"context"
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
	valkey *testkit.Valkey
	home   disk
}

func newHostRun(t *testing.T) *run {
	h := &onHost{run: &run{}, valkey: testkit.StartValkey(t, "127.0.0.1")}
	h.platform = h
	// Cleanups run last to first, so this one follows the rig's and precedes the removal of the test's folders.
	t.Cleanup(func() { h.home.unmount() })
	h.Rig = rig.NewHost(t, nil, "--auth", "required", "--valkey-url", h.valkey.URL, "--access-log=false")
	h.home = disk{string(h.Up.Home), 256 << 20}
	h.home.mount(t)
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
			h.valkey.Kill()
			time.Sleep(outage)
			h.valkey.Start(t)
		}},
		{"fill-disk", broken, h.fillDisk},
	}
}

// fillDisk leaves no byte free while an engine dies and objects are written.
func (h *onHost) fillDisk(t *testing.T) {
	v := h.victim(t, false)
	free := h.home.fill(t)
	signal(t, v.engine, syscall.SIGKILL)
	ctx, cancel := context.WithTimeout(t.Context(), 2*outage)
	defer cancel()
	for ctx.Err() == nil {
		// A write may be refused now. One that is acknowledged must last.
		_ = h.write(ctx)
		time.Sleep(50 * time.Millisecond)
	}
	free()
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
