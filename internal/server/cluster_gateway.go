package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/certwatcher"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/access"
	"recua.dev/recua/internal/dashboard"
	"recua.dev/recua/internal/gateway"
	"recua.dev/recua/internal/runtime/kube"
	"recua.dev/recua/internal/secrets"
	"recua.dev/recua/internal/trust"
)

// ClusterGatewayOptions configure ClusterGateway.
type ClusterGatewayOptions struct {
	GatewayOptions

	// TLSDir holds tls.crt and tls.key, which may be replaced at any time.
	TLSDir string
	// ShutdownDelay is how long no new connection must have come before a stopping gateway closes its ports.
	ShutdownDelay time.Duration
}

// longestLinger bounds how much a steady trickle of connections, such as a load balancer's checks, adds to ShutdownDelay.
const longestLinger = 30 * time.Second

// ClusterGateway runs one of a cluster's gateways. When ctx ends it goes on serving until the cluster sends it nothing
// new, and returns once every request has ended.
func ClusterGateway(ctx context.Context, o ClusterGatewayOptions) error {
	api, direct, err := inCluster()
	if err != nil {
		return err
	}
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	// Until it serves, there is nothing to finish.
	serving := context.AfterFunc(ctx, stop)
	group, background := errgroup.WithContext(background)

	var current atomic.Pointer[front]
	if err := serveProbes(background, group, &current); err != nil {
		return err
	}
	f, err := startClusterFront(background, group, o.GatewayOptions, api, direct)
	if err == nil {
		defer f.close()
		select {
		case <-f.gateway.Synced():
		case <-background.Done():
		}
	}
	if !serving() {
		return group.Wait()
	}
	if err == nil {
		err = o.serve(ctx, background, f, func() { current.Store(f) })
	}
	stop()
	return errors.Join(err, group.Wait())
}

// serveProbes serves the metrics port, at first with only the answer that this process lives.
func serveProbes(ctx context.Context, group *errgroup.Group, current *atomic.Pointer[front]) error {
	listener, err := net.Listen("tcp", podMetrics)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("/healthz", alive)
	for path, handler := range map[string]func(*front) http.Handler{
		"/readyz":  func(f *front) http.Handler { return f.gateway },
		"/metrics": func(f *front) http.Handler { return f.telemetry.MetricsHandler() },
	} {
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			if f := current.Load(); f != nil {
				handler(f).ServeHTTP(w, r)
				return
			}
			http.Error(w, "reading the cluster's state", http.StatusServiceUnavailable)
		})
	}
	group.Go(func() error { return serveInternal(ctx, listener, mux) })
	return nil
}

func startClusterFront(ctx context.Context, group *errgroup.Group, o GatewayOptions, api *rest.Config, direct client.Client) (*front, error) {
	root, authority, err := awaitRoot(ctx, direct)
	if err != nil {
		return nil, err
	}
	engineTLS, tlsErr := trust.EngineTLS(authority)
	gateways, gatewaysErr := kube.WatchGateways(ctx, api)
	informers, cacheErr := cache.New(api, cache.Options{Scheme: direct.Scheme(), DefaultTransform: cache.TransformStripManagedFields()})
	peer, listenErr := net.Listen("tcp", podPeer)
	if err := errors.Join(tlsErr, gatewaysErr, cacheErr, listenErr); err != nil {
		return nil, err
	}
	ping := func(ctx context.Context) error {
		return direct.List(ctx, &v1alpha1.APIKeyList{}, client.InNamespace(v1alpha1.SystemNamespace), client.Limit(1))
	}
	o.Auth = cmp.Or(o.Auth, AuthRequired)
	f, err := newFront(ctx, frontOptions{
		GatewayOptions: o, root: root, gateways: gateways, accessLog: os.Stdout,
		gateway:   gateway.Options{Name: os.Getenv("RECUA_POD"), Secrets: secrets.Cluster{Client: direct}, EngineTLS: engineTLS},
		access:    access.Options{Client: direct, Reviews: true, Ping: ping},
		dashboard: dashboard.Options{ConfigFor: dashboard.ForwardToken(api)},
	})
	if err != nil {
		return nil, err
	}
	group.Go(func() error { return informers.Start(ctx) })
	group.Go(func() error { return f.watch(ctx, informers) })
	group.Go(func() error { return f.servePeers(ctx, peer) })
	return f, nil
}

func awaitRoot(ctx context.Context, c client.Reader) (root trust.Root, authority []byte, err error) {
	var last string
	err = wait.PollUntilContextCancel(ctx, 500*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		var err error
		if root, authority, err = trust.Read(ctx, c); err != nil && err.Error() != last {
			last = err.Error()
			slog.Info("waiting for the root key", "cause", err)
		}
		return err == nil, nil
	})
	return root, authority, err
}

func (o ClusterGatewayOptions) serve(ctx, background context.Context, f *front, ready func()) error {
	var accepted lastAccept
	listeners, err := o.listen(background, &accepted)
	if err != nil {
		return err
	}
	accepting, stopAccepting := context.WithCancel(background)
	defer stopAccepting()
	group, accepting := errgroup.WithContext(accepting)
	for _, listener := range listeners {
		group.Go(func() error { return f.gateway.Serve(accepting, listener) })
	}
	ready()
	select {
	case <-ctx.Done():
		f.gateway.Drain()
		accepted.awaitQuiet(o.ShutdownDelay)
		stopAccepting()
	case <-accepting.Done():
	}
	return group.Wait()
}

func (o ClusterGatewayOptions) listen(ctx context.Context, accepted *lastAccept) ([]net.Listener, error) {
	plain, err := net.Listen("tcp", podHTTP)
	if err != nil || o.TLSDir == "" {
		return []net.Listener{noting{plain, accepted}}, err
	}
	certificate, err := certwatcher.New(filepath.Join(o.TLSDir, corev1.TLSCertKey), filepath.Join(o.TLSDir, corev1.TLSPrivateKeyKey))
	if err != nil {
		return nil, fmt.Errorf("the gateway's certificate: %w; gateway.tlsSecret must name a Secret of the type kubernetes.io/tls", err)
	}
	go func() {
		if err := certificate.Start(ctx); err != nil {
			slog.Error("the gateway's certificate will not be reloaded", "error", err)
		}
	}()
	secure, err := net.Listen("tcp", podHTTPS)
	config := &tls.Config{GetCertificate: certificate.GetCertificate, NextProtos: []string{"h2", "http/1.1"}, MinVersion: tls.VersionTLS12}
	return []net.Listener{noting{plain, accepted}, tls.NewListener(noting{secure, accepted}, config)}, err
}

// lastAccept is when the latest connection came.
type lastAccept struct{ atomic.Pointer[time.Time] }

func (l *lastAccept) touch() { l.Store(new(time.Now())) }

// awaitQuiet returns when no connection has come for a while. Proxies and load balancers learn that a pod is stopping
// at a time that nothing tells us, and this is the sign that they have.
func (l *lastAccept) awaitQuiet(quiet time.Duration) {
	l.touch()
	limit := time.Now().Add(quiet + longestLinger)
	for {
		left := min(time.Until(l.Load().Add(quiet)), time.Until(limit))
		if left <= 0 {
			return
		}
		time.Sleep(left)
	}
}

type noting struct {
	net.Listener
	accepted *lastAccept
}

func (n noting) Accept() (net.Conn, error) {
	defer n.accepted.touch()
	return n.Listener.Accept()
}
