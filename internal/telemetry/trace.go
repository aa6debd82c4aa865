package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"recua.dev/recua/internal/version"
)

// newProvider returns nil when the environment does not ask for traces.
func newProvider(ctx context.Context) (*sdktrace.TracerProvider, error) {
	if otlpSetting("ENDPOINT") == "" || os.Getenv("OTEL_TRACES_EXPORTER") == "none" || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return nil, nil
	}
	exporter, err := newExporter(ctx)
	if err != nil {
		return nil, fmt.Errorf("exporter of traces: %w", err)
	}
	service, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", "recua-gateway"), attribute.String("service.version", version.Version)),
		resource.WithHost(), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	return sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(service)), nil
}

func otlpSetting(name string) string {
	return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
}

func newExporter(ctx context.Context) (sdktrace.SpanExporter, error) {
	const grpcPort = ":4317"
	switch protocol := otlpSetting("PROTOCOL"); {
	case protocol == "grpc", protocol == "" && strings.HasSuffix(strings.TrimSuffix(otlpSetting("ENDPOINT"), "/"), grpcPort):
		return otlptracegrpc.New(ctx)
	case protocol == "http/protobuf", protocol == "":
		return otlptracehttp.New(ctx)
	default:
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL is %q; use grpc or http/protobuf", protocol)
	}
}

// Trace is one request's trace. It is nil when tracing is off, and its methods then do nothing.
type Trace struct {
	tracer trace.Tracer
	ctx    context.Context
	root   trace.Span
}

// StartTrace begins the trace of a request, within the client's own if the header names one. Record ends it.
func (t *Telemetry) StartTrace(header http.Header, start time.Time) *Trace {
	if t.tracer == nil {
		return nil
	}
	parent := propagation.TraceContext{}.Extract(context.Background(), propagation.HeaderCarrier(header))
	ctx, root := t.tracer.Start(parent, "request", trace.WithSpanKind(trace.SpanKindServer), trace.WithTimestamp(start))
	return &Trace{tracer: t.tracer, ctx: ctx, root: root}
}

// Picked records the choice of a replica that has just ended, and the wait before it.
func (t *Trace) Picked(start time.Time, waited time.Duration, replica string, uncached int) {
	if t == nil {
		return
	}
	granted := start.Add(waited)
	t.span(t.ctx, "queue", start, granted)
	t.span(t.ctx, "pick", granted, time.Now(), attribute.String("recua.replica", replica), attribute.Int("recua.uncached_tokens", uncached))
}

func (t *Trace) span(parent context.Context, name string, start, end time.Time, attrs ...attribute.KeyValue) {
	_, span := t.tracer.Start(parent, name, trace.WithTimestamp(start), trace.WithAttributes(attrs...))
	span.End(trace.WithTimestamp(end))
}

// Leg is one call of an engine within a Trace. Like that, it may be nil.
type Leg struct {
	trace *Trace
	ctx   context.Context
	span  trace.Span
	start time.Time
}

// StartLeg begins a call of a replica.
func (t *Trace) StartLeg(name, replica string) *Leg {
	if t == nil {
		return nil
	}
	start := time.Now()
	ctx, span := t.tracer.Start(t.ctx, name,
		trace.WithSpanKind(trace.SpanKindClient), trace.WithTimestamp(start), trace.WithAttributes(attribute.String("recua.replica", replica)))
	return &Leg{trace: t, ctx: ctx, span: span, start: start}
}

// Parent returns the traceparent header that puts the engine's own spans under this one, or "".
func (l *Leg) Parent() string {
	if l == nil {
		return ""
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(l.ctx, carrier)
	return carrier["traceparent"]
}

// End ends the call. A first token, unless it is the zero time, divides it into prefill and decode.
func (l *Leg) End(firstToken time.Time, err error) {
	if l == nil {
		return
	}
	if !firstToken.IsZero() {
		l.trace.span(l.ctx, "prefill", l.start, firstToken)
		l.trace.span(l.ctx, "decode", firstToken, time.Now())
	}
	if err != nil {
		l.span.SetStatus(codes.Error, err.Error())
	}
	l.span.End()
}

func (t *Trace) id() string {
	if t == nil {
		return ""
	}
	return t.root.SpanContext().TraceID().String()
}

func (t *Trace) end(r *Request) {
	if t == nil {
		return
	}
	defer t.root.End()
	if !t.root.IsRecording() {
		return
	}
	t.root.SetName(strings.TrimSpace(r.Operation + " " + r.ServedName))
	t.root.SetAttributes(attributesOf(r)...)
	if r.Status >= http.StatusInternalServerError {
		t.root.SetStatus(codes.Error, r.Error)
	}
}

// attributesOf follows OpenTelemetry's conventions for HTTP and for generative AI.
func attributesOf(r *Request) []attribute.KeyValue {
	attrs := []attribute.KeyValue{
		attribute.Int("http.response.status_code", r.Status),
		attribute.Bool("gen_ai.request.stream", r.Streamed),
		attribute.Int64("gen_ai.usage.input_tokens", r.Input),
		attribute.Int64("gen_ai.usage.cache_read.input_tokens", r.Cached),
		attribute.Int64("gen_ai.usage.output_tokens", r.Output),
		attribute.Int("recua.retries", r.Retries),
	}
	for _, text := range [...][2]string{
		{"http.request.method", short(r.Method)}, {"url.path", short(r.Path)}, {"error.type", r.Error},
		{"gen_ai.operation.name", r.Operation}, {"gen_ai.provider.name", r.Engine}, {"gen_ai.request.model", r.ServedName},
		{"user.name", r.User}, {"recua.request_id", r.ID}, {"recua.namespace", r.Namespace}, {"recua.model", r.Model},
		{"recua.replica", r.Replica}, {"recua.split", splitNames[r.Split]},
	} {
		if text[1] != "" {
			attrs = append(attrs, attribute.String(text[0], strings.ToValidUTF8(text[1], "?")))
		}
	}
	if r.MaxOutput > 0 {
		attrs = append(attrs, attribute.Int64("gen_ai.request.max_tokens", r.MaxOutput))
	}
	if r.FirstToken > 0 {
		attrs = append(attrs, attribute.Float64("gen_ai.response.time_to_first_chunk", r.FirstToken.Seconds()))
	}
	return attrs
}
