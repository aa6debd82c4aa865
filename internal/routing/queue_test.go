package routing

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"recua.dev/recua/api/v1alpha1"
)

// congested has one place, which the returned request holds.
func congested(t *testing.T, maxQueue int32) (*fixture, *attempt) {
	f := newFixture(t, v1alpha1.Routing{MaxConcurrency: new(int32(1)), MaxQueue: &maxQueue}, "a")
	return f, f.submit(Request{})
}

// serveAll ends each request as it is granted, and returns the callers in that order.
func (f *fixture) serveAll(running *attempt) string {
	var callers []string
	running.Release(Result{})
	for len(callers) < len(f.order) {
		a := f.order[len(callers)]
		callers = append(callers, a.Caller)
		a.Release(Result{Input: max(a.Tokens(), 1), Output: a.MaxOutput})
	}
	return strings.Join(callers, " ")
}

func TestHigherPrioritiesGoFirst(t *testing.T) {
	f, running := congested(t, 10)
	for _, priority := range []v1alpha1.Priority{v1alpha1.PrioritySheddable, v1alpha1.PriorityStandard, v1alpha1.PriorityCritical} {
		f.submit(Request{Caller: string(priority), Priority: priority})
	}
	if got := f.serveAll(running); got != "Critical Standard Sheddable" {
		t.Errorf("served %s", got)
	}
}

func TestTwoCallersGetEqualTokensWhateverTheySend(t *testing.T) {
	f, running := congested(t, 200)
	for range 50 {
		f.submit(Request{Caller: "long", MaxOutput: 400})
	}
	for range 100 {
		f.submit(Request{Caller: "short", MaxOutput: 100})
	}
	f.serveAll(running)
	tokens := map[string]int{}
	for _, a := range f.order[:100] {
		tokens[a.Caller] += a.MaxOutput
		if gap := tokens["long"] - tokens["short"]; max(gap, -gap) > 500 {
			t.Fatalf("the shares came to %v", tokens)
		}
	}
}

func TestAShortPrefillPassesALongOneButNotForEver(t *testing.T) {
	for _, callers := range []int{1, 1000} {
		f, running := congested(t, 10)
		long := f.submit(Request{Caller: "0", Prompt: prompt(text(0, 40_000))})
		passed := 0
		for ; long.waiting && passed < 1000; passed++ {
			f.pass(time.Second)
			next := f.submit(Request{Caller: strconv.Itoa((passed + 1) % callers), Prompt: prompt(text(passed+1, 400))})
			running.Release(Result{})
			running = next
		}
		if long.waiting || passed < 2 {
			t.Errorf("with %d callers %d short requests passed the long one", callers, passed)
		}
	}
}

func TestAFullQueueRefusesTheWorstClaim(t *testing.T) {
	f, _ := congested(t, 3)
	shed := f.submit(Request{Caller: "batch", Priority: v1alpha1.PrioritySheddable})
	flood := []*attempt{f.submit(Request{Caller: "flood"}), f.submit(Request{Caller: "flood"}), f.submit(Request{Caller: "flood"})}
	over, other := f.submit(Request{Caller: "flood"}), f.submit(Request{Caller: "other"})
	for name, a := range map[string]*attempt{"sheddable": shed, "overflowing": over, "flood's last": flood[2]} {
		if !errors.Is(a.err, ErrQueueFull) {
			t.Errorf("the %s request got %v", name, a.err)
		}
	}
	if !other.waiting || f.Load().Queued != 3 || f.RetryAfter() < time.Second {
		t.Errorf("the other caller got %v, with %d queued and a retry after %v", other.err, f.Load().Queued, f.RetryAfter())
	}
	if none, _ := congested(t, 0); !errors.Is(none.submit(Request{}).err, ErrQueueFull) {
		t.Error("a queue of 0 took a request")
	}
}

func TestARequestWaitsForItsWarmReplicaOnlyWhileThatPays(t *testing.T) {
	f := newFixture(t, v1alpha1.Routing{MaxConcurrency: new(int32(1))}, "a", "b")
	running := f.submit(Request{Prompt: prompt(text(1, 200_000))})
	running.FirstToken()
	short, long := f.submit(Request{Prompt: prompt(text(1, 1000))}), f.submit(Request{Prompt: prompt(text(1, 201_000))})
	short.Release(Result{})
	if short.on() == "" || !long.waiting {
		t.Fatalf("the short request went to %q and the long one to %q", short.on(), long.on())
	}
	for range 60 {
		f.pass(time.Second)
	}
	if long.on() != short.on() {
		t.Errorf("after a minute the long request is on %q", long.on())
	}
}

func TestABacklogKeepsToTheReplicasThatHoldItsPrompts(t *testing.T) {
	f := newFixture(t, v1alpha1.Routing{MaxConcurrency: new(int32(1))}, "a", "b")
	ask := func(home, question int) Request {
		return Request{Prompt: prompt(text(home, 16_000), text(1000+question, 300))}
	}
	// Each replica holds prefixes of its own, and there are too many for any to be hot.
	names := []string{"a", "b"}
	for i := range 40 {
		warm := ask(i, i)
		warm.Endpoint = names[i/20]
		f.once(warm)
	}
	running := []*attempt{f.submit(Request{Endpoint: "a"}), f.submit(Request{Endpoint: "b"})}
	var backlog []*attempt
	for i := range 40 {
		// They arrive in runs for one replica, so the head of the queue is often the other's.
		backlog = append(backlog, f.submit(ask(i/5%2*20+i/10*5+i%5, 100+i)))
	}
	for len(running) > 0 {
		f.pass(time.Second)
		f.order = nil
		running[0].Release(Result{})
		running = append(running[1:], f.order...)
	}
	cold := 0
	for i, a := range backlog {
		if a.on() != names[i/5%2] {
			cold++
		}
	}
	if cold > 2 {
		t.Errorf("%d of 40 requests left their prefix", cold)
	}
}

