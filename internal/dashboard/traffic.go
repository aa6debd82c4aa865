package dashboard

import (
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/demand"
	"recua.dev/recua/internal/telemetry"
)

// present is the span that the current figures cover.
const present = 30 * time.Second

// traffic is a Model's load now and over a window.
type traffic struct {
	Running  int              `json:"running"`
	Queued   int              `json:"queued"`
	Now      sample           `json:"now"`
	Series   []sample         `json:"series"`
	Replicas []demand.Replica `json:"replicas,omitempty"`
}

// sample holds rates a second and times in seconds. A figure is nil where there was nothing to measure.
type sample struct {
	Unix         int64    `json:"unix"`
	Requests     float64  `json:"requests"`
	Errors       float64  `json:"errors"`
	Tokens       float64  `json:"tokens"`
	FirstToken   *float64 `json:"firstToken,omitempty"`
	FirstToken95 *float64 `json:"firstToken95,omitempty"`
	InterToken   *float64 `json:"interToken,omitempty"`
	QueueTime    *float64 `json:"queueTime,omitempty"`
	CacheHitRate *float64 `json:"cacheHitRate,omitempty"`
}

func trafficOf(stats telemetry.Stats, model *v1alpha1.Model) traffic {
	if stats.Gateways == 0 {
		return traffic{Series: []sample{}}
	}
	m := stats.Model(model.Namespace, model.Name)
	t := traffic{Running: m.Running, Queued: m.Queued, Replicas: m.Replicas, Now: sampleOf(stats.Recent(m, present))}
	for _, point := range stats.Series(m) {
		// A step that has barely begun would show as a drop or a spike.
		if span := min(stats.Step, stats.Now.Sub(time.Unix(point.Unix, 0))); span >= stats.Step/2 {
			t.Series = append(t.Series, sampleOf(point, span))
		}
	}
	return t
}

func sampleOf(p telemetry.Point, span time.Duration) sample {
	measured := func(count int64, value float64) *float64 {
		if count == 0 {
			return nil
		}
		return &value
	}
	return sample{
		Unix:         p.Unix,
		Requests:     float64(p.Requests) / span.Seconds(),
		Errors:       float64(p.Errors+p.Throttled) / span.Seconds(),
		Tokens:       float64(p.Output) / span.Seconds(),
		FirstToken:   measured(p.FirstToken.Count, p.FirstToken.Quantile(0.5).Seconds()),
		FirstToken95: measured(p.FirstToken.Count, p.FirstToken.Quantile(0.95).Seconds()),
		InterToken:   measured(p.InterToken.Count, p.InterToken.Average().Seconds()),
		QueueTime:    measured(p.Queued.Count, p.Queued.Average().Seconds()),
		CacheHitRate: measured(p.Input, p.CacheHitRate()),
	}
}

// statsOrNote returns what there is of the statistics, and says what is missing. Models are shown in any case.
func (s *server) statsOrNote(r request, q telemetry.Query) (stats telemetry.Stats, note string) {
	stats, err := s.Stats(r.Context(), q)
	switch {
	case err != nil:
		return telemetry.Stats{}, "Traffic figures are missing: " + err.Error()
	case stats.Missing > 0:
		return stats, "Not every gateway answered, so traffic figures are too low."
	}
	return stats, ""
}

// rawStats is for those who may list the Models that the query covers.
func (s *server) rawStats(r request) (telemetry.Stats, error) {
	q, err := telemetry.ParseQuery(r.URL.Query())
	switch {
	case err != nil:
		return telemetry.Stats{}, badInput("%v", err)
	case r.kube == nil:
		return telemetry.Stats{}, errCannotManage
	case !r.caller.Owner:
		if err := r.kube.List(r.Context(), &v1alpha1.ModelList{}, client.InNamespace(q.Namespace), client.Limit(1)); err != nil {
			return telemetry.Stats{}, err
		}
	}
	return s.Stats(r.Context(), q)
}
