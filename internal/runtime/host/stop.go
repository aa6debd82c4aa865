package host

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"recua.dev/recua/internal/home"
	"recua.dev/recua/internal/runtime"
)

// killTimeout is how long a shutdown waits for killed processes to disappear.
const killTimeout = 20 * time.Second

// Stop implements runtime.Backend.
func (h *Host) Stop(_ context.Context, replica types.NamespacedName, target runtime.Member, grace time.Duration) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, m := range h.members[replica] {
		if m.id == target.ID {
			h.stop(m, grace)
		}
	}
	return nil
}

// stop sets or brings forward a member's deadline. The caller holds mu.
func (h *Host) stop(m *member, grace time.Duration) {
	deadline, first := time.Now().Add(grace), m.Deadline.IsZero()
	if !first && !deadline.Before(m.Deadline) {
		return
	}
	m.Deadline = deadline
	if first {
		m.Launcher.signal(syscall.SIGTERM)
	}
	// A full disk must not keep an engine running. Without the record, a later Host is only told to stop it again.
	if err := m.save(); err != nil {
		slog.Warn("recording that a member stops", "replica", m.Replica, "error", err)
	}
	select {
	case m.hurry <- struct{}{}:
	default:
	}
	h.changed(m.key())
}

// Shutdown drains and stops every member, and closes the Host. When ctx ends it kills what still drains. The reconciler
// must have stopped first; the next one then starts each Replica anew, and counts no restart.
func (h *Host) Shutdown(ctx context.Context) error {
	defer h.Close()
	h.mu.Lock()
	members := h.all()
	h.mu.Unlock()
	errs := make([]error, len(members))
	var all sync.WaitGroup
	for i, m := range members {
		all.Go(func() { errs[i] = h.shutDownMember(ctx, m) })
	}
	all.Wait()
	return errors.Join(errs...)
}

func (h *Host) shutDownMember(ctx context.Context, m *member) error {
	h.mu.Lock()
	leader := h.find(m.key(), m.Owner, m.Attempt, runtime.LeaderName)
	h.mu.Unlock()
	if leader != nil && leader != m {
		// The leader needs its workers to finish its requests.
		awaitRemoval(ctx, leader, leader.Grace)
	}
	if h.stopAndWait(ctx, m, m.Grace, m.Grace) || h.stopAndWait(context.WithoutCancel(ctx), m, 0, killTimeout) {
		return nil
	}
	return fmt.Errorf("replica %q: a process of session %d survives SIGKILL; it may be stuck in a driver", m.Replica, m.Launcher.PID)
}

func (h *Host) stopAndWait(ctx context.Context, m *member, grace, patience time.Duration) bool {
	h.mu.Lock()
	select {
	case <-m.removed:
	default:
		h.stop(m, grace)
	}
	h.mu.Unlock()
	return awaitRemoval(ctx, m, patience)
}

func awaitRemoval(ctx context.Context, m *member, patience time.Duration) bool {
	select {
	case <-m.removed:
		return true
	case <-ctx.Done():
	case <-time.After(patience):
	}
	return false
}

// StopLeftovers shuts down what a killed recua up left in the home, and returns how many members there were. The caller
// holds the home's lock.
func StopLeftovers(ctx context.Context, dir home.Home) (int, error) {
	h, err := New(Options{Home: dir})
	if err != nil {
		return 0, err
	}
	h.mu.Lock()
	count := len(h.all())
	h.mu.Unlock()
	return count, h.Shutdown(ctx)
}
