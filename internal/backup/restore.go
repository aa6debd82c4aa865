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
	"os"
	"path/filepath"
	"strings"

	"recua.dev/recua/internal/access"
	"recua.dev/recua/internal/atomicfile"
	"recua.dev/recua/internal/embedded"
	"recua.dev/recua/internal/home"
)

// maxSize bounds an archive once unpacked.
const maxSize = 4 << 30

// Restore fills a home that holds no objects from a backup, and returns the number of objects. An archive that is not
// whole changes nothing.
func Restore(ctx context.Context, h home.Home, r io.Reader) (int, error) {
	c, err := read(h, r)
	if err != nil {
		return 0, err
	}
	unlock, err := h.Lock()
	if errors.Is(err, home.ErrInUse) {
		return 0, fmt.Errorf("recua up is running for %s; stop it with recua down first", h)
	} else if err != nil {
		return 0, err
	}
	defer unlock()
	if err := checkEmpty(ctx, h); err != nil {
		return 0, err
	}
	// The store is built beside its place and moved there last, so a restore that fails can be run again.
	staged := h.Store() + ".new"
	if err := os.RemoveAll(staged); err != nil {
		return 0, err
	}
	if err := c.fill(ctx, h, staged); err != nil {
		return 0, errors.Join(err, os.RemoveAll(staged))
	}
	if err := os.RemoveAll(h.Store()); err != nil {
		return 0, err
	}
	return len(c.objects), os.Rename(staged, h.Store())
}

func checkEmpty(ctx context.Context, h home.Home) error {
	if _, err := os.Stat(h.Store()); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	store, err := embedded.OpenStore(ctx, h.Store())
	if err != nil {
		return fmt.Errorf("%w; move %s aside, or set RECUA_HOME to a new folder", err, h.Store())
	}
	defer store.Close()
	objects, err := store.Objects(ctx)
	if err == nil && len(objects) > 0 {
		return fmt.Errorf("%s already holds %d objects, which a restore would lose; set RECUA_HOME to a new folder, or move this one aside", h, len(objects))
	}
	return err
}

func (c content) fill(ctx context.Context, h home.Home, storeDir string) error {
	store, err := embedded.OpenStore(ctx, storeDir)
	if err != nil {
		return err
	}
	defer store.Close()
	for path, object := range c.objects {
		if err := store.Put(ctx, path, object); err != nil {
			return fmt.Errorf("storing %s: %w", path, err)
		}
	}
	for path, data := range c.files {
		file := filepath.Join(string(h), path)
		if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
			return err
		}
		if err := atomicfile.Write(file, data); err != nil {
			return err
		}
	}
	return nil
}

func damaged(err error) error {
	return fmt.Errorf("this is not a whole backup (%w); give a file that recua backup made", err)
}

func read(h home.Home, r io.Reader) (content, error) {
	c := content{objects: map[string][]byte{}, files: map[string][]byte{}}
	zipped, err := gzip.NewReader(r)
	if err != nil {
		return c, damaged(err)
	}
	unpacked := io.LimitReader(zipped, maxSize)
	archive := tar.NewReader(unpacked)
	var head header
	if entry, err := archive.Next(); err != nil || entry.Name != headerName || json.NewDecoder(archive).Decode(&head) != nil {
		return c, damaged(errors.New("it does not start with " + headerName))
	}
	if head.Format > home.Format {
		return c, fmt.Errorf("the backup has format %d, and this Recua reads up to %d; use Recua %s or newer", head.Format, home.Format, head.Version)
	}
	for {
		entry, err := archive.Next()
		if errors.Is(err, io.EOF) {
			// The checksum comes after the archive's end.
			if _, err := io.Copy(io.Discard, unpacked); err != nil {
				return c, damaged(err)
			}
			return c, nil
		}
		if err == nil {
			err = c.add(h, entry, archive)
		}
		if err != nil {
			return c, damaged(err)
		}
	}
}

// add takes only the names that Write uses, so no entry can land outside the home, or on an engine within it.
func (c content) add(h home.Home, entry *tar.Header, body io.Reader) error {
	data, err := io.ReadAll(body)
	if err != nil {
		return err
	}
	object, isObject := strings.CutPrefix(entry.Name, objectsFolder)
	file, isFile := strings.CutPrefix(entry.Name, filesFolder)
	switch {
	case entry.Typeflag != tar.TypeReg || !fs.ValidPath(entry.Name):
	case isObject && json.Valid(data):
		c.objects[strings.TrimSuffix(object, ".json")] = data
		return nil
	case isFile && (file == relative(h, h.RootKey()) || strings.HasPrefix(file, relative(h, h.Secrets())+"/") ||
		file == relative(h, filepath.Join(h.Usage(), access.CountsFile))):
		c.files[file] = data
		return nil
	}
	return fmt.Errorf("%q does not belong in one", entry.Name)
}
