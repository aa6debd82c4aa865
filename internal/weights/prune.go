package weights

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"recua.dev/recua/internal/weights/source"
)

// Entry is one set of files in a cache.
type Entry struct {
	ID string `json:"id"`
	// Sources are the addresses that led to these files.
	Sources  []string      `json:"sources"`
	Digest   string        `json:"digest,omitempty"`
	Format   source.Format `json:"format,omitempty"`
	Size     int64         `json:"size"`
	LastUsed time.Time     `json:"lastUsed"`
	// InUse is true while an engine has the files, or they are downloading.
	InUse bool `json:"inUse"`
	// Partial is a download that has not finished.
	Partial bool   `json:"partial,omitempty"`
	Path    string `json:"path"`

	sourceKeys []string
	refFiles   []string
}

// From reports whether one of the addresses led to the entry.
func (e Entry) From(sources ...string) bool {
	return slices.ContainsFunc(sources, func(address string) bool {
		s, err := source.Parse(address)
		return err == nil && (slices.Contains(e.sourceKeys, sourceKey(s)) || slices.Contains(e.Sources, s.String()))
	})
}

// List returns the entries, the most recently used first.
func (c Cache) List() ([]Entry, error) {
	if _, err := os.ReadDir(string(c)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	byKey := map[string]*Entry{}
	for _, key := range c.keys("partial") {
		byKey[key] = c.describePartial(key)
	}
	for _, key := range c.keys("entries") {
		byKey[key] = c.describe(key)
	}
	for _, sourceKey := range c.keys("refs") {
		for _, r := range slices.Backward(c.refs(sourceKey)) {
			if e := byKey[r.Entry]; e != nil {
				e.Digest, e.Sources = r.Digest, append(e.Sources, r.Source)
				e.sourceKeys, e.refFiles = append(e.sourceKeys, sourceKey), append(e.refFiles, r.file)
			}
		}
	}
	entries := make([]Entry, 0, len(byKey))
	for _, key := range sortedKeys(byKey) {
		e := byKey[key]
		slices.Sort(e.Sources)
		e.Sources = slices.Compact(e.Sources)
		lock := c.lock(key, "use")
		free, err := lock.TryLock()
		e.InUse = err == nil && !free
		_ = lock.Close()
		entries = append(entries, *e)
	}
	slices.SortStableFunc(entries, func(a, b Entry) int { return b.LastUsed.Compare(a.LastUsed) })
	return entries, nil
}

func (c Cache) describe(key string) *Entry {
	m, _ := c.manifest(key)
	e := &Entry{ID: key, Sources: []string{m.Source}, Path: c.files(key), LastUsed: modified(c.entry(key))}
	for _, f := range m.Files {
		e.Size += f.Size
		if e.Format == "" {
			e.Format = formatOf(f.Name)
		}
	}
	return e
}

func (c Cache) describePartial(key string) *Entry {
	s := readState(c.partial(key))
	return &Entry{ID: key, Sources: []string{s.Source}, Size: s.Done, Partial: true, Path: c.partial(key), LastUsed: modified(c.partial(key))}
}

func modified(file string) time.Time {
	info, err := os.Stat(file)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// Size returns the bytes in the most recently used copy of a source, and 0 if the cache has none.
func (c Cache) Size(address string) int64 {
	entries, _ := c.List()
	for _, e := range entries {
		if !e.Partial && e.From(address) {
			return e.Size
		}
	}
	return 0
}

// Prune removes the entries that unwanted picks, except those in use, and returns them.
func (c Cache) Prune(unwanted func(Entry) bool) ([]Entry, error) {
	entries, err := c.List()
	var removed []Entry
	for _, e := range entries {
		if !unwanted(e) {
			continue
		}
		gone, failure := c.remove(e)
		if err = errors.Join(err, failure); gone {
			removed = append(removed, e)
		}
	}
	return removed, err
}

// Remove deletes the weights of the sources, except files that are in use or that one of keep also led to.
func (c Cache) Remove(sources, keep []string) error {
	_, err := c.Prune(func(e Entry) bool { return e.From(sources...) && !e.From(keep...) })
	return err
}

func (c Cache) remove(e Entry) (bool, error) {
	if err := os.MkdirAll(c.path("locks"), dirMode); err != nil {
		return false, err
	}
	lock := c.lock(e.ID, "use")
	defer func() { _ = lock.Close() }()
	if free, err := lock.TryLock(); !free {
		return false, err
	}
	// The manifest goes first: what an interrupted removal leaves is then not taken for an entry.
	doomed := []string{filepath.Join(c.entry(e.ID), "manifest.json"), c.entry(e.ID), c.partial(e.ID)}
	for _, place := range append(doomed, e.refFiles...) {
		if err := os.RemoveAll(place); err != nil {
			return false, err
		}
	}
	return true, nil
}
