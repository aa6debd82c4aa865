package gateway

import (
	"io"
	"net/http"
	"testing"

	"recua.dev/recua/api/v1alpha1"
)

func TestKServesPathsHeaderAndFullNamesReachAModelWithSlashesInItsName(t *testing.T) {
	const served, full = "org/v1/models/x", "publishers/team/models/org/v1/models/x"
	h := start(t, Options{})
	e := h.serve("team/m", answers, servedAs(served))
	for _, request := range [][]string{
		{chatPath, chat(full)},
		{chatPath, chat(served), modelHeader, full},
		{"/team/m" + chatPath, chat(served)},
		{"/team/m" + chatPath, chat(full)},
		{"/team/m" + chatPath, chat("m")},
		{"/team/m" + chatPath, `{"messages":[]}`},
		{"/" + full + chatPath, chat(served)},
		{"/publishers/team/models/org%2Fv1%2Fmodels%2Fx" + chatPath, chat(served)},
	} {
		h.wantFrom(h.post(request[0], request[1], request[2:]...), "team/m")
		equal(t, reply{body: e.last().body}.get("model"), served)
		equal(t, e.last().path, chatPath)
	}
	h.wantError(h.post(chatPath, chat(served)), http.StatusNotFound, "model_not_found")
	equal(t, h.do(http.MethodGet, "/v1/models", "").get("data.#.id"), `["`+full+`"]`)
	equal(t, h.do(http.MethodGet, "/"+full+"/v1/models", "").get("data.#.id"), `["`+served+`"]`)
	equal(t, h.do(http.MethodGet, "/v1/models/"+full, "").get("owned_by"), "team")
}

func TestAPathNeverYieldsToTheBodyOrTheHeader(t *testing.T) {
	h := start(t, Options{})
	h.serve("a", answers)
	other := h.serve("b", answers)
	h.wantError(h.post("/default/a"+chatPath, chat("b")), http.StatusNotFound, "model_not_found")
	h.wantError(h.post(chatPath, chat("b"), modelHeader, "a"), http.StatusNotFound, "model_not_found")
	h.wantFrom(h.post("/default/a"+chatPath, chat("a"), modelHeader, "b"), "a")
	equal(t, other.count(), 0)
}

func TestNamespacesNamedLikeRoutesConfuseNothing(t *testing.T) {
	says := func(text string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
	}
	h := start(t, Options{Handlers: map[string]http.Handler{"/ui/": says("dashboard"), "/v1/api-keys": says("keys")}})
	for _, name := range []string{"v1/models", "v1/api-keys", "v1/chat", "ui/m", "publishers/models", "healthz/m"} {
		h.serve(name, answers, servedAs("m"))
		h.wantFrom(h.post("/"+name+chatPath, chat("m")), name)
		equal(t, h.do(http.MethodGet, "/"+name+"/v1/models", "").get("data.#.id"), `["m"]`)
	}
	for path, want := range map[string]string{"/ui/m": "dashboard", "/ui": "dashboard", "/": "dashboard", "/v1/api-keys/ci": "keys", "/healthz": "ok\n"} {
		equal(t, h.do(http.MethodGet, path, "").body, want)
	}
	h.wantError(h.do(http.MethodGet, "/v1/api-keysx", ""), http.StatusNotFound, "unknown_url")
}

func TestTheOlderModelKeepsAContestedNameAndTheOtherAnswersOnItsPath(t *testing.T) {
	h := start(t, Options{})
	h.serve("older", answers, servedAs("m"))
	h.serve("a-newer", answers, servedAs("m"))
	h.wantFrom(h.post(chatPath, chat("m")), "older")
	h.wantFrom(h.post(chatPath, chat("publishers/default/models/m")), "older")
	h.wantFrom(h.post("/default/a-newer"+chatPath, chat("m")), "a-newer")
	equal(t, h.do(http.MethodGet, "/v1/models", "").get("data.#.id"), `["m"]`)

	gone := &v1alpha1.Model{}
	gone.Namespace, gone.Name = "default", "older"
	h.view.deleteModel(gone)
	h.wantFrom(h.post(chatPath, chat("m")), "a-newer")
	h.model("a-newer", servedAs("renamed"))
	h.wantError(h.post(chatPath, chat("m")), http.StatusNotFound, "model_not_found")
}

func TestABareNameIsLookedUpOnlyInTheListedNamespacesInOrder(t *testing.T) {
	h := start(t, Options{Namespaces: []string{"first", "second"}})
	h.serve("unlisted/m", answers)
	h.wantError(h.post(chatPath, chat("m")), http.StatusNotFound, "model_not_found")
	h.serve("second/m", answers)
	h.wantFrom(h.post(chatPath, chat("m")), "second/m")
	h.serve("first/m", answers)
	h.wantFrom(h.post(chatPath, chat("m")), "first/m")

	h.serve("first/thief", answers, servedAs("publishers/unlisted/models/m"))
	h.wantFrom(h.post(chatPath, chat("publishers/unlisted/models/m")), "unlisted/m")
}

func TestAModelWithNoStatusYetHoldsRequestsAndTakesNoNameFromAnother(t *testing.T) {
	h := start(t, Options{})
	fresh := func(m *v1alpha1.Model) { m.Status = v1alpha1.ModelStatus{} }
	h.model("m", fresh)
	held := h.later(chat("m"))
	h.awaitQueued(1)
	h.serve("m", answers)
	h.wantFrom(<-held, "m")

	h.model("older", fresh, func(m *v1alpha1.Model) { m.Spec.ServedName = "n" })
	h.serve("n", answers)
	h.wantFrom(h.post(chatPath, chat("n")), "n")
}
