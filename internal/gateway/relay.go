package gateway

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"recua.dev/recua/internal/gateway/meter"
	"recua.dev/recua/internal/gateway/upstream"
)

const (
	// maxGathered is how much of an unstreamed answer is held back, and so can be retried if its engine dies.
	maxGathered = 4 << 20
	// smallReply is what a socket takes without waiting for its reader. More is gathered only while memory is plentiful,
	// since a client that does not read would keep it.
	smallReply = 64 << 10
)

// Values of headers, shared so that setting them allocates nothing.
var (
	contentJSON   = []string{"application/json"}
	contentEvents = []string{"text/event-stream"}
	contentText   = []string{"text/plain; charset=utf-8"}
	noCache       = []string{"no-cache"}
	no            = []string{"no"}
	noSniff       = []string{"nosniff"}
)

func (c *call) relay(ctx context.Context, t *target, response *upstream.Response) *failure {
	c.planRewrites(t)
	contentType := response.Header("Content-Type")
	if hasPrefixFold(contentType, contentEvents[0]) {
		return c.relayStream(ctx, t, response)
	}
	return c.relayBody(ctx, t, response, hasPrefixFold(contentType, contentJSON[0]))
}

func hasPrefixFold(text []byte, prefix string) bool {
	return len(text) >= len(prefix) && bytes.EqualFold(text[:len(prefix)], []byte(prefix))
}

// start sends the status, and with that gives up retrying.
func (c *call) start(status int) {
	c.started, c.charged, c.record.Status = true, true, status
	c.w.WriteHeader(status)
	if c.pair != nil {
		c.pair.answered.Store(true)
	}
	if c.pair == nil || closed(c.pair.sent) {
		c.releaseBody()
	}
}

func (c *call) relayStream(ctx context.Context, t *target, response *upstream.Response) *failure {
	stream := &c.streamMeter
	stream.Reset(c.route.dialect, c.hideUsage)
	defer func() { c.usage = stream.Usage() }()
	for {
		piece, readErr := response.Next()
		events, err := stream.Feed(piece)
		if err != nil {
			return c.lost(ctx, t, err)
		}
		// Without framing, only the stream's own last event tells its end from a crash.
		ended := errors.Is(readErr, io.EOF)
		if ended && (!response.Unframed() || stream.EndsWell()) {
			events = append(events[:len(events):len(events)], stream.Rest()...)
			return c.sendEvents(t, response.Status, events, false)
		}
		if len(events) > 0 {
			if f := c.sendEvents(t, response.Status, events, true); f != nil && !stream.Done() {
				return f
			}
		}
		switch {
		case readErr == nil:
		case stream.Done(): // Clients hang up on reading the last event.
			return nil
		default:
			return c.lost(ctx, t, readErr)
		}
	}
}

func (c *call) sendEvents(t *target, status int, events []byte, flush bool) *failure {
	if c.firstToken.IsZero() && c.streamMeter.Deltas() > 0 && c.admitted {
		c.firstToken = time.Now()
		c.record.FirstToken = c.firstToken.Sub(c.record.Start)
		c.lease.FirstToken()
	}
	if !c.started {
		header := c.w.Header()
		header["Content-Type"], header["Cache-Control"], header["X-Accel-Buffering"] = contentEvents, noCache, no
		c.record.Streamed = true
		c.start(status)
	}
	if c.route.dialect == meter.Responses && !c.sealed {
		c.sealResponse(t, responseInEvents(events))
	}
	return c.send(c.rewrite(events), flush)
}

func (c *call) relayBody(ctx context.Context, t *target, response *upstream.Response, isJSON bool) *failure {
	head, next, err := c.gather(response)
	whole := errors.Is(err, io.EOF)
	if err != nil && !whole {
		return c.lost(ctx, t, err)
	}
	c.bodyMeter.Reset()
	c.bodyMeter.Feed(head)
	size := len(head)
	defer func() {
		if c.usage = c.bodyMeter.Usage(); !c.usage.HasOutput && c.route.generates {
			c.usage.Output = int64(size / bytesPerToken)
		}
	}()
	if c.route.dialect == meter.Responses {
		c.sealResponse(t, head)
	}
	head = c.rewrite(head)
	c.describeBody(isJSON, whole && next == nil, len(head))
	c.start(response.Status)
	f := c.send(head, false)
	for f == nil {
		c.bodyMeter.Feed(next)
		size += len(next)
		if f = c.send(next, false); f != nil || errors.Is(err, io.EOF) {
			break
		}
		if next, err = response.Next(); err != nil && !errors.Is(err, io.EOF) {
			return c.lost(ctx, t, err)
		}
	}
	return f
}

// gather reads an answer up to its end, or until memory forbids more and next is the piece that did not fit.
// An answer that came in one read is not copied.
func (c *call) gather(response *upstream.Response) (head, next []byte, err error) {
	if next, err = response.Next(); err != nil {
		return next, nil, err
	}
	reply := &c.reply
	reply.data = reply.data[:0]
	for {
		size, ceiling := len(reply.data)+len(next), c.memory.limit
		if size > smallReply {
			ceiling = c.memory.calm()
		}
		switch {
		case size <= maxGathered && c.memory.grow(reply, size, ceiling):
		case len(reply.data) == 0: // The start has the names that must be rewritten.
			return next, nil, err
		default:
			return reply.data, next, err
		}
		if reply.data = append(reply.data, next...); err != nil {
			return reply.data, nil, err
		}
		next, err = response.Next()
	}
}

// describeBody calls anything but JSON plain text, since the dashboard shares this origin and an engine is a tenant's.
func (c *call) describeBody(isJSON, sized bool, size int) {
	header := c.w.Header()
	if header["Content-Type"] = contentJSON; !isJSON {
		header["Content-Type"], header["X-Content-Type-Options"] = contentText, noSniff
	}
	if sized {
		header["Content-Length"] = []string{strconv.Itoa(size)}
	}
}

// send writes to the client, who must take it within the stall limit.
func (c *call) send(data []byte, flush bool) *failure {
	if len(data) == 0 {
		return nil
	}
	control := http.NewResponseController(c.w)
	c.armWrite()
	_, err := c.w.Write(data)
	if err == nil && flush {
		if err = control.Flush(); errors.Is(err, http.ErrNotSupported) {
			err = nil
		}
	}
	if err != nil {
		return clientLeft().because(err)
	}
	if c.r.ProtoMajor > 1 { // There a deadline ends the stream even while nothing is being written.
		_ = control.SetWriteDeadline(time.Time{})
	}
	return nil
}

func (c *call) armWrite() {
	_ = http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(c.options.Limits.times.stall)) // Not every writer has deadlines.
}
