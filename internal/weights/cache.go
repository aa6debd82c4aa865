package weights

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"recua.dev/recua/internal/weights/source"
)

// Cache is a folder of downloaded weights:
//
//	entries/KEY/     manifest.json and files/; it appears by one rename, complete
//	partial/KEY/     the same while it downloads, with state.json
//	refs/SOURCE/     one file for each version and format of a source, naming an entry
//	locks/KEY.use    shared by all who use or fill the entry, and taken alone to remove it
//	locks/KEY.fill   held by the one process that downloads
//
// Lock files are never removed, since two processes could then lock different files of one name.
type Cache string

// Group write access lets pods with different users and one fsGroup share a cache.
const (
	dirMode  = 0o775
	fileMode = 0o664
)

// manifest describes an entry.
type manifest struct {
	Source string `json:"source"`
	// Digest is the checksum of the first file, which pins a source that has no versions of its own.
	Digest string       `json:"digest,omitempty"`
	Files  []storedFile `json:"files"`
}

type storedFile struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
	Sum  string `json:"sum,omitempty"`
}

// ref records which entry one version of a source came to.
type ref struct {
	Source   string `json:"source"`
	Endpoint string `json:"endpoint,omitempty"`
	Digest   string `json:"digest"`
	Entry    string `json:"entry"`
	Named    string `json:"named,omitempty"`
	// Format was chosen from Offered. Both are empty when the whole source was taken.
	Format  source.Format   `json:"format,omitempty"`
	Offered []source.Format `json:"offered,omitempty"`
	Checked time.Time       `json:"checked"`

	file string
}

func (c Cache) path(parts ...string) string {
	return filepath.Join(append([]string{string(c)}, parts...)...)
}

func (c Cache) entry(key string) string   { return c.path("entries", key) }
func (c Cache) partial(key string) string { return c.path("partial", key) }
func (c Cache) files(key string) string   { return c.path("entries", key, "files") }

func (c Cache) lock(key, purpose string) *flock.Flock {
	return flock.New(c.path("locks", key+"."+purpose), flock.SetPermissions(fileMode))
}

func shortHash(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return hex.EncodeToString(sum[:16])
}

func sourceKey(s source.Source) string {
	return shortHash(string(s.Scheme), s.Repo, s.Revision, s.Quant, s.Path, s.SHA256)
}

// hold keeps an entry, present or to come, from being removed.
func (c Cache) hold(ctx context.Context, key string) (*flock.Flock, error) {
	if c == "" {
		return nil, errors.New("no cache folder was given")
	}
	lock := c.lock(key, "use")
	err := os.MkdirAll(c.path("locks"), dirMode)
	if err == nil {
		_, err = lock.TryRLockContext(ctx, 50*time.Millisecond)
	}
	if errors.Is(err, fs.ErrPermission) {
		return nil, refuse(ReasonDenied, "user %d may not write to the cache %s; change its owner, or set RECUA_CACHE", os.Getuid(), c)
	}
	return lock, err
}

func (c Cache) manifest(key string) (manifest, error) {
	var m manifest
	err := readJSON(filepath.Join(c.entry(key), "manifest.json"), &m)
	return m, err
}

// check notices a file that was deleted or cut short after it was downloaded.
func (c Cache) check(key string) error {
	m, err := c.manifest(key)
	if err != nil {
		return err
	}
	for _, f := range m.Files {
		if !hasSize(filepath.Join(c.files(key), f.Name), f.Size) {
			return fmt.Errorf("cached file %s is damaged", f.Name)
		}
	}
	return nil
}

func hasSize(file string, size int64) bool {
	info, err := os.Stat(file)
	return err == nil && info.Mode().IsRegular() && info.Size() == size
}

// touch records a use. Only the age that pruning goes by depends on it, so a failure is harmless.
func (c Cache) touch(key string) {
	now := time.Now()
	_ = os.Chtimes(c.entry(key), now, now)
}

// keys lists one of the cache's folders.
func (c Cache) keys(folder string) []string {
	entries, _ := os.ReadDir(c.path(folder))
	keys := make([]string, len(entries))
	for i, entry := range entries {
		keys[i] = entry.Name()
	}
	return keys
}

// refs returns the readable refs of a source, the most recently checked first.
func (c Cache) refs(sourceKey string) []ref {
	var refs []ref
	for _, name := range c.keys(filepath.Join("refs", sourceKey)) {
		r := ref{file: c.path("refs", sourceKey, name)}
		if filepath.Ext(name) == ".json" && readJSON(r.file, &r) == nil {
			refs = append(refs, r)
		}
	}
	slices.SortFunc(refs, func(a, b ref) int { return b.Checked.Compare(a.Checked) })
	return refs
}

func (c Cache) addRef(sourceKey string, r ref) error {
	if err := os.MkdirAll(c.path("refs", sourceKey), dirMode); err != nil {
		return err
	}
	return writeJSON(c.path("refs", sourceKey, shortHash(r.Endpoint, r.Digest, r.Entry)+".json"), r)
}

// stored maps the checksum of each cached file to its path.
func (c Cache) stored() map[string]string {
	paths := map[string]string{}
	for _, key := range c.keys("entries") {
		m, _ := c.manifest(key)
		for _, f := range m.Files {
			paths[f.Sum] = filepath.Join(c.files(key), f.Name)
		}
	}
	delete(paths, "")
	return paths
}

func readJSON(file string, into any) error {
	data, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

// writeJSON replaces a file in one step, so that a reader never sees half of it.
func writeJSON(file string, value any) error {
	temp, err := os.CreateTemp(filepath.Dir(file), ".writing-")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(temp.Name()) }()
	if err := errors.Join(temp.Chmod(fileMode), json.NewEncoder(temp).Encode(value), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), file)
}
