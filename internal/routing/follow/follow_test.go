package follow

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/kvevents"
	"recua.dev/recua/internal/routing"
	"recua.dev/recua/internal/sim"
	"recua.dev/recua/internal/testkit"
)

const chatPath = "/v1/chat/completions"

// simulated is a sim engine with room for 64 blocks of 16 tokens, and Engines that do not follow it yet.
type simulated struct {
	*Engines
	t       *testing.T
	engine  Engine
	address string
	stop    func()
}

func simulate(t *testing.T, args ...string) *simulated {
	s := &simulated{Engines: &Engines{}, t: t}
	s.engine = Engine{Name: "a", ModelName: "sim", Fetch: s.fetch}
	s.engine.Events = kvevents.Source{Events: "127.0.0.1:" + testkit.FreePort(t), Replay: "127.0.0.1:" + testkit.FreePort(t)}
	s.start(args...)
	t.Cleanup(func() { s.Remove("a") })
	return s
}

func (s *simulated) start(args ...string) {
	config := fmt.Sprintf(`{"publisher":"zmq","topic":"kv@a","endpoint":"tcp://%s","replay_endpoint":"tcp://%s"}`, s.engine.Events.Events, s.engine.Events.Replay)
	ctx, cancel := context.WithCancel(s.t.Context())
	address, stopped, err := sim.Start(ctx, append([]string{"--sim-step=0", "--num-gpu-blocks-override=64", "--kv-events-config", config}, args...)...)
	s.address, s.stop = address, func() { cancel(); <-stopped }
	s.t.Cleanup(s.stop)
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *simulated) fetch(ctx context.Context, method, path string, body []byte) (int, []byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+s.address+path, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer func() { _ = response.Body.Close() }()
	reply, err := io.ReadAll(response.Body)
	return response.StatusCode, reply, err
}

// query is a chat of 10 whole blocks for each word.
func query(salt string, words ...string) Query {
	text := ""
	for _, word := range words {
		text += strings.Repeat(word, 640/len(word))
	}
	body := fmt.Appendf(nil, `{"model":"sim","max_tokens":1,"cache_salt":%q,"messages":[{"role":"user","content":%q}]}`, salt, text)
	return Query{Path: chatPath, Body: body, Salt: salt}
}

func (s *simulated) send(q Query) {
	s.t.Helper()
	if status, reply, err := s.fetch(s.t.Context(), http.MethodPost, chatPath, q.Body); status != http.StatusOK {
		s.t.Fatalf("%d %s %v", status, reply, err)
	}
}

// expect waits until the events say that so many blocks of q are cached. Each try makes an event, as only a later
// message shows that one was lost, and a subscription takes effect unannounced.
func (s *simulated) expect(q Query, blocks int) {
	s.t.Helper()
	testkit.Eventually(s.t, func() error {
		exact := s.Exact(s.t.Context(), q)
		if exact == nil {
			return errors.New("no tokens: " + s.Precision().Problem)
		}
		if cached, known := exact.Cached("a"); !known || cached != 16*blocks {
			s.nudge()
			return fmt.Errorf("%d tokens cached (known: %v; %s), want %d", cached, known, s.Precision().Problem, 16*blocks)
		}
		return nil
	})
}

var nudges atomic.Int64

func (s *simulated) nudge() {
	s.send(Query{Body: fmt.Appendf(nil, `{"max_tokens":1,"messages":[{"role":"user","content":"%048d"}]}`, nudges.Add(1))})
}

func (s *simulated) expectProblem(part string) {
	s.t.Helper()
	testkit.Eventually(s.t, func() error {
		if problem := s.Precision().Problem; !strings.Contains(problem, part) {
			return fmt.Errorf("the problem is %q", problem)
		}
		return nil
	})
}

func TestEventsOfEveryEncodingShowWhatIsStoredAndEvicted(t *testing.T) {
	for _, encoding := range []string{"array", "map", "sglang"} {
		t.Run(encoding, func(t *testing.T) {
			s := simulate(t, "--sim-kv-encoding", encoding)
			s.Set(s.engine)
			s.expect(query("", "a"), 0)
			s.send(query("", "a", "b"))
			s.send(query("tenant", "c"))
			s.expect(query("", "a", "b"), 20)
			s.expect(query("", "a", "c"), 10)
			s.expect(query("tenant", "c"), 10)
			s.expect(query("", "c"), 0)
			s.send(query("", "d", "e", "f", "g", "h", "i"))
			s.expect(query("", "a", "b"), 0)
		})
	}
}

