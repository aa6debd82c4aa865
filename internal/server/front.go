package server

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"recua.dev/recua/internal/access"
	"recua.dev/recua/internal/access/usage"
	"recua.dev/recua/internal/dashboard"
	"recua.dev/recua/internal/demand"
	"recua.dev/recua/internal/gateway"
	"recua.dev/recua/internal/routing/mesh"
	"recua.dev/recua/internal/telemetry"
	"recua.dev/recua/internal/trust"
)

// front is a gateway with all that it serves: access, telemetry and the peer port.
type front struct {
	gateway   *gateway.Gateway
	access    *access.Service
	telemetry *telemetry.Telemetry
	mesh      *mesh.Mesh
	// peer holds the routes of the peer port, and peerToken guards them.
	peer      *http.ServeMux
	peerToken string
}

// frontOptions hold what differs between the runtimes. newFront fills in the rest of gateway, access and dashboard.
type frontOptions struct {
	GatewayOptions

	root      trust.Root
	gateways  demand.Gateways
	accessLog io.Writer
	gateway   gateway.Options
	access    access.Options
	dashboard dashboard.Options
}

func newFront(ctx context.Context, o frontOptions) (_ *front, err error) {
	limits := gateway.Limits{Body: int64(o.MaxBody), Buffered: int64(o.MaxBuffered), Connections: o.MaxConnections}
	if err := limits.Check(); err != nil {
		return nil, err
	}
	f := &front{peer: http.NewServeMux(), peerToken: o.root.PeerToken()}
	if !o.AccessLog {
		o.accessLog = nil
	}
	if f.telemetry, err = telemetry.New(ctx, telemetry.Options{AccessLog: o.accessLog}); err != nil {
		return nil, err
	}

	a := o.access
	a.Required, a.OIDC, a.StaleAfter = o.Auth != AuthNone, o.OIDC, o.StaleAfter
	a.OwnerTokens, a.SaltKey = append(a.OwnerTokens, o.root.Key("owner")), o.root.Key("cache salt")
	a.ValkeyURL, a.ValkeyPassword, a.Outage = o.ValkeyURL, os.Getenv(envValkeyPassword), access.OutagePolicy(o.ValkeyOutage)
	a.Gateways, a.PeerToken = o.gateways, f.peerToken
	if f.access, err = access.New(a); err != nil {
		return nil, errors.Join(err, f.telemetry.Close(ctx))
	}

	d, stats := o.dashboard, &telemetry.Client{Gateways: o.gateways, Token: f.peerToken}
	d.Authenticate, d.Stats = f.access.Authenticate, stats.Stats

	g := o.gateway
	g.Root, g.Gate, g.Namespaces, g.Telemetry = o.root, f.access, o.Namespaces, f.telemetry
	g.Limits, g.Origins = limits, o.CORSOrigins
	g.Handlers = map[string]http.Handler{"/ui/": dashboard.New(d)}
	accessRoutes := f.access.Handler()
	for _, path := range access.Paths {
		g.Handlers[path] = accessRoutes
	}
	f.gateway = gateway.New(g)

	f.mesh = mesh.New(f.gateway, o.gateways, f.peerToken)

	f.peer.Handle(mesh.Path, f.mesh)
	f.peer.Handle(demand.Path, demand.Handler(f.gateway))
	f.peer.Handle(telemetry.StatsPath, f.gateway.StatsHandler())
	f.peer.Handle(usage.PeerPath, f.access.PeerHandler())
	return f, nil
}

// watch follows the API server until ctx ends. Keys come first, so that a gateway that is ready knows them all.
func (f *front) watch(ctx context.Context, informers cache.Cache) error {
	if err := f.access.Watch(ctx, informers); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return f.gateway.Watch(ctx, informers) })
	group.Go(func() error {
		f.mesh.Run(ctx)
		return nil
	})
	f.access.Run(ctx)
	return group.Wait()
}

// servePeers serves the peer port until ctx ends.
func (f *front) servePeers(ctx context.Context, listener net.Listener) error {
	return serveInternal(ctx, listener, trust.Require(f.peerToken, f.peer))
}

// serveMetrics serves Prometheus until ctx ends.
func (f *front) serveMetrics(ctx context.Context, listener net.Listener) error {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", f.telemetry.MetricsHandler())
	return serveInternal(ctx, listener, mux)
}

// close stores what was counted, once the last request has ended.
func (f *front) close() {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	if err := errors.Join(f.access.Close(ctx), f.telemetry.Close(ctx)); err != nil {
		slog.Warn("not all usage and traces were stored", "error", err)
	}
}

// serveInternal closes its connections when ctx ends, since the streams on them never end by themselves.
func serveInternal(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
