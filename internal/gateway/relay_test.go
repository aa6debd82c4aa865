package gateway

import (
	"bytes"
	"context"
	"io"
	"mime/multipart"
	"net/http"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"

	"recua.dev/recua/api/v1alpha1"
)

func TestTheBodyGoesOnByteForByteAndTheClientsCredentialDoesNot(t *testing.T) {
	h := start(t, Options{})
	e := h.serve("m", answers)
	body := "{ \"tools\": [{\"z\":1.0,\"a\":\"\\u00e9\"}],\n\t\"model\":\"m\", \"messages\":[] }\n"
	got := h.post(chatPath+"?debug=1", body, "Authorization", "Bearer mine", "X-Api-Key", "mine", "Cookie", "mine",
		"X-Prefiller-Host-Port", "mine", "X-Request-Id", "abc", "Traceparent", "00-1-2-01")
	equal(t, got.body, testAnswer)
	equal(t, got.header.Get("X-Request-Id"), "abc")
	sent := e.last()
	equal(t, sent.body, body)
	equal(t, sent.path, chatPath)
	equal(t, sent.header.Get("Authorization"), "Bearer "+h.options.Root.EngineKey("default", "m"))
	equal(t, sent.header.Get("Traceparent"), "00-1-2-01")
	contains(t, sent.header.Get("X-Request-Id"), "abc-")
	for name, values := range sent.header {
		if strings.Contains(values[0], "mine") {
			t.Errorf("the engine got %s", name)
		}
	}
}

func TestFieldsThatSteerAnEngineAreStripped(t *testing.T) {
	h := start(t, Options{})
	e := h.serve("m", answers)
	h.post(chatPath, `{"kv_transfer_params":{"remote_host":"x"},"model":"m","bootstrap_\u0068ost":"x","lora":[{"id":1}],"n":1,"lora_path":"x",`+
		`"ec_transfer_params":{},"disagg_prefill_dp_rank":1}`)
	equal(t, e.last().body, `{"model":"m","n":1}`)
}

func TestAnEngineWithAnotherNameForTheModelIsSentThatAndTheClientIsNot(t *testing.T) {
	h := start(t, Options{})
	e := h.engine(func(w http.ResponseWriter, _ *http.Request) { emit(w, `data: {"model": "/weights/x"}`+"\n\n") })
	h.replica(h.model("m"), "a", e.address, func(r *v1alpha1.Replica) { r.Status.Endpoint.ModelName = "/weights/x" })
	equal(t, h.post(chatPath, chat("m")).body, `data: {"model": "m"}`+"\n\n")
	equal(t, e.last().body, chat("/weights/x"))
}

func TestUsageIsAskedForAndShownOnlyToClientsThatWantIt(t *testing.T) {
	h := start(t, Options{})
	e := h.serve("m", streams)
	for _, test := range []struct{ given, sent, answer string }{
		{``, `,"stream_options":{"include_usage":true}`, testDelta + testDone},
		{`,"stream_options":null`, `,"stream_options":{"include_usage":true}`, testDelta + testDone},
		{`,"stream_options":{"include_usage":false,"x":1}`, `,"stream_options":{"include_usage":true,"x":1}`, testDelta + testDone},
		{`,"stream_options":{"include_usage": true}`, `,"stream_options":{"include_usage": true}`, testDelta + testUsage + testDone},
	} {
		const head = `{"model":"m","stream":true`
		equal(t, h.post(chatPath, head+test.given+"}").body, test.answer)
		equal(t, e.last().body, head+test.sent+"}")
	}
	total := h.total("m")
	equal(t, [4]int64{total.Input, total.Cached, total.Output, total.FirstToken.Count}, [4]int64{4 * 30, 4 * 16, 4 * 7, 4})
}

func TestAClientThatLeavesStopsTheEngineAndPaysAnEstimate(t *testing.T) {
	for _, protocol := range []string{"HTTP/1.1", "HTTP/2.0"} {
		t.Run(protocol, func(t *testing.T) {
			h := start(t, Options{})
			if protocol == "HTTP/2.0" {
				transport := &http.Transport{Protocols: new(http.Protocols)}
				transport.Protocols.SetUnencryptedHTTP2(true)
				h.client.Transport = transport
			}
			e := h.serve("m", streamsUntil(nil))
			ctx, leave := context.WithCancel(t.Context())
			equal(t, h.firstToken(ctx, "m").Proto, protocol)
			equal(t, h.memory.used.Load(), 0)
			leave()
			h.await("the engine's request to end", func() bool { return e.connections() == 0 })
			total := h.total("m")
			equal(t, [3]int64{total.Input, total.Output, int64(total.Errors)}, [3]int64{9, 1, 0})
		})
	}
}

