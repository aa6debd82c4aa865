package upstream

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"recua.dev/recua/internal/testkit"
)

// parse reads one reply from a reader, as if from a connection.
func parse(from io.Reader) (status int, body string, err error) {
	c := newConn(nil, nil, readerConn{reader: from})
	r := &Response{conn: c}
	if err := r.readHead(false); err != nil {
		return 0, "", err
	}
	data, err := r.ReadAll(nil, 1<<20)
	return r.Status, string(data), err
}

type readerConn struct {
	net.Conn
	reader io.Reader
}

func (c readerConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

const chunked = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n"

var replies = map[string]error{
	"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello":                              nil,
	"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\ncontent-length:5 \r\n\r\nhello": nil,
	"HTTP/1.0 200 OK\r\n\r\nhello":                                                   nil,
	chunked + "2;x=y\r\nhe\r\n03\r\nllo\r\n0\r\nTrailer: 1\r\n\r\n":                  nil,
	chunked + "5\r\nhello\r\n":                                                       io.ErrUnexpectedEOF,
	"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nhello":                              io.ErrUnexpectedEOF,
	chunked + "2\r\nhello\r\n0\r\n\r\n":                                              errMalformed,
	chunked + "-5\r\nhello\r\n":                                                      errMalformed,
	"HTTP/1.1 200 OK\r\nContent-Length: -1\r\n\r\n":                                  errMalformed,
	"HTTP/1.1 200\nContent-Length: 5\nContent-Length: 5\n\nhello":                    nil,
	"HTTP/1.1 200 OK\r\nX: a\r\n Content-Length: 2\r\n\r\nhello":                     nil,
	"HTTP/1.1 200 OK\r\nContent-Length: 5\r\nContent-Length: 2\r\n\r\nhello":         errMalformed,
	"HTTP/1.1 200 OK\r\nContent-Length: +5\r\n\r\nhello":                             errMalformed,
	"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n 0\r\n\r\nhello":                        errMalformed,
	"HTTP/1.0 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n":                 errMalformed,
	"HTTP/1.1 2000 OK\r\n\r\nhello":                                                  errMalformed,
	"HTTP/1.1 101 Switching Protocols\r\n\r\n":                                       errMalformed,
	"SSH-2.0-server\r\n\r\n":                                                         errMalformed,
}

func TestRepliesAreReadWholeOrByteByByte(t *testing.T) {
	for reply, want := range replies {
		for _, reader := range []io.Reader{strings.NewReader(reply), iotest.OneByteReader(strings.NewReader(reply))} {
			if status, body, err := parse(reader); !errors.Is(err, want) || err == nil && (status != http.StatusOK || body != "hello") {
				t.Errorf("%q: got %d %q, %v; want %v", reply, status, body, err, want)
			}
		}
	}
	if _, _, err := parse(strings.NewReader("HTTP/1.1 200 OK\r\nX: " + strings.Repeat("x", largeBuffer))); !errors.Is(err, errMalformed) {
		t.Errorf("an endless head: %v", err)
	}
}

// FuzzReply checks that a body which net/http also reads is the same, however the reply is split.
func FuzzReply(f *testing.F) {
	for reply := range replies {
		f.Add([]byte(reply))
	}
	f.Fuzz(func(t *testing.T, reply []byte) {
		status, body, err := parse(bytes.NewReader(reply))
		if _, slow, slowErr := parse(iotest.OneByteReader(bytes.NewReader(reply))); (err == nil) != (slowErr == nil) || err == nil && slow != body {
			t.Fatalf("whole: %q, %v; byte by byte: %q, %v", body, err, slow, slowErr)
		}
		response, theirErr := http.ReadResponse(bufio.NewReader(bytes.NewReader(reply)), nil)
		if err != nil || theirErr != nil || response.StatusCode < http.StatusOK {
			return
		}
		if want, err := io.ReadAll(response.Body); err == nil && (string(want) != body || status != response.StatusCode) {
			t.Fatalf("got %d %q, want %d %q", status, body, response.StatusCode, want)
		}
	})
}

func TestAConnectionIsKeptOnlyWhereItsEndIsBeyondDoubt(t *testing.T) {
	for fields, want := range map[string]bool{
		"Content-Length: 0\r\nConnection: keep-alive":     false,
		"Content-Length: 0\r\nConnection: TE, Close":      true,
		"Content-Length: 0\r\nTransfer-Encoding: chunked": true,
	} {
		var r Response
		if err := r.parseHead([]byte("HTTP/1.1 200 OK\r\n" + fields + "\r\n\r\n")); err != nil || r.closeAfter != want {
			t.Errorf("%q: closing is %v, %v", fields, r.closeAfter, err)
		}
	}
}

type echoServer struct {
	*httptest.Server
	opened, open atomic.Int64
}

func startEcho(t *testing.T, start func(*httptest.Server)) *echoServer {
	s := &echoServer{Server: httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s %s %s", r.URL, r.Header.Get("X-Note"), body)
	}))}
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			s.opened.Add(1)
			s.open.Add(1)
		case http.StateClosed:
			s.open.Add(-1)
		}
	}
	start(s.Server)
	t.Cleanup(s.Close)
	return s
}

func (s *echoServer) pool(idle time.Duration) *Pool {
	return NewPool(Server{Address: s.Listener.Addr().String(), Host: "engine", Prefix: "/base", IdleTimeout: idle})
}

