// Package lane serves the plainest HTTP/1.1 requests itself, ahead of a net/http server that gets all others.
//
// For each request net/http starts a goroutine to notice a client leaving, sets six deadlines and makes two dozen
// objects, which together cost more than all else that the gateway does. The lane takes only a POST with a
// Content-Length whose head is well formed and came in one piece. At the first request of any other kind it gives the
// connection, with that request unread, to net/http for good. So it never judges a doubtful request, and HTTP/2, TLS
// and every system but Linux are net/http's alone.
package lane

import (
	"net"
	"net/http"
	"sync"
	"sync/atomic"

	"recua.dev/recua/internal/gateway/socket"
)

// Listener yields the connections that the lane does not serve.
type Listener struct {
	net.Listener
	server *http.Server
	takes  func(path string) bool
	// hangups is nil where there is no lane.
	hangups *socket.Hangups

	handed chan accepted
	closed chan struct{}
	close  sync.Once

	stopped, draining atomic.Bool
	// running counts the loop that accepts and each connection in the lane.
	running sync.WaitGroup
	conns   sync.Map
}

type accepted struct {
	conn net.Conn
	err  error
}

// Listen starts the lane, for the paths that takes approves. It uses the server's Handler and three read timeouts, and
// tells its ConnState of new and closed connections. The Handler must not keep a request once it returns, and a
// request's context ends only with its connection.
func Listen(listener net.Listener, server *http.Server, takes func(path string) bool) *Listener {
	l := &Listener{Listener: listener, server: server, takes: takes, handed: make(chan accepted), closed: make(chan struct{})}
	l.hangups, _ = socket.WatchHangups() // Without it net/http serves everything.
	l.running.Go(l.accept)
	return l
}

func (l *Listener) accept() {
	for {
		conn, err := l.Listener.Accept()
		if err != nil && l.stopped.Load() {
			return
		}
		if err == nil && l.serve(conn) {
			continue
		}
		// The server decides which errors pass, and pauses before it takes the next.
		if !l.handOver(accepted{conn, err}) {
			return
		}
	}
}

func (l *Listener) handOver(a accepted) bool {
	select {
	case l.handed <- a:
		return true
	case <-l.closed:
		if a.conn != nil {
			_ = a.conn.Close()
		}
		return false
	}
}

// Accept implements net.Listener.
func (l *Listener) Accept() (net.Conn, error) {
	select {
	case a := <-l.handed:
		return a.conn, a.err
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// StopAccepting refuses new connections. Those that are open are served as before.
func (l *Listener) StopAccepting() {
	l.stopped.Store(true)
	_ = l.Listener.Close()
}

// Drain stops accepting, closes each connection in the lane once it is idle, and returns when none is left.
func (l *Listener) Drain() {
	l.StopAccepting()
	l.draining.Store(true)
	for c := range l.conns.Range {
		c.(*conn).closeIfIdle()
	}
	l.running.Wait()
	if l.hangups != nil {
		l.hangups.Close()
	}
}

// Close implements net.Listener. It does not drain.
func (l *Listener) Close() error {
	l.StopAccepting()
	l.close.Do(func() { close(l.closed) })
	return nil
}

func (l *Listener) report(conn net.Conn, state http.ConnState) {
	if l.server.ConnState != nil {
		l.server.ConnState(conn, state)
	}
}

// replayed is a connection with the bytes that the lane has read from it put back.
type replayed struct {
	*net.TCPConn
	unread []byte
}

func (c *replayed) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.TCPConn.Read(p)
	}
	n := copy(p, c.unread)
	if c.unread = c.unread[n:]; len(c.unread) == 0 {
		c.unread = nil
	}
	return n, nil
}
