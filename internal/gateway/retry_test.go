package gateway

import (
	"io"
	"net/http"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"recua.dev/recua/api/v1alpha1"
)

func TestARequestWithNoByteAnsweredMovesToAnotherReplicaAndTheFailingOneIsEjected(t *testing.T) {
	for name, handler := range map[string]http.HandlerFunc{
		"refuses connections": nil,
		"resets":              crashes,
		"answers 503":         fails(http.StatusServiceUnavailable, "loading"),
		"dies after the head": func(w http.ResponseWriter, r *http.Request) {
			emit(w, "data: {")
			crashes(w, r)
		},
		"dies within a body": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Length", "100")
			_, _ = io.WriteString(w, `{"id":`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := start(t, Options{})
			m, bad := h.model("m"), h.deadAddress()
			if handler != nil {
				bad = h.engine(handler).address
			}
			h.replica(m, "bad", bad)
			h.replica(m, "good", h.engine(answers).address)
			ejected := false
			for range 8 {
				got := h.post(chatPath, chat("m"))
				h.wantFrom(got, "good")
				equal(t, got.body, testAnswer)
				ejected = ejected || h.state().Models[0].Ejected == 1
			}
			equal(t, ejected, true)
			equal(t, h.total("m").Input, 8*30)
		})
	}
}

func TestARequestThatCrashesEnginesReachesOnlyThree(t *testing.T) {
	h := start(t, Options{})
	m, e := h.model("m"), h.engine(crashes)
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		h.replica(m, name, e.address)
	}
	h.wantError(h.post(chatPath, chat("m")), http.StatusBadGateway, "engine_failed")
	equal(t, e.count(), maxDeliveries)
	equal(t, h.total("m").Input, 0)
}

func TestAnErrorIsNotRetriedWhereThatCannotHelp(t *testing.T) {
	h := start(t, Options{})
	lone := h.serve("lone", fails(http.StatusInternalServerError, "bad template"))
	h.wantError(h.post(chatPath, chat("lone")), http.StatusInternalServerError, "engine_error")
	equal(t, lone.count(), 1)

	m, e := h.model("m"), h.engine(fails(http.StatusBadRequest, "too long"))
	h.replica(m, "a", e.address)
	h.replica(m, "b", e.address)
	h.wantError(h.post(chatPath, chat("m")), http.StatusBadRequest, "engine_error")
	equal(t, e.count(), 1)
}

func TestARequestOutlastsTheCrashOfTheOnlyReplica(t *testing.T) {
	h := start(t, Options{})
	m := h.model("m")
	crashed := h.replica(m, "a", h.deadAddress())
	result := h.later(chat("m"))
	h.await("a failed attempt", func() bool { return h.state().Models[0].Ejected == 1 })
	h.view.deleteReplica(crashed)
	h.awaitQueued(1)
	h.replica(m, "b", h.engine(answers).address)
	h.wantFrom(<-result, "b")
}

func TestRequestsAtAFrozenReplicaMoveOnWhenItFails(t *testing.T) {
	h := start(t, Options{})
	m, e := h.model("m"), h.engine(hangs)
	frozen := h.replica(m, "frozen", e.address)
	result := h.later(chat("m"))
	h.await("the request", func() bool { return e.count() == 1 })
	h.replica(m, "good", h.engine(answers).address)
	frozen.Status.Phase = v1alpha1.ReplicaFailed
	h.view.setReplica(frozen)
	h.wantFrom(<-result, "good")
}

func TestAReplicaThatLeavesRoutingFinishesItsStreamsAndLosesItsConnections(t *testing.T) {
	h := start(t, Options{})
	release := make(chan struct{})
	m, e := h.model("m"), h.engine(streamsUntil(release))
	old := h.replica(m, "old", e.address)
	stream := h.firstToken(t.Context(), "m")
	h.replica(m, "new", h.engine(answers).address)
	old.DeletionTimestamp = new(metav1.Now())
	h.view.setReplica(old)
	for range 3 {
		h.wantFrom(h.post(chatPath, chat("m")), "new")
	}
	close(release)
	equal(t, h.rest(stream), testDone)
	h.await("no connection", func() bool { return e.connections() == 0 })
}

func (h *harness) awaitQueued(count int) {
	h.t.Helper()
	h.await("queued requests", func() bool {
		models := h.Demand().Models
		return len(models) == 1 && models[0].Queued == count
	})
}

