package weights

import (
	"context"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"hash/crc64"
	"io"
	"io/fs"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxChunks keeps the number of requests for a large file within the hub's rate limits.
	maxChunks  = 32
	bufferSize = 256 << 10
)

// transfer is the download of one file.
type transfer struct {
	remoteFile
	path   string
	limits limits
	chunks []chunk
	// borrowed marks a hard link to a file that is not ours to write.
	borrowed bool
	// synced is how many bytes were on the disk at the last checkpoint.
	synced int64

	// mu guards the checksum, which follows the finished chunks so that it is ready soon after the last.
	mu     sync.Mutex
	hash   hash.Hash
	hashed int
	want   string
	got    string
	// left counts unfinished chunks. Whoever finishes the last one checks the file.
	left atomic.Int32
}

// chunk is a range of a file. With a length of -1 it is the whole file, and cannot be resumed.
type chunk struct {
	start, length int64
	done          atomic.Int64
	finished      atomic.Bool
}

func newTransfer(file remoteFile, path string, l limits, ranged bool) *transfer {
	t := &transfer{remoteFile: file, path: path, limits: l}
	if !ranged || file.size <= 0 {
		t.chunks = []chunk{{length: -1}}
	} else {
		step := max(l.chunk, (file.size-1)/maxChunks+1)
		t.chunks = make([]chunk, (file.size-1)/step+1)
		for i := range t.chunks {
			start := int64(i) * step
			t.chunks[i].start, t.chunks[i].length = start, min(step, file.size-start)
		}
	}
	t.left.Store(int32(len(t.chunks)))
	return t
}

// borrow links to a copy that this machine already has. It is checked like a download.
func (t *transfer) borrow(candidates ...string) bool {
	for _, candidate := range candidates {
		if t.chunks[0].length < 0 || !hasSize(candidate, t.size) || exists(t.path+".distrust") {
			continue
		}
		// The link has a name of its own, so that no later download resumes by writing into the other file.
		if os.Link(candidate, t.path+".link") != nil && !exists(t.path+".link") {
			continue
		}
		t.borrowed, t.path = true, t.path+".link"
		for i := range t.chunks {
			t.chunks[i].done.Store(t.chunks[i].length)
		}
		return true
	}
	return false
}

func exists(file string) bool {
	_, err := os.Lstat(file)
	return err == nil
}

// resume takes over the progress of an earlier download, as far as the file bears it out.
func (t *transfer) resume(offsets []int64) {
	info, err := os.Stat(t.path)
	if err != nil || len(offsets) != len(t.chunks) {
		return
	}
	for i, done := range offsets {
		if c := &t.chunks[i]; done > 0 && done <= c.length && c.start+done <= info.Size() {
			c.done.Store(done)
		}
	}
}

func (t *transfer) done() (n int64) {
	for i := range t.chunks {
		n += t.chunks[i].done.Load()
	}
	return n
}

// checkpoint returns offsets that are safe to resume from. Without a checksum nothing would notice bytes lost to a
// power cut, so such a file is flushed first.
func (t *transfer) checkpoint() ([]int64, error) {
	offsets, done := make([]int64, len(t.chunks)), int64(0)
	if t.borrowed {
		return offsets, nil
	}
	for i := range t.chunks {
		offsets[i] = t.chunks[i].done.Load()
		done += offsets[i]
	}
	if t.sum != "" || done == t.synced {
		return offsets, nil
	}
	t.synced = done
	file, err := os.Open(t.path)
	if errors.Is(err, fs.ErrNotExist) {
		return make([]int64, len(t.chunks)), nil
	} else if err != nil {
		return nil, err
	}
	return offsets, errors.Join(file.Sync(), file.Close())
}

func (t *transfer) fetchChunk(ctx context.Context, i int) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c := &t.chunks[i]
	if c.done.Load() != c.length {
		err := retry(ctx, t.limits.attempts, t.limits.pause, func() (bool, error) {
			before := c.done.Load()
			err := t.copy(ctx, c)
			return c.length > 0 && c.done.Load() > before, err
		})
		if err != nil && transient(err) && ctx.Err() == nil {
			return fmt.Errorf("downloading %s: %w; check the network, and the download will resume", t.name, err)
		} else if err != nil {
			return err
		}
	}
	c.finished.Store(true)
	if t.left.Add(-1) == 0 {
		return t.verify(ctx)
	}
	if !t.mu.TryLock() {
		return nil
	}
	defer t.mu.Unlock()
	return t.advanceHash(ctx)
}

