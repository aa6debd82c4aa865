package gateway

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"recua.dev/recua/api/v1alpha1"
)

func TestBadRequestsGetOpenAIErrorsAndReachNoEngine(t *testing.T) {
	h := start(t, Options{Limits: Limits{Body: 4096}})
	e := h.serve("m", answers)
	for body, code := range map[string]string{
		``:                                      "invalid_json",
		`{"model":"m"`:                          "invalid_json",
		`{"model":"m"}{"model":"x"}`:            "invalid_json",
		`{"a":` + strings.Repeat("[", 200):      "invalid_json",
		`{"messages":[{"model":"m"}]}`:          "missing_model",
		`{"model":["m"]}`:                       "invalid_field",
		`{"model":"m","model":"m"}`:             "duplicate_field",
		`{"model":"m","\u006dodel":"x"}`:        "duplicate_field",
		`{"model":"m","Model":"x"}`:             "invalid_field",
		`{"model":"m","ſtream":true}`:           "invalid_field",
		`{"model":"m","stream":"true"}`:         "invalid_field",
		`{"model":"m","KV_transfer_params":{}}`: "invalid_field",

		`{"model":"m","stream":false,"stream":true}`:                                                "duplicate_field",
		`{"model":"m","stream":true,"stream_options":7}`:                                            "invalid_field",
		`{"model":"m","stream":true,"stream_options":{"include_usage":true,"INCLUDE_USAGE":false}}`: "invalid_field",
	} {
		h.wantError(h.post(chatPath, body), http.StatusBadRequest, code)
	}
	h.wantError(h.post("/v1/responses", `{"model":"m","background":true}`), http.StatusBadRequest, "unsupported_field")
	h.wantError(h.post(chatPath, chat("M")), http.StatusNotFound, "model_not_found")
	h.wantError(h.do(http.MethodGet, chatPath, ""), http.StatusMethodNotAllowed, "method_not_allowed")
	h.wantError(h.post(chatPath, chat("m"), "Content-Encoding", "gzip"), http.StatusUnsupportedMediaType, "unsupported_encoding")
	h.wantError(h.post(chatPath, chat(strings.Repeat("m", 5000))), http.StatusRequestEntityTooLarge, "request_too_large")
	equal(t, h.post(chatPath, chat("m"), "X-Large", strings.Repeat("x", 2*maxHeaderBytes)).status != http.StatusOK, true)
	equal(t, e.count(), 0)
	h.wantFrom(h.post(chatPath, "\ufeff"+chat("m")), "m")
}

func TestABodyOfUnknownLengthHasTheSameLimit(t *testing.T) {
	const limit = 100_000
	h := start(t, Options{Limits: Limits{Body: limit}})
	h.serve("m", answers)
	for size, want := range map[int]int{limit: http.StatusOK, limit + 1: http.StatusRequestEntityTooLarge} {
		body := chat("m") + strings.Repeat(" ", size-len(chat("m")))
		response, err := h.client.Post(h.url+chatPath, "application/json", iotest.HalfReader(strings.NewReader(body)))
		check(t, err)
		h.rest(response)
		equal(t, response.StatusCode, want)
	}
}

func TestOnlyInferencePathsReachAnEngine(t *testing.T) {
	h := start(t, Options{})
	e := h.serve("m", answers)
	for _, prefix := range []string{"", "/default/m", "/publishers/default/models/m"} {
		for _, path := range []string{
			"/metrics", "/v1/load_lora_adapter", "/tokenize", chatPath + "/render", chatPath + "/../../load_lora_adapter",
			chatPath + "%2F..%2Fx", chatPath + "%3Fx", chatPath + "/", "/V1/chat/completions", "/" + chatPath,
		} {
			if got := h.post(prefix+path, chat("m")); got.status != http.StatusNotFound {
				t.Errorf("%s: got %d", prefix+path, got.status)
			}
		}
	}
	equal(t, e.count(), 0)
}