func idle(m *v1alpha1.Model) {
	m.Status.Phase, m.Status.DesiredReplicas, m.Status.Serving.Wakes = v1alpha1.ModelIdle, 0, true
}

func TestABurstAtASleepingModelIsHeldWakesItAndIsServed(t *testing.T) {
	const burst = 500
	h := start(t, Options{})
	m := h.model("m", idle)
	var results []<-chan reply
	for range burst {
		results = append(results, h.later(chat("m")))
	}
	<-h.Urgent()
	h.awaitQueued(burst)
	h.replica(m, "a", h.engine(answers).address, func(r *v1alpha1.Replica) { r.Status.Endpoint.Concurrency = 4 })
	for _, result := range results {
		h.wantFrom(<-result, "a")
	}
	equal(t, h.Demand().Models[0].Total, burst)
}

func TestHeldAndNewRequestsAreToldWhyAModelWillNotAnswer(t *testing.T) {
	for code, test := range map[string]struct {
		change func(*v1alpha1.Model)
		reason string
	}{
		"model_failed":          {func(m *v1alpha1.Model) { m.Status.Phase, m.Status.Message = v1alpha1.ModelFailed, "out of memory" }, "out of memory"},
		"model_stopped":         {func(m *v1alpha1.Model) { m.Spec.Stopped = true }, "recua start m"},
		"model_deleted":         {func(m *v1alpha1.Model) { m.DeletionTimestamp = new(metav1.Now()) }, "being deleted"},
		"model_has_no_replicas": {func(m *v1alpha1.Model) { m.Status.Serving.Wakes = false }, "recua scale m"},
	} {
		h := start(t, Options{})
		m := h.model("m", idle)
		held := h.later(chat("m"))
		h.awaitQueued(1)
		test.change(m)
		h.view.setModel(m)
		for _, got := range []reply{<-held, h.post(chatPath, chat("m"))} {
			h.wantError(got, http.StatusServiceUnavailable, code)
			contains(t, got.body, test.reason)
		}
	}
}

func TestAFailureOfAnOlderSpecOrOfOneRevisionRefusesNothing(t *testing.T) {
	h := start(t, Options{})
	failed := func(m *v1alpha1.Model) { m.Status.Phase = v1alpha1.ModelFailed }
	m := h.model("m", failed, func(m *v1alpha1.Model) { m.Generation = 2 })
	held := h.later(chat("m"))
	h.awaitQueued(1)
	h.replica(m, "a", h.engine(answers).address)
	h.wantFrom(<-held, "a")
	h.model("m", failed)
	h.wantFrom(h.post(chatPath, chat("m")), "a")
}

func TestHeldRequestsAreBoundedInNumberAndBytes(t *testing.T) {
	for name, test := range map[string]struct {
		queue    int32
		buffered int64
	}{"number": {queue: 2}, "bytes": {queue: 100, buffered: 5 << smallestClass}} {
		t.Run(name, func(t *testing.T) {
			h := start(t, Options{Limits: Limits{Buffered: test.buffered}})
			m := h.model("m", idle, func(m *v1alpha1.Model) { m.Status.Serving.Routing.MaxQueue = &test.queue })
			first, second := h.later(chat("m")), h.later(chat("m"))
			h.awaitQueued(2)
			over := h.post(chatPath, chat("m"))
			h.wantError(over, http.StatusTooManyRequests, "queue_full")
			equal(t, over.header.Get("Retry-After") != "", true)
			h.serve("other", answers)
			h.wantFrom(h.post(chatPath, chat("other")), "other")
			h.replica(m, "a", h.engine(answers).address)
			h.wantFrom(<-first, "a")
			h.wantFrom(<-second, "a")
		})
	}
}

func TestACanaryGetsItsShare(t *testing.T) {
	h := start(t, Options{})
	m := h.model("m", func(m *v1alpha1.Model) { m.Status.Serving.Canary = &v1alpha1.Canary{Revision: "r2", Percent: 10} })
	h.replica(m, "stable", h.engine(answers).address)
	canary := h.engine(answers)
	h.replica(m, "canary", canary.address, func(r *v1alpha1.Replica) { r.Spec.Revision = "r2" })
	for range 50 {
		h.post(chatPath, chat("m"))
	}
	equal(t, canary.count(), 5)
}
