package chaos

import (
	"fmt"
	"io"
	"net"
	"net/url"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/test/rig"
)

// fault returns from inject once it has taken effect and its cause is gone.
type fault struct {
	name    string
	excuses harm
	inject  func(*testing.T)
}

// faults are those that both runtimes have.
func (r *run) faults() []fault {
	return []fault{
		{"kill-engine", broken, func(t *testing.T) { r.ends(t, func(v victim) { signal(t, v.engine, syscall.SIGKILL) }) }},
		{"kill-launcher", broken, func(t *testing.T) { r.ends(t, func(v victim) { signal(t, v.launcher, syscall.SIGKILL) }) }},
		{"pause-engine", 0, func(t *testing.T) { pause(t, r.victim(t, false).engine) }},
		{"pause-launcher", 0, func(t *testing.T) { pause(t, r.victim(t, false).launcher) }},
		{"freeze-engine", broken, func(t *testing.T) {
			v := r.victim(t, true)
			signal(t, v.engine, syscall.SIGSTOP)
			r.awaitRestart(t, v)
		}},
		{"freeze-launcher", broken, func(t *testing.T) { r.ends(t, func(v victim) { signal(t, v.launcher, syscall.SIGSTOP) }) }},
		{"evict", 0, func(t *testing.T) { r.ends(t, func(v victim) { signal(t, v.launcher, syscall.SIGTERM) }) }},
		{"roll", 0, func(t *testing.T) { r.Recua(t, "restart", pick(r, models)) }},
		{"cut-download", 0, r.cutDownload},
		{"slow-clients", 0, r.slowClients},
	}
}

func pick[T any](r *run, from []T) T { return from[r.random.IntN(len(from))] }

// victim is one member, with its processes.
type victim struct {
	replica          v1alpha1.Replica
	launcher, engine int32
}

func (r *run) victim(t *testing.T, leader bool) victim {
	t.Helper()
	v := victim{replica: pick(r, r.Replicas(t, pick(r, models)))}
	member := pick(r, v.replica.Status.Members)
	if leader {
		member = v.replica.Status.Members[0]
	}
	v.launcher = r.platform.launcher(t, v.replica.Name, member)
	v.engine = only(t, "the engine", func(p *process.Process) bool { parent, _ := p.Ppid(); return parent == v.launcher })
	t.Logf("the victim is node %s of %s", member.Name, v.replica.Name)
	return v
}

// ends harms any member, and waits for its replica to be restarted.
func (r *run) ends(t *testing.T, harm func(victim)) {
	v := r.victim(t, false)
	harm(v)
	r.awaitRestart(t, v)
}

func (r *run) awaitRestart(t *testing.T, v victim) {
	t.Helper()
	testkit.Eventually(t, func() error {
		for _, replica := range r.Replicas(t, v.replica.Spec.Model) {
			if restarts := replica.Status.Restarts - v.replica.Status.Restarts; replica.UID != v.replica.UID {
				continue
			} else if restarts > 1 {
				t.Fatalf("one fault restarted %s %d times: %s", replica.Name, restarts, replica.Status.Message)
			} else if restarts == 1 && rig.Ready(replica.Status) {
				return nil
			}
		}
		return fmt.Errorf("%s has not been restarted", v.replica.Name)
	})
}

// processes lists those that match. The PID namespace is private, so all of them descend from this test.
func processes(t *testing.T, match func(*process.Process) bool) (pids []int32) {
	t.Helper()
	all, err := process.Processes()
	rig.Check(t, err)
	for _, p := range all {
		if match(p) {
			pids = append(pids, p.Pid)
		}
	}
	return pids
}

func only(t *testing.T, what string, match func(*process.Process) bool) int32 {
	t.Helper()
	pids := processes(t, match)
	if len(pids) != 1 {
		t.Fatalf("the processes %v match %s", pids, what)
	}
	return pids[0]
}

func signal(t *testing.T, pid int32, signal syscall.Signal) {
	t.Helper()
	rig.Check(t, syscall.Kill(int(pid), signal))
}

func pause(t *testing.T, pid int32) {
	t.Helper()
	signal(t, pid, syscall.SIGSTOP)
	time.Sleep(outage)
	signal(t, pid, syscall.SIGCONT)
}

// slowClients adds callers that send their headers or their body a byte at a time, or never read their stream.
func (r *run) slowClients(t *testing.T) {
	gateway, err := url.Parse(r.URL)
	rig.Check(t, err)
	if gateway.Port() == "" {
		gateway.Host += ":80"
	}
	body := rig.ChatBody(pick(r, models), 2000, true)
	head := fmt.Sprintf("POST /v1/chat/completions HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n",
		gateway.Host, r.Key, len(body))
	request := head + body
	var clients sync.WaitGroup
	for i := range 30 {
		conn, err := net.DialTimeout("tcp", gateway.Host, testkit.Patience)
		rig.Check(t, err)
		atOnce := []int{0, len(head), len(request)}[i%3]
		clients.Go(func() {
			defer func() { _ = conn.Close() }()
			_, _ = io.WriteString(conn, request[:atOnce])
			for sent := range 10 {
				time.Sleep(outage / 10)
				_, _ = io.WriteString(conn, request[min(atOnce+sent, len(request)):min(atOnce+sent+1, len(request))])
			}
		})
	}
	clients.Wait()
}
