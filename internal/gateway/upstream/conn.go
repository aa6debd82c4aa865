package upstream

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"

	"recua.dev/recua/internal/gateway/socket"
)

// A stream of tokens needs only the small buffer, which matters with thousands open. A large reply gets the large one.
const (
	smallBuffer = 4 << 10
	largeBuffer = 64 << 10
)

// errNoReply means that the connection ended before any byte of a reply.
var errNoReply = errors.New("connection closed with no reply")

// Request is one HTTP request. Do neither changes it nor keeps it.
type Request struct {
	Method string
	// Path is escaped, and may have a query.
	Path string
	// Header holds whole header lines, as AppendHeader makes them, without Host and Content-Length.
	Header []byte
	// Body is sent piece after piece.
	Body [][]byte
	// Deadline bounds the whole exchange. The zero time sets no bound.
	Deadline time.Time
}

// AppendHeader appends one header line. It leaves out one whose value could start another line.
func AppendHeader(lines []byte, name, value string) []byte {
	for i := range len(value) {
		if c := value[i]; c < ' ' && c != '\t' {
			return lines
		}
	}
	return append(append(append(append(lines, name...), ": "...), value...), "\r\n"...)
}

type conn struct {
	pool *Pool
	// stream is tcp, or TLS over it.
	tcp    net.Conn
	stream *socket.Conn
	// abort closes the socket. It is a field so that arming it for each request allocates nothing.
	abort     func()
	idleSince time.Time

	head   []byte
	pieces [][]byte

	// buffer[start:end] has been read and not yet handed over.
	buffer     []byte
	start, end int
	response   Response
}

func newConn(pool *Pool, tcp, stream net.Conn) *conn {
	return &conn{
		pool: pool, tcp: tcp, stream: socket.New(stream),
		abort:  func() { _ = tcp.Close() },
		buffer: make([]byte, smallBuffer),
	}
}

// roundTrip gives the connection back to the pool when it fails.
func (c *conn) roundTrip(ctx context.Context, request *Request) (*Response, error) {
	r := &c.response
	*r = Response{conn: c, header: r.header[:0], disarm: context.AfterFunc(ctx, c.abort)}
	_ = c.tcp.SetDeadline(request.Deadline) // On a closed socket the write fails too.

	// A server that refuses a request may reply and close before it has read all of it.
	writeErr := c.write(request)
	err := r.readHead(request.Method == http.MethodHead)
	if err == nil {
		r.closeAfter = r.closeAfter || writeErr != nil
		return r, nil
	}
	replied := c.end > 0
	r.closeAfter = true
	r.Close()
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case replied || errors.Is(err, os.ErrDeadlineExceeded):
		return nil, err
	default:
		return nil, fmt.Errorf("%w: %w", errNoReply, err)
	}
}

func (c *conn) write(request *Request) error {
	size := 0
	for _, piece := range request.Body {
		size += len(piece)
	}
	server := &c.pool.server
	head := append(append(c.head[:0], request.Method...), ' ')
	head = append(append(head, server.Prefix...), request.Path...)
	head = append(append(head, " HTTP/1.1\r\nHost: "...), server.Host...)
	if size > 0 || request.Method == http.MethodPost {
		head = strconv.AppendInt(append(head, "\r\nContent-Length: "...), int64(size), 10)
	}
	c.head = append(append(append(head, "\r\n"...), request.Header...), "\r\n"...)

	c.pieces = append(append(c.pieces[:0], c.head), request.Body...)
	err := c.stream.WritePieces(c.pieces, time.Time{})
	clear(c.pieces)
	return err
}

// fill reads once, and keeps the bytes that have not been handed over.
func (c *conn) fill() error {
	unread := c.buffer[c.start:c.end]
	if c.end == len(c.buffer) && len(c.buffer) < largeBuffer {
		c.buffer = make([]byte, largeBuffer)
	}
	c.start, c.end = 0, copy(c.buffer, unread)
	if c.end == len(c.buffer) {
		return fmt.Errorf("%w: a head or a line of more than 64 KiB", errMalformed)
	}
	n, err := c.stream.Read(c.buffer[c.end:])
	if c.end += n; n > 0 {
		return nil
	}
	return err
}
