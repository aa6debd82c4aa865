// Package socket reads and writes TCP connections at less cost than package net does on Linux.
//
// Go tells its scheduler of each system call in case the call blocks, and that wakes a monitoring thread whose polling
// costs about as much as relaying a token. Calls on these sockets never block, so they go around that. Waiting,
// deadlines and closing are still package net's.
package socket

import (
	"errors"
	"net"
	"time"
)

// Conn is a connection for one reader and one writer at a time.
type Conn struct {
	net.Conn
	// direct is nil where the connection's own methods must be used.
	direct *direct
}

// New wraps any connection.
func New(conn net.Conn) *Conn { return &Conn{Conn: conn, direct: newDirect(conn)} }

// Read implements net.Conn.
func (c *Conn) Read(p []byte) (int, error) {
	if c.direct == nil || len(p) == 0 {
		return c.Conn.Read(p)
	}
	return c.direct.read(p)
}

// WritePieces writes the pieces, in one system call where it can, and uses up the slice. A deadline, unless it is zero,
// bounds the wait for the peer. It is armed only when there is a wait.
func (c *Conn) WritePieces(pieces [][]byte, deadline time.Time) error {
	if c.direct != nil {
		return c.direct.write(pieces, deadline)
	}
	var err error
	if !deadline.IsZero() {
		err = c.SetWriteDeadline(deadline)
	}
	buffers := net.Buffers(pieces)
	_, writeErr := buffers.WriteTo(c.Conn)
	return errors.Join(writeErr, err)
}
