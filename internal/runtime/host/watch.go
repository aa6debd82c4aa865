package host

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"recua.dev/recua/api/v1alpha1"
)

const (
	// strangerInterval is how often an adopted launcher is looked at. Only a parent is told when a process ends.
	strangerInterval = 200 * time.Millisecond
	outputTailBytes  = 2048
)

// watch adds a member and sees it to its end. exit says how its launcher ended, and is nil if it was found dead. The
// caller holds mu.
func (h *Host) watch(m *member, exit <-chan string) {
	h.members[m.key()] = append(h.members[m.key()], m)
	h.changed(m.key())
	h.watchers.Go(func() {
		if exit != nil && !h.awaitExit(m, exit) {
			return
		}
		if familyOf(m, exit != nil).kill(h.watching) && h.awaitStop(m) {
			h.remove(m)
		}
	})
}

// awaitExit kills the launcher at its deadline, if it gets one. It returns false if the Host is closed first.
func (h *Host) awaitExit(m *member, exit <-chan string) bool {
	for {
		var overdue <-chan time.Time
		if deadline := h.deadline(m); !deadline.IsZero() {
			overdue = time.After(max(time.Until(deadline), 10*time.Millisecond))
		}
		select {
		case <-h.watching.Done():
			return false
		case <-m.hurry:
		case <-overdue:
			m.Launcher.signal(syscall.SIGKILL)
		case how := <-exit:
			h.mu.Lock()
			defer h.mu.Unlock()
			if m.Deadline.IsZero() {
				m.ended = m.failure(how)
				h.changed(m.key())
			}
			return true
		}
	}
}

// awaitStop keeps a member that ended by itself in view until the reconciler has dealt with that.
func (h *Host) awaitStop(m *member) bool {
	for h.deadline(m).IsZero() {
		select {
		case <-h.watching.Done():
			return false
		case <-m.hurry:
		}
	}
	return true
}

func (h *Host) deadline(m *member) time.Time {
	h.mu.Lock()
	defer h.mu.Unlock()
	return m.Deadline
}

func (h *Host) remove(m *member) {
	h.mu.Lock()
	defer h.mu.Unlock()
	m.removeFolder()
	key := m.key()
	if h.members[key] = slices.DeleteFunc(h.members[key], func(other *member) bool { return other == m }); len(h.members[key]) == 0 {
		delete(h.members, key)
	}
	close(m.removed)
	h.changed(key)
	h.wakeWaiters()
}

// discard kills a member that has no usable record. The caller holds mu.
func (h *Host) discard(m *member) {
	m.record = record{Launcher: m.Launcher, Deadline: time.Now()}
	h.watch(m, nil)
}

// awaitChild reaps a launcher that this process started.
func awaitChild(cmd *exec.Cmd) <-chan string {
	exit := make(chan string, 1)
	go func() {
		if failed, ok := errors.AsType[*exec.ExitError](cmd.Wait()); ok {
			exit <- fmt.Sprintf("ended unexpectedly (%s)", failed.ProcessState)
		} else {
			exit <- "was stopped from outside Recua"
		}
	}()
	return exit
}

// awaitStranger watches a launcher that an earlier process started.
func (h *Host) awaitStranger(launcher identity) <-chan string {
	exit := make(chan string, 1)
	h.watchers.Go(func() {
		ticks := time.Tick(strangerInterval)
		for launcher.alive() {
			select {
			case <-h.watching.Done():
				return
			case <-ticks:
			}
		}
		exit <- "ended unexpectedly"
	})
	return exit
}

func (m *member) failure(how string) *v1alpha1.Failure {
	return &v1alpha1.Failure{
		Time: metav1.Now().Rfc3339Copy(), Reason: "LauncherExited",
		Message: fmt.Sprintf("the launcher (process %d) %s", m.Launcher.PID, how),
		Log:     lastLines(filepath.Join(m.dir, outputFile)),
	}
}

func lastLines(path string) []string {
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	// Seeking fails in a file shorter than that, which is then read from its start.
	_, _ = file.Seek(-outputTailBytes, io.SeekEnd)
	tail, _ := io.ReadAll(io.LimitReader(file, outputTailBytes))
	return strings.FieldsFunc(strings.ToValidUTF8(string(tail), ""), func(r rune) bool { return r == '\n' })
}
