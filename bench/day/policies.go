package main

import (
	"math"
	"slices"
	"time"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/plan"
)

// policy is asked at every tick for the number of replicas.
type policy interface {
	want(now time.Duration, p plan.Pressure) int
}

type fixed int

func (f fixed) want(time.Duration, plan.Pressure) int { return int(f) }

// epoch is when the day starts.
var epoch = time.Unix(0, 0)

// recua is the controller's own autoscaler, with its defaults.
type recua struct {
	bounds plan.Bounds
	scaler plan.Scaler
}

func newRecua(least int32) *recua {
	settings := &v1alpha1.Autoscaling{Min: &least, Max: new(int32(most)), TargetConcurrency: new(int32(target))}
	return &recua{plan.BoundsOf(settings, v1alpha1.RoleServe), plan.NewScaler(1, time.Time{}, epoch)}
}

func (r *recua) want(now time.Duration, p plan.Pressure) int {
	r.scaler = r.scaler.Next(r.bounds, p, epoch.Add(now))
	return r.scaler.Replicas
}

// hpa models a HorizontalPodAutoscaler's default behaviour on the same signal and target. It decides every 15 s, on a
// value from a 15 s scrape, which is on average half as old.
type hpa struct {
	replicas, scraped int
	// recent are the recommendations of the last five minutes.
	recent []int
}

func (h *hpa) want(now time.Duration, p plan.Pressure) int {
	const period, window, tolerance = 15 * time.Second, 5 * time.Minute, 0.1
	if now%period == period/2 {
		h.scraped = p.Requests
	}
	if now%period != 0 {
		return h.replicas
	}
	recommended := h.replicas
	if load := float64(h.scraped) / target; math.Abs(load/float64(h.replicas)-1) > tolerance {
		recommended = int(math.Ceil(load))
	}
	h.recent = append(h.recent[max(0, len(h.recent)+1-int(window/period)):], recommended)
	if recommended > h.replicas {
		h.replicas = min(recommended, max(2*h.replicas, h.replicas+4), most)
	} else {
		h.replicas = max(1, min(h.replicas, slices.Max(h.recent)))
	}
	return h.replicas
}
