// Package gateway is the one hop between clients and engines. It authenticates, admits, picks, relays and meters.
package gateway

import (
	"crypto/tls"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"recua.dev/recua/internal/access"
	"recua.dev/recua/internal/secrets"
	"recua.dev/recua/internal/telemetry"
	"recua.dev/recua/internal/trust"
)

// Options configures a Gateway.
type Options struct {
	// Name tells this gateway from the others.
	Name string
	Root trust.Root
	// Gate decides who may call what. Without one, everybody may call everything.
	Gate access.Gate
	// Namespaces are searched in order for a bare model name, after the namespace of the caller's key. Default: default.
	Namespaces []string
	// Secrets holds the credentials of external Models.
	Secrets secrets.Reader
	// EngineTLS gives the configuration for each new connection to an engine that serves TLS.
	EngineTLS func(namespace, model string) *tls.Config
	// LocalOnly refuses a Host or Origin that is not this machine, which keeps web pages out of a gateway without keys.
	LocalOnly bool
	// Origins are those of the web pages that may call the API, even when LocalOnly is set.
	Origins Origins
	// Handlers serve a path and all below it, such as "/ui/". They check their own credentials.
	Handlers map[string]http.Handler
	// Telemetry defaults to metrics and history alone.
	Telemetry *telemetry.Telemetry
	Limits    Limits
}

// Gateway is an http.Handler for the inference API. It routes once Watch is running.
type Gateway struct {
	options Options
	view    *view
	memory  budget
	uploads uploads
	// responseKey signs the ids of the Responses API.
	responseKey []byte

	urgent chan struct{}
	synced chan struct{}
	// draining is closed by Drain.
	draining    chan struct{}
	drainOnce   sync.Once
	connections atomic.Int64
	traffic     traffic
}

// New returns a Gateway. It starts no goroutine.
func New(options Options) *Gateway {
	options.Limits = options.Limits.withDefaults()
	if len(options.Namespaces) == 0 {
		options.Namespaces = []string{"default"}
	}
	if options.Telemetry == nil {
		options.Telemetry = &telemetry.Telemetry{}
	}
	g := &Gateway{
		options:     options,
		memory:      budget{limit: options.Limits.Buffered},
		responseKey: []byte(options.Root.Key("responses")),
		urgent:      make(chan struct{}, 1),
		synced:      make(chan struct{}),
		draining:    make(chan struct{}),
	}
	g.view = newView(&g.options)
	options.Telemetry.Observe(g.state)
	return g
}

// StatsHandler serves the last hour's statistics, for telemetry.StatsPath on the peer port.
func (g *Gateway) StatsHandler() http.Handler { return g.options.Telemetry.StatsHandler() }

// ServeHTTP implements http.Handler.
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if closed(g.draining) {
		w.Header().Set("Connection", "close")
	}
	to := parsePath(r.Method, r.URL.Path)
	var handler http.Handler
	// The namespaces "ui" and "v1" are legal, so a path of a Model that exists is never a handler's.
	if to.route == nil || to.name != "" && g.view.model(to.namespace, to.name) == nil {
		handler = g.handlerFor(r.URL.Path)
	}
	ofAPI := handler == nil || strings.HasPrefix(r.URL.Path, "/v1/")
	shared := ofAPI && g.options.Origins.share(w.Header(), r)
	var refusal *failure
	if g.options.LocalOnly {
		refusal = refuseForeign(r, shared)
	}
	switch {
	case refusal != nil:
		g.serveCall(w, r, address{}, refusal)
	case shared && isPreflight(r):
		g.serveOther(http.HandlerFunc(servePreflight), w, r)
	case handler != nil:
		g.serveOther(handler, w, r)
	default:
		g.serveCall(w, r, to, nil)
	}
}

// serveOther serves a request that is not for a Model. Its handler has as long to work as its client has to read.
func (g *Gateway) serveOther(handler http.Handler, w http.ResponseWriter, r *http.Request) {
	id, _ := requestIDs(r)
	w.Header().Set("X-Request-Id", id)
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(2 * g.options.Limits.times.stall)) // Not every writer has deadlines.
	handler.ServeHTTP(w, r)
}

const dashboardPath = "/ui/"

func (g *Gateway) handlerFor(path string) http.Handler {
	switch {
	case path == "/healthz":
		return http.HandlerFunc(serveOK)
	case path == "/readyz":
		return http.HandlerFunc(g.serveReady)
	case g.options.Handlers[dashboardPath] != nil && (path == "/" || path+"/" == dashboardPath):
		return http.RedirectHandler(dashboardPath, http.StatusFound)
	}
	for root, handler := range g.options.Handlers {
		if rest, ok := strings.CutPrefix(path, strings.TrimSuffix(root, "/")); ok && (rest == "" || rest[0] == '/') {
			return handler
		}
	}
	return nil
}

func serveOK(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") }

func (g *Gateway) serveReady(w http.ResponseWriter, r *http.Request) {
	switch {
	case closed(g.draining):
		http.Error(w, "shutting down", http.StatusServiceUnavailable)
	case !closed(g.synced):
		http.Error(w, "waiting for the API server", http.StatusServiceUnavailable)
	default:
		serveOK(w, r)
	}
}

func closed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
