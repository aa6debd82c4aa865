package demand

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"reflect"
	"slices"
	"sync"
	"syscall"
	"time"

	"recua.dev/recua/internal/peer"
)

const (
	listEvery     = time.Second
	firstRetry    = 50 * time.Millisecond
	lastRetry     = time.Second
	maxReportSize = 64 << 20
	// lostAfter is how long a gateway may be silent while others report. One on a lost node stays listed for good.
	lostAfter = 2 * time.Minute
)

// FollowerOptions configure a Follower.
type FollowerOptions struct {
	// Gateways is called every second, so it should read from a cache.
	Gateways Gateways
	// Token is the peer token.
	Token string
	// OnChange, if set, is called with the Models whose Load has changed. It may be called from several goroutines.
	OnChange func([]Key)
	// OnComplete, if set, is called when Load.Complete has changed.
	OnComplete func()
}

// Follower holds the latest report of every gateway.
type Follower struct {
	opts FollowerOptions

	mu         sync.RWMutex
	listed     bool
	complete   bool
	gateways   map[string]*gateway
	lastActive map[Key]time.Time
}

type gateway struct {
	stop context.CancelFunc
	// silentSince is the zero time while models is the gateway's present load.
	silentSince time.Time
	// models is nil before the first report of a stream.
	models map[Key]Model
}

// NewFollower returns a Follower that hears nothing until it is started.
func NewFollower(opts FollowerOptions) *Follower {
	return &Follower{opts: opts, gateways: map[string]*gateway{}, lastActive: map[Key]time.Time{}}
}

// Load returns the present demand on one Model.
func (f *Follower) Load(key Key) Load {
	f.mu.RLock()
	defer f.mu.RUnlock()
	load := Load{Complete: f.complete, LastActive: f.lastActive[key]}
	for _, g := range f.gateways {
		load.add(g.models[key])
	}
	return load
}

// Start follows the gateways until ctx ends.
func (f *Follower) Start(ctx context.Context) error {
	var streams sync.WaitGroup
	defer streams.Wait()
	for failing := false; ctx.Err() == nil; {
		urls, err := f.opts.Gateways(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			slog.Warn("cannot list the gateways; following those known", "error", err)
		}
		failing = err != nil
		f.change(func() []Key {
			if f.listed = err == nil; !f.listed {
				return nil
			}
			return f.track(ctx, urls, &streams)
		})
		pause(ctx, listEvery)
	}
	return nil
}

// track makes urls the gateways that are followed.
func (f *Follower) track(ctx context.Context, urls []string, streams *sync.WaitGroup) (changed []Key) {
	for url, g := range f.gateways {
		if !slices.Contains(urls, url) {
			g.stop()
			delete(f.gateways, url)
			changed = append(changed, f.replace(g, nil)...)
		}
	}
	for _, url := range urls {
		if f.gateways[url] == nil {
			ctx, stop := context.WithCancel(ctx)
			g := &gateway{stop: stop, silentSince: time.Now()}
			f.gateways[url] = g
			streams.Go(func() { f.follow(ctx, url, g) })
		}
	}
	return changed
}

func (f *Follower) follow(ctx context.Context, url string, g *gateway) {
	for retry := firstRetry; ctx.Err() == nil; retry = min(2*retry, lastRetry) {
		heard := false
		err := f.stream(ctx, url, func(report Report) {
			heard = true
			f.record(g, true, index(report))
		})
		// Where nothing listens there is no gateway, and so no load. Any other silence may hide some.
		empty := errors.Is(err, syscall.ECONNREFUSED)
		f.record(g, empty, nil)
		if heard {
			retry = firstRetry
		}
		// Only the last quick retry is logged: once for each outage.
		if !empty && ctx.Err() == nil && retry < lastRetry && 2*retry >= lastRetry {
			slog.Warn("a gateway does not report its demand; nothing scales in until it does or counts as lost", "gateway", url, "lostAfter", lostAfter, "error", err)
		}
		pause(ctx, retry)
	}
}

func (f *Follower) stream(ctx context.Context, url string, each func(Report)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watchdog := time.AfterFunc(silence, cancel)
	defer watchdog.Stop()

	reports, err := peer.Open(ctx, f.opts.Token, http.MethodGet, url+Path, nil)
	if err != nil {
		return err
	}
	defer reports.Close()
	lines := bufio.NewScanner(reports)
	lines.Buffer(nil, maxReportSize)
	for lines.Scan() {
		watchdog.Reset(silence)
		var report Report
		if err := json.Unmarshal(lines.Bytes(), &report); err != nil {
			return fmt.Errorf("report: %w", err)
		}
		each(report)
	}
	return cmp.Or(lines.Err(), io.EOF)
}

func (f *Follower) record(g *gateway, known bool, models map[Key]Model) {
	f.change(func() []Key {
		if known {
			g.silentSince = time.Time{}
		} else if g.silentSince.IsZero() {
			g.silentSince = time.Now()
		}
		return f.replace(g, models)
	})
}

// replace sets a gateway's load, and returns the Models for which it differs.
func (f *Follower) replace(g *gateway, models map[Key]Model) (changed []Key) {
	now := time.Now()
	for key, is := range models {
		was := g.models[key]
		// The totals of a stream's first report count requests of unknown age.
		if is.busy() || was.busy() || g.models != nil && is.Total > was.Total {
			f.lastActive[key] = now
		}
		if !reflect.DeepEqual(is, was) {
			changed = append(changed, key)
		}
	}
	for key, was := range g.models {
		if _, stays := models[key]; !stays {
			if was.busy() {
				f.lastActive[key] = now
			}
			changed = append(changed, key)
		}
	}
	g.models = models
	return changed
}

// Forget drops what is remembered of a Model that no longer exists.
func (f *Follower) Forget(key Key) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.lastActive, key)
}

// change runs edit under the lock, and the callbacks outside it.
func (f *Follower) change(edit func() []Key) {
	f.mu.Lock()
	changed := edit()
	complete := f.listed && allHeard(f.gateways, time.Now())
	flipped := complete != f.complete
	f.complete = complete
	f.mu.Unlock()

	if len(changed) > 0 && f.opts.OnChange != nil {
		f.opts.OnChange(changed)
	}
	if flipped && f.opts.OnComplete != nil {
		f.opts.OnComplete()
	}
}

// allHeard says whether every gateway that may have load is heard. One that has long been silent counts as lost, unless
// none reports: the fault is then more likely the follower's, and Models must not go idle under traffic.
func allHeard(gateways map[string]*gateway, now time.Time) bool {
	var reporting, lost bool
	for _, g := range gateways {
		switch {
		case g.silentSince.IsZero():
			reporting = reporting || g.models != nil
		case now.Sub(g.silentSince) < lostAfter:
			return false
		default:
			lost = true
		}
	}
	return reporting || !lost
}

func index(report Report) map[Key]Model {
	models := make(map[Key]Model, len(report.Models))
	for _, m := range report.Models {
		models[Key{m.Namespace, m.Name}] = m
	}
	return models
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
