package lane

import (
	"errors"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"
)

// maxCopied is the most that a response gathers before it writes. Longer data is written from where it is.
const maxCopied = 2 << 10

var errWrongLength = errors.New("the body's size is not its Content-Length")

// response is the http.ResponseWriter of a connection.
type response struct {
	conn   *conn
	header http.Header
	out    []byte
	pieces [2][]byte

	responseState
}

type responseState struct {
	started, chunked, close bool
	// owed is how much of a body with a Content-Length is still to be written.
	owed     int64
	deadline time.Time
	err      error
}

func (w *response) reset() {
	clear(w.header)
	w.out, w.responseState = w.out[:0], responseState{}
}

func (w *response) Header() http.Header { return w.header }

func (w *response) WriteHeader(status int) {
	if w.started {
		return
	}
	c := w.conn
	w.started, w.chunked = true, status != http.StatusNoContent && status != http.StatusNotModified
	w.close = c.head.close || c.remaining > maxDiscarded || c.listener.draining.Load() || c.handlersReadBy.Load() != nil
	out := strconv.AppendInt(append(w.out, "HTTP/1.1 "...), int64(status), 10)
	out = append(append(append(out, ' '), http.StatusText(status)...), dateLine(time.Now())...)
	for name, values := range w.header {
		for _, value := range values {
			if w.takes(name, value) {
				out = append(append(append(append(out, name...), ": "...), value...), "\r\n"...)
			}
		}
	}
	if w.chunked {
		out = append(out, "Transfer-Encoding: chunked\r\n"...)
	}
	if w.close {
		out = append(out, "Connection: close\r\n"...)
	}
	w.out = append(out, "\r\n"...)
}

// takes notes what a header says of framing, and says whether to send it as it is.
func (w *response) takes(name, value string) bool {
	switch name {
	case "Connection":
		w.close = w.close || value == "close"
		return false
	case "Content-Length":
		length, err := strconv.ParseInt(value, 10, 64)
		if err == nil {
			w.owed, w.chunked = length, false
		}
		return err == nil
	}
	return httpguts.ValidHeaderFieldValue(value)
}

func (w *response) Write(data []byte) (int, error) {
	if w.WriteHeader(http.StatusOK); len(data) == 0 || w.err != nil {
		return 0, w.err
	}
	if w.chunked {
		w.out = append(strconv.AppendInt(w.out, int64(len(data)), 16), "\r\n"...)
	} else if w.owed -= int64(len(data)); w.owed < 0 {
		w.err = errWrongLength
		return 0, w.err
	}
	if len(w.out)+len(data) <= maxCopied {
		w.out = append(w.out, data...)
	} else if w.send(data) != nil {
		return 0, w.err
	}
	if w.chunked {
		w.out = append(w.out, "\r\n"...)
	}
	return len(data), nil
}

// send writes what has been gathered, and then data.
func (w *response) send(data []byte) error {
	if w.err == nil {
		pieces := append(w.pieces[:0], w.out)
		if data != nil {
			pieces = append(pieces, data)
		}
		w.err = w.conn.socket.WritePieces(pieces, w.deadline)
	}
	w.out, w.pieces = w.out[:0], [2][]byte{}
	return w.err
}

// FlushError is for http.ResponseController.
func (w *response) FlushError() error {
	w.WriteHeader(http.StatusOK)
	return w.send(nil)
}

// SetWriteDeadline is for http.ResponseController.
func (w *response) SetWriteDeadline(deadline time.Time) error {
	w.deadline = deadline
	return nil
}

// SetReadDeadline is for http.ResponseController. Any goroutine may call it until the answer starts.
func (w *response) SetReadDeadline(deadline time.Time) error {
	w.conn.handlersReadBy.Store(&deadline)
	return w.conn.tcp.SetReadDeadline(deadline)
}

func (w *response) finish() error {
	if w.WriteHeader(http.StatusOK); w.chunked {
		w.out = append(w.out, "0\r\n\r\n"...)
	}
	if w.send(nil) == nil && w.owed > 0 {
		return errWrongLength
	}
	return w.err
}

type date struct {
	unix int64
	line string
}

var lastDate atomic.Pointer[date]

// dateLine ends the status line and gives the Date header, which it formats once a second.
func dateLine(now time.Time) string {
	last := lastDate.Load()
	if last == nil || last.unix != now.Unix() {
		last = &date{now.Unix(), "\r\nDate: " + now.UTC().Format(http.TimeFormat) + "\r\n"}
		lastDate.Store(last)
	}
	return last.line
}
