package launcher

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"recua.dev/recua/internal/engine"
	"recua.dev/recua/internal/trust"
)

// front stands before an engine on loopback, demands the key for it, and serves the TLS that it cannot.
type front struct {
	// active counts the requests under way.
	active atomic.Int64
}

func (m *member) openFront() (*front, error) {
	listener, err := net.Listen("tcp", hostPort(m.spec.Bind, m.spec.Ports.Front))
	if err != nil {
		return nil, failf("PortTaken", "the port before the engine is taken: %v", err)
	}
	if m.spec.TLSDir != "" {
		var current atomic.Pointer[tls.Certificate]
		err := m.followCertificate(func(pair keyPair) error {
			current.Store(&pair.parsed)
			return nil
		})
		if err != nil {
			return nil, errors.Join(err, listener.Close())
		}
		listener = tls.NewListener(listener, &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return current.Load(), nil }})
	}
	f := &front{}
	server := &http.Server{
		Handler:           f.handler(hostPort(loopback, m.spec.Ports.Engine), m.start.Key, engine.HealthPath(m.start.Spec.Engine)),
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
	}
	go func() { _ = server.Serve(listener) }()
	m.undo = append(m.undo, func() { _ = server.Close() })
	return f, nil
}

func (f *front) handler(address, key, healthPath string) http.Handler {
	target := &url.URL{Scheme: "http", Host: address}
	proxy := &httputil.ReverseProxy{
		Rewrite:       func(r *httputil.ProxyRequest) { r.SetURL(target) },
		FlushInterval: -1,
		// Engines close an idle connection after 5 s, and one must never be reused just then.
		Transport: &http.Transport{IdleConnTimeout: 2 * time.Second, MaxIdleConnsPerHost: 64, DisableCompression: true},
		// The gateway must see what it would see of the engine itself: a broken connection, which it may retry.
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	}
	guarded := trust.Require(key, proxy)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet && r.URL.Path == healthPath {
			proxy.ServeHTTP(w, r)
			return
		}
		f.active.Add(1)
		defer f.active.Add(-1)
		// An engine may answer before the proxy has seen the end of the request's body.
		_ = http.NewResponseController(w).EnableFullDuplex()
		guarded.ServeHTTP(w, r)
	})
}

type keyPair struct {
	certificate, key []byte
	parsed           tls.Certificate
}

func readKeyPair(dir string) (pair keyPair, err error) {
	if pair.certificate, err = os.ReadFile(filepath.Join(dir, "tls.crt")); err != nil {
		return pair, err
	}
	if pair.key, err = os.ReadFile(filepath.Join(dir, "tls.key")); err != nil {
		return pair, err
	}
	pair.parsed, err = tls.X509KeyPair(pair.certificate, pair.key)
	return pair, err
}

// followCertificate calls use with the member's certificate now, and with each valid renewal until the member stops.
func (m *member) followCertificate(use func(keyPair) error) error {
	pair, err := readKeyPair(m.spec.TLSDir)
	if err == nil {
		err = use(pair)
	}
	if err != nil {
		return fmt.Errorf("the engine's certificate: %w", err)
	}
	go func(ctx context.Context) {
		for pause(ctx, m.patience.between) {
			renewed, err := readKeyPair(m.spec.TLSDir)
			if err != nil || bytes.Equal(renewed.certificate, pair.certificate) {
				continue
			}
			if err := use(renewed); err != nil {
				slog.Warn("passing on a renewed certificate", "error", err)
				continue
			}
			pair = renewed
		}
	}(m.life)
	return nil
}

// mirrorCertificate returns a folder in which the certificate is renewed in place. The engines watch the files
// themselves, and lose them when a mounted Secret swaps its links.
func (m *member) mirrorCertificate() (string, error) {
	dir := filepath.Join(m.spec.WorkDir, "tls")
	return dir, m.followCertificate(func(pair keyPair) error {
		return errors.Join(
			os.MkdirAll(dir, 0o700),
			os.WriteFile(filepath.Join(dir, "tls.key"), pair.key, 0o600),
			os.WriteFile(filepath.Join(dir, "tls.crt"), pair.certificate, 0o600),
		)
	})
}
