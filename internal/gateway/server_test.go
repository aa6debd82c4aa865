package gateway

import (
	"bytes"
	"encoding/json"
	"io"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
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
	equal(t, e.count(), 0)
	h.wantFrom(h.post(chatPath, "\ufeff"+chat("m")), "m")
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

func TestShutdownCutsNoStreamAndServesItsConnectionOnceMore(t *testing.T) {
	h := start(t, Options{})
	release := make(chan struct{})
	h.serve("m", streamsUntil(release))
	stream := h.firstToken(t.Context(), "m")
	equal(t, h.do(http.MethodGet, "/readyz", "").status, http.StatusOK)
	h.Drain()
	equal(t, h.do(http.MethodGet, "/readyz", "").status, http.StatusServiceUnavailable)

	h.traffic.active.Add(1) // The test may be slower than lingerTime.
	h.shutDown()
	equal(t, closed(h.served), false)
	close(release)
	equal(t, h.rest(stream), testDone)
	next := h.firstToken(t.Context(), "m")
	equal(t, h.rest(next), testDone)
	equal(t, next.Close, true)
	h.traffic.active.Add(-1)
	<-h.served
}

func TestAGatewayThatHasStoppedKeepsNoConnectionToAnEngine(t *testing.T) {
	h := start(t, Options{})
	from := make(chan string, 2)
	h.serve("m", func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			from <- r.RemoteAddr
		}
		answers(w, r)
	})
	h.wantFrom(h.post(chatPath, chat("m")), "m")
	h.shutDown()
	<-h.served
	h.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, chatPath, strings.NewReader(chat("m"))))
	equal(t, len(from), 2)
	if first, second := <-from, <-from; first == second {
		t.Errorf("the connection from %s stayed open", first)
	}
}

// FuzzForm checks that a form which is accepted is sent on with one model, the checked one, and all its other parts.
func FuzzForm(f *testing.F) {
	part := func(disposition, value string) string {
		return "--b\r\nContent-Disposition: form-data; " + disposition + "\r\n\r\n" + value + "\r\n"
	}
	model, file := part(`name="model"`, "m"), part(`name="file"; filename="a.wav"`, "--sound")
	for _, parts := range []string{model + file, "preamble\r\n" + file, model + part("name=MODEL", "x"), part("name*=utf-8''model", "x")} {
		f.Add(parts + "--b--\r\n")
	}
	f.Fuzz(func(t *testing.T, body string) {
		c := &call{callState: callState{
			route: &route{form: true}, body: buffer{data: []byte(body)},
			r: &http.Request{Header: http.Header{"Content-Type": {"multipart/form-data; boundary=b"}}},
		}}
		if c.parseForm() != nil {
			return
		}
		sent, err := c.form.renamed(nil, c.body.data, "checked")
		if err != nil {
			t.Fatalf("%q was accepted and cannot be sent on: %v", body, err)
		}
		read := func(data []byte) (models, others []string) {
			check(t, c.form.each(data, func(part *multipart.Part) error {
				value, err := io.ReadAll(part)
				if namesModel(part) {
					models = append(models, string(value))
				} else {
					others = append(others, part.FormName(), string(value))
				}
				return err
			}))
			return models, others
		}
		_, want := read(c.body.data)
		if models, others := read(sent); !slices.Equal(models, []string{"checked"}) || !slices.Equal(others, want) {
			t.Fatalf("%q was sent on as %q", body, sent)
		}
	})
}

// FuzzPath checks that an address says all that its path did, so that no part of a path is passed over.
func FuzzPath(f *testing.F) {
	for _, seed := range []string{chatPath, "/a/b/v1/models/c/d", "/publishers/a/models/b/c/v1/responses/d/cancel", "/v1/responses/x", "//v1/score", "xa/b/v1/score"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, path string) {
		to := parsePath(http.MethodGet, path)
		if to.route == nil {
			return
		}
		again := strings.Replace(to.route.path, idPart, to.id, 1)
		if to.route == listModels && (to.id != "" || strings.HasSuffix(path, "/")) {
			again += "/" + to.id
		}
		if to.name != "" {
			again = "/" + to.namespace + "/" + to.name + again
		} else if to.served != "" {
			again = "/" + fullName(to.namespace, to.served) + again
		}
		if again != path {
			t.Fatalf("%q was read as %q", path, again)
		}
	})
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
