// Package upstream is an HTTP/1.1 client for one engine, made for relaying.
//
// Unlike net/http's Transport it starts no goroutines, writes a request from its pieces in one system call, and hands
// over the reply's bytes where they were read. Engines speak nothing newer than HTTP/1.1.
package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	// staleWindow is how soon a connection that was closed while idle fails. One that fails later had taken the request.
	staleWindow = 2 * time.Second
	// deadWindow is the same for a server that is gone, whose idle connections fail with no wait at all.
	deadWindow = 50 * time.Millisecond
)

var errAborted = errors.New("the server has been given up")

// ErrUnreachable means that no connection could be made, so the server has not seen the request.
var ErrUnreachable = errors.New("unreachable")

// Pool keeps the connections to one Server. Its methods may be called concurrently.
type Pool struct {
	server Server

	mu sync.Mutex
	// idle is ordered by last use, so that a surplus at the front runs out its time.
	idle             []*conn
	open             map[*conn]struct{}
	sweeper          *time.Timer
	retired, aborted bool
}

// NewPool returns a Pool that has no connection yet.
func NewPool(server Server) *Pool {
	return &Pool{server: server, open: map[*conn]struct{}{}}
}

// Retire closes the idle connections now, and every other one when its request ends.
func (p *Pool) Retire() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.retired = true
	p.dropIdle(len(p.idle))
}

// Abort is Retire, and also fails the requests in flight and all later ones.
func (p *Pool) Abort() {
	p.Retire()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.aborted = true
	for c := range p.open {
		c.abort()
	}
}

// Do sends a request and reads the head of the reply, which the caller must close. Until then the end of ctx, or
// the request's deadline, closes the connection, which makes the engine stop.
func (p *Pool) Do(ctx context.Context, request *Request) (*Response, error) {
	// lost is set when the request may be what ended the server, which the caller must then know to have got it.
	var lost error
	if c := p.take(); c != nil {
		sent := time.Now()
		response, err := c.roundTrip(ctx, request)
		switch {
		case err == nil && response.Status == http.StatusRequestTimeout: // Some servers say so as they close an idle connection.
			response.Close()
		case !errors.Is(err, errNoReply) || time.Since(sent) > staleWindow:
			return response, err
		case time.Since(sent) > deadWindow:
			lost = err
		}
		// The server closed an idle connection, which says nothing about its health.
	}
	c, err := p.dial(ctx, request.Deadline)
	if err != nil {
		return nil, cmp.Or(lost, fmt.Errorf("%w: %w", ErrUnreachable, err))
	}
	return c.roundTrip(ctx, request)
}

func (p *Pool) dial(ctx context.Context, deadline time.Time) (*conn, error) {
	tcp, stream, err := p.server.connect(ctx, deadline)
	if err != nil {
		return nil, err
	}
	c := newConn(p, tcp, stream)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.aborted {
		c.abort()
		return nil, errAborted
	}
	p.open[c] = struct{}{}
	return c, nil
}

func (p *Pool) take() *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle) - 1
	if last < 0 {
		return nil
	}
	c := p.idle[last]
	p.idle[last] = nil
	p.idle = p.idle[:last]
	return c
}

func (p *Pool) put(c *conn, reusable bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !reusable || p.retired {
		p.drop(c)
		return
	}
	c.idleSince = time.Now()
	p.idle = append(p.idle, c)
	if p.sweeper == nil {
		p.sweeper = time.AfterFunc(p.server.IdleTimeout, p.sweep)
	}
}

// sweep closes the connections that have run out their time. It stops itself when none is left, so that a Model
// at rest costs nothing.
func (p *Pool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	oldest := time.Now().Add(-p.server.IdleTimeout)
	expired := 0
	for expired < len(p.idle) && !p.idle[expired].idleSince.After(oldest) {
		expired++
	}
	if p.dropIdle(expired); len(p.idle) == 0 {
		p.sweeper = nil
		return
	}
	p.sweeper.Reset(max(p.idle[0].idleSince.Sub(oldest), p.server.IdleTimeout/8))
}

func (p *Pool) dropIdle(count int) {
	for _, c := range p.idle[:count] {
		p.drop(c)
	}
	p.idle = slices.Delete(p.idle, 0, count)
}

func (p *Pool) drop(c *conn) {
	delete(p.open, c)
	c.abort()
}
