package access

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/gateway/meter"
)

var small = Tokens{Input: 1}

func TestCredentialsAndGrantsDecideTheStatus(t *testing.T) {
	s, clock := newService(t, Options{OwnerTokens: []string{"the-owner-token"}})
	s.policies.set(nil, groupPolicy("free", "students"))
	student, _ := s.addKey("team", "ada", "ada", "students")
	outsider, _ := s.addKey("team", "bob", "bob")
	foreign, _ := s.addKey("other", "ada", "ada", "students")
	revoked, object := s.addKey("team", "gone", "ada", "students")
	s.keys.set(object, nil)
	expired, object := NewKey("team", "old", v1alpha1.APIKeySpec{User: "ada", Groups: []string{"students"}, Expires: &metav1.Time{Time: epoch.Add(time.Hour)}})
	s.keys.set(nil, object)
	expect(t, "before its expiry", s.call(expired, qwen, small), 200)
	clock.advance(time.Hour)

	for _, c := range []struct {
		name, credential string
		model            Target
		want             int
	}{
		{"granted", student, qwen, 200},
		{"owner", "the-owner-token", qwen, 200},
		{"none", "", qwen, 401},
		{"malformed", "recua_", qwen, 401},
		{"not a key", "sk-whatever-whatever-whatever", qwen, 401},
		{"cut short", student[:len(student)-1], qwen, 401},
		{"moved to another namespace", strings.Replace(foreign, "_other_", "_team_", 1), qwen, 401},
		{"revoked", revoked, qwen, 401},
		{"expired", expired, qwen, 401},
		{"no grant", outsider, qwen, 403},
		{"another model", student, Target{Namespace: "team", Name: "big"}, 403},
		{"same user and group in another namespace", foreign, qwen, 403},
		{"a policy reaches no other namespace", student, Target{Namespace: "other", Name: "qwen"}, 403},
		{"open model", "", Target{Namespace: "team", Name: "demo", Open: true}, 200},
	} {
		expect(t, c.name, s.call(c.credential, c.model, small), c.want)
	}
}

func TestACopiedHashInAnotherNamespaceNeitherOpensNorRevokes(t *testing.T) {
	s, _ := newService(t, Options{})
	s.policies.set(nil, groupPolicy("free", "students"))
	text, key := s.addKey("team", "ada", "ada", "students")
	stolen := key.DeepCopy()
	stolen.Namespace = "other"
	s.keys.set(nil, stolen)
	if caller, _ := s.Authenticate(t.Context(), text); caller.Namespace != "team" {
		t.Errorf("the key now belongs to %q", caller.Namespace)
	}
	s.keys.set(stolen, nil)
	expect(t, "after the copy is deleted", s.call(text, qwen, small), 200)
}

func TestThePolicyOfHighestPrecedenceThenFirstNameCounts(t *testing.T) {
	s, _ := newService(t, Options{})
	key, _ := s.addKey("team", "ada", "ada", "students", "premium")
	priority := func() v1alpha1.Priority {
		ticket, denial := s.admit(key, qwen, small)
		if denial != nil {
			return "denied"
		}
		return ticket.Priority
	}
	a, b, top := groupPolicy("a", "students"), groupPolicy("b", v1alpha1.GroupAuthenticated), groupPolicy("z", "premium")
	a.Spec.Priority, b.Spec.Priority, top.Spec.Priority, top.Spec.Precedence = "Sheddable", "Standard", "Critical", 1
	for _, step := range []struct {
		before, after *v1alpha1.AccessPolicy
		want          v1alpha1.Priority
	}{{nil, b, "Standard"}, {nil, a, "Sheddable"}, {nil, top, "Critical"}, {top, groupPolicy("z", "others"), "Sheddable"}, {a, nil, "Standard"}, {b, nil, "denied"}} {
		s.policies.set(step.before, step.after)
		if got := priority(); got != step.want {
			t.Errorf("got %s, want %s", got, step.want)
		}
	}
}

func TestCacheSaltsKeepUsersApart(t *testing.T) {
	salt := func(scope v1alpha1.CacheIsolation, user string) string {
		s, _ := newService(t, Options{SaltKey: "secret"})
		policy := groupPolicy("free", "students")
		policy.Spec.IsolateCache = scope
		s.policies.set(nil, policy)
		key, _ := s.addKey("team", "key", user, "students")
		ticket, _ := s.admit(key, qwen, small)
		return ticket.CacheSalt
	}
	ada, shared := salt("User", "ada"), salt("Policy", "ada")
	if salt("", "ada") != "" || ada == "" || ada != salt("User", "ada") || ada == salt("User", "bob") || shared == "" || shared != salt("Policy", "bob") {
		t.Error("salts must be equal on all gateways within a scope, and differ across scopes")
	}
}

func TestKnownKeysWorkForAWhileWithoutTheAPIServer(t *testing.T) {
	var outage error
	s, clock := newService(t, Options{Ping: func(context.Context) error { return outage }})
	s.policies.set(nil, groupPolicy("free", "students"))
	key, _ := s.addKey("team", "ada", "ada", "students")
	outage = errors.New("connection refused")
	s.ping(t.Context())
	expect(t, "a key that may be new", s.call("recua_team_new_SECRET", qwen, small), 503)
	clock.advance(14 * time.Minute)
	s.ping(t.Context())
	expect(t, "after 14 minutes", s.call(key, qwen, small), 200)
	clock.advance(2 * time.Minute)
	expect(t, "after 16 minutes", s.call(key, qwen, small), 503)
	outage = nil
	s.ping(t.Context())
	expect(t, "when it is back", s.call(key, qwen, small), 200)
}

// BenchmarkKeyAndQuota is all that keys and metering do for one request, among 10,000 keys.
func BenchmarkKeyAndQuota(b *testing.B) {
	s, _ := newService(b, Options{Dir: b.TempDir(), Now: time.Now})
	s.policies.set(nil, groupPolicy("free", "students", v1alpha1.Limit{Tokens: 1 << 50, Requests: 1 << 50, Window: "1h"}))
	keys := make([]string, 10_000)
	for i := range keys {
		keys[i], _ = s.addKey("team", fmt.Sprint("key", i), fmt.Sprint("user", i), "students")
	}
	header := http.Header{}
	answer := []byte(`{"choices":[{"message":{"content":"` + strings.Repeat("word ", 100) + `"}}],` +
		`"usage":{"prompt_tokens":1900,"completion_tokens":100,"prompt_tokens_details":{"cached_tokens":1000}}}`)
	var body meter.Body
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		ticket, denial := s.admit(keys[i*7919%len(keys)], qwen, Tokens{Input: 2000, Output: 256})
		if denial != nil {
			b.Fatal(denial.Message)
		}
		ticket.SetHeaders(header)
		body.Reset()
		body.Feed(answer)
		used := body.Usage()
		if used.Output != 100 {
			b.Fatalf("metered %+v", used)
		}
		ticket.Settle(Tokens{Input: used.Input, Cached: used.Cached, Output: used.Output})
	}
}
