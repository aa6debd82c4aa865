package telemetry

import (
	"net/http"
	"slices"
	"sync"
	"time"
)

// series is all that is counted for one Model. A request takes its lock once, where Prometheus's own vectors would
// hash labels a dozen times.
type series struct {
	mu     sync.Mutex
	totals totals
	// history has a Point for each Resolution of the last hour in which a request ended, oldest first.
	history []Point
}

type totals struct {
	outcomes                                 []outcomeCount
	input, cached, output                    int64
	retries, estimated                       int64
	splits                                   [len(splitNames)]int64
	duration, queued, firstToken, interToken lifetime
}

type outcome struct {
	operation, reason string
	status            int
}

type outcomeCount struct {
	outcome
	count int64
}

func (s *series) add(r *Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.totals.add(r)
	s.pointAt(r.Start.Add(r.Duration)).observe(r)
}

func (t *totals) add(r *Request) {
	key := outcome{r.Operation, r.Error, r.Status}
	i := slices.IndexFunc(t.outcomes, func(o outcomeCount) bool { return o.outcome == key })
	if i < 0 {
		i, t.outcomes = len(t.outcomes), append(t.outcomes, outcomeCount{outcome: key})
	}
	t.outcomes[i].count++
	t.input, t.cached, t.output = t.input+r.Input, t.cached+r.Cached, t.output+r.Output
	t.retries += int64(r.Retries)
	t.splits[r.Split]++
	if r.Estimated {
		t.estimated++
	}
	if r.Replica == "" { // A refusal would make the latencies look better than they are.
		return
	}
	t.duration.observe(r.Duration)
	t.queued.observe(r.Queued)
	if r.FirstToken > 0 {
		t.firstToken.observe(r.FirstToken)
	}
	if gap, ok := r.interToken(); ok {
		t.interToken.observe(gap)
	}
}

func (p *Point) observe(r *Request) {
	p.Requests++
	switch {
	case r.Status >= http.StatusInternalServerError:
		p.Errors++
	case r.Status == http.StatusTooManyRequests:
		p.Throttled++
	}
	p.Input, p.Cached, p.Output = p.Input+r.Input, p.Cached+r.Cached, p.Output+r.Output
	if r.Replica == "" {
		return
	}
	p.Duration.add(Mean{1, r.Duration})
	p.Queued.add(Mean{1, r.Queued})
	if r.FirstToken > 0 {
		p.FirstToken.observe(r.FirstToken)
	}
	if gap, ok := r.interToken(); ok {
		p.InterToken.add(Mean{1, gap})
	}
}

func (s *series) pointAt(now time.Time) *Point {
	start := floor(now.Unix(), Resolution)
	if last := len(s.history) - 1; last >= 0 && s.history[last].Unix >= start {
		return &s.history[last]
	}
	oldest := start - int64(MaxWindow/time.Second)
	s.history = slices.DeleteFunc(s.history, func(p Point) bool { return p.Unix < oldest })
	s.history = append(s.history, Point{Unix: start})
	return &s.history[len(s.history)-1]
}

// points returns the history from a time on, in steps, without the steps in which nothing happened.
func (s *series) points(from int64, step time.Duration) []Point {
	s.mu.Lock()
	defer s.mu.Unlock()
	var points []Point
	for _, point := range s.history {
		if point.Unix < from {
			continue
		}
		start := floor(point.Unix, step)
		if len(points) == 0 || points[len(points)-1].Unix != start {
			points = append(points, Point{Unix: start})
		}
		points[len(points)-1].add(&point)
	}
	return points
}

func (s *series) snapshot() totals {
	s.mu.Lock()
	defer s.mu.Unlock()
	copied := s.totals
	copied.outcomes = slices.Clone(copied.outcomes)
	return copied
}

func floor(unix int64, step time.Duration) int64 { return unix - unix%int64(step/time.Second) }
