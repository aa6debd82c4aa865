package access

import (
	"context"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/access/usage"
)

type clock struct{ offset atomic.Int64 }

var epoch = time.Now().Truncate(time.Second)

func (c *clock) now() time.Time          { return epoch.Add(time.Duration(c.offset.Load())) }
func (c *clock) advance(d time.Duration) { c.offset.Add(int64(d)) }

var (
	qwen       = Target{Namespace: "team", Name: "qwen"}
	everything = usage.Query{To: "9999"}
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newService(t testing.TB, o Options) (*Service, *clock) {
	t.Helper()
	c := &clock{}
	if o.Required = true; o.Now == nil {
		o.Now = c.now
	}
	s, err := New(o)
	check(t, err)
	t.Cleanup(func() { _ = s.Close(context.Background()) })
	return s, c
}

func (s *Service) addKey(namespace, name, user string, groups ...string) (string, *v1alpha1.APIKey) {
	text, key := NewKey(namespace, name, v1alpha1.APIKeySpec{User: user, Groups: groups})
	s.keys.set(nil, key)
	return text, key
}

func groupPolicy(name, group string, limits ...v1alpha1.Limit) *v1alpha1.AccessPolicy {
	return &v1alpha1.AccessPolicy{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name},
		Spec:       v1alpha1.AccessPolicySpec{Subjects: v1alpha1.Subjects{Groups: []string{group}}, Models: []string{"qwen"}, Limits: limits},
	}
}

// admit is what a gateway does with a request.
func (s *Service) admit(credential string, model Target, estimate Tokens) (*Ticket, *Denial) {
	caller, denial := s.Authenticate(context.Background(), credential)
	if denial != nil {
		return nil, denial
	}
	return s.Admit(context.Background(), caller, model, estimate)
}

// call makes a whole request, and returns its status.
func (s *Service) call(credential string, model Target, used Tokens) int {
	ticket, denial := s.admit(credential, model, used)
	if denial != nil {
		return denial.Status
	}
	ticket.Settle(used)
	return 200
}

func (s *Service) serve(credential, method, path, body string) *httptest.ResponseRecorder {
	request, response := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer "+credential)
	s.Handler().ServeHTTP(response, request)
	return response
}

func expect(t testing.TB, what string, got, want int) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %d, want %d", what, got, want)
	}
}
