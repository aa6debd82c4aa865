package launcher

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
	"recua.dev/recua/internal/launch"
)

// finishesAStream stops the members, in order, during a stream that lasts many quiet times. sim cuts its streams when
// it gets SIGTERM or loses a worker.
func finishesAStream(t *testing.T, e *v1alpha1.Endpoint, members ...*subject) {
	t.Helper()
	response := open(t, http.MethodPost, chatURL(e), testKey, chatBody("m", `"stream":true,"max_tokens":300`))
	defer func() { _ = response.Body.Close() }()
	for _, s := range members {
		s.stop()
	}
	if stream, err := io.ReadAll(response.Body); err != nil || !strings.Contains(string(stream), "data: [DONE]") {
		t.Errorf("the stream was cut after %d bytes: %v", len(stream), err)
	}
	for _, s := range members {
		s.awaitStop()
	}
}

func TestADrainLetsAStreamFinish(t *testing.T) {
	t.Parallel()
	s := describe(t, `engine: {type: sim}`).start()
	finishesAStream(t, s.ready(), s)
}

func TestAWorkerOutlastsItsLeadersDrain(t *testing.T) {
	t.Parallel()
	const group = `engine: {type: sim}, nodes: 2`
	leader := describe(t, group).start()
	leader.await(func(s launch.Status) bool { return strings.HasPrefix(s.Message, "starting") })
	worker := leader.worker(group, 1).start()
	e := leader.ready()
	if worker.ready() != nil {
		t.Error("a worker has an endpoint")
	}
	finishesAStream(t, e, worker, leader)
}

// holdOpen stops a member while it has an idle connection.
func holdOpen(t *testing.T, s *subject) {
	t.Helper()
	conn, err := net.Dial("tcp", s.ready().Address)
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	s.stop()
}

func TestAnIdleConnectionHoldsADrainUntilTheTimeout(t *testing.T) {
	t.Parallel()
	s := describe(t, `engine: {type: sim}, drainTimeout: 1h`)
	s.patience.quiet, s.patience.stale = time.Millisecond, time.Hour
	holdOpen(t, s.start())
	s.awaitPhase(v1alpha1.ReplicaDraining)
	s.update(launch.Update{Generation: 2, DrainTimeout: v1alpha1.NewDuration(300 * time.Millisecond)})
	s.awaitStop()
	if !strings.Contains(s.log(), "after the drain timeout of 300ms") {
		t.Error("the drain did not last until its timeout")
	}
}

func TestMetricsEndADrainThatOnlyAnIdleConnectionHolds(t *testing.T) {
	t.Parallel()
	s := describe(t, `engine: {type: sim, args: [--sim-idle-close, 1h]}, drainTimeout: 1h`)
	s.patience.stale = 100 * time.Millisecond
	holdOpen(t, s.start())
	s.awaitStop()
}

func TestWhenADrainIsOver(t *testing.T) {
	t.Parallel()
	idle, lent := engine.Load{Known: true}, engine.Load{Known: true, KVUse: 0.1}
	for name, c := range map[string]struct {
		connected, lends bool
		load             engine.Load
		after            time.Duration
		want             bool
	}{
		"not before gateways have heard":  {false, false, idle, 100 * time.Millisecond, false},
		"soon without connections":        {false, false, engine.Load{}, time.Second, true},
		"not while a request runs":        {true, false, engine.Load{Known: true, Running: 1}, time.Hour, false},
		"not while it may run":            {true, false, engine.Load{}, time.Hour, false},
		"not at once though metrics idle": {true, false, idle, 10 * time.Second, false},
		"when metrics stay idle":          {true, false, idle, time.Minute, true},
		"not while cache is lent":         {false, true, lent, 10 * time.Second, false},
		"when nobody pulls lent cache":    {false, true, lent, time.Minute, true},
	} {
		l, now := lull{patience: defaultPatience, lends: c.lends}, time.Now()
		if l.over(now, c.connected, c.load) || l.over(now.Add(c.after), c.connected, c.load) != c.want {
			t.Errorf("%s: want %v", name, c.want)
		}
	}
}
