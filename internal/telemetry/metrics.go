package telemetry

import (
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

// modelMetric describes a metric of each Model. Prometheus gives the label "namespace" to the pod that it scrapes.
func modelMetric(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("recua_"+name, help, append([]string{"model_namespace", "model"}, labels...), nil)
}

var (
	requestsMetric    = modelMetric("requests_total", "Requests that have ended.", "operation", "code")
	errorsMetric      = modelMetric("errors_total", "Requests that were refused or failed.", "reason")
	retriesMetric     = modelMetric("retries_total", "Attempts that followed a failed one.")
	tokensMetric      = modelMetric("tokens_total", "Tokens by type. Cached tokens are a part of the input.", "type")
	estimatedMetric   = modelMetric("estimated_requests_total", "Requests whose tokens were estimated because the engine gave no count.")
	splitsMetric      = modelMetric("splits_total", "Requests to a Model with a prefill role.", "outcome")
	durationMetric    = modelMetric("request_duration_seconds", "Time from a request's arrival to its end.")
	queueMetric       = modelMetric("queue_seconds", "Time that a request waited at the gateway.")
	firstTokenMetric  = modelMetric("first_token_seconds", "Time from a request's arrival to the first token of its stream.")
	interTokenMetric  = modelMetric("inter_token_seconds", "Mean time between the tokens of each stream.")
	runningMetric     = modelMetric("requests_running", "Requests at an engine.")
	queuedMetric      = modelMetric("requests_queued", "Requests that wait at the gateway, held ones included.")
	endpointsMetric   = modelMetric("endpoints", "Replicas or external servers in routing.")
	ejectedMetric     = modelMetric("endpoints_ejected", "Endpoints that are passed over because they failed.")
	eventTokensMetric = modelMetric("kv_event_tokens", "Tokens that KV events say are cached, with precise routing.")

	connectionsMetric = prometheus.NewDesc("recua_connections", "Open connections of clients.", nil, nil)
	bufferedMetric    = prometheus.NewDesc("recua_buffered_bytes", "Memory that holds the bodies of requests and replies.", nil, nil)
	droppedMetric     = prometheus.NewDesc("recua_access_log_dropped_total", "Access-log lines lost because the log could not keep up.", nil, nil)
)

// MetricsHandler serves the gateway's metrics, and those of the process and of any controller in it.
func (t *Telemetry) MetricsHandler() http.Handler {
	// Registering fails only when controller-runtime has done it already.
	_ = metrics.Registry.Register(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	_ = metrics.Registry.Register(collectors.NewGoCollector())
	own := prometheus.NewRegistry()
	own.MustRegister(collector(t.collect))
	return promhttp.HandlerFor(prometheus.Gatherers{own, metrics.Registry}, promhttp.HandlerOpts{MaxRequestsInFlight: 4})
}

// collector makes its metrics anew for each scrape, so that those of a deleted Model go with it.
type collector func(chan<- prometheus.Metric)

func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) { c(out) }

func (t *Telemetry) collect(out chan<- prometheus.Metric) {
	state := t.state()
	out <- prometheus.MustNewConstMetric(connectionsMetric, prometheus.GaugeValue, float64(state.Connections))
	out <- prometheus.MustNewConstMetric(bufferedMetric, prometheus.GaugeValue, float64(state.BufferedBytes))
	if t.log != nil {
		out <- prometheus.MustNewConstMetric(droppedMetric, prometheus.CounterValue, float64(t.log.dropped.Load()))
	}
	for _, load := range state.Models {
		e := emitter{out, modelKey{load.Namespace, load.Name}}
		e.gauge(runningMetric, load.Running)
		e.gauge(queuedMetric, load.Queued)
		e.gauge(endpointsMetric, load.Endpoints)
		e.gauge(ejectedMetric, load.Ejected)
		e.gauge(eventTokensMetric, load.EventTokens)
	}
	for key, s := range t.series.Range {
		emitter{out, key.(modelKey)}.totals(s.(*series).snapshot())
	}
}

// emitter sends the metrics of one Model.
type emitter struct {
	out chan<- prometheus.Metric
	modelKey
}

func (e emitter) totals(t totals) {
	requests, reasons := map[outcome]int64{}, map[string]int64{}
	for _, o := range t.outcomes {
		requests[outcome{operation: o.operation, status: o.status}] += o.count
		if o.reason != "" {
			reasons[o.reason] += o.count
		}
	}
	for o, count := range requests {
		e.counter(requestsMetric, count, o.operation, strconv.Itoa(o.status))
	}
	for reason, count := range reasons {
		e.counter(errorsMetric, count, reason)
	}
	if e.name == "" {
		return
	}
	e.counter(retriesMetric, t.retries)
	e.counter(estimatedMetric, t.estimated)
	e.counter(tokensMetric, t.input, "input")
	e.counter(tokensMetric, t.cached, "cached")
	e.counter(tokensMetric, t.output, "output")
	if t.splits[SplitTransferred]+t.splits[SplitSkipped]+t.splits[SplitFellBack] > 0 {
		for split := SplitTransferred; split <= SplitFellBack; split++ {
			e.counter(splitsMetric, t.splits[split], splitNames[split])
		}
	}
	e.histogram(durationMetric, &t.duration)
	e.histogram(queueMetric, &t.queued)
	e.histogram(firstTokenMetric, &t.firstToken)
	e.histogram(interTokenMetric, &t.interToken)
}

func (e emitter) labels(more []string) []string {
	return append([]string{e.namespace, e.name}, more...)
}

func (e emitter) counter(desc *prometheus.Desc, value int64, labels ...string) {
	e.out <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(value), e.labels(labels)...)
}

func (e emitter) gauge(desc *prometheus.Desc, value int, labels ...string) {
	e.out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), e.labels(labels)...)
}

func (e emitter) histogram(desc *prometheus.Desc, l *lifetime) {
	cumulative := make(map[float64]uint64, len(bounds))
	var count uint64
	for i, bound := range bounds {
		count += l.buckets[i]
		cumulative[bound.Seconds()] = count
	}
	if count += l.buckets[len(bounds)]; count > 0 {
		e.out <- prometheus.MustNewConstHistogram(desc, count, l.seconds, cumulative, e.labels(nil)...)
	}
}
