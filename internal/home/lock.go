package home

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"recua.dev/recua/internal/atomicfile"
)

// Format is the version of everything stored in a home. A build opens its own and every earlier one.
const Format = 1

// lockPatience outlasts another command's look at the lock, which holds it for a moment.
const lockPatience = 250 * time.Millisecond

// ErrInUse is returned by Lock when another process holds the home.
var ErrInUse = errors.New("in use")

// ErrNotRunning and ErrStarting say why Running has no answer.
var (
	ErrNotRunning = errors.New("recua up is not running")
	ErrStarting   = errors.New("recua up is still starting")
)

// Up describes the recua up that holds a home.
type Up struct {
	PID int `json:"pid"`
	// URL is the gateway, MetricsURL its Prometheus metrics, and PeerURL its peer port.
	URL        string `json:"url"`
	MetricsURL string `json:"metricsURL"`
	PeerURL    string `json:"peerURL"`
	// KeysRequired is true when callers need a credential.
	KeysRequired bool `json:"keysRequired"`
}

func (h Home) lockFile() string   { return h.path("lock") }
func (h Home) upFile() string     { return h.path("up.json") }
func (h Home) formatFile() string { return h.path("format") }

// CheckFormat refuses a home that a newer Recua wrote. It changes nothing.
func (h Home) CheckFormat() error {
	data, err := os.ReadFile(h.formatFile())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	format, err := strconv.Atoi(strings.TrimSpace(string(data)))
	if err != nil || format < 1 {
		return fmt.Errorf("%s does not hold a format number; point RECUA_HOME at a folder that is Recua's own", h.formatFile())
	}
	if format > Format {
		return fmt.Errorf("%s has format %d, and this Recua reads up to %d; use a newer Recua, or another RECUA_HOME", h, format, Format)
	}
	return nil
}

// Lock makes the home if need be and takes it for this process, until unlock is called or the process ends.
func (h Home) Lock() (unlock func(), err error) {
	if err := h.CheckFormat(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(string(h), 0o700); err != nil {
		return nil, fmt.Errorf("%w; set RECUA_HOME to a folder that you can write", err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), lockPatience)
	defer cancel()
	lock := flock.New(h.lockFile())
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("%s is %w", h, ErrInUse)
	} else if err != nil {
		return nil, fmt.Errorf("%w; set RECUA_HOME to a folder that you can write", err)
	}
	// One that was killed has left its record behind.
	_ = os.Remove(h.upFile())
	unlock = func() {
		_ = os.Remove(h.upFile())
		_ = lock.Unlock()
	}
	if _, err := os.Stat(h.formatFile()); errors.Is(err, fs.ErrNotExist) {
		if err := atomicfile.Write(h.formatFile(), []byte(strconv.Itoa(Format)+"\n")); err != nil {
			unlock()
			return nil, err
		}
	}
	return unlock, nil
}

// Announce records that the holder of the lock is ready.
func (h Home) Announce(up Up) error {
	data, err := json.Marshal(up)
	if err != nil {
		return err
	}
	return atomicfile.Write(h.upFile(), data)
}

// Running returns the recua up that holds the home. The lock decides, so a record whose process is gone does not count.
func (h Home) Running() (Up, error) {
	lock := flock.New(h.lockFile(), flock.SetFlag(os.O_RDONLY))
	free, err := lock.TryRLock()
	if free || errors.Is(err, fs.ErrNotExist) {
		_ = lock.Unlock()
		return Up{}, ErrNotRunning
	}
	if err != nil {
		return Up{}, err
	}
	var up Up
	data, err := os.ReadFile(h.upFile())
	if errors.Is(err, fs.ErrNotExist) {
		return up, ErrStarting
	}
	if err == nil {
		err = json.Unmarshal(data, &up)
	}
	return up, err
}

// EnsureRootKey returns the root key, which it makes at the first start. The caller holds the lock.
func (h Home) EnsureRootKey() ([]byte, error) {
	key, err := os.ReadFile(h.RootKey())
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(key) == 0 {
		key = []byte(rand.Text() + rand.Text())
		err = atomicfile.Write(h.RootKey(), key)
	}
	return key, err
}