func TestAClientThatLeavesBeforeTheFirstByteStopsTheEngine(t *testing.T) {
	h := start(t, Options{})
	ctx, leave := context.WithCancel(t.Context())
	e := h.serve("m", func(w http.ResponseWriter, r *http.Request) {
		leave()
		hangs(w, r)
	})
	_, _ = h.open(ctx, http.MethodPost, chatPath, chat("m"))
	h.await("the engine's request to end", func() bool { return e.connections() == 0 })
	equal(t, h.total("m").Input, 9)
	equal(t, e.count(), 1)
}

func TestAStreamWhoseEngineDiesEndsWithAnErrorThatClientsRaise(t *testing.T) {
	h := start(t, Options{})
	h.serve("m", func(w http.ResponseWriter, r *http.Request) {
		emit(w, testDelta+`data: {"choices":[{"del`)
		crashes(w, r)
	})
	client := openai.NewClient(option.WithBaseURL(h.url+"/v1"), option.WithHTTPClient(h.client))
	chunks := client.Chat.Completions.NewStreaming(t.Context(), openai.ChatCompletionNewParams{Model: "m"})
	events := client.Responses.NewStreaming(t.Context(), responses.ResponseNewParams{Model: "m"})
	for _, stream := range []interface {
		Next() bool
		Err() error
		Close() error
	}{chunks, events} {
		if !stream.Next() || stream.Next() || stream.Err() == nil {
			t.Fatalf("want one event and then an error, got %v", stream.Err())
		}
		contains(t, stream.Err().Error(), "stopped before it had answered in full")
		check(t, stream.Close())
	}
	contains(t, h.post("/v1/messages", streamed(chat("m"))).body, testDelta+"event: error\ndata: {\"type\":\"error\",\"error\":{")
	equal(t, h.total("m").Errors, 3)
}

func TestAStreamWithoutFramingIsCutUnlessItsLastEventCame(t *testing.T) {
	h := start(t, Options{})
	for name, events := range map[string]string{"whole": testDelta + testDone, "cut": testDelta} {
		h.serve(name, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Transfer-Encoding", "identity")
			emit(w, events)
		})
		equal(t, strings.Contains(h.post(chatPath, streamed(chat(name))).body, "engine_failed"), name == "cut")
	}
}

func TestTheTimeoutBoundsARequestAndItsStream(t *testing.T) {
	h := start(t, Options{})
	timeout := func(text v1alpha1.Duration) func(*v1alpha1.Model) {
		return func(m *v1alpha1.Model) { m.Status.Serving.Routing.Timeout = &text }
	}
	h.serve("silent", hangs, timeout("20ms"))
	h.wantError(h.post(chatPath, chat("silent")), http.StatusGatewayTimeout, "timeout")
	h.serve("endless", streamsUntil(nil), timeout("300ms"))
	contains(t, h.post(chatPath, streamed(chat("endless"))).body, `"code":"timeout"`)
	h.model("absent", timeout("20ms"), func(m *v1alpha1.Model) { m.Status.Message = "downloading" })
	held := h.post(chatPath, chat("absent"))
	h.wantError(held, http.StatusServiceUnavailable, "model_not_ready")
	contains(t, held.body, "downloading")
}

func TestLargeBodiesPassBothWaysAndAreMetered(t *testing.T) {
	h := start(t, Options{})
	answer := `{"data":[` + strings.Repeat("0.125,", maxGathered/4) + `1],"usage":{"prompt_tokens":12}}`
	e := h.serve("m", func(w http.ResponseWriter, r *http.Request) {
		if _, _ = io.WriteString(w, answer[:len(answer)-1]); r.URL.Path == "/v1/rerank" {
			crashes(w, r)
		}
		_, _ = io.WriteString(w, "}")
	})
	body := `{"model":"m","input":"` + strings.Repeat("word ", 2<<20) + `"}`
	if h.post("/v1/embeddings", body).body != answer || e.last().body != body {
		t.Error("a body was changed")
	}
	equal(t, h.total("m").Input, 12)
	if cut := h.post("/v1/rerank", chat("m")); cut.status != 0 {
		t.Errorf("a cut body passed for a whole one, with status %d", cut.status)
	}
}

