package access

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valkey-io/valkey-go"

	"recua.dev/recua/internal/access/quota"
	"recua.dev/recua/internal/access/usage"
)

// OutagePolicy says what happens to a request with limits while Valkey is down.
type OutagePolicy string

// The outage policies.
const (
	// OutageLocal has each gateway count alone.
	OutageLocal OutagePolicy = "local"
	// OutageAllow applies no limit.
	OutageAllow OutagePolicy = "allow"
	// OutageDeny answers 503.
	OutageDeny OutagePolicy = "deny"
)

const (
	// valkeyTimeout is the most that a frozen Valkey delays a request, and valkeyPause how long it is then left alone.
	valkeyTimeout = time.Second
	valkeyPause   = 2 * time.Second
)

// counts is where a gateway keeps quota counters and usage: on disk, in Valkey, or in its memory and its peers'.
type counts struct {
	local  *quota.Memory
	ledger *usage.Ledger

	disk   *disk
	peers  *usage.Peers
	valkey valkey.Client
	outage OutagePolicy
	// pausedUntil is in Unix nanoseconds.
	pausedUntil atomic.Int64

	flushing sync.Mutex
	unsaved  map[quota.Counter]quota.State
}

func openCounts(o Options) (_ *counts, err error) {
	c := &counts{outage: o.Outage, unsaved: map[quota.Counter]quota.State{}}
	var saved []quota.Reading
	switch {
	case o.ValkeyURL != "":
		if c.valkey, err = dialValkey(o.ValkeyURL, o.ValkeyPassword); err != nil {
			return nil, err
		}
		c.ledger = usage.NewLedger(usage.Valkey{Client: c.valkey})
	case o.Dir != "":
		if c.disk, saved, err = openDisk(o.Dir, o.Now()); err != nil {
			return nil, err
		}
		c.ledger = usage.NewLedger(c.disk)
	default:
		c.peers = &usage.Peers{Gateways: o.Gateways, Token: o.PeerToken}
		c.ledger = c.peers.Ledger(rand.Text())
	}
	c.local = quota.NewMemory(saved)
	return c, nil
}

func dialValkey(url, password string) (valkey.Client, error) {
	option, err := valkey.ParseURL(url)
	if err != nil {
		// The library's error may quote the URL, password and all.
		return nil, errors.New("the Valkey URL is not valid; write it as redis://HOST:6379 or rediss://HOST:6379")
	}
	if password != "" {
		option.Password = password
	}
	option.DisableCache, option.DisableRetry = true, true
	option.Dialer.Timeout = valkeyTimeout
	// A single client is usable even when its first dial fails, so a gateway starts while Valkey is down.
	option.ForceSingleClient = len(option.InitAddress) == 1 && option.Sentinel.MasterSet == ""
	client, err := valkey.NewClient(option)
	if err != nil && !option.ForceSingleClient {
		return nil, fmt.Errorf("connecting to Valkey: %w", err)
	}
	return client, nil
}

var errValkeyDown = &Denial{Status: http.StatusServiceUnavailable, Code: "quota_unavailable", Header: retryAfter(valkeyPause),
	Message: "The store of quota counters cannot be reached. Try again shortly."}

// reserve returns the store that must settle the claims. It is nil when no limit is being applied.
func (c *counts) reserve(ctx context.Context, claims []quota.Claim, now time.Time) (quota.Store, *Denial) {
	if c.valkey != nil {
		shared := quota.Valkey{Client: c.valkey}
		admitted, reached := c.reserveShared(ctx, shared, claims, now)
		switch {
		case reached && admitted:
			return shared, nil
		case reached:
			return nil, overQuota(claims, now)
		case c.outage == OutageAllow:
			return nil, nil
		case c.outage == OutageDeny:
			return nil, errValkeyDown
		}
	}
	if admitted, _ := c.local.Reserve(ctx, claims, now); !admitted {
		return nil, overQuota(claims, now)
	}
	return c.local, nil
}

func (c *counts) reserveShared(ctx context.Context, shared quota.Valkey, claims []quota.Claim, now time.Time) (admitted, reached bool) {
	if time.Now().UnixNano() < c.pausedUntil.Load() {
		return false, false
	}
	// A client that leaves must not look like an outage, nor leave a reservation that nobody knows of.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), valkeyTimeout)
	defer cancel()
	admitted, err := shared.Reserve(ctx, claims, now)
	if err != nil {
		if c.pausedUntil.Swap(time.Now().Add(valkeyPause).UnixNano()) == 0 {
			slog.Warn("Valkey cannot be reached", "quotas", c.outage, "error", err)
		}
		return false, false
	}
	if c.pausedUntil.Load() != 0 && c.pausedUntil.Swap(0) != 0 {
		slog.Info("Valkey is back")
	}
	return admitted, true
}

func (c *counts) settle(store quota.Store, claims []quota.Claim, now time.Time) {
	ctx := context.Background()
	if store != quota.Store(c.local) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, valkeyTimeout)
		defer cancel()
	}
	// When Valkey cannot be told, the reservation stands as the charge until its window ends.
	_ = store.Settle(ctx, claims, now)
}

func (c *counts) quotas(ctx context.Context, namespace string, now time.Time) ([]quota.Reading, error) {
	if c.valkey != nil {
		return quota.Valkey{Client: c.valkey}.Read(ctx, namespace, now)
	}
	return c.local.Read(ctx, namespace, now)
}

// flush writes down what was counted. What cannot be written stays for the next flush.
func (c *counts) flush(ctx context.Context, now time.Time) error {
	c.flushing.Lock()
	defer c.flushing.Unlock()
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	changed := c.local.Sweep(now)
	if c.disk != nil {
		for _, r := range changed {
			c.unsaved[r.Counter] = r.State
		}
		if err := c.disk.saveQuotas(c.unsaved); err != nil {
			return err
		}
		clear(c.unsaved)
	}
	return c.ledger.Flush(ctx)
}

func (c *counts) close(ctx context.Context, now time.Time) error {
	err := c.flush(ctx, now)
	switch {
	case c.valkey != nil:
		c.valkey.Close()
	case c.disk != nil:
		err = errors.Join(err, c.disk.db.Close())
	default:
		err = errors.Join(err, c.peers.HandOver(ctx))
	}
	return err
}
