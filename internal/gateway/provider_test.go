package gateway

import (
	"crypto/tls"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/secrets"
)

func external(e v1alpha1.External) func(*v1alpha1.Model) {
	return func(m *v1alpha1.Model) { m.Status.Serving.External, m.Status.DesiredReplicas = &e, 0 }
}

func TestAProviderGetsItsOwnPathNameAndKey(t *testing.T) {
	dir := t.TempDir()
	h := start(t, Options{Secrets: secrets.Dir(dir)})
	e := h.engine(answers)
	h.model("m", external(v1alpha1.External{URLs: []string{e.URL + "/openai/v1/"}, Model: "theirs", Credential: &v1alpha1.SecretKey{Name: "provider"}}))
	h.wantError(h.post(chatPath, chat("m")), http.StatusServiceUnavailable, "credential_missing")

	folder := filepath.Join(dir, "default", "provider")
	check(t, os.MkdirAll(folder, 0o700))
	check(t, os.WriteFile(filepath.Join(folder, "api-key"), []byte("sk-theirs\n"), 0o600))
	h.await("the key", func() bool {
		return h.post(chatPath, chat("m"), "Authorization", "Bearer mine").status == http.StatusOK
	})
	equal(t, e.last().path, "/openai"+chatPath)
	equal(t, e.last().body, chat("theirs"))
	equal(t, e.last().header.Get("Authorization"), "Bearer sk-theirs")
	h.post("/v1/messages", chat("m"), "Anthropic-Version", "2023-06-01")
	equal(t, e.last().header.Get("X-Api-Key")+" "+e.last().header.Get("Anthropic-Version"), "sk-theirs 2023-06-01")

	moved := h.engine(answers)
	h.model("m", external(v1alpha1.External{URLs: []string{moved.URL}}))
	h.wantFrom(h.post(chatPath, chat("m")), moved.address)
	equal(t, moved.last().header.Get("Authorization"), "")
	h.await("the old connections to close", func() bool { return e.connections() == 0 })
}

func TestAnExternalServerThatFailsItsChecksLeavesRoutingUntilItPassesOne(t *testing.T) {
	h := start(t, Options{})
	var well atomic.Bool
	good, ailing := h.engine(answers), h.engine(func(w http.ResponseWriter, r *http.Request) {
		if !well.Load() {
			crashes(w, r)
		}
	})
	h.model("m", external(v1alpha1.External{URLs: []string{ailing.URL, good.URL}}))
	h.wantFrom(h.post(chatPath, chat("m")), good.address)
	h.await("it to leave", func() bool { return h.state().Models[0].Endpoints == 1 })
	well.Store(true)
	h.await("it to return", func() bool { return h.state().Models[0].Endpoints == 2 })
	h.model("m")
}

func TestTLSIsVerifiedAgainstTheModelsAuthorityOrTheSystems(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(answers))
	server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelInfo)
	server.StartTLS()
	defer server.Close()
	h := start(t, Options{EngineTLS: func(string, string) *tls.Config { return server.Client().Transport.(*http.Transport).TLSClientConfig }})
	h.replica(h.model("m"), "a", server.Listener.Addr().String(), func(r *v1alpha1.Replica) { r.Status.Endpoint.TLS = true })
	h.wantFrom(h.post(chatPath, chat("m")), "a")
	h.model("outside", external(v1alpha1.External{URLs: []string{server.URL}}))
	h.wantError(h.post(chatPath, chat("outside")), http.StatusBadGateway, "engine_unreachable")
}
