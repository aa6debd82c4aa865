package access

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/access/usage"
	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/internal/trust"
)

// onEachStore runs a test with counters on disk and in a real Valkey. ada has two keys, and bob one.
func onEachStore(t *testing.T, limits []v1alpha1.Limit, test func(t *testing.T, s *Service, clock *clock, ada, ada2, bob string)) {
	for _, store := range []string{"disk", "valkey"} {
		t.Run(store, func(t *testing.T) {
			o := Options{Dir: t.TempDir()}
			if store == "valkey" {
				o.ValkeyURL, o.Outage = testkit.StartValkey(t, "127.0.0.1").URL, OutageDeny
			}
			s, clock := newService(t, o)
			s.policies.set(nil, groupPolicy("free", "students", limits...))
			ada, _ := s.addKey("team", "one", "ada", "students")
			ada2, _ := s.addKey("team", "two", "ada", "students")
			bob, _ := s.addKey("team", "three", "bob", "students")
			test(t, s, clock, ada, ada2, bob)
		})
	}
}

func TestAQuotaRefusesWithTheTimeToWaitAndThenClears(t *testing.T) {
	onEachStore(t, []v1alpha1.Limit{{Tokens: 100, Requests: 50, Window: "1h"}}, func(t *testing.T, s *Service, clock *clock, ada, ada2, bob string) {
		expect(t, "first", s.call(ada, qwen, Tokens{Input: 40, Output: 20}), 200)
		clock.advance(10 * time.Minute)
		expect(t, "the one that crosses the limit", s.call(ada2, qwen, Tokens{Input: 40, Output: 20}), 200)
		_, denial := s.admit(ada, qwen, small)
		if denial == nil {
			t.Fatal("admitted over the limit")
		}
		want := http.Header{"Retry-After": {"3000"},
			"X-Ratelimit-Limit-Tokens": {"100"}, "X-Ratelimit-Remaining-Tokens": {"0"}, "X-Ratelimit-Reset-Tokens": {"50m0s"},
			"X-Ratelimit-Limit-Requests": {"50"}, "X-Ratelimit-Remaining-Requests": {"48"}, "X-Ratelimit-Reset-Requests": {"50m0s"}}
		if diff := cmp.Diff(want, denial.Header); diff != "" || denial.Status != http.StatusTooManyRequests {
			t.Errorf("status %d, headers: %s", denial.Status, diff)
		}
		expect(t, "another user", s.call(bob, qwen, small), 200)
		caller, _ := s.Authenticate(t.Context(), ada)
		if quotas, _ := s.Quotas(t.Context(), caller, "team"); len(quotas) != 2 || quotas[1].Used != 120 || quotas[1].Window != "1h" {
			t.Errorf("ada sees %+v", quotas)
		}
		if quotas, _ := s.Quotas(t.Context(), owner, "team"); len(quotas) != 4 {
			t.Errorf("the owner sees %+v", quotas)
		}
		clock.advance(50 * time.Minute)
		expect(t, "in the next window", s.call(ada, qwen, small), 200)
	})
}

func TestEveryLimitOfAPolicyAppliesInItsScope(t *testing.T) {
	limits := []v1alpha1.Limit{{Requests: 1, Window: "1m", Per: v1alpha1.PerKey}, {OutputTokens: 30, Window: "24h", Per: v1alpha1.PerPolicy}}
	onEachStore(t, limits, func(t *testing.T, s *Service, clock *clock, ada, ada2, bob string) {
		used := Tokens{Input: 1000, Output: 10}
		expect(t, "first", s.call(ada, qwen, used), 200)
		expect(t, "same key", s.call(ada, qwen, used), 429)
		expect(t, "same user, other key", s.call(ada2, qwen, used), 200)
		expect(t, "a refusal cost the others nothing", s.call(bob, qwen, used), 200)
		clock.advance(time.Minute)
		expect(t, "the policy's total", s.call(bob, qwen, used), 429)
	})
}

func TestReservationsStopParallelRequestsAndAreGivenBack(t *testing.T) {
	onEachStore(t, []v1alpha1.Limit{{Tokens: 1000, Window: "1h"}}, func(t *testing.T, s *Service, _ *clock, ada, _, _ string) {
		tickets := make(chan *Ticket, 100)
		var wg sync.WaitGroup
		for range cap(tickets) {
			wg.Go(func() {
				if ticket, denial := s.admit(ada, qwen, Tokens{Input: 50, Output: 50}); denial == nil {
					tickets <- ticket
				} else if denial.Header.Get("Retry-After") != "1" {
					t.Errorf("refused with %+v", denial)
				}
			})
		}
		wg.Wait()
		close(tickets)
		expect(t, "admitted", len(tickets), 10)
		(<-tickets).Settle(Tokens{})
		for ticket := range tickets {
			ticket.Settle(Tokens{Input: 50, Output: 1})
		}
		quotas, _ := s.Quotas(t.Context(), owner, "team")
		expect(t, "used", int(quotas[0].Used), 9*51)
	})
}

func TestAStreamThatOutlastsItsWindowIsChargedToTheNext(t *testing.T) {
	onEachStore(t, []v1alpha1.Limit{{Tokens: 100, Window: "1m"}}, func(t *testing.T, s *Service, clock *clock, ada, _, _ string) {
		ticket, _ := s.admit(ada, qwen, Tokens{Output: 90})
		clock.advance(2 * time.Minute)
		check(t, s.counts.flush(t.Context(), clock.now()))
		ticket.Settle(Tokens{Output: 150})
		expect(t, "afterwards", s.call(ada, qwen, small), 429)
	})
}

