package upstream

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"
)

// connectTimeout bounds making a connection, its handshakes included.
const connectTimeout = 10 * time.Second

// dialer gives up soon on a machine that has vanished: after 3 s when connecting, and within 20 s during a request.
var dialer = net.Dialer{
	Timeout:         3 * time.Second,
	KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 5 * time.Second, Interval: 5 * time.Second, Count: 3},
}

// Server says how to reach an engine.
type Server struct {
	// Address is host:port, and Host the value of the Host header.
	Address, Host string
	// Prefix goes before each request's path.
	Prefix string
	// TLS is nil for plain HTTP. It is called for each new connection, and may return nil for the system's defaults.
	TLS func() *tls.Config
	// Proxy, when set, is an HTTP proxy to tunnel through.
	Proxy *url.URL
	// IdleTimeout is how long an unused connection is kept.
	IdleTimeout time.Duration
}

// connect returns a TCP connection, and the stream to speak HTTP on: that connection, or TLS over it.
func (s *Server) connect(ctx context.Context, deadline time.Time) (tcp, stream net.Conn, err error) {
	if latest := time.Now().Add(connectTimeout); deadline.IsZero() || deadline.After(latest) {
		deadline = latest
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	address := s.Address
	if s.Proxy != nil {
		address = net.JoinHostPort(s.Proxy.Hostname(), cmp.Or(s.Proxy.Port(), "80"))
	}
	if tcp, err = dialer.DialContext(ctx, "tcp", address); err != nil {
		return nil, nil, err
	}
	if stream, err = s.handshake(ctx, tcp); err != nil {
		_ = tcp.Close()
		return nil, nil, err
	}
	return tcp, stream, nil
}

func (s *Server) handshake(ctx context.Context, tcp net.Conn) (net.Conn, error) {
	if s.Proxy != nil {
		if err := s.tunnel(ctx, tcp); err != nil {
			return nil, fmt.Errorf("proxy %s: %w", s.Proxy.Host, err)
		}
	}
	if s.TLS == nil {
		return tcp, nil
	}
	config := cmp.Or(s.TLS(), &tls.Config{}).Clone()
	config.NextProtos = []string{"http/1.1"}
	if config.ServerName == "" {
		config.ServerName, _, _ = net.SplitHostPort(s.Address)
	}
	stream := tls.Client(tcp, config)
	return stream, stream.HandshakeContext(ctx)
}

func (s *Server) tunnel(ctx context.Context, tcp net.Conn) error {
	if s.Proxy.Scheme != "http" {
		return fmt.Errorf("the scheme is %s, and only http is supported", s.Proxy.Scheme)
	}
	defer context.AfterFunc(ctx, func() { _ = tcp.Close() })()
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: s.Address}, Host: s.Address, Header: http.Header{}}
	if user := s.Proxy.User; user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if err := request.Write(tcp); err != nil {
		return err
	}
	// The server says nothing until it is spoken to, so this reader takes no byte of the tunnel.
	response, err := http.ReadResponse(bufio.NewReader(tcp), request)
	if err == nil && response.StatusCode != http.StatusOK {
		return fmt.Errorf("refused with %s", response.Status)
	}
	return err
}
