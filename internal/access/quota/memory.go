package quota

import (
	"context"
	"hash/maphash"
	"slices"
	"sync"
	"time"
)

// Memory is a Store for one gateway. Its methods never fail.
type Memory struct {
	seed maphash.Seed
	// A policy's counters share a shard, so one lock makes a request's reservations atomic.
	shards [64]shard
}

type shard struct {
	sync.Mutex
	accounts map[holder]*account
}

type holder struct{ namespace, policy, subject string }

// account keeps one subject's windows together, because with many callers each look-up misses the processor's cache.
type account struct {
	// windows is empty once the account has been swept from its shard.
	windows []window
}

type window struct {
	State
	unit    Unit
	length  time.Duration
	changed bool
}

// NewMemory returns a store that goes on from the saved readings. Their reservations are of requests that are gone.
func NewMemory(saved []Reading) *Memory {
	m := &Memory{seed: maphash.MakeSeed()}
	for i := range m.shards {
		m.shards[i].accounts = map[holder]*account{}
	}
	for _, r := range saved {
		m.shard(&r.Counter).account(&r.Counter).window(&r.Counter).State = State{Ends: r.Ends, Used: r.Used}
	}
	return m
}

func (m *Memory) shard(c *Counter) *shard {
	return &m.shards[(maphash.String(m.seed, c.Namespace)+maphash.String(m.seed, c.Policy)*31)%uint64(len(m.shards))]
}

func (s *shard) account(c *Counter) *account {
	key := holder{c.Namespace, c.Policy, c.Subject}
	a := s.accounts[key]
	if a == nil {
		a = &account{}
		s.accounts[key] = a
	}
	return a
}

// window returns a pointer that is valid until the next call.
func (a *account) window(c *Counter) *window {
	for i := range a.windows {
		if w := &a.windows[i]; w.unit == c.Unit && w.length == c.Window {
			return w
		}
	}
	a.windows = append(a.windows, window{unit: c.Unit, length: c.Window})
	return &a.windows[len(a.windows)-1]
}

func (c *Claim) open(now time.Time) *window {
	w := c.account.window(&c.Counter)
	w.State = w.at(now, c.Window)
	return w
}

// Reserve implements Store.
func (m *Memory) Reserve(_ context.Context, claims []Claim, now time.Time) (bool, error) {
	s := m.shard(&claims[0].Counter)
	s.Lock()
	defer s.Unlock()
	admitted := true
	for i := range claims {
		c := &claims[i]
		if i > 0 && c.Subject == claims[i-1].Subject {
			c.account = claims[i-1].account
		} else {
			c.account = s.account(&c.Counter)
		}
		c.State = c.open(now).State
		admitted = admitted && c.Left() > 0
	}
	if !admitted {
		return false, nil
	}
	for i := range claims {
		w := claims[i].open(now)
		w.Reserved += claims[i].Estimate
		claims[i].State = w.State
	}
	return true, nil
}

// Settle implements Store.
func (m *Memory) Settle(_ context.Context, claims []Claim, now time.Time) error {
	s := m.shard(&claims[0].Counter)
	s.Lock()
	defer s.Unlock()
	for i := range claims {
		c := &claims[i]
		if len(c.account.windows) == 0 {
			c.account = s.account(&c.Counter)
		}
		w := c.open(now)
		if w.Ends == c.State.Ends {
			w.Reserved -= c.Estimate
		}
		w.Used += c.Actual
		w.changed = true
	}
	return nil
}

// Read implements Store.
func (m *Memory) Read(_ context.Context, namespace string, now time.Time) ([]Reading, error) {
	var readings []Reading
	m.each(now, func(c Counter, w *window) {
		if c.Namespace == namespace {
			readings = append(readings, Reading{c, w.State})
		}
	})
	return readings, nil
}

// Sweep forgets the windows that have ended, and returns those that were charged since the last sweep.
func (m *Memory) Sweep(now time.Time) []Reading {
	var changed []Reading
	m.each(now, func(c Counter, w *window) {
		if w.changed {
			changed, w.changed = append(changed, Reading{c, w.State}), false
		}
	})
	return changed
}

func (m *Memory) each(now time.Time, visit func(Counter, *window)) {
	for i := range m.shards {
		s := &m.shards[i]
		s.Lock()
		for key, a := range s.accounts {
			if a.windows = slices.DeleteFunc(a.windows, func(w window) bool { return w.Ends <= now.UnixMilli() }); len(a.windows) == 0 {
				delete(s.accounts, key)
			}
			for j := range a.windows {
				w := &a.windows[j]
				visit(Counter{Namespace: key.namespace, Policy: key.policy, Unit: w.unit, Window: w.length, Subject: key.subject}, w)
			}
		}
		s.Unlock()
	}
}