func TestUsageIsKeptByDayAndShownOnlyToItsKey(t *testing.T) {
	onEachStore(t, nil, func(t *testing.T, s *Service, clock *clock, ada, _, bob string) {
		clock.advance(-24 * time.Hour)
		s.call(ada, qwen, Tokens{Input: 5, Cached: 9, Output: -3})
		clock.advance(24 * time.Hour)
		s.call(ada, qwen, Tokens{Input: 10, Cached: 4, Output: 2})
		check(t, s.counts.flush(t.Context(), clock.now()))
		s.call(ada, qwen, Tokens{Input: 10, Output: 2})
		s.call(bob, qwen, small)

		caller, _ := s.Authenticate(t.Context(), ada)
		got, _ := s.Usage(t.Context(), caller, everything)
		subject := func(at time.Time) usage.Subject {
			return usage.Subject{Day: usage.Day(at), Namespace: "team", Model: "qwen", User: "ada", Key: "one"}
		}
		if diff := cmp.Diff([]usage.Record{
			{Subject: subject(epoch.Add(-24 * time.Hour)), Totals: usage.Totals{Requests: 1, InputTokens: 5, CachedTokens: 5}},
			{Subject: subject(epoch), Totals: usage.Totals{Requests: 2, InputTokens: 20, CachedTokens: 4, OutputTokens: 4}},
		}, got); diff != "" {
			t.Error(diff)
		}
		today, _ := s.Usage(t.Context(), owner, usage.Query{Namespace: "team", From: usage.Day(epoch), To: usage.Day(epoch)})
		expect(t, "the owner's records of today", len(today), 2)
	})
}

func requests(t *testing.T, s *Service) (total int) {
	t.Helper()
	records, denial := s.Usage(t.Context(), owner, everything)
	if denial != nil {
		t.Fatal(denial.Message)
	}
	for _, r := range records {
		total += int(r.Requests)
	}
	return total
}

// gateways returns services that know one key, whose user has three requests an hour.
func gateways(t *testing.T, options ...Options) (services []*Service, key string) {
	key, object := NewKey("team", "ada", v1alpha1.APIKeySpec{User: "ada", Groups: []string{"students"}})
	for _, o := range options {
		s, _ := newService(t, o)
		s.keys.set(nil, object)
		s.policies.set(nil, groupPolicy("free", "students", v1alpha1.Limit{Requests: 3, Window: "1h"}))
		services = append(services, s)
	}
	return services, key
}

func TestCountersAndUsageSurviveARestart(t *testing.T) {
	o := Options{Dir: t.TempDir()}
	first, key := gateways(t, o)
	first[0].call(key, qwen, small)
	first[0].call(key, qwen, small)
	check(t, first[0].Close(t.Context()))
	second, key := gateways(t, o)
	expect(t, "third", second[0].call(key, qwen, small), 200)
	expect(t, "fourth", second[0].call(key, qwen, small), 429)
	expect(t, "recorded", requests(t, second[0]), 3)
}

func TestTwoGatewaysShareAQuotaThroughValkey(t *testing.T) {
	o := Options{ValkeyURL: testkit.StartValkey(t, "127.0.0.1").URL, Outage: OutageDeny}
	both, key := gateways(t, o, o)
	for i, want := range []int{200, 200, 200, 429, 429} {
		expect(t, "in turn", both[i%2].call(key, qwen, small), want)
	}
	check(t, both[1].counts.flush(t.Context(), epoch))
	expect(t, "recorded", requests(t, both[0]), 3)
}

func TestAValkeyOutageFollowsTheSettingAndLosesNoUsage(t *testing.T) {
	server := testkit.StartValkey(t, "127.0.0.1")
	server.Kill()
	all, key := gateways(t, Options{ValkeyURL: server.URL}, Options{ValkeyURL: server.URL, Outage: OutageAllow}, Options{ValkeyURL: server.URL, Outage: OutageDeny})
	for i, want := range [][]int{{200, 200, 200, 429}, {200, 200, 200, 200}, {503}} {
		for _, status := range want {
			expect(t, string(all[i].options.Outage), all[i].call(key, qwen, small), status)
		}
	}
	if all[0].counts.flush(t.Context(), epoch) == nil {
		t.Error("flushed to a server that is down")
	}
	server.Start(t)
	testkit.Eventually(t, func() error {
		if all[2].call(key, qwen, small) != http.StatusOK {
			return errors.New("still refused")
		}
		return nil
	})
	for _, s := range all {
		testkit.Eventually(t, func() error { return s.counts.flush(t.Context(), epoch) })
	}
	expect(t, "recorded", requests(t, all[2]), 3+4+1)
}

func TestWithoutValkeyUsageIsSummedOverPeersAndHandedOver(t *testing.T) {
	var urls atomic.Pointer[[]string]
	o := Options{PeerToken: "peer", Gateways: func(context.Context) ([]string, error) { return *urls.Load(), nil }}
	both, key := gateways(t, o, o)
	var listed []string
	for _, s := range both {
		server := httptest.NewServer(trust.Require("peer", s.PeerHandler()))
		defer server.Close()
		listed = append(listed, server.URL)
		s.call(key, qwen, small)
	}
	urls.Store(&listed)
	expect(t, "summed", requests(t, both[0]), 2)
	check(t, both[0].Close(t.Context()))
	expect(t, "while the first is leaving", requests(t, both[1]), 2)
	urls.Store(&[]string{listed[1]})
	expect(t, "after the first has left", requests(t, both[1]), 2)
}
