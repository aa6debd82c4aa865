package access

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
)

const (
	// The time between flushes is the most use that a killed gateway forgets. It grows with the number of callers, since
	// writing thousands of records every second would cost more than serving their requests.
	flushEvery       = time.Second
	flushPerRecord   = 3 * time.Millisecond
	longestUnflushed = 30 * time.Second

	pingEvery = 5 * time.Second
)

// Watch follows keys and policies. It returns once those that exist are known, for which the cache must be running.
func (s *Service) Watch(ctx context.Context, informers cache.Informers) error {
	return errors.Join(
		follow(ctx, informers, &v1alpha1.APIKey{}, s.keys.set),
		follow(ctx, informers, &v1alpha1.AccessPolicy{}, s.policies.set))
}

func follow[T client.Object](ctx context.Context, informers cache.Informers, kind T, set func(before, after T)) error {
	informer, err := informers.GetInformer(ctx, kind, cache.BlockUntilSynced(false))
	if err != nil {
		return err
	}
	var none T
	registration, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { set(none, object.(T)) },
		UpdateFunc: func(before, after any) { set(before.(T), after.(T)) },
		DeleteFunc: func(object any) {
			if missed, ok := object.(toolscache.DeletedFinalStateUnknown); ok {
				object = missed.Obj
			}
			set(object.(T), none)
		},
	})
	if err != nil {
		return err
	}
	select {
	case <-registration.HasSyncedChecker().Done():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Run writes down what is counted, and keeps track of the API server, until ctx ends.
func (s *Service) Run(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	if s.options.Ping != nil {
		wg.Go(func() { every(ctx, pingEvery, func() { s.ping(ctx) }) })
	}
	failing, flushed := false, time.Now()
	every(ctx, flushEvery, func() {
		if time.Since(flushed) < min(time.Duration(s.counts.ledger.Pending())*flushPerRecord, longestUnflushed) {
			return
		}
		flushed = time.Now()
		err := s.counts.flush(context.WithoutCancel(ctx), s.options.Now())
		if err != nil && !failing {
			slog.Warn("usage is kept in memory until it can be stored", "error", err)
		}
		failing = err != nil
	})
}

func every(ctx context.Context, period time.Duration, do func()) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			do()
		}
	}
}

func (s *Service) ping(ctx context.Context) {
	limited, cancel := context.WithTimeout(ctx, pingEvery)
	defer cancel()
	asked := s.options.Now()
	switch err := s.options.Ping(limited); {
	case err == nil:
		s.contact.lost.Store(nil)
	case ctx.Err() == nil && s.contact.lost.CompareAndSwap(nil, &asked):
		slog.Warn("the API server cannot be reached", "knownKeysWorkFor", s.options.StaleAfter, "error", err)
	}
}

// contact knows since when the API server has been away.
type contact struct{ lost atomic.Pointer[time.Time] }

// awayFor is 0 only while the API server can be reached.
func (c *contact) awayFor(now time.Time) time.Duration {
	if lost := c.lost.Load(); lost != nil {
		return max(now.Sub(*lost), 1)
	}
	return 0
}

// Snapshot writes a consistent copy of CountsFile, or nothing when the counts are not on disk.
func (s *Service) Snapshot(ctx context.Context, w io.Writer) error {
	if s.counts.disk == nil {
		return nil
	}
	if err := s.counts.flush(ctx, s.options.Now()); err != nil {
		return err
	}
	return s.counts.disk.copyTo(w)
}

// Close stores what was counted. Call it once the last request has ended.
func (s *Service) Close(ctx context.Context) error { return s.counts.close(ctx, s.options.Now()) }
