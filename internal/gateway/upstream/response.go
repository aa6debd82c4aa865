package upstream

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
)

var errMalformed = errors.New("malformed HTTP reply")

// Response is a reply whose head has been read. It must not be used after Close.
type Response struct {
	Status int
	// Length is that of the body, or -1 when the server did not say.
	Length int64

	conn   *conn
	disarm func() bool
	header []byte

	state bodyState
	// remaining counts the unread bytes of the body or of the present chunk.
	remaining  int64
	closeAfter bool
	unframed   bool
}

type bodyState int

const (
	inSizedBody bodyState = iota
	inUnframedBody
	atChunkSize
	inChunk
	atChunkEnd
	inTrailer
	finished
)

// Header returns the value of the first header of that name, or nil.
func (r *Response) Header(name string) []byte {
	for line := range bytes.Lines(r.header) {
		if hasName(line, name) {
			return bytes.TrimSpace(line[len(name)+1:])
		}
	}
	return nil
}

func hasName(line []byte, name string) bool {
	return len(line) > len(name) && line[len(name)] == ':' && bytes.EqualFold(line[:len(name)], []byte(name))
}

// Unframed says that the body ends when the connection does, so that its end cannot be told from a crash.
func (r *Response) Unframed() bool { return r.unframed }

// Close ends the exchange. The connection is kept only when the whole body has been read.
func (r *Response) Close() {
	c := r.conn
	reusable := r.disarm() && r.state == finished && !r.closeAfter && c.start == c.end
	c.start, c.end, r.disarm = 0, 0, nil
	c.pool.put(c, reusable)
}

func (r *Response) readHead(bodyless bool) error {
	c := r.conn
	for r.Status < http.StatusOK {
		unread := c.buffer[c.start:c.end]
		size := headSize(unread)
		if size == 0 {
			if err := c.fill(); err != nil {
				return err
			}
			continue
		}
		c.start += size
		if err := r.parseHead(unread[:size]); err != nil {
			return err
		}
	}
	if bodyless || r.Status == http.StatusNoContent || r.Status == http.StatusNotModified || r.Length == 0 {
		r.state = finished
	}
	r.unframed = r.state == inUnframedBody
	r.closeAfter = r.closeAfter || r.unframed
	return nil
}

// headSize returns the length of data up to the end of its first blank line, or 0. Some servers end lines with LF alone.
func headSize(data []byte) int {
	size := 0
	for line := range bytes.Lines(data) {
		if size += len(line); string(line) == "\r\n" || string(line) == "\n" {
			return size
		}
	}
	return 0
}

// parseHead refuses a head whose framing could be read in two ways, since the rest of the body would then be taken for
// the reply to another caller.
func (r *Response) parseHead(head []byte) error {
	status, old, ok := parseStatusLine(head)
	if !ok {
		return fmt.Errorf("%w: no status line", errMalformed)
	}
	r.header = append(r.header[:0], head...)
	r.Status, r.Length, r.state, r.closeAfter = status, -1, inUnframedBody, old
	framing := false
	for line := range bytes.Lines(head) {
		if line[0] == ' ' || line[0] == '\t' {
			if framing {
				return fmt.Errorf("%w: a folded header of framing", errMalformed)
			}
			continue
		}
		switch framing = true; {
		case hasName(line, "Transfer-Encoding"):
			if old || r.state == atChunkSize || !bytes.EqualFold(valueOf(line), []byte("chunked")) {
				return fmt.Errorf("%w: bad Transfer-Encoding", errMalformed)
			}
			r.state = atChunkSize
		case hasName(line, "Content-Length"):
			length, err := strconv.ParseUint(string(valueOf(line)), 10, 63)
			if err != nil || r.Length >= 0 && r.Length != int64(length) {
				return fmt.Errorf("%w: bad Content-Length", errMalformed)
			}
			r.Length = int64(length)
		default:
			framing = false
			r.closeAfter = r.closeAfter || hasName(line, "Connection") && asksToClose(valueOf(line))
		}
	}
	switch {
	case r.Length < 0:
	case r.state == atChunkSize:
		r.Length, r.closeAfter = -1, true
	default:
		r.remaining, r.state = r.Length, inSizedBody
	}
	return nil
}

