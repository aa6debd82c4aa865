// Package embedded runs the Kubernetes API server for custom resources, and its etcd, inside this process.
package embedded

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/apiserver"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"recua.dev/recua/api/v1alpha1"
)

// startTimeout is generous because it only has to end a start that hangs.
const startTimeout = 2 * time.Minute

// Server is a running API server that serves Recua's kinds on loopback.
type Server struct {
	// Config reaches the server with full rights.
	Config *rest.Config

	store *Store
	api   *apiextensions.CustomResourceDefinitions
	http  *http.Server
	stop  context.CancelFunc
}

// Start serves the objects stored in dir, and returns once every kind can be used. The caller must make sure that no
// other process has dir open.
func Start(dir string) (*Server, error) {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()

	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	id, listener, err := listen(dir)
	if err != nil {
		return nil, err
	}
	store, err := OpenStore(ctx, dir)
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	s := &Server{store: store, Config: id.restConfig()}
	if err := s.serve(ctx, id, listener); err != nil {
		_ = listener.Close()
		s.Close()
		return nil, fmt.Errorf("starting the API server: %w", err)
	}
	return s, nil
}

func (s *Server) serve(ctx context.Context, id identity, listener net.Listener) error {
	kinds, err := s.store.writeDefinitions(ctx)
	if err != nil {
		return err
	}
	certificate, err := tls.X509KeyPair(id.Certificate, id.Key)
	if err != nil {
		return err
	}
	if s.api, err = newAPI(s.store.endpoint, s.Config); err != nil {
		return err
	}

	// Serving the handler ourselves avoids the library's RSA key generation at start and its waits at shutdown.
	generic := s.api.GenericAPIServer
	generic.PrepareRun()
	s.http = &http.Server{
		Handler:           generic.Handler,
		TLSConfig:         &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS13},
		ReadHeaderTimeout: 30 * time.Second,
		ErrorLog:          debugLog(),
	}
	go func() { _ = s.http.ServeTLS(listener, "", "") }()

	var running context.Context
	running, s.stop = context.WithCancel(context.Background())
	generic.RunPostStartHooks(running)
	return s.awaitKinds(ctx, kinds)
}

func debugLog() *log.Logger { return slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug) }

// awaitKinds waits for the start-up hooks, which are fatal when cancelled, and for discovery to list every kind.
func (s *Server) awaitKinds(ctx context.Context, kinds int) error {
	client, err := discovery.NewDiscoveryClientForConfig(s.Config)
	if err != nil {
		return err
	}
	return wait.PollUntilContextCancel(ctx, 10*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		if client.RESTClient().Get().AbsPath("/readyz/poststarthook/crd-informer-synced").MaxRetries(0).Do(ctx).Error() != nil {
			return false, nil
		}
		list, err := client.ServerResourcesForGroupVersion(v1alpha1.GroupVersion.String())
		if err != nil {
			return false, nil
		}
		found := map[string]bool{}
		for _, resource := range list.APIResources {
			if resource.SingularName != "" {
				found[resource.Kind] = true
			}
		}
		return len(found) >= kinds, nil
	})
}

// Close stops the server. Every write that was acknowledged is already on disk.
func (s *Server) Close() {
	if s.stop != nil {
		s.stop()
	}
	if s.http != nil {
		_ = s.http.Close()
	}
	if s.api != nil {
		s.api.GenericAPIServer.Destroy()
	}
	s.store.Close()
}
