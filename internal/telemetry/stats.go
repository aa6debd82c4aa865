package telemetry

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"recua.dev/recua/internal/demand"
)

// StatsPath is where a gateway's peer port serves Stats.
const StatsPath = "/stats"

// History is kept for MaxWindow, in steps of Resolution.
const (
	MaxWindow  = time.Hour
	Resolution = 5 * time.Second
)

// Query says which Stats are wanted.
type Query struct {
	// Namespace and Name narrow the Models, when they are set.
	Namespace, Name string
	// Window is how far to look back. Default: MaxWindow.
	Window time.Duration
	// Step is the length of a Point, rounded down to a multiple of Resolution. Default: Resolution.
	Step time.Duration
}

func (q Query) normalized() Query {
	q.Step = min(max(q.Step.Truncate(Resolution), Resolution), MaxWindow)
	if q.Window <= 0 || q.Window > MaxWindow {
		q.Window = MaxWindow
	}
	return q
}

// Values returns the query string that asks for q.
func (q Query) Values() url.Values {
	return url.Values{"namespace": {q.Namespace}, "name": {q.Name}, "window": {q.Window.String()}, "step": {q.Step.String()}}
}

// ParseQuery is the reverse of Values.
func ParseQuery(values url.Values) (Query, error) {
	q := Query{Namespace: values.Get("namespace"), Name: values.Get("name")}
	for name, field := range map[string]*time.Duration{"window": &q.Window, "step": &q.Step} {
		var err error
		if *field, err = time.ParseDuration(cmp.Or(values.Get(name), "0")); err != nil {
			return q, fmt.Errorf("%s must be a duration such as 30s: %w", name, err)
		}
	}
	return q, nil
}

func (q Query) matches(key modelKey) bool {
	return key.name != "" && cmp.Or(q.Namespace, key.namespace) == key.namespace && cmp.Or(q.Name, key.name) == key.name
}

// Stats is the recent traffic and the present load of Models, at one gateway or summed over several.
type Stats struct {
	// From is the start of the first step, and Now lies within the last.
	From time.Time     `json:"from"`
	Now  time.Time     `json:"now"`
	Step time.Duration `json:"step"`
	// Gateways counts those that are in the sum, and Missing those that did not answer.
	Gateways int `json:"gateways"`
	Missing  int `json:"missing,omitempty"`
	// Models are sorted by namespace and name. One with no traffic and no load may be left out.
	Models []ModelStats `json:"models,omitempty"`
}

// ModelStats is the traffic of one Model, with its load by replica.
type ModelStats struct {
	demand.Model
	// Points are the steps in which a request ended, oldest first.
	Points []Point `json:"points,omitempty"`
}

// Point sums up the requests that ended within one step.
type Point struct {
	// Unix is the start of the step.
	Unix     int64 `json:"unix"`
	Requests int64 `json:"requests"`
	// Errors counts the 5xx answers and the streams that were cut, and Throttled the 429 answers.
	Errors    int32 `json:"errors,omitempty"`
	Throttled int32 `json:"throttled,omitempty"`
	// Input, Cached and Output are tokens. Cached is a part of Input.
	Input  int64 `json:"input,omitempty"`
	Cached int64 `json:"cached,omitempty"`
	Output int64 `json:"output,omitempty"`
	// FirstToken and InterToken are of streams alone.
	FirstToken Histogram `json:"firstToken,omitzero"`
	InterToken Mean      `json:"interToken,omitzero"`
	Queued     Mean      `json:"queued,omitzero"`
	Duration   Mean      `json:"duration,omitzero"`
}

// CacheHitRate is the share of prompt tokens that came from a cache, from 0 to 1.
func (p Point) CacheHitRate() float64 { return float64(p.Cached) / float64(max(p.Input, 1)) }

func (p *Point) add(other *Point) {
	p.Requests, p.Errors, p.Throttled = p.Requests+other.Requests, p.Errors+other.Errors, p.Throttled+other.Throttled
	p.Input, p.Cached, p.Output = p.Input+other.Input, p.Cached+other.Cached, p.Output+other.Output
	p.FirstToken.add(&other.FirstToken)
	p.InterToken.add(other.InterToken)
	p.Queued.add(other.Queued)
	p.Duration.add(other.Duration)
}

// Model returns the stats of one Model, which are empty when it has had no traffic.
func (s Stats) Model(namespace, name string) ModelStats {
	m := ModelStats{Model: demand.Model{Namespace: namespace, Name: name}}
	if i, ok := slices.BinarySearchFunc(s.Models, m, compareModels); ok {
		return s.Models[i]
	}
	return m
}

// Series returns a Point for every step of the window, empty ones included. The last step is still going on.
func (s Stats) Series(m ModelStats) []Point {
	step := int64(max(s.Step, Resolution) / time.Second)
	series := make([]Point, (s.Now.Unix()-s.From.Unix())/step+1)
	for i := range series {
		series[i].Unix = s.From.Unix() + int64(i)*step
	}
	for _, point := range m.Points {
		if i := (point.Unix - s.From.Unix()) / step; i >= 0 && i < int64(len(series)) {
			series[i].add(&point)
		}
	}
	return series
}

// Recent sums up about the last span of a Model's traffic. It also returns the exact time covered, to make rates with.
func (s Stats) Recent(m ModelStats, span time.Duration) (Point, time.Duration) {
	sum := Point{Unix: max(floor(s.Now.Add(-span).Unix(), max(s.Step, Resolution)), s.From.Unix())}
	for _, point := range m.Points {
		if point.Unix >= sum.Unix {
			sum.add(&point)
		}
	}
	return sum, max(s.Now.Sub(time.Unix(sum.Unix, 0)), time.Second)
}

func compareModels(a, b ModelStats) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// Stats returns this gateway's own figures.
func (t *Telemetry) Stats(q Query, now time.Time) Stats {
	q = q.normalized()
	from := floor(now.Add(-q.Window).Unix(), q.Step)
	var models []ModelStats
	for key, s := range t.series.Range {
		if key := key.(modelKey); q.matches(key) {
			models = append(models, ModelStats{demand.Model{Namespace: key.namespace, Name: key.name}, s.(*series).points(from, q.Step)})
		}
	}
	for _, load := range t.state().Models {
		if load.Total > 0 && q.matches(modelKey{load.Namespace, load.Name}) {
			models = append(models, ModelStats{Model: load.Model})
		}
	}
	return Stats{From: time.Unix(from, 0), Now: now, Step: q.Step, Gateways: 1, Models: combine(models)}
}

// StatsHandler serves Stats for the Query in the URL. It checks no credential.
func (t *Telemetry) StatsHandler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		q, err := ParseQuery(r.URL.Query())
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(t.Stats(q, time.Now())) // It fails only when the reader has left.
	})
}
