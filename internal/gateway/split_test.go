package gateway

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"recua.dev/recua/api/v1alpha1"
)

func role(role v1alpha1.Role, engine v1alpha1.EngineType) func(*v1alpha1.Replica) {
	return func(r *v1alpha1.Replica) {
		r.Spec.Role, r.Status.Engine, r.Status.Endpoint.BootstrapPort = role, engine, 8998
	}
}

var (
	vllmPrefill, vllmDecode     = role(v1alpha1.RolePrefill, v1alpha1.EngineVLLM), role(v1alpha1.RoleDecode, v1alpha1.EngineVLLM)
	sglangPrefill, sglangDecode = role(v1alpha1.RolePrefill, v1alpha1.EngineSGLang), role(v1alpha1.RoleDecode, v1alpha1.EngineSGLang)
)

func alwaysSplit(m *v1alpha1.Model) { m.Status.Serving.Routing.SplitThreshold = new(int32(0)) }

func revision2(r *v1alpha1.Replica) { r.Spec.Revision = "r2" }

const transfer = `{"remote_block_ids":[18446744073709551615], "unknown":1.50}`

func prefills(w http.ResponseWriter, _ *http.Request) {
	_, _ = io.WriteString(w, `{"usage":{"prompt_tokens":30,"prompt_tokens_details":{"cached_tokens":4}},"kv_transfer_params":`+transfer+`}`)
}

func (h *harness) metrics() string {
	h.awaitIdle()
	recorder := httptest.NewRecorder()
	h.options.Telemetry.MetricsHandler().ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return recorder.Body.String()
}

func (h *harness) wantSplits(outcome, count string) {
	h.t.Helper()
	contains(h.t, h.metrics(), `recua_splits_total{model="m",model_namespace="default",outcome="`+outcome+`"} `+count+"\n")
}

func TestVLLMsLegsRunInSequenceWithinOneRevision(t *testing.T) {
	h := start(t, Options{})
	m, prefill, decode, other := h.model("m", alwaysSplit), h.engine(prefills), h.engine(streams), h.engine(prefills)
	h.replica(m, "other", other.address, vllmPrefill, revision2)
	h.replica(m, "prefill", prefill.address, vllmPrefill)
	h.replica(m, "decode", decode.address, vllmDecode)
	for range 2 {
		got := h.post(chatPath, `{"model":"m","stream":true,"max_completion_tokens":9,"min_tokens":5,"kv_transfer_params":{"remote_host":"x"}}`)
		h.wantFrom(got, "decode")
		equal(t, got.body, testDelta+testDone)
	}
	equal(t, prefill.last().body, `{"model":"m","stream":false,"max_completion_tokens":1,"kv_transfer_params":`+string(remoteDecode)+`,"max_tokens":1}`)
	equal(t, decode.last().body,
		`{"model":"m","stream":true,"max_completion_tokens":9,"min_tokens":5,"kv_transfer_params":`+transfer+`,"stream_options":{"include_usage":true}}`)
	equal(t, prefill.last().header.Get("X-Request-Id"), decode.last().header.Get("X-Request-Id"))
	equal(t, other.count(), 0)
	equal(t, h.total("m").Cached, 2*4)
	h.wantSplits("transferred", "2")
}

func TestAPromptThatIsShortOrCachedSkipsThePrefillReplica(t *testing.T) {
	h := start(t, Options{})
	m := h.model("m", func(m *v1alpha1.Model) { m.Status.Serving.Routing.Policy = v1alpha1.RoutingCacheAware })
	prefill := h.engine(prefills)
	h.replica(m, "prefill", prefill.address, vllmPrefill)
	h.replica(m, "decode", h.engine(func(http.ResponseWriter, *http.Request) {}).address, vllmDecode)
	long := strings.Replace(chat("m"), "hello", strings.Repeat("a long prompt ", 500), 1)
	for _, body := range []string{chat("m"), long, long} {
		h.wantFrom(h.post(chatPath, body), "decode")
	}
	equal(t, prefill.count(), 1)
	h.wantSplits("skipped", "2")
}

func TestVLLMTriesAnotherPrefillReplicaAndThenDoesWithout(t *testing.T) {
	h := start(t, Options{})
	m, decode := h.model("m", alwaysSplit), h.engine(answers)
	h.replica(m, "decode", decode.address, vllmDecode)
	h.replica(m, "bad", h.engine(crashes).address, vllmPrefill)
	h.wantFrom(h.post(chatPath, chat("m")), "decode")
	equal(t, decode.last().body, chat("m"))
	h.wantSplits("fallback", "1")

	h.replica(m, "good", h.engine(prefills).address, vllmPrefill)
	h.replica(m, "bad-decode", h.engine(crashes).address, vllmDecode)
	for range 4 {
		h.wantFrom(h.post(chatPath, chat("m")), "decode")
		contains(t, decode.last().body, transfer)
	}
	h.wantSplits("transferred", "4")
}

func TestSGLangsLegsRunAtOnceWithOneBodyAndAreHeldUntilThereIsAPair(t *testing.T) {
	h := start(t, Options{})
	met := make(chan struct{})
	prefill := h.engine(func(http.ResponseWriter, *http.Request) { <-met })
	decode := h.engine(func(w http.ResponseWriter, r *http.Request) {
		met <- struct{}{}
		streams(w, r)
	})
	m := h.model("m")
	h.replica(m, "decode", decode.address, sglangDecode)
	h.replica(m, "other", h.deadAddress(), sglangPrefill, revision2)
	held := h.later(streamed(with(chat("m"), `"bootstrap_host":"elsewhere"`)))
	h.awaitQueued(1)
	h.replica(m, "prefill", prefill.address, sglangPrefill)
	h.wantFrom(<-held, "decode")
	sent := reply{body: decode.last().body}
	equal(t, prefill.last().body, sent.body)
	equal(t, sent.get("bootstrap_host")+":"+sent.get("bootstrap_port"), "127.0.0.1:8998")
	equal(t, sent.get("bootstrap_room") != "", true)
}

func TestWhenOneOfSGLangsLegsFailsTheOtherIsCancelledAndANewPairIsTried(t *testing.T) {
	type edit = func(*v1alpha1.Replica)
	for name, roles := range map[string][2]edit{"prefill": {sglangPrefill, sglangDecode}, "decode": {sglangDecode, sglangPrefill}} {
		t.Run(name+" fails", func(t *testing.T) {
			h := start(t, Options{})
			m, waiting, cancelled := h.model("m"), make(chan struct{}), make(chan struct{})
			h.replica(m, "partner", h.engine(func(w http.ResponseWriter, r *http.Request) {
				if closed(waiting) {
					answers(w, r)
					return
				}
				close(waiting)
				hangs(w, r)
				close(cancelled)
			}).address, roles[1])
			good := h.engine(answers)
			h.replica(m, "bad", h.engine(func(w http.ResponseWriter, _ *http.Request) {
				<-waiting
				h.replica(m, "good", good.address, roles[0])
				w.WriteHeader(http.StatusInternalServerError)
			}).address, roles[0])
			equal(t, h.post(chatPath, chat("m")).body, testAnswer)
			<-cancelled
			equal(t, good.count(), 1)
		})
	}
}
