package plan

import (
	"fmt"
	"math"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"recua.dev/recua/api/v1alpha1"
)

const (
	defaultConcurrency        = 16
	defaultPrefillConcurrency = 4
	defaultIdleAfter          = 5 * time.Minute
	defaultScaleDownAfter     = 5 * time.Minute
	// tolerance is how far demand may exceed the target before a replica is added.
	tolerance = 1.1
	// targetKVUsage is the share of each engine's KV cache to aim at. Near 1 an engine preempts running requests.
	targetKVUsage = 0.8
)

// Bounds are a role's autoscaling settings with the defaults filled in.
type Bounds struct {
	Min, Max, Target          int
	IdleAfter, ScaleDownAfter time.Duration
}

// BoundsOf applies the defaults.
func BoundsOf(a *v1alpha1.Autoscaling, role v1alpha1.Role) Bounds {
	b := Bounds{Min: int(ptr.Deref(a.Min, 1)), IdleAfter: a.IdleAfter.Or(defaultIdleAfter)}
	b.Target = int(ptr.Deref(a.TargetConcurrency, defaultConcurrency))
	if role == v1alpha1.RolePrefill {
		// Decode replicas are of no use without one for prefill, so this role reaches zero only with them.
		b.Min = max(b.Min, 1)
		b.Target = int(ptr.Deref(a.TargetConcurrency, defaultPrefillConcurrency))
	}
	b.Max = max(int(ptr.Deref(a.Max, 0)), b.Min, 1)
	b.ScaleDownAfter = a.ScaleDownAfter.Or(min(defaultScaleDownAfter, b.IdleAfter))
	return b
}

// Pressure is the demand on one role. It is taken to hold until the next one is given.
type Pressure struct {
	// Requests run at, or wait for, the role's replicas.
	Requests int
	// KVUsage is the sum over the role's replicas, each from 0 to 1.
	KVUsage float64
	// Busy is true while the Model has any request, and LastRequest is when one was last seen.
	Busy        bool
	LastRequest time.Time
	// Partial is true while a gateway is not heard, so that the true demand may be higher.
	Partial bool
	// Loading is true while a replica is on its way. Time spent so does not count as idle.
	Loading bool
}

// Scaler is the autoscaler's memory of one role. Its methods return a new one.
type Scaler struct {
	// Replicas is the number wanted, those that are still loading included, and Reason is why.
	Replicas int
	Reason   string

	// peaks are the needs within the window that no later one has reached: falling counts, the present need last.
	peaks []peak
	// held is true while something keeps the last replica, and active is when something last did.
	held   bool
	active time.Time
	// seen is the last request that has been acted on.
	seen time.Time
}

type peak struct {
	count int
	until time.Time
}

// NewScaler starts from a number of replicas, as if demand had needed just those until now.
func NewScaler(replicas int, lastRequest, now time.Time) Scaler {
	return Scaler{Replicas: replicas, peaks: []peak{{replicas, now}}, active: now, seen: lastRequest}
}

// Next goes up at once to what the pressure needs, and down only to the most that was needed within ScaleDownAfter.
func (s Scaler) Next(b Bounds, p Pressure, now time.Time) Scaler {
	called := p.Busy || p.LastRequest.After(s.seen)
	held := p.Busy || s.Replicas > 0 && (p.Partial || p.Loading)
	if called || held || s.held {
		s.active = now
	}
	s.held, s.seen = held, p.LastRequest
	if awake := called || held || s.Replicas > 0 && now.Sub(s.active) < b.IdleAfter; !awake && b.Min == 0 {
		return s.Sleep(fmt.Sprintf("no request for %v", b.IdleAfter))
	}

	need, why := s.need(b, p)
	s.peaks = withPeak(s.peaks, need, b.ScaleDownAfter, now)
	replicas := min(max(s.peaks[0].count, b.Min, 1), b.Max)
	switch {
	case replicas == s.Replicas:
	case s.Replicas < b.Min || s.Replicas > b.Max:
		s.Reason = fmt.Sprintf("autoscaling is from %d to %d", b.Min, b.Max)
	case s.Replicas == 0 && replicas == 1:
		s.Reason = "woken by a request"
	case replicas > s.Replicas:
		s.Reason = why
	default:
		s.Reason = fmt.Sprintf("demand has needed no more for %v", b.ScaleDownAfter)
	}
	s.Replicas = replicas
	return s
}

// Sleep goes to zero until the next request.
func (s Scaler) Sleep(reason string) Scaler {
	if s.Replicas == 0 {
		reason = s.Reason
	}
	return Scaler{Reason: reason, active: s.active, seen: s.seen}
}

// Recheck returns when Next could decide otherwise under the same pressure, or zero for never.
func (s Scaler) Recheck(b Bounds) time.Time {
	var at time.Time
	if len(s.peaks) > 1 {
		at = s.peaks[0].until.Add(b.ScaleDownAfter)
	}
	if b.Min == 0 && s.Replicas > 0 && !s.held {
		at = earliest(at, s.active.Add(b.IdleAfter))
	}
	return at
}

// need is absolute, not a multiple of the present count, so that replicas that are still loading are not asked for twice.
func (s Scaler) need(b Bounds, p Pressure) (int, string) {
	replicasFor := func(load float64) int {
		if have := float64(s.Replicas); load > have && load <= have*tolerance {
			return s.Replicas
		}
		return int(math.Ceil(load))
	}
	need := replicasFor(float64(p.Requests) / float64(b.Target))
	why := fmt.Sprintf("%s running or queued, at a target of %d a replica", plural(p.Requests, "request"), b.Target)
	// One request cannot be spread over two caches.
	if forCache := min(replicasFor(p.KVUsage/targetKVUsage), p.Requests); forCache > need {
		need, why = forCache, fmt.Sprintf("requests fill %.2f KV caches, at a target of %.1f a replica", p.KVUsage, targetKVUsage)
	}
	if p.Partial {
		need = max(need, s.Replicas)
	}
	return min(need, b.Max), why
}

func withPeak(peaks []peak, need int, window time.Duration, now time.Time) []peak {
	peaks = slices.Clone(peaks)
	if len(peaks) > 0 {
		peaks[len(peaks)-1].until = now
	}
	peaks = slices.DeleteFunc(peaks, func(p peak) bool { return p.count <= need || now.Sub(p.until) >= window })
	return append(peaks, peak{need, now})
}

// earliest takes the zero time for never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
