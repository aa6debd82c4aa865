package gateway

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/telemetry"
)

const responsesPath, question = "/v1/responses", `{"model":"m","input":"hello"}`

// describes answers for the response resp_1 with what it was asked.
func describes(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = fmt.Fprintf(w, `{"id":"resp_1","asked":%q}`, r.Method+" "+r.RequestURI)
}

func TestOpenAIsClientFetchesAResponseAsItWasGivenFromTheReplicaThatHoldsIt(t *testing.T) {
	h := start(t, Options{})
	m := h.model("m")
	for _, name := range []string{"a", "b", "c"} {
		h.replica(m, name, h.sim("--served-model-name=inner"), func(r *v1alpha1.Replica) { r.Status.Endpoint.ModelName = "inner" })
	}
	first := h.post(responsesPath, question)
	second := h.post(responsesPath, with(question, `"previous_response_id":"`+first.get("id")+`"`))
	used := h.total("m").Output

	client := openai.NewClient(option.WithBaseURL(h.url+"/v1"), option.WithAPIKey("none"), option.WithMaxRetries(0))
	for _, given := range []reply{first, second, first} {
		got, err := client.Responses.Get(t.Context(), given.get("id"), responses.ResponseGetParams{})
		check(t, err)
		equal(t, got.RawJSON(), given.get("@ugly"))
	}
	equal(t, second.get("previous_response_id"), first.get("id"))
	equal(t, h.total("m").Output, used)

	_, err := client.Responses.Get(t.Context(), parseResponseID(first.get("id")).raw, responses.ResponseGetParams{})
	if refusal, ok := errors.AsType[*openai.Error](err); !ok || refusal.Code != "response_not_found" {
		t.Errorf("without its seal: %v", err)
	}
}

func TestEachRouteOfAStoredResponseReachesItsReplicaForItsCallerAlone(t *testing.T) {
	h := start(t, Options{Gate: namingGate{}})
	m := h.model("m")
	h.replica(m, "a", h.engine(describes).address)
	h.replica(m, "b", h.engine(describes).address)
	h.serve("other", describes)
	made := h.post(responsesPath, question, "X-Api-Key", "ada")
	id := made.get("id")
	for _, test := range []struct{ method, suffix, want string }{
		{http.MethodGet, "?include[]=a&api_key=x&stream=false", "?include%5B%5D=a&stream=false"},
		{http.MethodDelete, "", ""},
		{http.MethodPost, "/cancel", "/cancel"},
		{http.MethodGet, "/input_items?limit=2", "/input_items?limit=2"},
	} {
		path := responsesPath + "/" + id + test.suffix
		for _, prefix := range []string{"", "/default/m", "/publishers/default/models/m"} {
			got := h.do(test.method, prefix+path, "", "X-Api-Key", "ada")
			h.wantFrom(got, made.replica())
			equal(t, got.get("asked"), test.method+" /v1/responses/resp_1"+test.want)
			equal(t, got.get("id"), id)
		}
		h.wantError(h.do(test.method, path, "", "X-Api-Key", "bob"), http.StatusNotFound, "response_not_found")
		h.wantError(h.do(test.method, path, ""), http.StatusNotFound, "response_not_found")
		h.wantError(h.do(test.method, "/default/other"+path, "", "X-Api-Key", "ada"), http.StatusNotFound, "response_not_found")
	}
	forged := parseResponseID(id)
	forged.raw = "resp_2"
	h.wantError(h.do(http.MethodGet, responsesPath+"/"+forged.String(), "", "X-Api-Key", "ada"), http.StatusNotFound, "response_not_found")
	h.wantError(h.post(responsesPath+"/"+id+"/other", ""), http.StatusNotFound, "unknown_url")
	wrong := h.post(responsesPath+"/"+id, "")
	h.wantError(wrong, http.StatusMethodNotAllowed, "method_not_allowed")
	equal(t, wrong.header.Get("Allow"), "GET, DELETE")
}

func TestTheLogHasNoIDOfAResponseEvenWhenTheRequestIsRefused(t *testing.T) {
	var log bytes.Buffer
	reporter, err := telemetry.New(t.Context(), telemetry.Options{AccessLog: &log})
	check(t, err)
	h := start(t, Options{Telemetry: reporter, LocalOnly: true})
	const path = responsesPath + "/resp_private"
	h.wantError(h.do(http.MethodGet, path, ""), http.StatusNotFound, "response_not_found")
	h.wantError(h.do(http.MethodGet, path+"/other", ""), http.StatusNotFound, "unknown_url")
	h.wantError(h.do(http.MethodGet, path, "", "Origin", "https://app.example.com"), http.StatusForbidden, "foreign_origin")
	h.awaitIdle()
	check(t, reporter.Close(t.Context()))
	equal(t, strings.Count(log.String(), `"/v1/responses/{id}"`), 3)
	equal(t, strings.Count(log.String(), "resp_private"), 0)
}

func TestAResponseWhoseReplicaIsGoneIsAskedOfAnotherAndWakesNothing(t *testing.T) {
	h := start(t, Options{})
	m := h.model("m", idle)
	holder := h.replica(m, "a", h.engine(describes).address)
	id := h.post(responsesPath, question).get("id")
	h.view.deleteReplica(holder)
	h.wantError(h.do(http.MethodGet, responsesPath+"/"+id, ""), http.StatusNotFound, "response_not_found")
	equal(t, h.Demand().Models[0].Total, 1)

	h.replica(m, "b", h.engine(describes).address)
	got := h.do(http.MethodGet, responsesPath+"/"+id, "")
	h.wantFrom(got, "b")
	equal(t, got.get("id"), id)
}

func TestAStoredResponseThatIsStreamedAgainHasTheNamesThatItsCallerKnows(t *testing.T) {
	const object = `{"id":"resp_1","previous_response_id":"resp_0","model":"m:sql"}`
	h := start(t, Options{})
	e := h.engine(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			answers(w, r)
			return
		}
		emit(w, `data: {"type":"response.completed","response":`+object+"}\n\n")
	})
	h.replica(h.model("m"), "a", e.address, func(r *v1alpha1.Replica) { r.Status.Engine = v1alpha1.EngineSGLang })
	id := h.post(responsesPath, question).get("id")
	got := h.do(http.MethodGet, responsesPath+"/"+id+"?stream=true", "")
	var response struct {
		ID, Model string
		Previous  string `json:"previous_response_id"`
	}
	check(t, json.Unmarshal(responseInEvents([]byte(got.body)), &response))
	equal(t, [3]string{response.ID, response.Model, parseResponseID(response.Previous).raw}, [3]string{id, "sql", "resp_0"})
}

func TestRequestsAboutStoredResponsesAreBounded(t *testing.T) {
	h, release := start(t, Options{}), make(chan struct{})
	h.serve("m", func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet && r.URL.Path != "/metrics" {
			<-release
		}
		_, _ = io.WriteString(w, testAnswer)
	})
	path := responsesPath + "/" + h.post(responsesPath, question).get("id")
	replies := make(chan reply)
	for range maxLookups + 1 {
		go func() { replies <- h.do(http.MethodGet, path, "") }()
	}
	h.wantError(<-replies, http.StatusTooManyRequests, "queue_full")
	close(release)
	for range maxLookups {
		h.wantFrom(<-replies, "m")
	}
}