func TestAnEnginesErrorReachesTheClientInOpenAIsForm(t *testing.T) {
	h := start(t, Options{})
	const own = `{"error":{"message":"too long","code":"context_length_exceeded"}}`
	h.serve("own", fails(http.StatusBadRequest, own))
	equal(t, h.post(chatPath, chat("own")).body, own+"\n")

	h.serve("plain", fails(http.StatusNotFound, `{"detail":"no such route"}`))
	plain := h.post(chatPath, chat("plain"))
	h.wantError(plain, http.StatusNotFound, "engine_error")
	equal(t, plain.get("error.message"), "no such route")

	h.serve("locked", fails(http.StatusUnauthorized, "the key sk-secret is wrong"))
	locked := h.post(chatPath, chat("locked"))
	h.wantError(locked, http.StatusBadGateway, "engine_refused_gateway")
	equal(t, strings.Contains(locked.body, "sk-secret"), false)
	equal(t, h.total("own").Input, 0)
}

func TestAnEngineCannotServeAPageFromTheGatewaysOrigin(t *testing.T) {
	h := start(t, Options{})
	h.serve("m", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html><script>") })
	got := h.post(chatPath, chat("m")).header
	equal(t, got.Get("Content-Type")+" "+got.Get("X-Content-Type-Options"), "text/plain; charset=utf-8 nosniff")
}

// audioForm has a file, and then the fields, as names and values in turn.
func audioForm(fields ...string) (body, contentType string) {
	var out bytes.Buffer
	writer := multipart.NewWriter(&out)
	file, _ := writer.CreateFormFile("file", "a.wav")
	_, _ = io.WriteString(file, "RIFF\r\n\x00\xff")
	for i := 0; i < len(fields); i += 2 {
		_ = writer.WriteField(fields[i], fields[i+1])
	}
	_ = writer.Close()
	return out.String(), writer.FormDataContentType()
}

func TestTranscriptionsAreRoutedByTheFormOrThePath(t *testing.T) {
	const path = "/v1/audio/transcriptions"
	h := start(t, Options{})
	e := h.serve("m", func(w http.ResponseWriter, r *http.Request) {
		if file, _, err := r.FormFile("file"); err == nil {
			_, _ = io.Copy(w, io.MultiReader(strings.NewReader(r.FormValue("model")), file))
		}
	})
	body, contentType := audioForm("model", "m")
	h.wantFrom(h.post(path, body, "Content-Type", contentType), "m")
	equal(t, e.last().body, body)

	body, contentType = audioForm()
	equal(t, h.post("/default/m"+path, body, "Content-Type", contentType).body, "mRIFF\r\n\x00\xff")
	h.wantError(h.post(path, body, "Content-Type", contentType), http.StatusBadRequest, "missing_model")
	h.wantError(h.post(path, body[:len(body)-20], "Content-Type", contentType), http.StatusBadRequest, "invalid_form")
	h.wantError(h.post(path, chat("m")), http.StatusBadRequest, "invalid_form")
	body, contentType = audioForm("model", "m", "Model", "other")
	h.wantError(h.post(path, body, "Content-Type", contentType), http.StatusBadRequest, "duplicate_field")
}

func TestEveryRouteWorksAgainstTheSimulator(t *testing.T) {
	h := start(t, Options{})
	h.replica(h.model("m"), "a", h.sim("--served-model-name=m"))
	bodies := map[string]string{
		chatPath: chat("m"), "/v1/messages": with(chat("m"), `"max_tokens":16`),
		"/v1/completions": `{"model":"m","prompt":"hello"}`, "/v1/responses": `{"model":"m","input":"hello"}`,
	}
	for path, body := range bodies {
		h.wantFrom(h.post(path, body), "a")
		h.wantFrom(h.post("/default/m"+path, streamed(body)), "a")
	}
	h.wantFrom(h.post("/v1/embeddings", `{"model":"m","input":"hello"}`), "a")
	h.wantFrom(h.post("/v1/rerank", `{"model":"m","query":"a","documents":["b"]}`), "a")
	equal(t, h.total("m").Output, 8*16)
}

func TestEveryRouteReachesTheEnginesOwnUnderEachFormOfPath(t *testing.T) {
	const form = "--b\r\nContent-Disposition: form-data; name=model\r\n\r\nm\r\n--b--\r\n"
	h := start(t, Options{})
	e := h.serve("m", answers)
	for _, route := range routes {
		if route == listModels {
			continue
		}
		body, contentType := chat("m"), "application/json"
		if route.form {
			body, contentType = form, "multipart/form-data; boundary=b"
		}
		before := h.total("m").Input
		for _, prefix := range []string{"", "/default/m", "/publishers/default/models/m"} {
			h.wantFrom(h.post(prefix+route.path+"?dropped", body, "Content-Type", contentType), "m")
			equal(t, e.last().path, route.path)
		}
		if charged := h.total("m").Input > before; charged == route.free {
			t.Errorf("%s: charged is %v", route.path, charged)
		}
	}
}
