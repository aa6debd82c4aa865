// Package telemetry turns finished requests into metrics, the last hour's history, traces and the access log.
package telemetry

import (
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"recua.dev/recua/internal/demand"
)

// Options says what to report besides metrics and history, which are always kept.
type Options struct {
	// AccessLog gets one line of JSON for each request. Nil means none.
	AccessLog io.Writer
}

// Telemetry is what one gateway reports. The zero value keeps metrics and history alone.
type Telemetry struct {
	// series maps a modelKey to its *series. The empty key has the requests that reached no Model.
	series   sync.Map
	source   atomic.Pointer[Source]
	log      *accessLog
	provider *sdktrace.TracerProvider
	tracer   trace.Tracer
}

type modelKey struct{ namespace, name string }

// New returns a Telemetry that must be closed. It sends traces when OpenTelemetry's variables name an OTLP endpoint.
func New(ctx context.Context, options Options) (*Telemetry, error) {
	provider, err := newProvider(ctx)
	if err != nil {
		return nil, err
	}
	t := &Telemetry{provider: provider}
	if provider != nil {
		t.tracer = provider.Tracer("recua.dev/recua/gateway")
	}
	if options.AccessLog != nil {
		t.log = &accessLog{out: options.AccessLog}
	}
	return t, nil
}

// Close writes out the log lines and spans that are still buffered.
func (t *Telemetry) Close(ctx context.Context) error {
	if t.log != nil {
		t.log.flush()
	}
	if t.provider == nil {
		return nil
	}
	return t.provider.Shutdown(ctx)
}

// Source tells the present state of a gateway.
type Source func() State

// State is what a gateway is doing now.
type State struct {
	Connections   int
	BufferedBytes int64
	Models        []Load
}

// Load is the present load on one Model.
type Load struct {
	demand.Model
	// Endpoints counts the replicas or external servers in routing, and Ejected those of them that are failing.
	Endpoints, Ejected int
	// EventTokens is how much the KV events of precise routing say is cached.
	EventTokens int
}

// Observe sets where gauges come from.
func (t *Telemetry) Observe(source Source) { t.source.Store(&source) }

func (t *Telemetry) state() State {
	if source := t.source.Load(); source != nil {
		return (*source)()
	}
	return State{}
}

// Split says how a request to a Model with a prefill role was served.
type Split int

// The outcomes of a split.
const (
	NotSplit Split = iota
	// SplitTransferred means that a prefill replica computed the prompt and handed over its cache.
	SplitTransferred
	// SplitSkipped means that too little of the prompt was uncached to be worth a transfer.
	SplitSkipped
	// SplitFellBack means that the decode replica had to compute the prompt.
	SplitFellBack
)

var splitNames = [...]string{"", "transferred", "skipped", "fallback"}

// StatusClientLeft is recorded for a request whose client went away before its end.
const StatusClientLeft = 499

// Request describes one finished request. It has no field for a prompt, an answer or a credential.
type Request struct {
	ID, Method, Path, Remote string
	// Operation and Error become labels, so each must come from a fixed set.
	Operation string
	Status    int
	Error     string
	// Cause is the fault behind Error, which the client may not have been told.
	Cause error

	// Namespace and Model name the Model object, and ServedName is what it or its adapter was called.
	Namespace, Model, ServedName string
	Engine                       string
	Replica, PrefillReplica      string
	User, Key                    string

	Start time.Time
	// FirstToken is the time from Start to the first token of a stream, or 0.
	Queued, FirstToken, Duration time.Duration
	Streamed                     bool
	Retries                      int
	Split                        Split

	MaxOutput             int64
	Input, Cached, Output int64
	// Estimated says that the engine gave no count.
	Estimated bool
}

// short bounds a field whose length the client chooses.
func short(text string) string { return text[:min(len(text), 512)] }

// interToken is the mean time between the tokens of a stream.
func (r *Request) interToken() (time.Duration, bool) {
	if r.FirstToken == 0 || r.Output < 2 {
		return 0, false
	}
	return (r.Duration - r.FirstToken) / time.Duration(r.Output-1), true
}

// Record counts and logs a request, and ends its trace, which may be nil.
func (t *Telemetry) Record(r *Request, trace *Trace) {
	found, ok := t.series.Load(modelKey{r.Namespace, r.Model})
	if !ok {
		found, _ = t.series.LoadOrStore(modelKey{r.Namespace, r.Model}, &series{})
	}
	found.(*series).add(r)
	if t.log != nil {
		t.log.write(r, trace.id())
	}
	trace.end(r)
}

// Forget drops the metrics and history of a Model that is gone.
func (t *Telemetry) Forget(namespace, name string) { t.series.Delete(modelKey{namespace, name}) }
