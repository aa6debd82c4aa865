package quota

import (
	"context"
	"hash/maphash"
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
	windows map[Counter]*window
}

type window struct {
	State
	changed bool
}

// NewMemory returns a store that goes on from the saved readings. Their reservations are of requests that are gone.
func NewMemory(saved []Reading) *Memory {
	m := &Memory{seed: maphash.MakeSeed()}
	for i := range m.shards {
		m.shards[i].windows = map[Counter]*window{}
	}
	for _, r := range saved {
		m.shard(r.Counter).windows[r.Counter] = &window{State: State{Ends: r.Ends, Used: r.Used}}
	}
	return m
}

func (m *Memory) shard(c Counter) *shard {
	return &m.shards[(maphash.String(m.seed, c.Namespace)+maphash.String(m.seed, c.Policy)*31)%uint64(len(m.shards))]
}

func (s *shard) open(c Counter, now time.Time) *window {
	w := s.windows[c]
	if w == nil {
		w = &window{}
		s.windows[c] = w
	}
	w.State = w.at(now, c.Window)
	return w
}

// Reserve implements Store.
func (m *Memory) Reserve(_ context.Context, claims []Claim, now time.Time) (bool, error) {
	s := m.shard(claims[0].Counter)
	s.Lock()
	defer s.Unlock()
	windows := make([]*window, 0, 8)
	admitted := true
	for i := range claims {
		w := s.open(claims[i].Counter, now)
		windows, claims[i].State = append(windows, w), w.State
		admitted = admitted && claims[i].Left() > 0
	}
	if !admitted {
		return false, nil
	}
	for i, w := range windows {
		w.Reserved += claims[i].Estimate
		claims[i].State = w.State
	}
	return true, nil
}

// Settle implements Store.
func (m *Memory) Settle(_ context.Context, claims []Claim, now time.Time) error {
	s := m.shard(claims[0].Counter)
	s.Lock()
	defer s.Unlock()
	for i := range claims {
		w := s.open(claims[i].Counter, now)
		if w.Ends == claims[i].State.Ends {
			w.Reserved -= claims[i].Estimate
		}
		w.Used += claims[i].Actual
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
		for c, w := range s.windows {
			if w.Ends <= now.UnixMilli() {
				delete(s.windows, c)
			} else {
				visit(c, w)
			}
		}
		s.Unlock()
	}
}
