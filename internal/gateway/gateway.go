// Package gateway is the one hop between clients and engines. It authenticates, admits, picks, relays and meters.
package gateway

import (
	"cmp"
	"context"
	"crypto/tls"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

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
	// Handlers serve a path and all below it, such as "/ui/". They check their own credentials.
	Handlers map[string]http.Handler
	// Telemetry defaults to metrics and history alone.
	Telemetry *telemetry.Telemetry
	Limits    Limits
}

// Limits bound what clients can make a gateway hold. Zero means the default.
type Limits struct {
	// Body is the size of one request. Default: 64 MiB.
	Body int64
	// Buffered is the memory for all bodies together, half of which one Model's requests may take.
	// Default: 512 MiB, and at least four times Body.
	Buffered int64
	// Connections is the number of open connections of clients. Default: 16,384.
	Connections int
}

func (l Limits) withDefaults() Limits {
	l.Body = cmp.Or(l.Body, 64<<20)
	l.Buffered = cmp.Or(l.Buffered, max(512<<20, 4*l.Body))
	l.Connections = cmp.Or(l.Connections, 16384)
	return l
}

// Gateway is an http.Handler for the inference API. It routes once Watch is running.
type Gateway struct {
	options Options
	view    *view
	memory  budget
	// responseKey signs the ids of the Responses API.
	responseKey []byte

	urgent chan struct{}
	synced chan struct{}
	// draining is closed by Drain.
	draining  chan struct{}
	drainOnce sync.Once
	// stopping ends when Serve stops accepting.
	stopping    context.Context
	stop        context.CancelFunc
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
	g.stopping, g.stop = context.WithCancel(context.Background())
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
	if g.options.LocalOnly {
		if f := refuseForeign(r); f != nil {
			g.serveCall(w, r, address{}, f)
			return
		}
	}
	to := parsePath(r.URL.Path)
	// The namespaces "ui" and "v1" are legal, so a path of a Model that exists is never a handler's.
	if to.route == nil || to.name != "" && g.view.model(to.namespace, to.name) == nil {
		if handler := g.handlerFor(r.URL.Path); handler != nil {
			g.serveOther(handler, w, r)
			return
		}
	}
	g.serveCall(w, r, to, nil)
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
