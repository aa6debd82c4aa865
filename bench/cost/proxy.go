package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

// environment is what all proxies of a run share.
type environment struct {
	options
	dir     string
	backend *backend
	// proxyCore is empty when nothing is pinned.
	proxyCore string
}

func newEnvironment(o options, dir string) (env *environment, err error) {
	env = &environment{options: o, dir: dir}
	if o.pin {
		if runtime.NumCPU() < 2 {
			return nil, errors.New("pinning needs two cores; use -pin=false")
		}
		env.proxyCore = strconv.Itoa(runtime.NumCPU() - 1)
		runtime.GOMAXPROCS(1)
		if out, err := exec.Command("taskset", "--all-tasks", "--cpu-list", "--pid", "0", strconv.Itoa(os.Getpid())).CombinedOutput(); err != nil {
			return nil, fmt.Errorf("taskset: %w: %s", err, out)
		}
	}
	// Children get the limit on open files that this process started with, unless it is set by hand.
	var limit syscall.Rlimit
	if err := errors.Join(syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit), syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)); err != nil {
		return nil, err
	}
	env.backend, err = startBackend()
	return env, err
}

// proxy is one running contestant.
type proxy struct {
	name, address, key string
	dir                string
	process            *exec.Cmd
}

// start runs a proxy and waits until a request gets through it.
func (env *environment) start(ctx context.Context, name string) (p *proxy, err error) {
	p = &proxy{name: name, key: "none"}
	if p.dir, err = os.MkdirTemp(env.dir, name); err != nil {
		return nil, err
	}
	if p.address, err = freeAddress(); err != nil {
		return nil, err
	}
	argv, err := env.command(p)
	if err != nil {
		return nil, err
	}
	if env.proxyCore != "" {
		argv = append([]string{"taskset", "--cpu-list", env.proxyCore}, argv...)
	}
	if err := p.spawn(argv); err != nil {
		return nil, err
	}
	if err := env.awaitReady(ctx, p); err != nil {
		p.stop()
		log, _ := os.ReadFile(filepath.Join(p.dir, "log"))
		return nil, fmt.Errorf("%w\n%s", err, log[max(len(log)-2000, 0):])
	}
	return p, nil
}

func (p *proxy) spawn(argv []string) error {
	log, err := os.Create(filepath.Join(p.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	p.process = exec.Command(argv[0], argv[1:]...)
	p.process.Stdout, p.process.Stderr = log, log
	p.process.Env = append(os.Environ(), "RECUA_HOME="+p.home(), "RECUA_CONTEXT=", "HF_HUB_OFFLINE=1")
	p.process.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return p.process.Start()
}

func (p *proxy) home() string { return filepath.Join(p.dir, "home") }

func (env *environment) awaitReady(ctx context.Context, p *proxy) error {
	if p.name == "recua" {
		if err := eventually(ctx, func() error { return env.configureRecua(ctx, p) }); err != nil {
			return err
		}
	}
	s, load := p.sender(), newWorkload(promptSizes[0])
	defer s.close()
	err := eventually(ctx, func() error { return s.chat(ctx, load) })
	time.Sleep(time.Second) // The routers answer before they have registered all their workers.
	return err
}

func eventually(ctx context.Context, try func() error) error {
	for end := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		if err := try(); err == nil || ctx.Err() != nil || time.Now().After(end) {
			return err
		}
	}
}

func freeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

func (p *proxy) sender() *sender { return newSender(p.address, p.key) }

func (p *proxy) stop() {
	_ = syscall.Kill(-p.process.Process.Pid, syscall.SIGKILL)
	_ = p.process.Wait()
}

// family is the proxy's process and its children.
func (p *proxy) family() []*process.Process {
	parent := &process.Process{Pid: int32(p.process.Process.Pid)}
	children, _ := parent.Children() // Having none is an error.
	return append(children, parent)
}

// cpu is the time that the proxy's threads have run, in the kernel too, to the nanosecond.
func (p *proxy) cpu() (total time.Duration) {
	for _, member := range p.family() {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", member.Pid))
		for _, path := range threads {
			stat, _ := os.ReadFile(path)
			ran, _, _ := strings.Cut(string(stat), " ")
			nanoseconds, _ := strconv.ParseInt(ran, 10, 64)
			total += time.Duration(nanoseconds)
		}
	}
	return total
}

// memory is the proxy's resident megabytes.
func (p *proxy) memory() (total float64) {
	for _, member := range p.family() {
		if info, err := member.MemoryInfo(); err == nil {
			total += float64(info.RSS) / 1e6
		}
	}
	return total
}
