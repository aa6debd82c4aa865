package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"recua.dev/recua/internal/home"
	"recua.dev/recua/internal/runtime/host"
)

const (
	pollEvery = 10 * time.Millisecond
	// startPatience only has to end a start that hangs.
	startPatience = 3 * time.Minute
	// StopAtOnce makes recua up stop without a drain.
	StopAtOnce = syscall.SIGUSR1
)

// AwaitUp waits while a recua up is starting, and returns it, or home.ErrNotRunning.
func AwaitUp(ctx context.Context, h home.Home) (home.Up, error) {
	for deadline := time.Now().Add(startPatience); ; time.Sleep(pollEvery) {
		up, err := h.Running()
		if !errors.Is(err, home.ErrStarting) || time.Now().After(deadline) {
			return up, err
		}
		if ctx.Err() != nil {
			return up, ctx.Err()
		}
	}
}

// StartInBackground runs recua up apart from this terminal, with its output in the home's log, and waits for it.
func StartInBackground(ctx context.Context, h home.Home) (home.Up, error) {
	self, err := os.Executable()
	if err == nil {
		err = h.CheckFormat()
	}
	if err == nil {
		err = os.MkdirAll(string(h), 0o700)
	}
	if err != nil {
		return home.Up{}, err
	}
	log, err := os.OpenFile(h.UpLog(), os.O_CREATE|os.O_RDWR|os.O_APPEND, 0o600)
	if err != nil {
		return home.Up{}, err
	}
	defer log.Close()
	start, _ := log.Seek(0, io.SeekEnd)

	cmd := exec.Command(self, "up", "--log-file", h.UpLog())
	cmd.Args[0], cmd.Stdout, cmd.Stderr = "recua", log, log
	cmd.Env = append(os.Environ(), "RECUA_HOME="+string(h))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return home.Up{}, err
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	for {
		if up, err := AwaitUp(ctx, h); !errors.Is(err, home.ErrNotRunning) {
			return up, err
		}
		select {
		case <-exited:
			said, _ := io.ReadAll(io.NewSectionReader(log, start, 4096))
			return home.Up{}, fmt.Errorf("recua up did not start: %s", strings.TrimPrefix(strings.TrimSpace(string(said)), "error: "))
		case <-time.After(pollEvery):
		}
	}
}

// Down stops the home's recua up and waits for it, then stops any engines that a killed one left. It reports whether
// there was anything to stop.
func Down(ctx context.Context, h home.Home, atOnce bool, waiting func(pid int)) (stopped bool, err error) {
	if _, err := os.Stat(string(h)); err != nil {
		return false, nil
	}
	up, err := AwaitUp(ctx, h)
	if err == nil {
		stopped = true
		waiting(up.PID)
		err = stopUp(ctx, h, up.PID, atOnce)
	}
	if err != nil && !errors.Is(err, home.ErrNotRunning) {
		return stopped, err
	}
	unlock, err := h.Lock()
	if err != nil {
		return stopped, err
	}
	defer unlock()
	draining, cut := context.WithCancel(ctx)
	defer cut()
	if atOnce {
		cut()
	}
	left, err := host.StopLeftovers(draining, h)
	return stopped || left > 0, err
}

func stopUp(ctx context.Context, h home.Home, pid int, atOnce bool) error {
	signal := syscall.SIGTERM
	if atOnce {
		signal = StopAtOnce
	}
	if err := syscall.Kill(pid, signal); err != nil && !errors.Is(err, syscall.ESRCH) {
		return fmt.Errorf("stopping process %d: %w", pid, err)
	}
	for ; ctx.Err() == nil; time.Sleep(pollEvery) {
		if up, err := AwaitUp(ctx, h); err != nil || up.PID != pid {
			return err
		}
	}
	return ctx.Err()
}
