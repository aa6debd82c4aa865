package socket

import (
	"io"
	"net"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxVectors is the most pieces that the kernel takes in one call.
const maxVectors = 1024

// direct keeps the arguments and results of its callbacks in fields, so that a call allocates no closure.
type direct struct {
	conn          net.Conn
	raw           syscall.RawConn
	receive, send func(fd uintptr) bool

	into      []byte
	received  int
	readErrno syscall.Errno

	unsent     [][]byte
	vectors    []unix.Iovec
	deadline   time.Time
	armed      bool
	writeErrno syscall.Errno
}

func newDirect(conn net.Conn) *direct {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return nil
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil
	}
	d := &direct{conn: conn, raw: raw}
	d.receive, d.send = d.tryReceive, d.trySend
	return d
}

func (d *direct) read(p []byte) (int, error) {
	d.into = p
	err := d.raw.Read(d.receive)
	d.into = nil
	switch {
	case err != nil:
		return 0, err
	case d.readErrno != 0:
		return 0, os.NewSyscallError("read", d.readErrno)
	case d.received == 0:
		return 0, io.EOF
	}
	return d.received, nil
}

// tryReceive returns false to wait until the socket is readable.
func (d *direct) tryReceive(fd uintptr) bool {
	for {
		n, _, errno := syscall.RawSyscall6(unix.SYS_RECVFROM, fd, uintptr(unsafe.Pointer(&d.into[0])), uintptr(len(d.into)), 0, 0, 0)
		if d.received, d.readErrno = int(n), errno; errno != syscall.EINTR {
			return errno != syscall.EAGAIN
		}
	}
}

func (d *direct) write(pieces [][]byte, deadline time.Time) error {
	d.unsent, d.deadline, d.writeErrno = pieces, deadline, 0
	err := d.raw.Write(d.send)
	d.unsent = nil
	if d.armed {
		d.armed = false
		_ = d.conn.SetWriteDeadline(time.Time{}) // On a closed socket the next write fails too.
	}
	if err == nil && d.writeErrno != 0 {
		return os.NewSyscallError("write", d.writeErrno)
	}
	return err
}

// trySend returns false to wait until the socket is writable.
func (d *direct) trySend(fd uintptr) bool {
	for d.advance(0); len(d.unsent) > 0; {
		switch n, errno := d.sendOnce(fd); errno {
		case 0:
			d.advance(n)
		case syscall.EINTR:
		case syscall.EAGAIN:
			if !d.armed && !d.deadline.IsZero() {
				d.armed = d.conn.SetWriteDeadline(d.deadline) == nil
			}
			return false
		default:
			d.writeErrno = errno
			return true
		}
	}
	return true
}

func (d *direct) sendOnce(fd uintptr) (int, syscall.Errno) {
	if len(d.unsent) == 1 {
		piece := d.unsent[0]
		n, _, errno := syscall.RawSyscall6(unix.SYS_SENDTO, fd, uintptr(unsafe.Pointer(&piece[0])), uintptr(len(piece)), unix.MSG_NOSIGNAL, 0, 0)
		return int(n), errno
	}
	d.vectors = d.vectors[:0]
	for _, piece := range d.unsent[:min(len(d.unsent), maxVectors)] {
		vector := unix.Iovec{Base: unsafe.SliceData(piece)}
		vector.SetLen(len(piece))
		d.vectors = append(d.vectors, vector)
	}
	message := unix.Msghdr{Iov: &d.vectors[0]}
	message.SetIovlen(len(d.vectors))
	n, _, errno := syscall.RawSyscall(unix.SYS_SENDMSG, fd, uintptr(unsafe.Pointer(&message)), unix.MSG_NOSIGNAL)
	clear(d.vectors)
	return int(n), errno
}

// advance drops sent bytes, and any empty piece that follows them.
func (d *direct) advance(sent int) {
	for len(d.unsent) > 0 && sent >= len(d.unsent[0]) {
		sent, d.unsent = sent-len(d.unsent[0]), d.unsent[1:]
	}
	if sent > 0 {
		d.unsent[0] = d.unsent[0][sent:]
	}
}
