package gateway

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/sim"
	"recua.dev/recua/internal/telemetry"
	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/internal/trust"
)

const (
	chatPath   = "/v1/chat/completions"
	testAnswer = `{"id":"resp_1","choices":[{"message":{"content":"hi"}}],"usage":{"prompt_tokens":30,"completion_tokens":7}}`
	testDelta  = `data: {"choices":[{"delta":{"content":"hi"}}]}` + "\n\n"
	testUsage  = `data: {"choices":[],"usage":{"prompt_tokens":30,"completion_tokens":7,"prompt_tokens_details":{"cached_tokens":16}}}` + "\n\n"
	testDone   = "data: [DONE]\n\n"
)

// harness is a gateway on a real listener, whose view the test writes.
type harness struct {
	*Gateway
	t      *testing.T
	url    string
	client *http.Client
	// shutDown ends Serve's context, and served is closed when Serve has returned.
	shutDown func()
	served   chan struct{}
	created  time.Time
}

func start(t *testing.T, options Options) *harness {
	h := listen(t, options)
	close(h.synced)
	return h
}

// listen also checks, when the test ends, that every request has given back all that it held.
func listen(t *testing.T, options Options) *harness {
	options.Root = trust.Root("root")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	h := &harness{
		Gateway: New(options), t: t, url: "http://" + listener.Addr().String(), client: &http.Client{Transport: &http.Transport{}},
		shutDown: cancel, served: make(chan struct{}), created: time.Unix(1e9, 0),
	}
	go func() {
		defer close(h.served)
		if err := h.Serve(ctx, listener); err != nil {
			t.Error(err)
		}
	}()
	t.Cleanup(func() {
		h.awaitIdle()
		h.client.CloseIdleConnections()
		cancel()
		<-h.served
	})
	return h
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (h *harness) awaitIdle() {
	h.t.Helper()
	testkit.Eventually(h.t, func() error {
		held := h.traffic.active.Load() + h.memory.used.Load()
		for m := range h.view.all {
			held += m.active.Load() + m.buffered.Load() + m.lookups.Load() + int64(m.main.Load().Running+m.load().Prefilling)
		}
		if held != 0 {
			return fmt.Errorf("still held: %+v", h.state())
		}
		return nil
	})
}

func (h *harness) await(what string, holds func() bool) {
	h.t.Helper()
	testkit.Eventually(h.t, func() error {
		if !holds() {
			return fmt.Errorf("waiting for %s", what)
		}
		return nil
	})
}

// model adds a running Model, named NAME or NAMESPACE/NAME. Each is younger than the one before.
func (h *harness) model(name string, edits ...func(*v1alpha1.Model)) *v1alpha1.Model {
	namespace, name, ok := strings.Cut(name, "/")
	if !ok {
		namespace, name = "default", namespace
	}
	h.created = h.created.Add(time.Second)
	m := &v1alpha1.Model{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, CreationTimestamp: metav1.NewTime(h.created)}}
	m.Status.Phase, m.Status.DesiredReplicas = v1alpha1.ModelRunning, 1
	m.Status.Serving = &v1alpha1.Serving{Name: name, Routing: v1alpha1.Routing{Policy: v1alpha1.RoutingRoundRobin}}
	for _, edit := range edits {
		edit(m)
	}
	h.view.setModel(m.DeepCopy())
	return m
}

func servedAs(name string) func(*v1alpha1.Model) {
	return func(m *v1alpha1.Model) { m.Status.Serving.Name = name }
}

func (h *harness) replica(m *v1alpha1.Model, name, address string, edits ...func(*v1alpha1.Replica)) *v1alpha1.Replica {
	r := &v1alpha1.Replica{
		ObjectMeta: metav1.ObjectMeta{Namespace: m.Namespace, Name: name},
		Spec:       v1alpha1.ReplicaSpec{Model: m.Name, Role: v1alpha1.RoleServe, Revision: "r1", ServedName: m.Status.Serving.Name},
		Status:     v1alpha1.ReplicaStatus{Phase: v1alpha1.ReplicaReady, Engine: v1alpha1.EngineVLLM, Endpoint: &v1alpha1.Endpoint{Address: address}},
	}
	for _, edit := range edits {
		edit(r)
	}
	h.view.setReplica(r.DeepCopy())
	return r
}

// serve adds a Model with one replica, which is named after it.
func (h *harness) serve(name string, handler http.HandlerFunc, edits ...func(*v1alpha1.Model)) *fakeEngine {
	e := h.engine(handler)
	h.replica(h.model(name, edits...), name, e.address)
	return e
}

func (h *harness) sim(args ...string) string {
	address, stopped, err := sim.Start(h.t.Context(), append([]string{"--sim-step=100us", "--sim-per-token=1us", "--enable-prompt-tokens-details"}, args...)...)
	check(h.t, err)
	h.t.Cleanup(func() { <-stopped })
	return address
}

