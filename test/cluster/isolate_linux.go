package cluster

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// Isolate runs this program again in private network, mount and PID namespaces, and exits with its code. It returns in
// that inner run, or at once where namespaces cannot be had. Whatever the inner run starts ends with it, and has no
// network but loopback.
func Isolate() {
	switch os.Getenv(envStage) {
	case stageInside:
	case stageInit:
		os.Exit(runInit())
	default:
		if os.Getenv(EnvKubeconfig) == "" {
			runInNamespaces()
		}
	}
}

func runInNamespaces() {
	// The death signal is tied to the thread that starts the child.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	scratch, err := os.MkdirTemp("", "recua-")
	if err != nil {
		return
	}
	cmd := again(stageInit)
	cmd.Env = append(cmd.Env, envScratch+"="+scratch)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC,
		Pdeathsig:  unix.SIGKILL,
	}
	if cmd.Start() != nil {
		_ = os.Remove(scratch)
		return
	}
	forwardSignals(cmd.Process)
	_ = cmd.Wait()
	// Only out here are the cluster's mounts and processes gone.
	_ = os.RemoveAll(scratch)
	os.Exit(cmd.ProcessState.ExitCode())
}

// runInit is process 1 of the namespaces. It reaps orphans, which would otherwise look alive to tests.
func runInit() int {
	cmd := again(stageInside)
	err := errors.Join(
		unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""),
		unix.Mount("proc", "/proc", "proc", 0, ""),
		raiseLoopback(),
	)
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "entering private namespaces:", err)
		return 1
	}
	forwardSignals(cmd.Process)
	for {
		var status unix.WaitStatus
		if pid, _ := unix.Wait4(-1, &status, 0, nil); pid == cmd.Process.Pid {
			return status.ExitStatus()
		}
	}
}

func again(stage string) *exec.Cmd {
	self, _ := os.Executable()
	cmd := exec.Command(self, os.Args[1:]...)
	cmd.Env = append(os.Environ(), envStage+"="+stage)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return cmd
}

func forwardSignals(to *os.Process) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGINT, unix.SIGTERM, unix.SIGQUIT)
	go func() {
		for received := range signals {
			_ = to.Signal(received)
		}
	}()
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}
