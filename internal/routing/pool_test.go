package routing

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"recua.dev/recua/api/v1alpha1"
)

// fixture is a pool on a clock that the test moves.
type fixture struct {
	*Pool
	t      testing.TB
	now    time.Duration
	timers []timer
	// order has the requests that waited, as they were granted.
	order []*attempt
}

type timer struct {
	at  time.Duration
	run func()
}

func (f *fixture) Now() time.Duration { return f.now }

func (f *fixture) AfterFunc(d time.Duration, run func()) {
	f.timers = append(f.timers, timer{f.now + d, run})
}

func (f *fixture) pass(d time.Duration) {
	f.now += d
	due := slices.DeleteFunc(slices.Clone(f.timers), func(t timer) bool { return t.at > f.now })
	f.timers = slices.DeleteFunc(f.timers, func(t timer) bool { return t.at <= f.now })
	for _, t := range due {
		t.run()
	}
}

func newFixture(t testing.TB, settings v1alpha1.Routing, names ...string) *fixture {
	f := &fixture{t: t}
	f.Pool = NewPool(v1alpha1.RoleServe, f)
	f.Configure(settings, nil)
	for _, name := range names {
		f.Set(Endpoint{Name: name})
	}
	return f
}

type attempt struct {
	Lease
	Request
	waiting bool
	err     error
}

func (a *attempt) on() string {
	if a.waiting || a.err != nil {
		return ""
	}
	return a.Lease.Endpoint().Name
}

func (f *fixture) submit(request Request) *attempt {
	a := &attempt{Request: request}
	a.waiting, a.err = f.Submit(&request, &a.Lease, func(err error) {
		if a.waiting, a.err = false, err; err == nil {
			f.order = append(f.order, a)
		}
	})
	return a
}

// once runs a request to its end.
func (f *fixture) once(request Request) *attempt {
	f.t.Helper()
	a := f.submit(request)
	if a.on() == "" {
		f.t.Fatalf("the request was not granted: %v", a.err)
	}
	a.Release(Result{})
	f.pass(10 * time.Second)
	return a
}

// text is size bytes of words that depend on the seed alone.
func text(seed, size int) []byte {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	var words []byte
	for len(words) < size {
		words = fmt.Appendf(words, "%x ", random.Uint32())
	}
	return words[:size]
}

func prompt(parts ...[]byte) *Prompt {
	p := &Prompt{}
	p.Reset("", "")
	for _, part := range parts {
		p.Add(part)
	}
	return p
}

func TestRoundRobinTakesTurnsAndLeastLoadTakesTheEmptiest(t *testing.T) {
	f := newFixture(t, v1alpha1.Routing{Policy: v1alpha1.RoutingRoundRobin}, "a", "b", "c")
	got := ""
	for range 6 {
		got += f.once(Request{Prompt: prompt(text(1, 4096))}).on()
	}
	if got != "abcabc" {
		t.Errorf("round robin went %s", got)
	}
	f.Configure(v1alpha1.Routing{Policy: v1alpha1.RoutingLeastLoad}, nil)
	f.submit(Request{Endpoint: "a"})
	f.submit(Request{Endpoint: "c"})
	for range 3 {
		if on := f.once(Request{}).on(); on != "b" {
			t.Errorf("least load chose %s", on)
		}
	}
}

func TestARequiredEndpointOrRevisionIsKeptToOrRefused(t *testing.T) {
	f := newFixture(t, v1alpha1.Routing{MaxConcurrency: new(int32(1))}, "free")
	f.Set(Endpoint{Name: "holder", Revision: "2"})
	if on := f.submit(Request{Revision: "2"}).on(); on != "holder" {
		t.Fatalf("went to %q", on)
	}
	pinned := f.submit(Request{Endpoint: "holder"})
	if other := f.submit(Request{}); !pinned.waiting || other.on() != "free" {
		t.Fatalf("the pinned request went to %q and the one behind it to %q", pinned.on(), other.on())
	}
	f.Remove("holder")
	if late := f.submit(Request{Revision: "2"}); !errors.Is(pinned.err, ErrNoEndpoint) || !errors.Is(late.err, ErrNoEndpoint) {
		t.Errorf("got %v and %v", pinned.err, late.err)
	}
}

func TestAdaptersGoToTheirHoldersAndAvoidedEndpointsComeLast(t *testing.T) {
	f := newFixture(t, v1alpha1.Routing{}, "a")
	f.Set(Endpoint{Name: "b", Adapters: []string{"sql", "law"}})
	for range 3 {
		if adapter, retry := f.once(Request{Adapter: "law"}).on(), f.once(Request{Avoid: []string{"b"}}).on(); adapter != "b" || retry != "a" {
			t.Errorf("the adapter went to %s and the retry to %s", adapter, retry)
		}
	}
	f.once(Request{Avoid: []string{"a", "b"}})
}

func TestAFailingEndpointIsEjectedForLongerEachTimeButNeverTheLast(t *testing.T) {
	f := newFixture(t, v1alpha1.Routing{}, "bad", "good")
	for i := range failuresToEject {
		if f.Load().Ejected != 0 {
			t.Fatalf("ejected after %d failures", i)
		}
		f.submit(Request{Endpoint: "bad"}).Release(Result{Failed: true})
	}
	for _, ejection := range []time.Duration{time.Second, 2 * time.Second} {
		f.pass(ejection - 1)
		if on := f.submit(Request{}).on(); on != "good" {
			t.Fatalf("an ejected endpoint was used")
		}
		f.pass(1)
		probe := f.submit(Request{})
		if probe.on() != "bad" {
			t.Fatalf("not tried again after %v", ejection)
		}
		probe.Release(Result{Unreachable: true})
	}
	f.Remove("good")
	f.once(Request{})
}

func TestACanaryGetsItsShareOrNoneWhileItIsNotThere(t *testing.T) {
	f := newFixture(t, v1alpha1.Routing{}, "old")
	f.Configure(v1alpha1.Routing{}, &v1alpha1.Canary{Revision: "2", Percent: 10})
	for _, want := range []int{0, 10} {
		counts := map[string]int{}
		for range 100 {
			counts[f.once(Request{Prompt: prompt(text(1, 4096))}).on()]++
		}
		if counts["new"] != want {
			t.Errorf("got %v, want %d on the canary", counts, want)
		}
		f.Set(Endpoint{Name: "new", Revision: "2"})
	}
}

func TestPickingAllocatesNothing(t *testing.T) {
	f, body := newFixture(t, v1alpha1.Routing{}, "a", "b", "c"), text(1, 8192)
	var p Prompt
	var lease Lease
	allocations := testing.AllocsPerRun(100, func() {
		p.Reset("", "")
		p.Add(body)
		if err := f.Acquire(t.Context(), &Request{Prompt: &p, Streamed: true}, &lease); err != nil {
			t.Fatal(err)
		}
		lease.FirstToken()
		lease.Release(Result{Input: 2000, Cached: 1900, Output: 100})
	})
	if allocations != 0 {
		t.Errorf("%v allocations a request", allocations)
	}
}