func (s *echoServer) awaitClosed(t *testing.T) {
	testkit.Eventually(t, func() error {
		if open := s.open.Load(); open != 0 {
			return fmt.Errorf("%d connections are open", open)
		}
		return nil
	})
}

func echo(t *testing.T, p *Pool, body string) {
	t.Helper()
	header := AppendHeader(AppendHeader(nil, "X-Note", "a\r\nX-Note: b"), "X-Note", "c")
	response, err := p.Do(t.Context(), &Request{Method: http.MethodPost, Path: "/x", Header: header, Body: [][]byte{[]byte("<"), nil, []byte(body)}})
	if err != nil {
		t.Fatal(err)
	}
	defer response.Close()
	if got, err := response.ReadAll(nil, 64<<20); err != nil || string(got) != "/base/x c <"+body {
		t.Fatalf("got %.50q, %v", got, err)
	}
}

func TestAConnectionIsReusedAndOneThatTheServerClosedIsNoError(t *testing.T) {
	s := startEcho(t, (*httptest.Server).Start)
	p := s.pool(time.Hour)
	echo(t, p, "first")
	echo(t, p, strings.Repeat("larger than any socket's buffer", 500_000))
	if s.opened.Load() != 1 {
		t.Errorf("opened %d connections", s.opened.Load())
	}
	s.CloseClientConnections()
	echo(t, p, "third")
	p.Retire()
	s.awaitClosed(t)
	echo(t, p, "a retired pool keeps nothing")
	s.awaitClosed(t)
}

// afterOneRequest returns a pool whose server runs second for the second request, which comes on the first's connection.
func afterOneRequest(t *testing.T, second func(*httptest.Server, *Pool, http.ResponseWriter)) *Pool {
	var requests atomic.Int64
	s := httptest.NewUnstartedServer(nil)
	p := NewPool(Server{Address: s.Listener.Addr().String(), Host: "engine", IdleTimeout: time.Hour})
	s.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) == 2 {
			second(s, p, w)
		}
	})
	s.Start()
	t.Cleanup(s.Close)
	if _, err := get(t, p); err != nil {
		t.Fatal(err)
	}
	return p
}

func get(t *testing.T, p *Pool) (status int, err error) {
	response, err := p.Do(t.Context(), &Request{Method: http.MethodGet, Path: "/"})
	if err != nil {
		return 0, err
	}
	defer response.Close()
	return response.Status, nil
}

func TestATimeoutOfAnIdleConnectionIsNotTheAnswer(t *testing.T) {
	p := afterOneRequest(t, func(_ *httptest.Server, _ *Pool, w http.ResponseWriter) { w.WriteHeader(http.StatusRequestTimeout) })
	if status, err := get(t, p); status != http.StatusOK {
		t.Errorf("got %d, %v", status, err)
	}
}

func TestAServerThatDiesOfARequestIsKnownToHaveGotIt(t *testing.T) {
	p := afterOneRequest(t, func(s *httptest.Server, _ *Pool, _ http.ResponseWriter) {
		time.Sleep(2 * deadWindow)
		_ = s.Listener.Close()
		panic(http.ErrAbortHandler)
	})
	if _, err := get(t, p); !errors.Is(err, errNoReply) || errors.Is(err, ErrUnreachable) {
		t.Errorf("got %v", err)
	}
}

func TestAnAbortedRequestIsNotSentAgain(t *testing.T) {
	p := afterOneRequest(t, func(_ *httptest.Server, p *Pool, _ http.ResponseWriter) { p.Abort() })
	if status, err := get(t, p); err == nil {
		t.Errorf("got %d", status)
	}
}

func TestIdleConnectionsRunOut(t *testing.T) {
	s := startEcho(t, (*httptest.Server).Start)
	echo(t, s.pool(10*time.Millisecond), "x")
	s.awaitClosed(t)
}

func TestTLSIsVerified(t *testing.T) {
	s := startEcho(t, (*httptest.Server).StartTLS)
	p := s.pool(time.Hour)
	p.server.TLS = func() *tls.Config { return nil }
	if _, err := p.Do(context.Background(), &Request{Method: http.MethodGet, Path: "/"}); !errors.Is(err, ErrUnreachable) {
		t.Errorf("an unknown authority: %v", err)
	}
	p.server.TLS = func() *tls.Config { return s.Client().Transport.(*http.Transport).TLSClientConfig }
	echo(t, p, strings.Repeat("secret", 100_000))
}

func TestAProxyIsTunnelledThroughWithItsCredential(t *testing.T) {
	s := startEcho(t, (*httptest.Server).StartTLS)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Host != s.Listener.Addr().String() || r.Header.Get("Proxy-Authorization") != "Basic YTpi" {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		server, dialErr := net.Dial("tcp", r.Host)
		client, _, err := http.NewResponseController(w).Hijack()
		if errors.Join(err, dialErr) == nil {
			defer client.Close()
			_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
			go func() { _, _ = io.Copy(server, client) }()
			_, _ = io.Copy(client, server)
		}
	}))
	defer proxy.Close()
	p := s.pool(time.Hour)
	p.server.TLS = func() *tls.Config { return s.Client().Transport.(*http.Transport).TLSClientConfig }
	p.server.Proxy = &url.URL{Scheme: "http", Host: proxy.Listener.Addr().String()}
	if _, err := p.Do(t.Context(), &Request{Method: http.MethodGet, Path: "/"}); err == nil || !strings.Contains(err.Error(), "407") {
		t.Errorf("without the credential: %v", err)
	}
	p.server.Proxy.User = url.UserPassword("a", "b")
	echo(t, p, "through")
}
