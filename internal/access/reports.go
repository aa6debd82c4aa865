package access

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/access/quota"
	"recua.dev/recua/internal/access/usage"
)

// Quota is where one counter stands against its limit.
type Quota struct {
	Namespace string `json:"namespace"`
	Policy    string `json:"policy"`
	// Subject is "user:NAME", "key:NAME", or empty for all the policy's subjects together.
	Subject string     `json:"subject,omitempty"`
	Unit    quota.Unit `json:"unit"`
	Window  string     `json:"window"`
	Limit   int64      `json:"limit"`
	// Used includes what running requests have reserved.
	Used int64 `json:"used"`
	// Resets is zero while no window is open.
	Resets time.Time `json:"resets,omitzero"`
}

// oversees reports whether the caller may see everybody's use of a namespace, or of all when it is empty.
func (s *Service) oversees(ctx context.Context, caller *Caller, namespace string) (bool, *Denial) {
	if caller.Owner {
		return true, nil
	}
	return s.tokens.may(ctx, caller, namespace, "accesspolicies", "", "list")
}

func unavailable(what string, err error) *Denial {
	return &Denial{Status: http.StatusServiceUnavailable, Code: "store_unavailable", Header: retryAfter(5 * time.Second), Message: what + ": " + err.Error()}
}

// Usage returns the records that the caller may see, summed over all gateways.
func (s *Service) Usage(ctx context.Context, caller *Caller, q usage.Query) ([]usage.Record, *Denial) {
	all, denial := s.oversees(ctx, caller, q.Namespace)
	if denial != nil {
		return nil, denial
	}
	records, err := s.counts.ledger.Read(ctx, q)
	if err != nil {
		return nil, unavailable("Usage cannot be read", err)
	}
	return usage.Merge(slices.DeleteFunc(records, func(r usage.Record) bool {
		own := r.User == caller.User && (caller.Namespace == "" || r.Namespace == caller.Namespace && r.Key == caller.Key)
		return !all && !own
	})), nil
}

// Quotas returns the caller's limits in a namespace; for one who oversees it, everybody's open windows.
func (s *Service) Quotas(ctx context.Context, caller *Caller, namespace string) ([]Quota, *Denial) {
	all, denial := s.oversees(ctx, caller, namespace)
	if denial != nil {
		return nil, denial
	}
	readings, err := s.counts.quotas(ctx, namespace, s.options.Now())
	if err != nil {
		return nil, unavailable("Quotas cannot be read", err)
	}
	limits := map[quota.Counter]int64{}
	s.policies.each(caller, namespace, func(p *policy) {
		for _, c := range p.claims(caller, Tokens{}) {
			limits[c.Counter] = c.Limit
		}
	})
	states := map[quota.Counter]quota.State{}
	for _, r := range readings {
		states[r.Counter] = r.State
		if amount := s.policies.named(namespace, r.Policy).limitOn(r.Counter); all && amount > 0 {
			limits[r.Counter] = amount
		}
	}
	quotas := []Quota{}
	for c, amount := range limits {
		q := Quota{Namespace: namespace, Policy: c.Policy, Subject: c.Subject, Unit: c.Unit, Window: shortDuration(c.Window), Limit: amount}
		if state, open := states[c]; open {
			q.Used, q.Resets = state.Used+state.Reserved, time.UnixMilli(state.Ends).UTC()
		}
		quotas = append(quotas, q)
	}
	slices.SortFunc(quotas, func(a, b Quota) int {
		return cmp.Or(cmp.Compare(a.Policy, b.Policy), cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Unit, b.Unit), cmp.Compare(a.Window, b.Window))
	})
	return quotas, nil
}

// limitOn returns the lowest limit that the policy, which may be nil, sets on a counter, or 0.
func (p *policy) limitOn(c quota.Counter) int64 {
	if p == nil {
		return 0
	}
	applies := map[v1alpha1.Scope]bool{
		v1alpha1.PerPolicy: c.Subject == "",
		v1alpha1.PerUser:   strings.HasPrefix(c.Subject, "user:"),
		v1alpha1.PerKey:    strings.HasPrefix(c.Subject, "key:"),
	}
	var lowest int64
	for _, l := range p.limits {
		if l.counter.Unit == c.Unit && l.counter.Window == c.Window && applies[l.per] && (lowest == 0 || l.amount < lowest) {
			lowest = l.amount
		}
	}
	return lowest
}

// shortDuration writes 1h for 1h0m0s.
func shortDuration(d time.Duration) string {
	text := strings.Replace(d.String(), "m0s", "m", 1)
	return strings.Replace(text, "h0m", "h", 1)
}