// copy makes one request for the rest of a chunk.
func (t *transfer) copy(ctx context.Context, c *chunk) (err error) {
	flags := os.O_WRONLY | os.O_CREATE
	if c.length < 0 {
		flags |= os.O_TRUNC
		c.done.Store(0)
	}
	file, err := os.OpenFile(t.path, flags, fileMode)
	if err != nil {
		return err
	}
	defer func() {
		if closing := file.Close(); err == nil {
			err = closing
		}
	}()

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(t.limits.stall, func() { cancel(fmt.Errorf("no data for %v", t.limits.stall)) })
	defer watchdog.Stop()
	if err = t.receive(ctx, c, file, watchdog); err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (t *transfer) receive(ctx context.Context, c *chunk, file *os.File, watchdog *time.Timer) error {
	offset, length, expected := c.start+c.done.Load(), c.length-c.done.Load(), c.length
	if c.length < 0 {
		expected = t.size
	}
	if offset == 0 && length == t.size {
		length = -1
	}
	body, err := t.open(ctx, offset, length)
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	buffer := make([]byte, bufferSize)
	for {
		watchdog.Reset(t.limits.stall)
		n, err := body.Read(buffer)
		watchdog.Stop()
		if expected >= 0 && c.done.Load()+int64(n) > expected {
			return refuse(ReasonCorrupt, "%s is longer than its listing says; if it is being replaced, try again after that", t.name)
		}
		if _, err := file.WriteAt(buffer[:n], c.start+c.done.Load()); err != nil {
			return err
		}
		switch done := c.done.Add(int64(n)); {
		case err == nil:
		case errors.Is(err, io.EOF) && done >= expected:
			return nil
		case errors.Is(err, io.EOF):
			return io.ErrUnexpectedEOF
		default:
			return err
		}
	}
}

// advanceHash reads the finished chunks that the checksum has not seen. The caller holds mu.
func (t *transfer) advanceHash(ctx context.Context) error {
	if t.hash == nil {
		t.want = t.sum
		if t.prepare != nil {
			err := retry(ctx, t.limits.attempts, t.limits.pause, func() (_ bool, err error) {
				t.want, err = t.prepare(ctx)
				return false, err
			})
			if err != nil {
				return err
			}
		}
		t.hash = newHash(t.want, t.size)
	}
	file, err := os.Open(t.path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	for ; t.hashed < len(t.chunks) && t.chunks[t.hashed].finished.Load(); t.hashed++ {
		c := &t.chunks[t.hashed]
		section := contextReader{ctx, io.NewSectionReader(file, c.start, c.done.Load())}
		if _, err := io.CopyBuffer(t.hash, section, make([]byte, bufferSize)); err != nil {
			return err
		}
	}
	if t.hashed < len(t.chunks) {
		return nil
	}
	return file.Sync()
}

// verify checks the finished file, and throws away one that is wrong.
func (t *transfer) verify(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.advanceHash(ctx); err != nil {
		return err
	}
	t.got = algorithm(t.want) + ":" + hex.EncodeToString(t.hash.Sum(nil))
	if t.want == "" || t.got == t.want {
		return nil
	}
	for i := range t.chunks {
		t.chunks[i].done.Store(0)
	}
	if t.borrowed {
		if err := os.Rename(t.path, strings.TrimSuffix(t.path, ".link")+".distrust"); err != nil {
			return err
		}
	} else if err := os.Remove(t.path); err != nil {
		return err
	}
	return refuse(ReasonCorrupt, "%s has the checksum %s and should have %s; it was thrown away, and if that happens again the source or a proxy is at fault", t.name, t.got, t.want)
}

func algorithm(sum string) string {
	if name, _, found := strings.Cut(sum, ":"); found {
		return name
	}
	return "sha256"
}

func newHash(sum string, size int64) hash.Hash {
	switch algorithm(sum) {
	case "git":
		h := sha1.New()
		_, _ = fmt.Fprintf(h, "blob %d\x00", size)
		return h
	case "md5":
		return md5.New()
	case "crc64nvme":
		return crc64.New(crc64.MakeTable(0x9a6c9329ac4bc9b5))
	case "sha512":
		return sha512.New()
	}
	return sha256.New()
}

// contextReader ends a long read of local files when the context does.
type contextReader struct {
	ctx context.Context
	r   io.Reader
}

func (c contextReader) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.r.Read(p)
}
