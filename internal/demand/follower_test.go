package demand

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/internal/trust"
)

var key = Key{"team", "m"}

type fakeGateway struct {
	*httptest.Server
	name   string
	urgent chan struct{}

	mu     sync.Mutex
	models []Model
}

func newGateway(t *testing.T, name, token string, load Model) *fakeGateway {
	g := &fakeGateway{name: name, urgent: make(chan struct{}, 1)}
	g.set(load)
	g.Server = httptest.NewServer(trust.Require(token, Handler(g)))
	t.Cleanup(g.stop)
	return g
}

func (g *fakeGateway) stop() {
	_ = g.Config.Close()
	g.Close()
}

func (g *fakeGateway) set(load Model) {
	g.mu.Lock()
	defer g.mu.Unlock()
	load.Namespace, load.Name = key.Namespace, key.Name
	g.models = []Model{load}
}

func (g *fakeGateway) Demand() Report {
	g.mu.Lock()
	defer g.mu.Unlock()
	return Report{Gateway: g.name, Models: slices.Clone(g.models)}
}

func (g *fakeGateway) Urgent() <-chan struct{} { return g.urgent }

func follow(t *testing.T, opts FollowerOptions, urls ...string) *Follower {
	if opts.Token = "token"; opts.Gateways == nil {
		opts.Gateways = func(context.Context) ([]string, error) { return urls, nil }
	}
	f := NewFollower(opts)
	var wg sync.WaitGroup
	wg.Go(func() { _ = f.Start(t.Context()) })
	t.Cleanup(wg.Wait)
	return f
}

func await(t *testing.T, f *Follower, check func(Load) bool) Load {
	t.Helper()
	var load Load
	testkit.Eventually(t, func() error {
		if load = f.Load(key); !check(load) {
			return fmt.Errorf("the load is %+v", load)
		}
		return nil
	})
	return load
}

func TestLoadIsSummedOverTheGateways(t *testing.T) {
	a := newGateway(t, "a", "token", Model{Running: 2, Queued: 1, Replicas: []Replica{{Name: "r", Running: 2, KVUsage: 0.5}}})
	b := newGateway(t, "b", "token", Model{Running: 3, PreciseError: "gap", Replicas: []Replica{{Name: "r", Running: 3, KVUsage: 0.4}}})
	load := await(t, follow(t, FollowerOptions{}, a.URL, b.URL), func(l Load) bool { return l.Complete })
	if load.InFlight() != 6 || load.Replicas["r"] != (Replica{Name: "r", Running: 5, KVUsage: 0.5}) || load.PreciseError != "gap" {
		t.Errorf("the load is %+v", load)
	}
}

func TestARequestBetweenTwoReportsCountsButAnOldTotalDoesNot(t *testing.T) {
	g := newGateway(t, "a", "token", Model{Total: 7})
	changes := make(chan []Key, 8)
	f := follow(t, FollowerOptions{OnChange: func(keys []Key) { changes <- keys }}, g.URL)
	<-changes
	if at := f.Load(key).LastActive; !at.IsZero() {
		t.Errorf("requests of unknown age count as made at %v", at)
	}
	g.set(Model{Total: 8})
	if keys := <-changes; keys[0] != key || f.Load(key).LastActive.IsZero() {
		t.Errorf("the request was missed: %v, %+v", keys, f.Load(key))
	}
}

func TestAGatewayThatDoesNotReportIsMissingDataAndOneThatIsGoneIsNot(t *testing.T) {
	heard, refusing := newGateway(t, "a", "token", Model{Running: 1}), newGateway(t, "b", "another", Model{Running: 1})
	f := follow(t, FollowerOptions{}, heard.URL, refusing.URL)
	if load := await(t, f, func(l Load) bool { return l.Running == 1 }); load.Complete {
		t.Error("the load is complete although a gateway is not heard")
	}
	refusing.stop()
	await(t, f, func(l Load) bool { return l.Complete && l.Running == 1 })
}

func TestAGatewayThatStaysSilentIsLostOnlyWhileAnotherReports(t *testing.T) {
	heard, silent := newGateway(t, "a", "token", Model{Running: 1}), newGateway(t, "b", "another", Model{Running: 1})
	f := follow(t, FollowerOptions{}, heard.URL, silent.URL)
	await(t, f, func(l Load) bool { return l.Running == 1 && !l.Complete })
	f.mu.Lock()
	f.gateways[silent.URL].silentSince = time.Now().Add(-lostAfter)
	f.mu.Unlock()
	await(t, f, func(l Load) bool { return l.Running == 1 && l.Complete })

	heard.stop()
	testkit.Eventually(t, func() error {
		f.mu.RLock()
		defer f.mu.RUnlock()
		if g := f.gateways[heard.URL]; g.models != nil || !g.silentSince.IsZero() {
			return errors.New("the stopped gateway has not refused a connection yet")
		}
		return nil
	})
	if f.Load(key).Complete {
		t.Error("the load is complete although no gateway reports")
	}
}

func TestAFailureToListTheGatewaysKeepsThoseKnown(t *testing.T) {
	g := newGateway(t, "a", "token", Model{Running: 1})
	lists := make(chan []string)
	f := follow(t, FollowerOptions{Gateways: func(ctx context.Context) ([]string, error) {
		select {
		case urls := <-lists:
			if urls != nil {
				return urls, nil
			}
		case <-ctx.Done():
		}
		return nil, errors.New("the API server is away")
	}})
	lists <- []string{g.URL}
	await(t, f, func(l Load) bool { return l.Complete })
	lists <- nil
	await(t, f, func(l Load) bool { return !l.Complete && l.Running == 1 })
	lists <- []string{}
	await(t, f, func(l Load) bool { return l.Complete && l.Running == 0 })
}

func TestAStreamThatBreaksIsFollowedAgain(t *testing.T) {
	g := newGateway(t, "a", "token", Model{Running: 1})
	var once sync.Once
	garbled := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		serve := g.Config.Handler.ServeHTTP
		once.Do(func() { serve = func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("{\n")) } })
		serve(w, r)
	}))
	t.Cleanup(garbled.Close)
	await(t, follow(t, FollowerOptions{}, garbled.URL), func(l Load) bool { return l.Complete && l.Running == 1 })
}