func TestReplayFillsInWhatCameBeforeTheSubscriptionAndWhatItLost(t *testing.T) {
	for _, encoding := range []string{"array", "map"} {
		s := simulate(t, "--sim-kv-drop-every=2", "--sim-kv-encoding", encoding)
		s.send(query("", "a"))
		s.Set(s.engine)
		s.expect(query("", "a"), 10)
		s.send(query("", "a", "b"))
		s.send(query("", "a", "b", "c"))
		s.expect(query("", "a", "b", "c"), 30)
		s.expect(query("", "a", "b"), 20)
	}
}

func TestWithoutReplayAPrefixFromBeforeTheSubscriptionIsFoundThroughLaterRequests(t *testing.T) {
	s := simulate(t, "--num-gpu-blocks-override=4096")
	s.send(query("", "a"))
	s.engine.Events.Replay = ""
	s.Set(s.engine)
	s.expect(query("", "z"), 0)
	next := query("", "a", "b")
	s.expect(next, 0)
	s.send(next)
	s.expect(query("", "a", "c"), 10)
}

func TestALostEngineFallsBackAndComesBackEmpty(t *testing.T) {
	s := simulate(t)
	s.Set(s.engine)
	s.send(query("", "a"))
	s.expect(query("", "a"), 10)
	s.stop()
	s.expectProblem("KV events of replica a")
	s.start()
	s.expect(query("", "a"), 0)
	if state := s.Precision(); state.Problem != "" {
		t.Errorf("after the restart: %+v", state)
	}
}

func TestAnEngineWithoutATokenizerFallsBackAndABadRequestDoesNot(t *testing.T) {
	s := simulate(t)
	s.Set(s.engine)
	if s.Exact(t.Context(), Query{Path: chatPath, Body: []byte(`{}`)}) != nil || s.Precision().Problem != "" {
		t.Errorf("a bad request gave tokens, or the problem %q", s.Precision().Problem)
	}
	s = simulate(t, "--sim-no-tokenize")
	s.Set(s.engine)
	if s.Exact(t.Context(), query("", "a")) != nil {
		t.Error("got tokens")
	}
	s.expectProblem("/tokenize answered 404")
}

func TestARenderRouteThatIsTurnedOffIsAskedOnceAndThenTokenizeIs(t *testing.T) {
	s, renders := simulate(t), 0
	s.engine.Fetch = func(ctx context.Context, method, path string, body []byte) (int, []byte, error) {
		if strings.HasSuffix(path, "/render") {
			renders++
			return http.StatusForbidden, nil, nil
		}
		return s.fetch(ctx, method, path, body)
	}
	s.Set(s.engine)
	s.send(query("", "a"))
	s.expect(query("", "a"), 10)
	s.expect(query("", "b"), 0)
	if renders != 1 {
		t.Errorf("the render route was asked %d times", renders)
	}
}

func TestScrapingIsBoundedReachesEveryEngineAndStopsWithTheTraffic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := routing.NewPool(v1alpha1.RoleServe, nil)
		var engines Engines
		var scrapes atomic.Int64
		for i := range 500 {
			pool.Set(routing.Endpoint{Name: strconv.Itoa(i)})
			engines.Set(Engine{Pool: pool, Name: strconv.Itoa(i), Metrics: true, Fetch: func(context.Context, string, string, []byte) (int, []byte, error) {
				scrapes.Add(1)
				return http.StatusOK, []byte("vllm:kv_cache_usage_perc 0.5\n"), nil
			}})
		}
		var lease routing.Lease
		engines.Touch()
		if err := pool.Acquire(t.Context(), &routing.Request{}, &lease); err != nil {
			t.Fatal(err)
		}
		time.Sleep(8500 * time.Millisecond)
		for _, r := range pool.Load().Replicas {
			if r.KVUsage != 0.5 {
				t.Fatalf("engine %s was not read", r.Name)
			}
		}
		if n := scrapes.Load(); n != 8*scrapesEach {
			t.Errorf("%d scrapes in 8 s", n)
		}
		lease.Release(routing.Result{})
		time.Sleep(time.Minute)
		if n := scrapes.Load(); n > 11*scrapesEach || engines.scraping.Load() {
			t.Errorf("%d scrapes a minute after the last request", n)
		}
	})
}
