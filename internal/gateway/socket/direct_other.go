//go:build !linux

package socket

import (
	"errors"
	"net"
	"time"
)

type direct struct{}

func newDirect(net.Conn) *direct { return nil }

func (*direct) read([]byte) (int, error) { return 0, errors.ErrUnsupported }

func (*direct) write([][]byte, time.Time) error { return errors.ErrUnsupported }

// Hangups exists only on Linux.
type Hangups struct{}

// WatchHangups fails.
func WatchHangups() (*Hangups, error) { return nil, errors.ErrUnsupported }

// Notify fails.
func (*Hangups) Notify(*Conn, func()) (func(), error) { return nil, errors.ErrUnsupported }

// Close does nothing.
func (*Hangups) Close() {}