// total is what the gateway has counted for a Model of the namespace default.
func (h *harness) total(name string) telemetry.Point {
	h.t.Helper()
	h.awaitIdle()
	stats := h.options.Telemetry.Stats(telemetry.Query{}, time.Now())
	sum, _ := stats.Recent(stats.Model("default", name), time.Hour)
	return sum
}

// fakeEngine notes each request, and then runs a handler.
type fakeEngine struct {
	*httptest.Server
	address string

	mu       sync.Mutex
	requests []seen
	open     int
}

type seen struct {
	path, body string
	header     http.Header
}

func (h *harness) engine(handler http.HandlerFunc) *fakeEngine {
	e := &fakeEngine{}
	e.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		if r.Method == http.MethodPost {
			e.mu.Lock()
			e.requests = append(e.requests, seen{r.RequestURI, string(body), r.Header})
			e.mu.Unlock()
		}
		handler(w, r)
	}))
	e.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.open += map[http.ConnState]int{http.StateNew: 1, http.StateClosed: -1, http.StateHijacked: -1}[state]
	}
	e.Start()
	e.address = e.Listener.Addr().String()
	h.t.Cleanup(func() {
		e.CloseClientConnections()
		e.Close()
	})
	return e
}

func (e *fakeEngine) count() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.requests)
}

func (e *fakeEngine) connections() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.open
}

func (e *fakeEngine) last() seen {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.requests[len(e.requests)-1]
}

func answers(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, testAnswer)
}

func emit(w http.ResponseWriter, events string) {
	w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
	_, _ = io.WriteString(w, events)
	_ = http.NewResponseController(w).Flush()
}

func streams(w http.ResponseWriter, _ *http.Request) { emit(w, testDelta+testUsage+testDone) }

// streamsUntil sends one token, and the rest once release is closed.
func streamsUntil(release <-chan struct{}) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		emit(w, testDelta)
		select {
		case <-release:
			emit(w, testUsage+testDone)
		case <-r.Context().Done():
		}
	}
}

func hangs(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func crashes(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func fails(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { http.Error(w, body, status) }
}

// deadAddress refuses connections. The port stays bound, so that no other test is given it.
func (h *harness) deadAddress() string {
	server := h.engine(answers)
	holder, err := net.Dial("tcp", server.address)
	check(h.t, err)
	h.t.Cleanup(func() { _ = holder.Close() })
	return holder.LocalAddr().String()
}

func chat(model string) string {
	return fmt.Sprintf(`{"model":%q,"messages":[{"role":"user","content":"hello"}]}`, model)
}

func with(body, fields string) string { return strings.TrimSuffix(body, "}") + "," + fields + "}" }

func streamed(body string) string { return with(body, `"stream":true`) }

type reply struct {
	status int
	header http.Header
	body   string
}

func (r reply) get(path string) string { return gjson.Get(r.body, path).String() }

func (r reply) replica() string { return r.header.Get("X-Recua-Replica") }

// open sends a request whose headers are names and values in turn.
func (h *harness) open(ctx context.Context, method, path, body string, headers ...string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, h.url+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	return h.client.Do(request)
}

// do may be called from any goroutine.
func (h *harness) do(method, path, body string, headers ...string) reply {
	return replyOf(h.open(context.Background(), method, path, body, headers...))
}

func replyOf(response *http.Response, err error) reply {
	if err != nil {
		return reply{body: err.Error()}
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		return reply{body: err.Error()}
	}
	return reply{response.StatusCode, response.Header, string(data)}
}

func (h *harness) post(path, body string, headers ...string) reply {
	return h.do(http.MethodPost, path, body, headers...)
}

// later sends a chat request in the background.
func (h *harness) later(body string, headers ...string) <-chan reply {
	result := make(chan reply, 1)
	go func() { result <- h.post(chatPath, body, headers...) }()
	return result
}

// firstToken opens a stream and reads its first event.
func (h *harness) firstToken(ctx context.Context, model string) *http.Response {
	h.t.Helper()
	response, err := h.open(ctx, http.MethodPost, chatPath, streamed(chat(model)))
	check(h.t, err)
	_, err = io.ReadFull(response.Body, make([]byte, len(testDelta)))
	check(h.t, err)
	return response
}

func (h *harness) rest(response *http.Response) string {
	h.t.Helper()
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	check(h.t, err)
	return string(data)
}

func (h *harness) wantFrom(r reply, replica string) {
	h.t.Helper()
	if r.status != http.StatusOK || r.replica() != replica {
		h.t.Errorf("got %d from %q, want 200 from %q: %s", r.status, r.replica(), replica, r.body)
	}
}

func (h *harness) wantError(r reply, status int, code string) {
	h.t.Helper()
	if r.status != status || r.get("error.code") != code || r.get("error.message") == "" || r.header.Get("X-Request-Id") == "" {
		h.t.Errorf("got %d %s, want %d with the code %s", r.status, r.body, status, code)
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func contains(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("%q is not in %q", part, text)
	}
}