func TestALocalGatewayRefusesForeignHostsAndOrigins(t *testing.T) {
	h := start(t, Options{LocalOnly: true, Handlers: map[string]http.Handler{"/ui/": http.HandlerFunc(serveOK)}})
	h.serve("m", answers)
	for _, host := range []string{"localhost", "LOCALHOST:80", "[::1]:8080", "app.localhost", "127.0.0.2"} {
		h.wantFrom(h.post(chatPath, chat("m"), "Host", host, "Origin", "http://"+host), "m")
	}
	for _, host := range []string{"example.com", "localhost.example.com", "127.0.0.1.example.com"} {
		h.wantError(h.post(chatPath, chat("m"), "Host", host), http.StatusForbidden, "foreign_host")
		h.wantError(h.do(http.MethodGet, "/ui/", "", "Origin", "https://"+host), http.StatusForbidden, "foreign_origin")
	}
	h.wantError(h.post(chatPath, chat("m"), "Origin", "null"), http.StatusForbidden, "foreign_origin")
}

// stall opens a connection and sends a request's head and the start of its body.
func (h *harness) stall(length int) net.Conn {
	conn, err := net.Dial("tcp", strings.TrimPrefix(h.url, "http://"))
	check(h.t, err)
	_, err = fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n{", chatPath, length)
	check(h.t, err)
	return conn
}

func TestMemoryIsGivenOnlyForBytesThatArriveAndOnlyUpToTheLimit(t *testing.T) {
	h := start(t, Options{Limits: Limits{Buffered: firstBuffer}})
	h.serve("m", answers)
	slow := h.stall(60 << 20)
	h.await("the slow body", func() bool { return h.memory.used.Load() == firstBuffer })
	h.wantError(h.post(chatPath, chat("m")), http.StatusServiceUnavailable, "gateway_overloaded")
	check(t, slow.Close())
	h.awaitIdle()
	h.wantFrom(h.post(chatPath, chat("m")), "m")
}

func TestConnectionsAboveTheLimitAreClosed(t *testing.T) {
	h := start(t, Options{Limits: Limits{Connections: 1}})
	first := h.stall(10)
	h.await("the first connection", func() bool { return h.traffic.active.Load() == 1 })
	equal(t, h.do(http.MethodGet, "/healthz", "").status, 0)
	check(t, first.Close())
	h.await("room", func() bool { return h.do(http.MethodGet, "/healthz", "").status == http.StatusOK })
}

func TestShutdownCutsNoStreamServesItsConnectionOnceMoreAndEndsFeeds(t *testing.T) {
	h := start(t, Options{Handlers: map[string]http.Handler{"/ui/": streamsUntil(nil)}})
	release := make(chan struct{})
	h.serve("m", streamsUntil(release))
	feed, err := h.open(t.Context(), http.MethodGet, "/ui/feed", "")
	check(t, err)
	stream := h.firstToken(t.Context(), "m")
	equal(t, h.do(http.MethodGet, "/readyz", "").status, http.StatusOK)
	h.Drain()
	equal(t, h.do(http.MethodGet, "/readyz", "").status, http.StatusServiceUnavailable)

	h.shutDown()
	equal(t, h.rest(feed), testDelta)
	h.traffic.active.Add(1) // The test may be slower than lingerTime.
	equal(t, closed(h.served), false)
	close(release)
	equal(t, h.rest(stream), testDone)
	next := h.firstToken(t.Context(), "m")
	equal(t, h.rest(next), testDone)
	equal(t, next.Close, true)
	h.traffic.active.Add(-1)
	<-h.served
}

// FuzzRequest checks that whatever is accepted names the same model to a lenient parser as it did to the gateway.
func FuzzRequest(f *testing.F) {
	for _, seed := range []string{chat("m"), streamed(chat("m")), `{"model":"m","MODEL":"x"}`, `{"lora":1,"stream":true,"stream_options":{}}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, body string) {
		c := &call{callState: callState{route: routes[0], body: buffer{data: []byte(body)}}}
		if c.parseJSON() != nil || !json.Valid([]byte(body)) || !utf8.ValidString(body) {
			return
		}
		var read struct {
			Model    string
			Stream   bool
			Options  json.RawMessage `json:"stream_options"`
			Transfer json.RawMessage `json:"kv_transfer_params"`
		}
		sent := bytes.Join(c.object.Splice(nil, c.editsFor(&target{engine: v1alpha1.EngineVLLM}, "checked", nil)), nil)
		err := json.Unmarshal(sent, &read)
		if err != nil || read.Model != "checked" || read.Transfer != nil || read.Stream && !gjson.GetBytes(read.Options, "include_usage").Bool() {
			t.Fatalf("%s was sent on as %s: %v", body, sent, err)
		}
	})
}
