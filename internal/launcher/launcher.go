// Package launcher runs beside every engine. It gets the weights, joins Ray, starts the engine, reports how it is
// doing, and drains it. Package launch describes the protocol.
package launcher

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"sync"
	"time"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
	"recua.dev/recua/internal/launch"
	"recua.dev/recua/internal/weights"
)

// Main is recua launch. With --copy-to FILE it only copies this program there, as a pod's init container.
func Main(ctx context.Context, args []string) error {
	switch {
	case len(args) == 0:
		return Run(ctx)
	case len(args) == 2 && args[0] == "--copy-to":
		return copySelf(args[1])
	}
	return errors.New("usage: recua launch [--copy-to FILE]")
}

// Run is one member of a Replica, as the environment describes it. When ctx ends it drains, stops the engine and returns.
func Run(ctx context.Context) error {
	var spec launch.Spec
	if err := json.Unmarshal([]byte(os.Getenv(launch.EnvSpec)), &spec); err != nil {
		return fmt.Errorf("%s holds no spec (%w); recua launch is started by Recua itself, so use recua serve", launch.EnvSpec, err)
	}
	if os.Getpid() == 1 {
		go reapOrphans()
	}
	return newMember(spec, os.Environ(), defaultPatience).serve(ctx)
}

// patience holds how long the launcher waits for each thing.
type patience struct {
	// silentStart is how long an engine that is not ready yet may print nothing.
	silentStart time.Duration
	// probe bounds one health check, and between is the pause between two.
	probe, between time.Duration
	// frozen is how long an engine may neither answer nor compute; stuck, how long it may compute to no effect.
	frozen, stuck time.Duration
	// quiet is how long a draining engine must have no connection; stale, how long it must be idle despite some.
	quiet, stale time.Duration
	// stop is the time between SIGTERM and SIGKILL.
	stop time.Duration
	// adapters is how long adapters may delay readiness, and resync how often they are compared with the engine's.
	adapters, resync time.Duration
}

var defaultPatience = patience{
	silentStart: 30 * time.Minute,
	probe:       5 * time.Second, between: 2 * time.Second,
	frozen: 15 * time.Second, stuck: 10 * time.Minute,
	quiet: 250 * time.Millisecond, stale: 30 * time.Second,
	stop:     10 * time.Second,
	adapters: 2 * time.Minute, resync: 10 * time.Second,
}

// member is one attempt at running one member of a Replica.
type member struct {
	spec     launch.Spec
	env      environment
	patience patience
	board    *board
	log      *engineLog

	// start gathers, step by step, what the commands are made from.
	start engine.Start
	// client talks to the engine. Only a leader with an engine has one.
	client *engineClient
	front  *front

	// life ends with the first failure of anything that the member runs.
	life context.Context
	fail context.CancelCauseFunc
	// undo is run backwards when the member stops.
	undo []func()
}

func newMember(spec launch.Spec, environ []string, p patience) *member {
	env := environment(environ)
	m := &member{spec: spec, env: env, patience: p, board: newBoard(spec.Workload), log: newEngineLog(spec.LogFile, env.get(launch.EnvEngineKey))}
	m.life, m.fail = context.WithCancelCause(context.Background())
	m.start = engine.Start{
		Spec: spec.Workload, Rank: spec.Rank, WorkDir: spec.WorkDir, Key: env.get(launch.EnvEngineKey),
		Host: cmp.Or(spec.Bind, "0.0.0.0"), Address: cmp.Or(env.get(launch.EnvAddress), loopback),
		Ports: spec.Ports, LeaderPorts: spec.LeaderPorts,
	}
	if m.leads() {
		m.start.Leader, m.start.LeaderPorts = m.start.Address, spec.Ports
	}
	return m
}

const loopback = "127.0.0.1"

func hostPort(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }

func (m *member) leads() bool { return m.spec.Rank == 0 && m.spec.Group == "" }

// runsEngine is false on a node that only lends itself to Ray.
func (m *member) runsEngine() bool {
	return m.start.Spec.Engine.Type != v1alpha1.EngineNone && (m.leads() || m.start.Spec.Ray == nil)
}

// serve answers the runtime from the first moment until stop ends, also after a failure.
func (m *member) serve(stop context.Context) error {
	listener, err := net.Listen("tcp", hostPort(m.spec.Bind, m.spec.Ports.Launcher))
	if err != nil {
		return fmt.Errorf("the launcher's port: %w", err)
	}
	server := &http.Server{Handler: m.board.handler(m.env.get(launch.EnvToken)), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	go func() { _ = server.Serve(listener) }()
	defer func() { _ = server.Close() }()
	defer m.log.close()

	if err := m.run(stop); err != nil {
		f := describeFailure(err, m.log.tail(), time.Now())
		m.log.note("%s", f.Message)
		m.board.change(func(s *launch.Status) {
			s.Phase, s.Reason, s.Message, s.Failure = v1alpha1.ReplicaFailed, f.Reason, f.Message, f
			s.Download, s.Endpoint, s.Adapters = nil, nil, nil
		})
	}
	m.fail(context.Canceled)
	for i := len(m.undo) - 1; i >= 0; i-- {
		m.undo[i]()
	}
	<-stop.Done()
	return nil
}

// run returns the failure that ended the member, or nil once it has drained.
func (m *member) run(stop context.Context) error {
	ctx, cancel := context.WithCancel(m.life)
	defer cancel()
	defer context.AfterFunc(stop, cancel)()

	var watchers sync.WaitGroup
	err := m.bringUp(ctx, &watchers)
	if err == nil {
		m.board.enter(v1alpha1.ReplicaReady, "", "")
		<-ctx.Done()
	}
	cancel()
	watchers.Wait()

	if stop.Err() == nil {
		return cmp.Or(context.Cause(m.life), err)
	}
	m.board.enter(v1alpha1.ReplicaDraining, "", "")
	if err == nil {
		m.drain()
	}
	return nil
}

// bringUp returns once the member is ready. What it adds to watchers runs until ctx ends.
func (m *member) bringUp(ctx context.Context, watchers *sync.WaitGroup) error {
	if m.spec.Version > launch.Version {
		return failf("LauncherTooOld", "this launcher speaks version %d and was given version %d; use the same release of Recua for both", launch.Version, m.spec.Version)
	}
	if err := os.MkdirAll(m.spec.WorkDir, 0o700); err != nil {
		return err
	}
	if err := m.prepare(ctx); err != nil {
		return err
	}
	adapters := m.keepAdapters(ctx, watchers)
	if err := m.findLeader(ctx); err != nil {
		return err
	}
	if m.start.Spec.Ray != nil {
		if err := m.joinRay(ctx); err != nil {
			return err
		}
	}
	if !m.runsEngine() {
		return nil
	}
	if !m.leads() {
		return m.startWorker()
	}
	return m.lead(ctx, watchers, adapters)
}

// fetch gets weights or an adapter. They stay safe from pruning until they are closed.
func (m *member) fetch(ctx context.Context, r weights.Request) (*weights.Weights, error) {
	r.CacheDir, r.ClaimsDir = m.spec.CacheDir, m.spec.ClaimsDir
	r.Getenv = func(name string) string { return cmp.Or(m.env.get(launch.EnvSourcePrefix+name), m.env.get(name)) }
	return weights.Fetch(ctx, r)
}

// pause waits for d, and reports whether ctx is still alive.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