func TestARequestIsNeverRefusedWhileAReplicaHasRoom(t *testing.T) {
	for _, maxQueue := range []int32{0, 1, 4} {
		f := newFixture(t, v1alpha1.Routing{MaxConcurrency: new(int32(1)), MaxQueue: &maxQueue}, "a", "b")
		for i := range 2 + maxQueue {
			a := f.submit(Request{Prompt: prompt(text(1, 200_000))})
			if a.FirstToken(); a.err != nil {
				t.Errorf("with a queue of %d, request %d got %v", maxQueue, i+1, a.err)
			}
		}
	}
}

func TestPrefillsAreHeldOnlyForEnginesThatRunThemInTurn(t *testing.T) {
	for _, inTurn := range []bool{true, false} {
		f := newFixture(t, v1alpha1.Routing{}, "a")
		held := false
		for round := range 20 {
			var burst []*attempt
			for i := range 3 {
				burst = append(burst, f.submit(Request{Prompt: prompt(text(3*round+i, 20_000)), Streamed: true}))
			}
			held = burst[2].waiting
			for i, a := range burst {
				if inTurn || i == 0 {
					f.pass(500 * time.Millisecond)
				}
				a.FirstToken()
			}
			for _, a := range burst {
				a.Release(Result{Input: 5000, Output: 2})
			}
		}
		if held != inTurn {
			t.Errorf("prefills run in turn: %v, and are held: %v", inTurn, held)
		}
	}
}

func TestAHeldRequestEndsWithAReplicaAReasonOrItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, reason := NewPool(v1alpha1.RoleServe, nil), errors.New("the model failed")
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		for _, test := range []struct {
			ctx  context.Context
			end  func()
			want error
		}{
			{ctx, cancel, context.Canceled},
			{t.Context(), func() { p.FailWaiting(reason) }, reason},
			{t.Context(), func() { p.Set(Endpoint{Name: "a"}) }, nil},
		} {
			got := make(chan error)
			go func() { got <- p.Acquire(test.ctx, &Request{}, &Lease{}) }()
			synctest.Wait()
			test.end()
			if err := <-got; !errors.Is(err, test.want) || p.Load().Queued != 0 {
				t.Errorf("got %v with %d queued, want %v", err, p.Load().Queued, test.want)
			}
		}
	})
}

func TestNoSequenceOfEventsLeaksLoadOrStrandsARequest(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		f := newFixture(t, v1alpha1.Routing{MaxConcurrency: new(int32(2)), MaxQueue: new(int32(6))})
		name, number := rapid.SampledFrom([]string{"a", "b"}), rapid.IntRange(0, 30_000)
		var all []*attempt
		granted := func(do func(*attempt)) func(*rapid.T) {
			return func(rt *rapid.T) {
				if i := number.Draw(rt, "which") % (len(all) + 1); i < len(all) && all[i].active {
					do(all[i])
				}
			}
		}
		rt.Repeat(map[string]func(*rapid.T){
			"submit": func(rt *rapid.T) {
				size := number.Draw(rt, "size")
				all = append(all, f.submit(Request{Prompt: prompt(text(size%3, size)), Caller: name.Draw(rt, "caller"), Streamed: size%2 == 0}))
			},
			"set": func(rt *rapid.T) {
				f.Set(Endpoint{Name: name.Draw(rt, "name"), Instance: name.Draw(rt, "instance"), CacheTokens: 8000})
			},
			"remove":  func(rt *rapid.T) { f.Remove(name.Draw(rt, "name")) },
			"observe": func(rt *rapid.T) { f.Observe(name.Draw(rt, "name"), EngineLoad{Running: 1, KVUse: 1}) },
			"pass":    func(rt *rapid.T) { f.pass(time.Duration(number.Draw(rt, "time")) * 100 * time.Microsecond) },
			"first":   granted((*attempt).FirstToken),
			"offload": granted((*attempt).Offload),
			"fail":    granted(func(a *attempt) { a.Release(Result{Unreachable: true}) }),
			"release": granted(func(a *attempt) {
				a.Release(Result{Input: number.Draw(rt, "in"), Cached: number.Draw(rt, "cached"), Output: number.Draw(rt, "out")})
			}),
		})
		f.Set(Endpoint{Name: "last"})
		for range 2 * len(all) {
			for _, a := range all {
				a.Release(Result{})
			}
			f.pass(time.Minute)
		}
		leaked := slices.ContainsFunc(f.replicas, func(r *replica) bool { return r.own != Work{} || r.uncached != 0 })
		if load := f.Load(); load.Running != 0 || load.Queued != 0 || leaked {
			rt.Fatalf("left over: %+v", load)
		}
	})
}
