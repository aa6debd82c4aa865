package server

import (
	"context"
	"log/slog"
	"os"
	"strings"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
)

// setLogging sends all logs to the handler that newHandler makes. The libraries are heard only when they fail, or with
// RECUA_DEBUG set.
func setLogging(newHandler func(*slog.HandlerOptions) slog.Handler) {
	own, libraries := slog.LevelInfo, slog.LevelError
	if os.Getenv("RECUA_DEBUG") != "" {
		own, libraries = slog.LevelDebug, slog.LevelDebug
	}
	slog.SetDefault(slog.New(newHandler(&slog.HandlerOptions{Level: own})))
	logger := logr.FromSlogHandler(untilCancelled{newHandler(&slog.HandlerOptions{Level: libraries})})
	ctrllog.SetLogger(logger)
	klog.SetLogger(logger)
}

// untilCancelled drops the errors that only say that somebody stopped waiting, as every shutdown causes.
type untilCancelled struct{ slog.Handler }

func (h untilCancelled) Handle(ctx context.Context, record slog.Record) error {
	cancelled := strings.Contains(record.Message, context.Canceled.Error())
	record.Attrs(func(attr slog.Attr) bool {
		cancelled = cancelled || strings.Contains(attr.Value.String(), context.Canceled.Error())
		return !cancelled
	})
	if cancelled {
		return nil
	}
	return h.Handler.Handle(ctx, record)
}

func (h untilCancelled) WithAttrs(attrs []slog.Attr) slog.Handler {
	return untilCancelled{h.Handler.WithAttrs(attrs)}
}
