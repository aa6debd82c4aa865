package gateway

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"recua.dev/recua/internal/gateway/lane"
)

// How long a client may take, and how much it may send before the body.
const (
	headerTimeout = 10 * time.Second
	// requestTimeout is for sending a whole request.
	requestTimeout = 5 * time.Minute
	// stallTimeout is for taking one write of the answer.
	stallTimeout = time.Minute
	// idleTimeout is above that of common load balancers, so that they close first.
	idleTimeout = 620 * time.Second
	// lingerTime is how long a gateway that is shutting down keeps idle connections after its last request.
	lingerTime     = time.Second
	maxHeaderBytes = 64 << 10
)

// Serve answers HTTP/1.1 and HTTP/2 on a listener. When ctx ends it stops accepting, and returns once every request
// has ended.
func (g *Gateway) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler:           g,
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       requestTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		Protocols:         new(http.Protocols),
		ConnState:         g.countConnection,
		ErrorLog:          slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)

	front := lane.Listen(listener, server, func(path string) bool { return parsePath(path).route != nil })
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(front) }()
	select {
	case err := <-failed:
		front.Drain()
		return err
	case <-ctx.Done():
	}
	g.Drain()
	g.stop()
	front.StopAccepting()
	// Closing a connection that has just been used would race with the client's next request, which is not retried.
	for g.connections.Load() > 0 && !g.traffic.quietFor(lingerTime) {
		time.Sleep(20 * time.Millisecond)
	}
	front.Drain()
	return server.Shutdown(context.WithoutCancel(ctx))
}

// traffic knows whether the gateway is in use.
type traffic struct {
	active atomic.Int64
	// ended is when the last request did, in Unix nanoseconds.
	ended atomic.Int64
}

func (t *traffic) end(now time.Time) {
	t.ended.Store(now.UnixNano())
	t.active.Add(-1)
}

func (t *traffic) quietFor(d time.Duration) bool {
	return t.active.Load() == 0 && time.Since(time.Unix(0, t.ended.Load())) > d
}

// serveOther runs one of Options.Handlers. A page's feed of updates never ends by itself, so it is ended on shutdown.
func (g *Gateway) serveOther(handler http.Handler, w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodGet {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(g.stopping, cancel)()
		r = r.WithContext(ctx)
	}
	handler.ServeHTTP(w, r)
}

// Drain fails /readyz and asks each client to close its connection after its next answer. Requests are still served.
func (g *Gateway) Drain() { g.drainOnce.Do(func() { close(g.draining) }) }

func (g *Gateway) countConnection(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		if g.connections.Add(1) > int64(g.options.Limits.Connections) {
			_ = conn.Close()
		}
	case http.StateClosed, http.StateHijacked:
		g.connections.Add(-1)
	}
}

// refuseForeign stops a web page from using a local gateway, directly or by rebinding its own name to loopback.
func refuseForeign(r *http.Request) *failure {
	const fix = "; use localhost, or run recua up with --auth required"
	if !isLocal(r.Host) {
		return fail(http.StatusForbidden, "foreign_host", "this gateway has no keys, so it does not answer to the host %q"+fix, clip(r.Host))
	}
	for _, origin := range r.Header["Origin"] {
		if parsed, err := url.Parse(origin); err != nil || !isLocal(parsed.Host) {
			return fail(http.StatusForbidden, "foreign_origin", "this gateway has no keys, so it does not answer pages from %q"+fix, clip(origin))
		}
	}
	return nil
}

func isLocal(hostPort string) bool {
	host := strings.ToLower((&url.URL{Host: hostPort}).Hostname())
	if host == "localhost" || strings.HasSuffix(host, ".localhost") {
		return true
	}
	address, err := netip.ParseAddr(host)
	return err == nil && address.IsLoopback()
}
