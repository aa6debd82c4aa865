package gateway

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"recua.dev/recua/internal/gateway/lane"
)

// lingerTime is how long a gateway that is shutting down keeps idle connections after its last request.
const lingerTime = time.Second

// Serve answers HTTP/1.1 and HTTP/2 on a listener. When ctx ends it stops accepting, and returns once every request
// has ended.
func (g *Gateway) Serve(ctx context.Context, listener net.Listener) error {
	times := g.options.Limits.times
	server := &http.Server{
		Handler:           g,
		ReadHeaderTimeout: times.header,
		ReadTimeout:       times.request,
		IdleTimeout:       times.idle,
		MaxHeaderBytes:    maxHeaderBytes,
		Protocols:         new(http.Protocols),
		HTTP2:             &http.HTTP2Config{MaxConcurrentStreams: maxStreams, WriteByteTimeout: times.stall},
		ConnState:         g.countConnection,
		ErrorLog:          slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)

	front := lane.Listen(listener, server, func(path string) bool { return parsePath(http.MethodPost, path).route != nil })
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(front) }()
	select {
	case err := <-failed:
		front.Drain()
		return err
	case <-ctx.Done():
	}
	g.Drain()
	front.StopAccepting()
	// Closing a connection that has just been used would race with the client's next request, which is not retried.
	for g.connections.Load() > 0 && !g.traffic.quietFor(lingerTime) {
		time.Sleep(20 * time.Millisecond)
	}
	front.Drain()
	defer g.hangUp()
	return server.Shutdown(context.WithoutCancel(ctx))
}

// hangUp closes the idle connections to engines, for which their launchers would wait before they stop.
func (g *Gateway) hangUp() {
	for m := range g.view.all {
		m.mu.Lock()
		for _, t := range m.targets {
			t.conns.Retire()
		}
		m.mu.Unlock()
	}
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
