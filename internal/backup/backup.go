// Package backup copies what a user has stored in a home to an archive, and back.
//
// The archive is a gzipped tar of backup.json, objects/RESOURCE/NAMESPACE/NAME.json and files/PATH. It leaves out what
// can be had again: weights, engines, logs and Replicas.
package backup

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"recua.dev/recua/internal/access"
	"recua.dev/recua/internal/embedded"
	"recua.dev/recua/internal/home"
	"recua.dev/recua/internal/peer"
	"recua.dev/recua/internal/trust"
	"recua.dev/recua/internal/version"
)

// CountsPath is where the peer port of recua up serves a copy of its counts, whose file it holds locked.
const CountsPath = "/counts"

const (
	headerName    = "backup.json"
	objectsFolder = "objects/"
	filesFolder   = "files/"
)

type header struct {
	Format  int       `json:"format"`
	Version string    `json:"version"`
	Made    time.Time `json:"made"`
}

// content is a whole backup. Files are by their path in the home.
type content struct{ objects, files map[string][]byte }

// Write makes a backup of a home, whose recua up may be running. It returns the number of objects.
func Write(ctx context.Context, h home.Home, w io.Writer) (int, error) {
	if _, err := os.Stat(h.Store()); err != nil {
		return 0, fmt.Errorf("%s holds nothing to back up; set RECUA_HOME to the home that you mean", h)
	}
	c, err := gather(ctx, h)
	if err != nil {
		return 0, err
	}
	return len(c.objects), c.write(w)
}

func gather(ctx context.Context, h home.Home) (c content, err error) {
	unlock, err := h.Lock()
	running := errors.Is(err, home.ErrInUse)
	if err != nil && !running {
		return c, err
	}
	var store *embedded.Store
	if running {
		store, err = embedded.DialStore(h.Store())
	} else {
		defer unlock()
		store, err = embedded.OpenStore(ctx, h.Store())
	}
	if err != nil {
		return c, err
	}
	defer store.Close()
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	if c.objects, err = store.Objects(ctx); err != nil {
		return c, fmt.Errorf("reading the objects: %w", err)
	}
	maps.DeleteFunc(c.objects, func(path string, _ []byte) bool { return strings.HasPrefix(path, "replicas/") })

	c.files = map[string][]byte{}
	counts := filepath.Join(h.Usage(), access.CountsFile)
	if err := errors.Join(c.addFiles(h, h.RootKey()), c.addFiles(h, h.Secrets())); err != nil {
		return c, err
	}
	if !running {
		return c, c.addFiles(h, counts)
	}
	data, err := fetchCounts(ctx, h, c.files[relative(h, h.RootKey())])
	if len(data) > 0 {
		c.files[relative(h, counts)] = data
	}
	return c, err
}

func relative(h home.Home, path string) string {
	return strings.TrimPrefix(filepath.ToSlash(strings.TrimPrefix(path, string(h))), "/")
}

// addFiles follows links, as the reader of secrets does.
func (c content) addFiles(h home.Home, path string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.IsDir():
		c.files[relative(h, path)], err = os.ReadFile(path)
		return err
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		err = errors.Join(err, c.addFiles(h, filepath.Join(path, entry.Name())))
	}
	return err
}

func fetchCounts(ctx context.Context, h home.Home, root trust.Root) ([]byte, error) {
	up, err := h.Running()
	if err != nil {
		return nil, fmt.Errorf("%w; try again", err)
	}
	counts, err := peer.Open(ctx, root.PeerToken(), http.MethodGet, up.PeerURL+CountsPath, nil)
	if err != nil {
		return nil, fmt.Errorf("reading the usage records from recua up: %w", err)
	}
	defer counts.Close()
	return io.ReadAll(counts)
}

func (c content) write(w io.Writer) error {
	now := time.Now().UTC().Truncate(time.Second)
	head, err := json.Marshal(header{Format: home.Format, Version: version.Version, Made: now})
	if err != nil {
		return err
	}
	entries := map[string][]byte{headerName: head}
	for path, data := range c.objects {
		entries[objectsFolder+path+".json"] = data
	}
	for path, data := range c.files {
		entries[filesFolder+path] = data
	}
	zipped := gzip.NewWriter(w)
	archive := tar.NewWriter(zipped)
	// The header sorts first, so a reader knows the format before anything else.
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(len(entries[name])), ModTime: now}); err != nil {
			return err
		}
		if _, err := archive.Write(entries[name]); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), zipped.Close())
}
