package launcher

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"recua.dev/recua/internal/engine"
)

// child is a program that leads a process group of its own.
type child struct {
	pid int
	// done is closed once the program has ended, its group is killed and its output is in the log. Then exit is set.
	done chan struct{}
	exit *exit
}

// waited holds the processes that an exec.Cmd waits for, which reapOrphans must leave alone. Like the table of child
// processes itself, it belongs to the whole process.
var waited = struct {
	sync.Mutex
	pids map[int]bool
}{pids: map[int]bool{}}

// spawn starts a program, to be stopped with the member. program is its path, and perhaps its first arguments.
func (m *member) spawn(what string, program []string, c engine.Command) (*child, error) {
	if err := furnish(m.spec.WorkDir, c); err != nil {
		return nil, err
	}
	cmd := exec.Command(program[0], append(program[1:len(program):len(program)], c.Args...)...)
	cmd.Env, cmd.SysProcAttr = m.env.forCommand(cmd.Path, c), childAttributes()
	if len(c.Links) > 0 {
		cmd.Dir = m.spec.WorkDir
	}
	output, input, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = input.Close() }()
	cmd.Stdout, cmd.Stderr = input, input
	m.log.note("starting %s", strings.Join(cmd.Args, " "))

	p := &child{done: make(chan struct{}), exit: &exit{what: what}}
	started := make(chan error)
	go p.supervise(cmd, output, m.log, started)
	if err := <-started; err != nil {
		return nil, failf(reasonMissing, "cannot start the %s: %v; check engine.command and engine.image", what, err)
	}
	m.undo = append(m.undo, func() { p.stop(m.patience.stop) })
	return p, nil
}

func (p *child) supervise(cmd *exec.Cmd, output *os.File, log *engineLog, started chan<- error) {
	// Linux kills the child when the thread that made it ends, so that thread must be this goroutine's alone.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer func() { _ = output.Close() }()

	waited.Lock()
	err := cmd.Start()
	if err == nil {
		p.pid = cmd.Process.Pid
		waited.pids[p.pid] = true
	}
	waited.Unlock()
	if started <- err; err != nil {
		return
	}

	var copying sync.WaitGroup
	copying.Go(func() { log.copyFrom(output) })
	_ = cmd.Wait() // The status says it all.
	if cmd.ProcessState != nil {
		p.exit.status, _ = cmd.ProcessState.Sys().(syscall.WaitStatus)
	}
	_ = syscall.Kill(-p.pid, syscall.SIGKILL)
	waited.Lock()
	delete(waited.pids, p.pid)
	waited.Unlock()
	// A descendant that has left the group may hold the pipe open for ever.
	_ = output.SetReadDeadline(time.Now().Add(2 * time.Second))
	copying.Wait()
	close(p.done)
}

// depend makes the end of p the member's failure.
func (m *member) depend(p *child) {
	go func() {
		<-p.done
		m.fail(p.exit)
	}()
}

// stop asks the group to end, and kills it after a while.
func (p *child) stop(grace time.Duration) {
	for _, signals := range [][]syscall.Signal{{syscall.SIGTERM, syscall.SIGCONT}, {syscall.SIGKILL}} {
		select {
		case <-p.done:
			return
		default:
		}
		for _, s := range signals {
			_ = syscall.Kill(-p.pid, s)
		}
		select {
		case <-p.done:
		case <-time.After(grace):
		}
	}
}

// cpuTime returns the processor time that the living members of the group have used.
func (p *child) cpuTime(ctx context.Context) time.Duration {
	pids, _ := process.PidsWithContext(ctx)
	var seconds float64
	for _, pid := range pids {
		if group, _ := syscall.Getpgid(int(pid)); group != p.pid {
			continue
		}
		if times, err := (&process.Process{Pid: pid}).TimesWithContext(ctx); err == nil {
			seconds += times.User + times.System
		}
	}
	return time.Duration(seconds * float64(time.Second))
}

// reapOrphans does the duty of PID 1: to collect the processes whose parents have died. What is in the launcher's own
// group was started by a library, which waits for it.
func reapOrphans() {
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, syscall.SIGCHLD)
	for range ended {
		pids, _ := process.Pids()
		waited.Lock()
		for _, pid := range pids {
			if group, _ := syscall.Getpgid(int(pid)); !waited.pids[int(pid)] && group != syscall.Getpgrp() {
				_, _ = syscall.Wait4(int(pid), nil, syscall.WNOHANG, nil)
			}
		}
		waited.Unlock()
	}
}

// furnish makes the files and links that a command needs.
func furnish(dir string, c engine.Command) error {
	for name, content := range c.Files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			return err
		}
	}
	for name, target := range c.Links {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		_ = os.Remove(path) // One may be left from an earlier start.
		if err := os.Symlink(target, path); err != nil {
			return fmt.Errorf("linking the weights: %w", err)
		}
	}
	return nil
}

// raiseFileLimit lets children open as many files as the system allows, up to what Ray recommends. Go raises its own
// limit, but gives children the old one unless the limit is set again.
func raiseFileLimit() {
	const wanted = 65536
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) == nil {
		limit.Cur = max(limit.Cur, min(limit.Max, wanted))
		_ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)
	}
}
