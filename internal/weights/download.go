package weights

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
)

// limits bound a fetch.
type limits struct {
	// connections is the number of requests at once, each for at least chunk bytes.
	connections int
	chunk       int64
	// stall is how long a connection may bring nothing.
	stall time.Duration
	// attempts is how many failures in a row, with no byte between them, end a download. The pause between them doubles.
	attempts int
	pause    time.Duration
	// listing bounds finding out what a source has, and recheck does so when there is a cached copy.
	listing, recheck time.Duration
	// fresh is how long the hub's word on a branch is good for.
	fresh time.Duration
	// tick is how often progress is reported and saved.
	tick time.Duration
}

var defaultLimits = limits{
	connections: 8, chunk: 16 << 20, stall: 30 * time.Second, attempts: 5, pause: 500 * time.Millisecond,
	listing: 2 * time.Minute, recheck: 2 * time.Second, fresh: time.Hour, tick: 250 * time.Millisecond,
}

// state is a download's progress, for resuming it and for those who wait on it.
type state struct {
	Source string `json:"source"`
	Done   int64  `json:"done"`
	Total  int64  `json:"total"`
	// Chunks has, for each file, the bytes that each of its chunks has got.
	Chunks [][]int64 `json:"chunks"`
}

// readState returns the zero state if there is none to be read.
func readState(dir string) state {
	var s state
	if readJSON(filepath.Join(dir, "state.json"), &s) != nil {
		return state{}
	}
	return s
}

// download brings the files of a listing into dir/parts, numbered.
type download struct {
	dir, source string
	limits      limits
	progress    func(done, total int64)
	// stored maps checksums to files that the cache already has.
	stored    map[string]string
	transfers []*transfer
}

func (d *download) run(ctx context.Context, files []remoteFile, ranged bool) error {
	if err := d.plan(files, ranged); err != nil {
		return err
	}
	result := make(chan error, 1)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := d.save(); err != nil {
		return err
	}
	go func() { result <- d.transferAll(ctx) }()
	ticker := time.NewTicker(d.limits.tick)
	defer ticker.Stop()
	for {
		select {
		case err := <-result:
			if saving := d.save(); err == nil {
				return saving
			}
			return err
		case <-ticker.C:
			if err := d.save(); err != nil {
				cancel()
				<-result
				return err
			}
		}
	}
}

// plan cuts the files into chunks, less what an earlier download or another entry already has.
func (d *download) plan(files []remoteFile, ranged bool) error {
	if err := os.MkdirAll(filepath.Join(d.dir, "parts"), dirMode); err != nil {
		return err
	}
	earlier := readState(d.dir).Chunks
	d.transfers = make([]*transfer, len(files))
	var need int64
	for i, file := range files {
		t := newTransfer(file, filepath.Join(d.dir, "parts", strconv.Itoa(i)), d.limits, ranged)
		if !t.borrow(d.stored[file.sum], file.twin) && len(earlier) == len(files) {
			t.resume(earlier[i])
		}
		need += max(file.size, 0) - t.done()
		if file.unpack != nil {
			need += max(file.size, 0)
		}
		d.transfers[i] = t
	}
	return checkRoom(d.dir, max(need, 0))
}

func (d *download) transferAll(ctx context.Context) error {
	group, inner := errgroup.WithContext(ctx)
	group.SetLimit(d.limits.connections)
	for _, t := range d.transfers {
		for i := range t.chunks {
			group.Go(func() error { return t.fetchChunk(inner, i) })
		}
	}
	return group.Wait()
}

// save reports and records the progress.
func (d *download) save() error {
	s, known := state{Source: d.source}, true
	for _, t := range d.transfers {
		offsets, err := t.checkpoint()
		if err != nil {
			return err
		}
		s.Chunks = append(s.Chunks, offsets)
		s.Done += t.done()
		s.Total += t.size
		known = known && t.size >= 0
	}
	if !known {
		s.Total = 0
	}
	d.progress(s.Done, s.Total)
	return writeJSON(filepath.Join(d.dir, "state.json"), s)
}

// retry runs attempt until it succeeds, is refused, or has failed so many times in a row without making headway.
func retry(ctx context.Context, attempts int, pause time.Duration, attempt func() (headway bool, err error)) error {
	for failures := 0; ; {
		headway, err := attempt()
		if failures++; headway {
			failures = 1
		}
		if err == nil || failures >= attempts || !transient(err) {
			return err
		}
		wait := pause << (failures - 1)
		if status, ok := errors.AsType[*statusError](err); ok {
			wait = max(wait, status.retryAfter)
		}
		if sleep(ctx, wait) != nil {
			return err
		}
	}
}

func transient(err error) bool {
	if status, ok := errors.AsType[*statusError](err); ok {
		return status.transient()
	}
	_, refused := errors.AsType[*refusal](err)
	_, local := errors.AsType[*os.PathError](err)
	return !refused && !local && !errors.Is(err, errNoRanges)
}
