package gateway

import (
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// A body's buffer starts at firstBuffer and grows by bufferGrowth, so that a client must send bytes to be given memory.
const (
	firstBuffer  = 32 << 10
	bufferGrowth = 16
)

// read takes in the whole body, since it may have to be sent more than once, and finds what the gateway needs in it.
func (c *call) read() *failure {
	if encoding := first(c.r.Header["Content-Encoding"]); encoding != "" && !strings.EqualFold(encoding, "identity") {
		return fail(http.StatusUnsupportedMediaType, "unsupported_encoding", "the body is encoded as %q; send it uncompressed", clip(encoding))
	}
	f := c.readBody()
	if c.upload != nil && c.uploads.remove(c.upload, c.releaseBody) {
		if c.r.ProtoMajor == 1 { // After an interrupted read net/http cancels every later request of the connection.
			c.w.Header().Set("Connection", "close")
		}
		return overloaded("the gateway is short of memory for request bodies, and dropped this one before it was whole; send it again")
	}
	if f != nil {
		return f
	}
	if c.route.form {
		return c.parseForm()
	}
	return c.parseJSON()
}

func (c *call) readBody() *failure {
	limit, size := c.options.Limits.Body, c.r.ContentLength
	if size > limit {
		return c.tooLarge()
	}
	growth := bufferGrowth
	if size < 0 {
		size, growth = limit+1, 2
	}
	for b := &c.body; int64(len(b.data)) < size; {
		if len(b.data) == cap(b.data) && !c.growBody(int(min(int64(max(growth*len(b.data), firstBuffer)), size))) {
			return noMemory()
		}
		if c.upload != nil {
			c.upload.held.Store(int64(cap(b.data)))
			c.upload.received.Store(int64(len(b.data)))
		}
		n, err := c.r.Body.Read(b.data[len(b.data):cap(b.data)])
		b.data = b.data[:len(b.data)+n]
		switch {
		case int64(len(b.data)) > limit:
			return c.tooLarge()
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, os.ErrDeadlineExceeded):
			return fail(http.StatusRequestTimeout, "request_timeout", "the request was not sent within %v", c.options.Limits.times.request)
		case err != nil:
			return invalid("incomplete_body", "the body could not be read: %v", err)
		}
	}
	return nil
}

// growBody makes the body an upload that can be dropped before it gives it memory beyond the calm share.
func (c *call) growBody(size int) bool {
	if c.memory.grow(&c.body, size, c.memory.calm()) {
		return true
	}
	if c.upload == nil {
		control := http.NewResponseController(c.w)
		c.upload = c.uploads.add(c.callerID(), c.record.Start, func() { _ = control.SetReadDeadline(time.Unix(1, 0)) })
	}
	return c.growByDropping(&c.body, size, c.upload)
}

// growByDropping takes memory up to the limit, and beyond that from uploads that must give way to u.
func (c *call) growByDropping(b *buffer, size int, u *upload) bool {
	const attempts = 3 // Others may take the room that is made.
	for range attempts {
		if c.memory.grow(b, size, c.memory.limit) {
			return true
		}
		if !c.uploads.makeRoom(u, c.memory.shortage(size)) {
			break
		}
	}
	return c.memory.grow(b, size, c.memory.limit)
}

func noMemory() *failure {
	return overloaded("the gateway holds too many request bodies; try again later")
}

func overloaded(message string) *failure {
	return fail(http.StatusServiceUnavailable, "gateway_overloaded", "%s", message).retryAfter(time.Second)
}

func (c *call) tooLarge() *failure {
	return fail(http.StatusRequestEntityTooLarge, "request_too_large", "the body is larger than the limit of %s", humanize.IBytes(uint64(c.options.Limits.Body)))
}
