package launcher

import (
	"context"
	"crypto/rand"
	"net"
	"sync"
	"time"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
	"recua.dev/recua/internal/launch"
)

// lead starts the engine that serves requests, and returns once it answers.
func (m *member) lead(ctx context.Context, watchers *sync.WaitGroup, adapters *keeper) error {
	if err := m.arrangeTransport(); err != nil {
		return err
	}
	running, modelName, err := m.startLeader(ctx)
	if err != nil {
		return err
	}
	m.depend(running)
	endpoint := m.endpoint(ctx)
	endpoint.ModelName = modelName
	m.board.change(func(s *launch.Status) { s.Endpoint = &endpoint })
	watchers.Go(func() { m.watch(ctx, running) })

	if adapters != nil {
		// Without this wait a rollout would send requests for an adapter to a replica that lacks it.
		m.board.enter(v1alpha1.ReplicaStarting, "", "loading adapters")
		select {
		case <-adapters.attach(m.client):
		case <-time.After(m.patience.adapters):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// arrangeTransport decides who listens where, and opens the front if the engine needs one.
func (m *member) arrangeTransport() (err error) {
	fronted := engine.Fronted(m.start.Spec.Engine.Type, m.spec.TLSDir != "")
	if fronted {
		m.start.Host = loopback
		if m.front, err = m.openFront(); err != nil {
			return err
		}
	} else if m.spec.TLSDir != "" {
		if m.start.TLSDir, err = m.mirrorCertificate(); err != nil {
			return err
		}
	}
	m.client = newEngineClient(m.start)
	// Were another server on the port, its health would be taken for the engine's.
	listener, err := net.Listen("tcp", hostPort(m.start.Host, m.start.Ports.Engine))
	if err != nil {
		return failf("PortTaken", "the engine's port is taken: %v", err)
	}
	return listener.Close()
}

// startLeader starts the engine, and again without any adapter that kept it from starting.
func (m *member) startLeader(ctx context.Context) (running *child, modelName string, err error) {
	fixed := m.fetchFixedAdapters(ctx)
	for {
		m.start.Adapters = fixed.files()
		m.board.enter(v1alpha1.ReplicaStarting, "", "starting "+engine.Of(m.start.Spec.Engine.Type).Title)
		running, modelName, err = m.startAndAwait(ctx)
		if id, why, found := m.blameAdapter(ctx, err); found {
			fixed.reject(id, why)
			continue
		}
		if len(fixed) > 0 {
			m.board.change(func(s *launch.Status) { s.Adapters = fixed.statuses() })
		}
		return running, modelName, err
	}
}

func (m *member) startAndAwait(ctx context.Context) (running *child, modelName string, err error) {
	if running, modelName, err = m.startEngine(); err == nil {
		err = m.awaitHealth(ctx, running)
	}
	return running, modelName, err
}

func (m *member) startEngine() (running *child, modelName string, err error) {
	program, err := m.program()
	if err != nil {
		return nil, "", err
	}
	command := engine.CommandFor(m.start)
	if m.start.Spec.Ray != nil {
		command.UseRay(m.start)
	}
	running, err = m.spawn("engine", program, command)
	return running, command.ModelName, err
}

// startWorker starts an engine that answers no requests. Its leader is ready only once it has joined.
func (m *member) startWorker() error {
	running, _, err := m.startEngine()
	if err == nil {
		m.depend(running)
	}
	return err
}

func (m *member) awaitHealth(ctx context.Context, running *child) error {
	// A check that hangs must not hide the engine's exit.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-running.done:
			cancel(running.exit)
		case <-ctx.Done():
		}
	}()
	began := time.Now()
	for {
		err := m.client.health(ctx, m.patience.probe)
		if err == nil {
			return nil
		}
		if m.log.silence() > m.patience.silentStart {
			return failf("StartTimeout", "the engine has printed nothing for %v and is not ready: %v", m.patience.silentStart, err)
		}
		// Each pause adds to the time that a waking model takes, so it stays a small share of that.
		if !pause(ctx, min(5*time.Millisecond+time.Since(began)/50, 100*time.Millisecond)) {
			return context.Cause(ctx)
		}
	}
}

func (m *member) endpoint(ctx context.Context) v1alpha1.Endpoint {
	spec, ports, tls := m.start.Spec, m.start.Ports, m.spec.TLSDir != ""
	e := v1alpha1.Endpoint{
		Address:      hostPort(m.start.Address, m.servingPort()),
		TLS:          tls,
		Instance:     rand.Text()[:12],
		Concurrency:  int32(engine.Concurrency(spec.Workload)),
		KVEventsPort: int32(ports.KVEvents),
		KVReplayPort: int32(ports.KVReplay),
	}
	if spec.Role == v1alpha1.RolePrefill && engine.SplitOf(spec.Engine.Type, spec.Engine.Args) == engine.SplitSGLang {
		e.BootstrapPort = int32(ports.Transfer)
	}
	if spec.Engine.Type == v1alpha1.EngineLlamaCpp {
		e.Concurrency, e.CacheTokens = m.client.slots(ctx, m.patience.probe)
	} else {
		e.CacheTokens = m.load(ctx).CacheTokens
	}
	return e
}

func (m *member) servingPort() int {
	return engine.ServingPort(m.start.Spec.Engine.Type, m.start.Ports, m.spec.TLSDir != "")
}

// load returns what the engine says about its work. A custom engine that is a known one underneath says so too.
func (m *member) load(ctx context.Context) engine.Load {
	if t := m.start.Spec.Engine.Type; !engine.Of(t).Metrics && t != v1alpha1.EngineCustom {
		return engine.Load{}
	}
	return m.client.load(ctx, m.patience.probe)
}
