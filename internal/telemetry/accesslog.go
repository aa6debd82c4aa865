package telemetry

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

const (
	logDelay = 100 * time.Millisecond
	// maxLogBacklog bounds the lines that wait for a slow log. Further ones are dropped and counted.
	maxLogBacklog = 8 << 20
	// maxLoggedPath bounds the one field whose length the client chooses.
	maxLoggedPath = 512
)

// accessLog writes in batches and off the request's goroutine, so that a full disk or a stuck pipe delays no answer.
type accessLog struct {
	handler slog.Handler
	dropped atomic.Int64

	mu      sync.Mutex
	backlog []byte

	// writing keeps batches in order.
	writing sync.Mutex
	out     io.Writer
}

func newAccessLog(out io.Writer) *accessLog {
	l := &accessLog{out: out}
	l.handler = slog.NewJSONHandler(l, nil)
	return l
}

func (l *accessLog) write(r *Request, traceID string) {
	attrs := append(make([]slog.Attr, 0, 28),
		slog.String("id", r.ID), slog.String("method", r.Method), slog.String("path", r.Path[:min(len(r.Path), maxLoggedPath)]),
		slog.Int("status", r.Status), slog.String("remote", r.Remote), slog.Float64("duration_ms", milliseconds(r.Duration)))
	cause := ""
	if r.Cause != nil {
		cause = r.Cause.Error()
	}
	for _, text := range [...][2]string{
		{"namespace", r.Namespace}, {"model", r.Model}, {"served_name", r.ServedName}, {"user", r.User}, {"key", r.Key},
		{"replica", r.Replica}, {"prefill_replica", r.PrefillReplica}, {"split", splitNames[r.Split]},
		{"error", r.Error}, {"cause", cause}, {"trace_id", traceID},
	} {
		if text[1] != "" {
			attrs = append(attrs, slog.String(text[0], text[1]))
		}
	}
	if r.Replica != "" {
		attrs = append(attrs,
			slog.Bool("stream", r.Streamed), slog.Int("retries", r.Retries), slog.Float64("queue_ms", milliseconds(r.Queued)),
			slog.Int64("input_tokens", r.Input), slog.Int64("cached_tokens", r.Cached), slog.Int64("output_tokens", r.Output),
			slog.Bool("estimated", r.Estimated))
	}
	if r.FirstToken > 0 {
		attrs = append(attrs, slog.Float64("first_token_ms", milliseconds(r.FirstToken)))
	}
	record := slog.NewRecord(r.Start, slog.LevelInfo, "request", 0)
	record.AddAttrs(attrs...)
	_ = l.handler.Handle(context.Background(), record) // Write never fails.
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// Write takes one line from the handler.
func (l *accessLog) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.backlog) > maxLogBacklog {
		l.dropped.Add(1)
		return len(line), nil
	}
	if len(l.backlog) == 0 {
		time.AfterFunc(logDelay, l.flush)
	}
	l.backlog = append(l.backlog, line...)
	return len(line), nil
}

func (l *accessLog) flush() {
	l.writing.Lock()
	defer l.writing.Unlock()
	l.mu.Lock()
	batch := l.backlog
	l.backlog = nil
	l.mu.Unlock()
	if len(batch) == 0 {
		return
	}
	written, _ := l.out.Write(batch)
	l.dropped.Add(int64(bytes.Count(batch[written:], []byte("\n"))))
}
