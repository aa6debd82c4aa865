package launcher

import (
	"context"
	"encoding/json"
	"time"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
	"recua.dev/recua/internal/launch"
)

const (
	drainPoll = 50 * time.Millisecond
	// drainLoadEvery spaces the looks at the metrics of an engine that is still at work.
	drainLoadEvery = time.Second
)

// drain returns once stopping would cut no request, when the drain timeout has passed, or when the engine has ended.
func (m *member) drain() {
	finished := m.leaderFinished
	if m.leads() {
		if m.client == nil {
			return
		}
		finished = m.engineIdle()
	}
	began := time.Now()
	for !finished(m.life) {
		// The timeout is read each time, since an update may cut a drain short.
		if limit := m.board.latest().DrainTimeout.Or(launch.DefaultDrainTimeout); time.Since(began) >= limit {
			m.log.note("stopping with requests still open, after the drain timeout of %v", limit)
			return
		}
		if !pause(m.life, drainPoll) {
			return
		}
	}
}

func (m *member) engineIdle() func(context.Context) bool {
	l := lull{patience: m.patience, lends: m.start.Spec.Role == v1alpha1.RolePrefill}
	var (
		load engine.Load
		read time.Time
	)
	return func(ctx context.Context) bool {
		open, err := connected(ctx, m.servingPort())
		open = open || err != nil
		switch {
		case m.front != nil:
			load = engine.Load{Known: true, Running: int(m.front.active.Load())}
		case l.lends && !open, (open || l.lends) && time.Since(read) >= drainLoadEvery:
			load, read = m.load(ctx), time.Now()
		}
		return l.over(time.Now(), open, load)
	}
}

// lull decides when a draining engine has nothing more to do.
//
// Gateways close their connections to a draining replica as its requests end, so connections are the sign that works
// for every engine, and the only one that covers a response on its way out. They learn of the drain a moment late,
// hence the quiet time. Metrics settle the cases in which someone else keeps an idle connection.
type lull struct {
	patience patience
	// lends is true for a prefill engine, which holds a finished request's cache until its decode peer has pulled it.
	lends bool

	// used is when the engine last had a connection or lent cache, and busy when it last may have had a request.
	used, busy time.Time
	work       float64
}

func (l *lull) over(now time.Time, connected bool, load engine.Load) bool {
	if l.used.IsZero() || connected || l.lends && load.KVUse > 0 {
		l.used = now
	}
	if l.busy.IsZero() || !load.Known || load.Running+load.Waiting > 0 || load.Work != l.work {
		l.busy, l.work = now, load.Work
	}
	return now.Sub(l.used) >= l.patience.quiet || now.Sub(l.busy) >= l.patience.stale
}

// leaderFinished reports whether a worker may go. A fixed one is part of every request that its leader runs. An elastic
// one is stopped under a ready leader only once Ray has drained it.
func (m *member) leaderFinished(ctx context.Context) bool {
	leader := newCaller("http://"+hostPort(m.start.Leader, m.spec.LeaderPorts.Launcher), m.env.get(launch.EnvToken))
	answer, err := leader.call(ctx, m.patience.probe, launch.PathStatus, nil)
	var status launch.Status
	if err != nil || json.Unmarshal(answer, &status) != nil {
		return true
	}
	needed := status.Phase == v1alpha1.ReplicaDraining || status.Phase == v1alpha1.ReplicaReady && m.spec.Group == ""
	return !needed
}
