package telemetry

import (
	"bytes"
	"encoding/json"
	"io"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const (
	logDelay = 100 * time.Millisecond
	// maxLogBacklog bounds the lines that wait for a slow log. Further ones are dropped and counted.
	maxLogBacklog = 8 << 20
)

// accessLog writes in batches and off the request's goroutine, so that a full disk or a stuck pipe delays no answer.
type accessLog struct {
	dropped atomic.Int64

	mu      sync.Mutex
	backlog line

	// writing keeps batches in order, and guards the rest.
	writing sync.Mutex
	out     io.Writer
	spare   line
}

func (l *accessLog) write(r *Request, traceID string) {
	var space [1024]byte
	text := lineOf(space[:0], r, traceID)
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.backlog) > maxLogBacklog {
		l.dropped.Add(1)
		return
	}
	if len(l.backlog) == 0 {
		time.AfterFunc(logDelay, l.flush)
	}
	l.backlog = append(l.backlog, text...)
}

func (l *accessLog) flush() {
	l.writing.Lock()
	defer l.writing.Unlock()
	l.mu.Lock()
	batch := l.backlog
	l.backlog, l.spare = l.spare[:0], batch
	l.mu.Unlock()
	if len(batch) > 0 {
		written, _ := l.out.Write(batch)
		l.dropped.Add(int64(bytes.Count(batch[written:], []byte("\n"))))
	}
}

// line is JSON in the form of log/slog's, which would take a tenth of a request's CPU to write it.
type line []byte

func lineOf(l line, r *Request, traceID string) line {
	l = append(r.Start.UTC().AppendFormat(append(l, `{"time":"`...), time.RFC3339Nano), `","level":"INFO","msg":"request"`...)
	l = l.text("id", r.ID).text("method", short(r.Method)).text("path", short(r.Path)).text("remote", r.Remote)
	l = l.number("status", int64(r.Status)).milliseconds("duration_ms", r.Duration)
	l = l.text("namespace", r.Namespace).text("model", r.Model).text("served_name", r.ServedName).text("user", r.User).text("key", r.Key)
	if r.Replica != "" {
		l = l.text("replica", r.Replica).text("prefill_replica", r.PrefillReplica).text("split", splitNames[r.Split])
		l = l.flag("stream", r.Streamed).number("retries", int64(r.Retries)).milliseconds("queue_ms", r.Queued)
		l = l.number("input_tokens", r.Input).number("cached_tokens", r.Cached).number("output_tokens", r.Output).flag("estimated", r.Estimated)
	}
	if r.FirstToken > 0 {
		l = l.milliseconds("first_token_ms", r.FirstToken)
	}
	if l = l.text("error", r.Error); r.Cause != nil {
		l = l.text("cause", r.Cause.Error())
	}
	return append(l.text("trace_id", traceID), "}\n"...)
}

func (l line) key(name string) line { return append(append(append(l, `,"`...), name...), `":`...) }

// text leaves out an empty value.
func (l line) text(name, value string) line {
	if value == "" {
		return l
	}
	for i := range len(value) {
		if c := value[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			quoted, _ := json.Marshal(value) // A string always encodes.
			return append(l.key(name), quoted...)
		}
	}
	return append(append(append(l.key(name), '"'), value...), '"')
}

func (l line) number(name string, value int64) line { return strconv.AppendInt(l.key(name), value, 10) }

func (l line) flag(name string, value bool) line { return strconv.AppendBool(l.key(name), value) }

func (l line) milliseconds(name string, d time.Duration) line {
	return strconv.AppendFloat(l.key(name), float64(d.Microseconds())/1000, 'f', -1, 64)
}
