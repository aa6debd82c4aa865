package lane

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"runtime/debug"
	"sync/atomic"
	"time"

	"recua.dev/recua/internal/gateway/socket"
)

const (
	bufferSize = 4 << 10
	// maxDiscarded is how much of an unread body is skipped in order to keep the connection.
	maxDiscarded = 256 << 10
	// lingerTime lets a client that is still sending read its answer before a reset would destroy that.
	lingerTime = 500 * time.Millisecond
)

// The states of a connection.
const (
	idle int32 = iota
	active
	closing
)

type conn struct {
	listener *Listener
	tcp      *net.TCPConn
	socket   *socket.Conn
	state    atomic.Int32

	buffer []byte
	// unread is the part of buffer that has not been used.
	unread []byte
	// readBy is the deadline that is set for reads.
	readBy time.Time
	// started is when the present request arrived, and remaining how much of its body has not been read.
	started   time.Time
	remaining int64
	// awaitingBody says that readBy is the present request's own.
	awaitingBody bool
	// handlersReadBy is set once a handler has chosen the deadline, after which the connection takes no other request.
	handlersReadBy atomic.Pointer[time.Time]
	// skippable is how many bytes of line ends may still precede the next request.
	skippable int

	head     head
	request  http.Request
	response response
}

// serve starts serving a connection, and says whether the lane can.
func (l *Listener) serve(fresh net.Conn) bool {
	tcp, ok := fresh.(*net.TCPConn)
	if !ok || l.hangups == nil {
		return false
	}
	c := &conn{listener: l, tcp: tcp, socket: socket.New(tcp)}
	ctx, cancel := context.WithCancel(context.Background())
	stop, err := l.hangups.Notify(c.socket, cancel)
	if err != nil {
		cancel()
		return false
	}
	l.report(tcp, http.StateNew)
	l.conns.Store(c, nil)
	l.running.Go(func() {
		handOver := c.run(ctx)
		stop()
		cancel()
		l.conns.Delete(c)
		l.report(tcp, http.StateClosed)
		if handOver && tcp.SetDeadline(time.Time{}) == nil {
			l.handOver(accepted{conn: &replayed{tcp, c.unread}})
		} else {
			_ = tcp.Close()
		}
	})
	return true
}

func (c *conn) closeIfIdle() {
	if c.state.CompareAndSwap(idle, closing) {
		_ = c.tcp.Close()
	}
}

// run serves requests until the connection ends, or until one comes that net/http must serve.
func (c *conn) run(ctx context.Context) (handOver bool) {
	server := c.listener.server
	c.buffer, c.head.header = make([]byte, bufferSize), http.Header{}
	c.response = response{conn: c, header: http.Header{}}
	c.request = *(&http.Request{
		Method: http.MethodPost, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		URL: &c.head.url, Header: c.head.header, Body: (*body)(c), RemoteAddr: c.tcp.RemoteAddr().String(),
	}).WithContext(ctx)

	for patience := server.ReadHeaderTimeout; c.awaitRequest(patience); patience = server.IdleTimeout {
		size := c.head.parse(c.unread)
		if size == 0 || !c.listener.takes(c.head.url.Path) {
			return true
		}
		c.unread, c.remaining, c.started, c.awaitingBody = c.unread[size:], c.head.length, time.Now(), false
		r := &c.request
		r.Host, r.RequestURI, r.ContentLength, r.Close = c.head.host, c.head.target, c.head.length, c.head.close
		if !c.handle() {
			return false
		}
		c.skippable = len(endOfHead)
		c.state.Store(idle)
	}
	return false
}

func (c *conn) awaitRequest(patience time.Duration) bool {
	if c.listener.draining.Load() {
		return false
	}
	for c.skipLineEnds(); len(c.unread) == 0; c.skipLineEnds() {
		// Moving a deadline has a cost, so one that is at most a hundredth early is left.
		if by := time.Now().Add(patience); by.Sub(c.readBy).Abs() > patience/100 {
			c.setReadDeadline(by)
		}
		n, err := c.socket.Read(c.buffer)
		if c.unread = c.buffer[:n]; err != nil {
			return false
		}
	}
	return c.state.CompareAndSwap(idle, active)
}

// skipLineEnds drops the line ends that some clients send after a body. net/http drops as many, but only after a request
// that it has served itself.
func (c *conn) skipLineEnds() {
	for ; c.skippable > 0 && len(c.unread) > 0 && (c.unread[0] == '\r' || c.unread[0] == '\n'); c.skippable-- {
		c.unread = c.unread[1:]
	}
}

func (c *conn) setReadDeadline(by time.Time) {
	c.readBy = by
	_ = c.tcp.SetReadDeadline(by) // On a closed socket the read fails too.
}

// handle serves one request, and says whether the connection can take another.
func (c *conn) handle() (reusable bool) {
	defer func() {
		if cause := recover(); cause != nil && cause != http.ErrAbortHandler { //nolint:errorlint // It is any value, not a wrapped error.
			slog.Error("panic while serving a request", "cause", cause, "stack", string(debug.Stack()))
		}
	}()
	w := &c.response
	w.reset()
	c.listener.server.Handler.ServeHTTP(w, &c.request)
	switch {
	case w.finish() != nil:
		return false
	case c.remaining == 0:
		return !w.close
	case w.close:
		_ = c.tcp.CloseWrite()
		c.awaitingBody = true
		c.setReadDeadline(time.Now().Add(lingerTime))
	}
	_, err := io.Copy(io.Discard, (*body)(c))
	return err == nil && !w.close
}

// body reads the present request's body, straight into the caller's buffer once the connection's is used up.
type body conn

func (b *body) Read(p []byte) (n int, err error) {
	c := (*conn)(b)
	switch p = p[:min(int64(len(p)), c.remaining)]; {
	case c.remaining == 0:
		return 0, io.EOF
	case len(c.unread) > 0:
		n = copy(p, c.unread)
		c.unread = c.unread[n:]
	default:
		if !c.awaitingBody {
			c.awaitingBody = true
			c.setReadDeadline(c.started.Add(c.listener.server.ReadTimeout))
			if by := c.handlersReadBy.Load(); by != nil {
				c.setReadDeadline(*by)
			}
		}
		if n, err = c.socket.Read(p); errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
	}
	c.remaining -= int64(n)
	return n, err
}

func (*body) Close() error { return nil }