// parseStatusLine also says whether the version is HTTP/1.0. No request asks to switch protocols, so 101 is a fault.
func parseStatusLine(head []byte) (status int, old, ok bool) {
	const codeAt, codeEnd = len("HTTP/1.1 "), len("HTTP/1.1 200")
	if len(head) <= codeEnd || head[codeEnd] != ' ' && head[codeEnd] != '\r' && head[codeEnd] != '\n' {
		return 0, false, false
	}
	status, err := strconv.Atoi(string(head[codeAt:codeEnd]))
	old = string(head[:codeAt]) == "HTTP/1.0 "
	known := old || string(head[:codeAt]) == "HTTP/1.1 "
	return status, old, known && err == nil && status >= http.StatusContinue && status != http.StatusSwitchingProtocols
}

func asksToClose(connection []byte) bool {
	for option := range bytes.SplitSeq(connection, []byte(",")) {
		if bytes.EqualFold(bytes.TrimSpace(option), []byte("close")) {
			return true
		}
	}
	return false
}

func valueOf(line []byte) []byte { return bytes.TrimSpace(line[bytes.IndexByte(line, ':')+1:]) }

// Next returns as much of the body as has arrived, and waits only when that is nothing. The caller may overwrite the
// bytes, which are valid until the next call. The last of them may come together with io.EOF.
func (r *Response) Next() ([]byte, error) {
	for {
		data, err := r.decode()
		switch {
		case err != nil:
			return nil, err
		case r.state == finished:
			return data, io.EOF
		case len(data) > 0:
			return data, nil
		}
		switch err := r.conn.fill(); {
		case err == nil:
		case !errors.Is(err, io.EOF):
			return nil, err
		case r.unframed:
			r.state = finished
		default:
			return nil, io.ErrUnexpectedEOF
		}
	}
}

// ReadAll appends the rest of the body to dst, and fails once that is longer than limit.
func (r *Response) ReadAll(dst []byte, limit int) ([]byte, error) {
	for {
		data, err := r.Next()
		switch dst = append(dst, data...); {
		case len(dst) > limit:
			return dst, fmt.Errorf("reply is larger than %d bytes", limit)
		case errors.Is(err, io.EOF):
			return dst, nil
		case err != nil:
			return dst, err
		}
	}
}

// decode takes the body's bytes out of the buffer, and joins them in place where chunk framing lay between them.
func (r *Response) decode() ([]byte, error) {
	c := r.conn
	var data []byte
	for r.state != finished && c.start < c.end {
		unread := c.buffer[c.start:c.end]
		switch r.state {
		case inUnframedBody:
			c.start = c.end
			return unread, nil
		case inSizedBody, inChunk:
			piece := unread[:min(int64(len(unread)), r.remaining)]
			if data == nil {
				data = piece
			} else {
				data = append(data, piece...)
			}
			r.consume(len(piece))
		default:
			newline := bytes.IndexByte(unread, '\n')
			if newline < 0 {
				return data, nil
			}
			c.start += newline + 1
			if err := r.framingLine(bytes.TrimSpace(unread[:newline])); err != nil {
				return nil, err
			}
		}
	}
	return data, nil
}

func (r *Response) consume(size int) {
	r.conn.start += size
	switch r.remaining -= int64(size); {
	case r.remaining > 0:
	case r.state == inChunk:
		r.state = atChunkEnd
	default:
		r.state = finished
	}
}

func (r *Response) framingLine(line []byte) error {
	switch {
	case r.state == atChunkSize:
		digits, _, _ := bytes.Cut(line, []byte(";"))
		size, err := strconv.ParseUint(string(digits), 16, 62)
		if err != nil {
			return fmt.Errorf("%w: bad chunk size", errMalformed)
		}
		if r.remaining, r.state = int64(size), inChunk; size == 0 {
			r.state = inTrailer
		}
	case r.state == atChunkEnd && len(line) > 0:
		return fmt.Errorf("%w: a chunk is longer than its size", errMalformed)
	case r.state == atChunkEnd:
		r.state = atChunkSize
	case len(line) == 0:
		r.state = finished
	}
	return nil
}
