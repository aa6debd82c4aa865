package gateway

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"
)

// How long a client may take, and how much it may send before the body.
const (
	headerTimeout = 10 * time.Second
	// requestTimeout is for sending a whole request.
	requestTimeout = 5 * time.Minute
	// stallTimeout is for taking one write of the answer.
	stallTimeout = time.Minute
	// idleTimeout is above that of common load balancers, so that they close first.
	idleTimeout    = 620 * time.Second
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

	stopped := make(chan error, 1)
	cancel := context.AfterFunc(ctx, func() {
		g.Drain()
		stopped <- server.Shutdown(context.WithoutCancel(ctx))
	})
	defer cancel()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return <-stopped
}

// Drain fails /readyz and asks each client to close its connection after its next answer. Requests are still served.
func (g *Gateway) Drain() { g.drainOnce.Do(func() { close(g.draining) }) }

func (g *Gateway) countConnection(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		if g.connections.Add(1) > int64(g.options.Limits.Connections) {
			// Closing a TLS connection can wait on the peer, and this runs in the loop that accepts.
			go conn.Close()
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
