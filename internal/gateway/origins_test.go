package gateway

import (
	"net/http"
	"testing"
)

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

const allowOrigin = "Access-Control-Allow-Origin"

func (h *harness) preflight(path, origin string) reply {
	return h.do(http.MethodOptions, path, "", "Origin", origin, "Access-Control-Request-Method", "POST", "Access-Control-Request-Headers", "authorization")
}

func TestOnlyPagesOfListedOriginsMayReadTheAPIAndNoneTheDashboard(t *testing.T) {
	const listed, other = "https://app.example.com", "https://other.example.com"
	ok := http.HandlerFunc(serveOK)
	for _, local := range []bool{false, true} {
		h := start(t, Options{LocalOnly: local, Origins: Origins{listed}, Handlers: map[string]http.Handler{"/ui/": ok, "/v1/usage": ok}})
		h.serve("m", streams)
		for _, path := range []string{chatPath, "/default/m" + chatPath, "/v1/usage"} {
			asked := h.preflight(path, listed)
			equal(t, asked.status, http.StatusNoContent)
			equal(t, asked.header.Get(allowOrigin), listed)
			equal(t, asked.header.Get("Access-Control-Allow-Headers"), "authorization")
			equal(t, h.preflight(path, other).header.Get(allowOrigin), "")
		}
		for body, status := range map[string]int{streamed(chat("m")): http.StatusOK, chat("absent"): http.StatusNotFound} {
			got := h.post(chatPath, body, "Origin", listed)
			equal(t, got.status, status)
			equal(t, [3]string{got.header.Get(allowOrigin), got.header.Get("Access-Control-Expose-Headers"), got.header.Get("Vary")}, [3]string{listed, "*", "Origin"})
		}
		equal(t, h.post(chatPath, chat("m"), "Origin", other).header.Get(allowOrigin), "")
		equal(t, h.preflight("/ui/api/models", listed).header.Get(allowOrigin), "")
		if local {
			h.wantError(h.post(chatPath, chat("m"), "Origin", other), http.StatusForbidden, "foreign_origin")
			h.wantError(h.post(chatPath, chat("m"), "Origin", listed, "Host", "example.com"), http.StatusForbidden, "foreign_host")
		}
	}
	equal(t, start(t, Options{}).preflight(chatPath, listed).header.Get(allowOrigin), "")
	equal(t, start(t, Options{Origins: Origins{anyOrigin}}).preflight(chatPath, other).header.Get(allowOrigin), other)
}

func TestOriginsAreKeptAsBrowsersWriteThem(t *testing.T) {
	var origins Origins
	check(t, origins.Set("HTTPS://App.Example.com:443/, http://[::1]:3000,,app://editor,*"))
	equal(t, origins.String(), "https://app.example.com,http://[::1]:3000,app://editor,*")
	for _, text := range []string{"example.com", "localhost:3000", "https://example.com/chat", "https://*.example.com", "https://a@example.com", "null"} {
		if origins.Set(text) == nil {
			t.Errorf("%q is taken for an origin", text)
		}
	}
}
