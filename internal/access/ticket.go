package access

import (
	"fmt"
	"net/http"
	"strconv"
	"time"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/access/quota"
	"recua.dev/recua/internal/access/usage"
)

// Ticket is one admitted request. The zero Ticket counts nothing.
type Ticket struct {
	// Priority is the policy's, or empty.
	Priority v1alpha1.Priority
	// CacheSalt, when set, must replace the request's cache_salt.
	CacheSalt string

	service  *Service
	subject  usage.Subject
	admitted time.Time
	claims   []quota.Claim
	store    quota.Store
}

// SetHeaders adds the x-ratelimit headers to a response.
func (t *Ticket) SetHeaders(h http.Header) {
	if t.store != nil {
		setLimitHeaders(h, t.claims, t.admitted)
	}
}

// Settle replaces the reservation with what was used. It is called exactly once. A request that used no token, such as
// one that no engine took, costs nothing.
func (t *Ticket) Settle(used Tokens) {
	if t.service == nil {
		return
	}
	// Engines are the tenants' own programs, so their figures may be anything.
	used.Input, used.Output = min(max(used.Input, 0), maxTokens), min(max(used.Output, 0), maxTokens)
	used.Cached = min(max(used.Cached, 0), used.Input)
	now := t.service.options.Now()
	served := used != Tokens{}
	if served {
		t.service.counts.ledger.Add(now, t.subject, usage.Totals{Requests: 1, InputTokens: used.Input, CachedTokens: used.Cached, OutputTokens: used.Output})
	}
	if t.store == nil {
		return
	}
	for i := range t.claims {
		if served {
			t.claims[i].Actual = used.in(t.claims[i].Unit)
		}
	}
	t.service.counts.settle(t.store, t.claims, now)
}

// maxTokens is far above any real request, and low enough that no sum overflows.
const maxTokens = 1 << 32

func (t Tokens) in(unit quota.Unit) int64 {
	input, output := min(max(t.Input, 0), maxTokens), min(max(t.Output, 0), maxTokens)
	switch unit {
	case quota.InputTokens:
		return input
	case quota.OutputTokens:
		return output
	case quota.Requests:
		return 1
	default:
		return input + output
	}
}

var (
	tokenHeaders   = [3]string{"X-Ratelimit-Limit-Tokens", "X-Ratelimit-Remaining-Tokens", "X-Ratelimit-Reset-Tokens"}
	requestHeaders = [3]string{"X-Ratelimit-Limit-Requests", "X-Ratelimit-Remaining-Requests", "X-Ratelimit-Reset-Requests"}
)

// setLimitHeaders describes the tightest limit on tokens and the tightest on requests.
func setLimitHeaders(h http.Header, claims []quota.Claim, now time.Time) {
	var tokens, requests *quota.Claim
	for i := range claims {
		tightest := &tokens
		if claims[i].Unit == quota.Requests {
			tightest = &requests
		}
		if *tightest == nil || claims[i].Left() < (*tightest).Left() {
			*tightest = &claims[i]
		}
	}
	set := func(names [3]string, c *quota.Claim) {
		if c == nil {
			return
		}
		values := []string{strconv.FormatInt(c.Limit, 10), strconv.FormatInt(c.Left(), 10), untilReset(c, now).String()}
		for i, name := range names {
			h[name] = values[i : i+1 : i+1]
		}
	}
	set(tokenHeaders, tokens)
	set(requestHeaders, requests)
}

// untilReset rounds up to seconds, so that a client that waits this long is not refused again.
func untilReset(c *quota.Claim, now time.Time) time.Duration {
	return time.Duration((c.State.Ends-now.UnixMilli()+999)/1000) * time.Second
}

func retryAfter(d time.Duration) http.Header {
	return http.Header{"Retry-After": {strconv.Itoa(max(1, int(d.Seconds())))}}
}

// overQuota names the exhausted limit that takes the longest to clear.
func overQuota(claims []quota.Claim, now time.Time) *Denial {
	var worst *quota.Claim
	var wait time.Duration
	for i := range claims {
		c := &claims[i]
		if c.Left() > 0 {
			continue
		}
		clears := untilReset(c, now)
		if c.State.Used < c.Limit && c.Unit != quota.Requests {
			// Only reservations are in the way, and requests mostly use less than they reserve.
			clears = time.Second
		}
		if worst == nil || clears > wait {
			worst, wait = c, clears
		}
	}
	denial := &Denial{Status: http.StatusTooManyRequests, Code: "rate_limit_exceeded", Header: retryAfter(wait),
		Message: fmt.Sprintf("The limit of %d %s in %s, set by the policy %q, is used up or reserved by running requests. Try again in %s.",
			worst.Limit, worst.Unit, shortDuration(worst.Window), worst.Policy, wait)}
	setLimitHeaders(denial.Header, claims, now)
	return denial
}
