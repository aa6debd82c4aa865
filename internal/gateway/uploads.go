package gateway

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// uploadGrace is how long an upload is safe from the later ones of its own caller.
const uploadGrace = time.Second

// upload is a body that is still arriving, and that may be dropped to make room for another.
type upload struct {
	// party is the caller. All without a credential are one, since addresses are cheap and a proxy hides them.
	party   string
	started time.Time
	// interrupt makes a read of the body return. It may be called from any goroutine.
	interrupt      func()
	held, received atomic.Int64
	// dropped is closed when the upload must stop, and gone once it has ended and, if dropped, holds no memory.
	dropped, gone chan struct{}
}

// uploads keeps slow senders from shutting others out. It knows only the bodies that took memory beyond the budget's
// calm share, so an ordinary request never takes its lock.
type uploads struct {
	mu  sync.Mutex
	all map[*upload]struct{}
}

func (us *uploads) add(party string, started time.Time, interrupt func()) *upload {
	u := &upload{party: party, started: started, interrupt: interrupt, dropped: make(chan struct{}), gone: make(chan struct{})}
	us.mu.Lock()
	defer us.mu.Unlock()
	if us.all == nil {
		us.all = map[*upload]struct{}{}
	}
	us.all[u] = struct{}{}
	return u
}

// remove ends an upload. If it has been dropped, it calls release and says so.
func (us *uploads) remove(u *upload, release func()) (dropped bool) {
	us.mu.Lock()
	defer us.mu.Unlock()
	if dropped = closed(u.dropped); dropped {
		release()
	}
	delete(us.all, u)
	close(u.gone)
	return dropped
}

// makeRoom drops other uploads for u's sake, and says whether they have given back their memory.
func (us *uploads) makeRoom(u *upload, s shortage) bool {
	victims := us.drop(u, s)
	patience := time.After(uploadGrace)
	for _, victim := range victims {
		select {
		case <-victim.gone:
		case <-u.dropped:
			return false
		case <-patience:
			return false
		}
	}
	return len(victims) > 0
}

func (us *uploads) drop(u *upload, s shortage) []*upload {
	us.mu.Lock()
	defer us.mu.Unlock()
	if closed(u.dropped) {
		return nil
	}
	now := time.Now()
	holders := make([]holder, 0, len(us.all))
	for other := range us.all {
		if held := other.held.Load(); other != u && held > 0 {
			holders = append(holders, holder{other, other.party, held, other.received.Load(), now.Sub(other.started), closed(other.dropped)})
		}
	}
	var victims []*upload
	for _, h := range chooseVictims(holders, u.party, s) {
		if victims = append(victims, h.upload); !h.leaving {
			close(h.upload.dropped)
			h.upload.interrupt()
		}
	}
	return victims
}

// shortage is what an upload asks for.
type shortage struct {
	// size is the memory that it would hold, and missing how much of that the budget lacks.
	size, missing int64
	// spare is freed as well where it can be, so that a full gateway does not choose anew for each request.
	spare int64
}

// holder is an upload at one moment.
type holder struct {
	upload         *upload
	party          string
	held, received int64
	age            time.Duration
	leaving        bool
}

// slowness is how long the upload would take to fill its memory, at its pace so far.
func (h holder) slowness() float64 {
	return h.age.Seconds() * float64(h.held) / float64(max(h.received, 1))
}

// chooseVictims returns the uploads to drop for one of party, or none when that would not be enough. A party takes only
// from one that holds more, or from itself. The party that holds most gives first, starting with its slowest upload.
func chooseVictims(holders []holder, party string, s shortage) []holder {
	shares := map[string]int64{party: s.size}
	for _, h := range holders {
		shares[h.party] += h.held
	}
	holders = slices.DeleteFunc(holders, func(h holder) bool {
		yields := h.leaving || shares[h.party] > shares[party] || h.party == party && h.age >= uploadGrace
		return !yields
	})
	slices.SortFunc(holders, func(a, b holder) int {
		switch {
		case a.leaving && !b.leaving:
			return -1
		case b.leaving && !a.leaving:
			return 1
		case a.party != b.party:
			return cmp.Or(cmp.Compare(shares[b.party], shares[a.party]), cmp.Compare(a.party, b.party))
		}
		return cmp.Compare(b.slowness(), a.slowness())
	})
	var freed int64
	for i, h := range holders {
		if freed += h.held; freed >= s.missing+s.spare {
			return holders[:i+1]
		}
	}
	if freed < s.missing {
		return nil
	}
	return holders
}
