package gateway

import (
	"bytes"
	"context"
	"encoding/hex"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"recua.dev/recua/internal/telemetry"
)

// receiver takes traces over either OTLP protocol.
type receiver struct {
	collector.UnimplementedTraceServiceServer
	mu    sync.Mutex
	spans []*tracepb.Span
}

func (r *receiver) Export(_ context.Context, request *collector.ExportTraceServiceRequest) (*collector.ExportTraceServiceResponse, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, resource := range request.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			r.spans = append(r.spans, scope.GetSpans()...)
		}
	}
	return &collector.ExportTraceServiceResponse{}, nil
}

func (r *receiver) listen(t *testing.T, protocol string) string {
	if protocol == "grpc" {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		server := grpc.NewServer()
		collector.RegisterTraceServiceServer(server, r)
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(server.Stop)
		return "http://" + listener.Addr().String()
	}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		var export collector.ExportTraceServiceRequest
		if body, err := io.ReadAll(request.Body); err == nil && proto.Unmarshal(body, &export) == nil {
			_, _ = r.Export(request.Context(), &export)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// tree names the spans below a parent in the order of their starts, each followed by its own in brackets.
func (r *receiver) tree(parent string) string {
	var names []string
	for _, span := range slices.SortedStableFunc(slices.Values(r.spans), func(a, b *tracepb.Span) int { return int(a.StartTimeUnixNano - b.StartTimeUnixNano) }) {
		if hex.EncodeToString(span.ParentSpanId) == parent {
			names = append(names, strings.TrimSuffix(span.Name+"["+r.tree(hex.EncodeToString(span.SpanId))+"]", "[]"))
		}
	}
	return strings.Join(names, ", ")
}

func (r *receiver) span(name string) *tracepb.Span {
	return r.spans[slices.IndexFunc(r.spans, func(s *tracepb.Span) bool { return s.Name == name })]
}

func TestAReceiverGetsWholeTracesAndTheLogOneLineWithNoPrompt(t *testing.T) {
	const trace, whole, split = "0af7651916cd43dd8448eb211c80319c", "00000000000000a1", "00000000000000a2"
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		t.Run(protocol, func(t *testing.T) {
			var received receiver
			var log bytes.Buffer
			t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
			t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", received.listen(t, protocol))
			reporter, err := telemetry.New(t.Context(), telemetry.Options{AccessLog: &log})
			check(t, err)
			h := start(t, Options{Telemetry: reporter})
			e, m := h.serve("whole", streams), h.model("split", alwaysSplit)
			h.replica(m, "p", h.engine(prefills).address, vllmPrefill)
			h.replica(m, "d", h.engine(streams).address, vllmDecode)
			h.serve("quoting", fails(http.StatusBadRequest, "cannot parse hello"))
			for _, request := range [][2]string{{"whole", whole}, {"split", split}, {"quoting", "00000000000000a3"}} {
				h.post(chatPath+"?key=sk-secret", streamed(chat(request[0])), "Traceparent", "00-"+trace+"-"+request[1]+"-01", "X-Api-Key", "sk-secret")
				h.awaitIdle()
			}
			check(t, reporter.Close(t.Context()))

			received.mu.Lock()
			defer received.mu.Unlock()
			equal(t, received.tree(whole), "chat whole[queue, pick, generate[prefill, decode]]")
			equal(t, received.tree(split), "chat split[queue, pick, queue, pick, prefill, decode]")
			equal(t, e.last().header.Get("Traceparent"), "00-"+trace+"-"+hex.EncodeToString(received.span("generate").SpanId)+"-01")
			attributes := map[string]string{}
			for _, attribute := range received.span("chat whole").Attributes {
				attributes[attribute.Key] = attribute.Value.String()
			}
			contains(t, attributes["gen_ai.request.model"], `"whole"`)
			contains(t, attributes["gen_ai.usage.output_tokens"], "7")

			lines := strings.Split(strings.TrimSpace(log.String()), "\n")
			equal(t, len(lines), 3)
			equal(t, reply{body: lines[0]}.get("[status,model,replica,input_tokens,cached_tokens,output_tokens,trace_id]"), `[200,"whole","whole",30,16,7,"`+trace+`"]`)
			for _, span := range received.spans {
				lines = append(lines, span.String())
			}
			if all := strings.Join(lines, "\n"); strings.Contains(all, "hello") || strings.Contains(all, "sk-secret") {
				t.Errorf("a prompt or a key was reported: %s", all)
			}
		})
	}
}

func TestClientsCannotAddLabelsAndADeletedModelLeavesNone(t *testing.T) {
	h := start(t, Options{})
	h.serve("m", answers)
	h.post(chatPath, chat("m"))
	h.post(chatPath, chat("invented"))
	h.post("/invented/invented"+chatPath, chat("m"))
	h.post("/invented", "")
	metrics := h.metrics()
	contains(t, metrics, `recua_requests_total{code="200",model="m",model_namespace="default",operation="chat"} 1`)
	contains(t, metrics, `recua_errors_total{model="",model_namespace="",reason="model_not_found"} 2`)
	equal(t, strings.Contains(metrics, "invented"), false)
	h.view.deleteModel(h.model("m"))
	equal(t, strings.Contains(h.metrics(), `model="m"`), false)
}
