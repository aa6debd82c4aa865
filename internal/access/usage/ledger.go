package usage

import (
	"context"
	"crypto/rand"
	"hash/maphash"
	"sync"
	"time"
)

// Archive keeps records.
type Archive interface {
	// Add adds a batch to what is kept. A batch whose outcome was unknown comes again with the same id, and must count once.
	Add(ctx context.Context, id string, records []Record) error
	// Read returns the records that match, in any order.
	Read(ctx context.Context, q Query) ([]Record, error)
}

// Ledger gathers use in memory, so that a request never waits for the archive.
type Ledger struct {
	archive Archive
	seed    maphash.Seed
	shards  [32]ledgerShard

	// flushing guards the batch that the archive has not yet confirmed.
	flushing sync.Mutex
	batchID  string
	batch    []Record
}

type ledgerShard struct {
	sync.Mutex
	pending map[entry]*Totals
}

// entry has the day as a number, which is cheaper to get than its text.
type entry struct {
	day                         int64
	namespace, model, user, key string
}

const secondsADay = 24 * 60 * 60

// NewLedger returns a ledger that flushes to archive.
func NewLedger(archive Archive) *Ledger { return &Ledger{archive: archive, seed: maphash.MakeSeed()} }

// Add counts use at a time, which takes the place of the subject's day.
func (l *Ledger) Add(at time.Time, s Subject, t Totals) {
	shard := &l.shards[maphash.String(l.seed, s.Model)%uint64(len(l.shards))]
	e := entry{at.Unix() / secondsADay, s.Namespace, s.Model, s.User, s.Key}
	shard.Lock()
	defer shard.Unlock()
	if shard.pending == nil {
		shard.pending = map[entry]*Totals{}
	}
	sum := shard.pending[e]
	if sum == nil {
		sum = &Totals{}
		shard.pending[e] = sum
	}
	*sum = sum.Plus(t)
}

// Pending returns the number of records that the next flush writes.
func (l *Ledger) Pending() (records int) {
	for i := range l.shards {
		shard := &l.shards[i]
		shard.Lock()
		records += len(shard.pending)
		shard.Unlock()
	}
	return records
}

// Flush moves what was gathered to the archive. What cannot be moved stays for the next flush.
func (l *Ledger) Flush(ctx context.Context) error {
	l.flushing.Lock()
	defer l.flushing.Unlock()
	if err := l.send(ctx); err != nil {
		return err
	}
	l.batch = l.take()
	l.batchID = rand.Text()
	return l.send(ctx)
}

func (l *Ledger) send(ctx context.Context) error {
	if len(l.batch) == 0 {
		return nil
	}
	if err := l.archive.Add(ctx, l.batchID, l.batch); err != nil {
		return err
	}
	l.batch = nil
	return nil
}

func (l *Ledger) take() []Record {
	var records []Record
	for i := range l.shards {
		shard := &l.shards[i]
		shard.Lock()
		pending := shard.pending
		shard.pending = nil
		shard.Unlock()
		for e, totals := range pending {
			records = append(records, Record{Subject{Day(time.Unix(e.day*secondsADay, 0)), e.namespace, e.model, e.user, e.key}, *totals})
		}
	}
	return records
}

// Read returns the archive's records, with everything that this ledger has counted.
func (l *Ledger) Read(ctx context.Context, q Query) ([]Record, error) {
	if err := l.Flush(ctx); err != nil {
		return nil, err
	}
	return l.archive.Read(ctx, q)
}
