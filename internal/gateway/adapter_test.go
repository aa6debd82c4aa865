package gateway

import (
	"net/http"
	"testing"

	"recua.dev/recua/api/v1alpha1"
)

func withAdapter(m *v1alpha1.Model) { m.Status.Serving.Adapters = []v1alpha1.Adapter{{Name: "sql"}} }

func holding(engine v1alpha1.EngineType, status v1alpha1.AdapterStatus) func(*v1alpha1.Replica) {
	return func(r *v1alpha1.Replica) {
		status.Name = "sql"
		r.Status.Engine, r.Status.Adapters = engine, []v1alpha1.AdapterStatus{status}
	}
}

var loaded = v1alpha1.AdapterStatus{Loaded: true, ID: new(int32(2))}

func TestEachEngineIsAskedForAnAdapterInItsOwnWay(t *testing.T) {
	for engine, want := range map[v1alpha1.EngineType][2]string{
		v1alpha1.EngineVLLM:     {`{"model":"sql"}`, `{"model":"m"}`},
		v1alpha1.EngineSGLang:   {`{"model":"m:sql"}`, `{"model":"m"}`},
		v1alpha1.EngineLlamaCpp: {`{"model":"m","lora":[{"id":2,"scale":1}]}`, `{"model":"m","lora":[{"id":0,"scale":0}]}`},
	} {
		h := start(t, Options{})
		e := h.engine(answers)
		h.replica(h.model("m", withAdapter), "a", e.address, holding(engine, loaded))
		for _, prefix := range []string{"", "/default/m"} {
			for i, name := range []string{"sql", "m"} {
				h.post(prefix+chatPath, `{"model":"`+name+`","lora":[{"id":7,"scale":1}]}`)
				equal(t, e.last().body, want[i])
			}
		}
		equal(t, h.do(http.MethodGet, "/v1/models", "").get("data.#.[id,parent]"), `[["m"],["sql","m"]]`)
	}
}

func TestARequestForAnAdapterIsNeverAnsweredByTheBaseModel(t *testing.T) {
	h := start(t, Options{})
	m, without := h.model("m", withAdapter), h.engine(answers)
	h.replica(m, "without", without.address)
	waiting := h.later(chat("sql"))
	h.await("the request", func() bool { return len(h.Demand().Models) == 1 })
	with := h.replica(m, "with", h.engine(answers).address, holding(v1alpha1.EngineVLLM, loaded))
	h.wantFrom(<-waiting, "with")
	h.wantFrom(h.post(chatPath, chat("sql")), "with")

	h.view.deleteReplica(with)
	h.replica(m, "without", without.address, holding(v1alpha1.EngineVLLM, v1alpha1.AdapterStatus{Error: "rank 256 is too large"}))
	failed := h.post(chatPath, chat("sql"))
	h.wantError(failed, http.StatusServiceUnavailable, "adapter_failed")
	contains(t, failed.body, "rank 256")
	equal(t, without.count(), 0)
	h.wantFrom(h.post(chatPath, chat("m")), "without")
}
