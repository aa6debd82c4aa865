package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
)

const (
	maxHeaderBytes = 64 << 10
	// maxStreams bounds the requests that run at once on one connection of HTTP/2.
	maxStreams = 250
)

// bodiesBuffered is how many of the largest bodies must fit in memory. One that grows is there twice for a moment.
const bodiesBuffered = 4

// Limits bound what clients can make a gateway hold. Zero means the default.
type Limits struct {
	// Body is the size of one request. Default: 64 MiB.
	Body int64
	// Buffered is the memory for all bodies together, half of which one Model's requests may take.
	// Default: 512 MiB, and at least four times Body.
	Buffered int64
	// Connections is the number of open connections of clients. Default: 16,384.
	Connections int

	times times
}

// times are how long a client may take.
type times struct {
	// header is for sending a request's head, and request for sending all of it.
	header, request time.Duration
	// stall is for taking one write of the answer.
	stall time.Duration
	// idle is between requests. It is above that of common load balancers, so that they close first.
	idle time.Duration
}

func (l Limits) withDefaults() Limits {
	l.Body = cmp.Or(l.Body, 64<<20)
	l.Buffered = cmp.Or(l.Buffered, max(512<<20, bodiesBuffered*l.Body))
	l.Connections = cmp.Or(l.Connections, 16384)
	l.times = times{
		header: cmp.Or(l.times.header, 10*time.Second), request: cmp.Or(l.times.request, 5*time.Minute),
		stall: cmp.Or(l.times.stall, time.Minute), idle: cmp.Or(l.times.idle, 620*time.Second),
	}
	return l
}

// Check refuses limits under which a request that they allow could never be served. It names them by their flags.
func (l Limits) Check() error {
	switch l = l.withDefaults(); {
	case l.Connections < 0:
		return errors.New("--max-connections must be at least 1")
	case l.Buffered/bodiesBuffered < l.Body:
		return fmt.Errorf("--max-buffered (%s) must be at least %d times --max-body (%s); raise the one or lower the other",
			humanize.IBytes(uint64(l.Buffered)), bodiesBuffered, humanize.IBytes(uint64(l.Body)))
	}
	return nil
}
