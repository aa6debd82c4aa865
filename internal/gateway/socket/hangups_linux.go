package socket

import (
	"cmp"
	"errors"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// Hangups tells when peers close their connections, with one goroutine for all and without reading from any.
type Hangups struct {
	epoll *os.File
	raw   syscall.RawConn

	mu sync.Mutex
	// waiting is keyed by serial number, since a descriptor may be reused before its event is read.
	waiting map[int32]func()
	serial  int32
}

// WatchHangups returns a Hangups that must be closed.
func WatchHangups() (*Hangups, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	// Go's own poller waits for a descriptor that does not block.
	nonblockErr := unix.SetNonblock(fd, true)
	h := &Hangups{epoll: os.NewFile(uintptr(fd), "hangups"), waiting: map[int32]func(){}}
	if h.raw, err = h.epoll.SyscallConn(); err != nil || nonblockErr != nil {
		h.Close()
		return nil, cmp.Or(err, nonblockErr)
	}
	go func() { _ = h.raw.Read(h.dispatch) }() // It ends with Close.
	return h, nil
}

// Close stops watching.
func (h *Hangups) Close() { _ = h.epoll.Close() }

// Notify has hungUp called once, when the peer has closed or the connection has failed, unless stop comes first.
func (h *Hangups) Notify(c *Conn, hungUp func()) (stop func(), err error) {
	if c.direct == nil {
		return nil, errors.ErrUnsupported
	}
	h.mu.Lock()
	for h.serial++; h.waiting[h.serial] != nil; {
		h.serial++
	}
	serial := h.serial
	h.waiting[serial] = hungUp
	h.mu.Unlock()

	var connErr, addErr error
	err = h.raw.Control(func(epoll uintptr) {
		connErr = c.direct.raw.Control(func(fd uintptr) {
			addErr = unix.EpollCtl(int(epoll), unix.EPOLL_CTL_ADD, int(fd), &unix.EpollEvent{Events: unix.EPOLLRDHUP | unix.EPOLLONESHOT, Fd: serial})
		})
	})
	if err = cmp.Or(err, connErr, addErr); err != nil {
		h.take(serial)
		return nil, err
	}
	return func() { h.take(serial) }, nil
}

func (h *Hangups) take(serial int32) func() {
	h.mu.Lock()
	defer h.mu.Unlock()
	hungUp := h.waiting[serial]
	delete(h.waiting, serial)
	return hungUp
}

// dispatch handles the events that are ready, and returns false to wait for more.
func (h *Hangups) dispatch(epoll uintptr) bool {
	var events [64]unix.EpollEvent
	for {
		n, err := unix.EpollWait(int(epoll), events[:], 0)
		if n <= 0 && !errors.Is(err, unix.EINTR) {
			return false
		}
		for _, event := range events[:max(n, 0)] {
			if hungUp := h.take(event.Fd); hungUp != nil {
				hungUp()
			}
		}
	}
}
