package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// relook is the longest that a wait goes without looking, whatever the watch says.
	relook = time.Second
	// outagePatience is how long a wait outlasts an API server that is away.
	outagePatience = 30 * time.Second
)

// waiting is the flags of a command that waits for its change.
type waiting struct {
	noWait  bool
	timeout time.Duration
	// began is the start of the command's first wait. All its waits share the timeout.
	began time.Time
}

func (w *waiting) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&w.noWait, "no-wait", false, "return once the change is accepted")
	w.addTimeoutFlag(cmd)
}

func (w *waiting) addTimeoutFlag(cmd *cobra.Command) {
	durationFlag(cmd, &w.timeout, "timeout", time.Hour, "stop waiting after this long, while the change goes on; 0 is never")
}

// bound returns a context that ends when the timeout has passed.
func (w *waiting) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	if w.timeout == 0 {
		return context.WithCancel(ctx)
	}
	w.began = cmp.Or(w.began, time.Now())
	return context.WithDeadline(ctx, w.began.Add(w.timeout))
}

// wait runs follow within the timeout, and shows its progress. When the wait ends early, goesOn tells the user what
// is still happening and how to see it.
func (a *app) wait(ctx context.Context, w *waiting, goesOn string, follow func(context.Context, *progress) error) error {
	bounded, cancel := w.bound(ctx)
	defer cancel()
	p := newProgress(a.Err)
	err := follow(bounded, p)
	p.clear()
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return interruptedError("Stopped waiting; " + goesOn)
	case bounded.Err() != nil && p.text == "":
		return fmt.Errorf("gave up after %v; %s", w.timeout, goesOn)
	case bounded.Err() != nil:
		return fmt.Errorf("gave up after %v at %q; %s", w.timeout, p.text, goesOn)
	}
	return err
}

// until calls look whenever the named object of the list's kind may have changed, until it is done or fails. The watch
// only wakes it, so one that breaks or misses something does no harm.
func (t *target) until(ctx context.Context, kind client.ObjectList, key client.ObjectKey, look func() (done bool, err error)) error {
	ctx, stopWatch := context.WithCancel(ctx)
	defer stopWatch()
	var changes <-chan watch.Event
	for lastSeen := time.Now(); ; {
		if changes == nil {
			if w, err := t.Watch(ctx, kind, client.InNamespace(key.Namespace), client.MatchingFields{"metadata.name": key.Name}); err == nil {
				changes = w.ResultChan()
				context.AfterFunc(ctx, w.Stop)
			}
		}
		done, err := look()
		if err == nil {
			lastSeen = time.Now()
		}
		if done || err != nil && (!passing(err) || time.Since(lastSeen) > outagePatience) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(relook):
		case _, open := <-changes:
			if !open {
				changes = nil
				pause(ctx, relook/10)
			}
		}
	}
}

// passing reports whether an error is that of an API server which is restarting or overloaded.
func passing(err error) bool {
	return errors.As(err, new(*url.Error)) || apierrors.IsServiceUnavailable(err) || apierrors.IsTooManyRequests(err) ||
		apierrors.IsTimeout(err) || apierrors.IsInternalError(err)
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
