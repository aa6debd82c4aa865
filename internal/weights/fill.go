package weights

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
)

// fill returns an entry's manifest, having downloaded the entry or waited for the process that does. The wait has no
// limit of its own: the lock ends with its holder, whose download ends when it stalls.
func (f *fetcher) fill(ctx context.Context, key string, l *listing) (manifest, error) {
	lock := f.cache.lock(key, "fill")
	defer func() { _ = lock.Close() }()
	for {
		mine, err := lock.TryLock()
		switch {
		case err != nil:
			return manifest{}, err
		case f.cache.check(key) == nil:
			return f.cache.manifest(key)
		case mine:
			return f.build(ctx, key, l)
		}
		if s := readState(f.cache.partial(key)); s.Source != "" {
			f.Progress(s.Done, s.Total)
		}
		if err := sleep(ctx, f.limits.tick); err != nil {
			return manifest{}, err
		}
	}
}

// build downloads into the partial folder, and makes that the entry once it is complete and on the disk.
func (f *fetcher) build(ctx context.Context, key string, l *listing) (manifest, error) {
	dir := f.cache.partial(key)
	d := &download{dir: dir, source: f.src.String(), limits: f.limits, progress: f.Progress, stored: f.cache.stored()}
	err := d.run(ctx, l.files, true)
	if errors.Is(err, errNoRanges) {
		err = d.run(ctx, l.files, false)
	}
	if err != nil {
		return manifest{}, err
	}
	m, err := d.assemble(ctx)
	if err != nil {
		return manifest{}, err
	}
	if _, err := locate(filepath.Join(dir, "files"), wish{formats: anyFormat, named: l.named}); Reason(err) == ReasonFormat {
		// A login page in place of the file must not be served from the cache ever after.
		_ = os.RemoveAll(dir)
		return manifest{}, err
	}
	if err := writeJSON(filepath.Join(dir, "manifest.json"), m); err != nil {
		return manifest{}, err
	}
	if err := errors.Join(os.MkdirAll(f.cache.path("entries"), dirMode), os.RemoveAll(f.cache.entry(key))); err != nil {
		return manifest{}, err
	}
	if err := os.Rename(dir, f.cache.entry(key)); err != nil {
		return manifest{}, err
	}
	return m, os.RemoveAll(filepath.Join(f.cache.entry(key), "parts"))
}

// assemble puts the downloaded files under their names. It leaves the parts as they are, so it can be done again.
func (d *download) assemble(ctx context.Context) (manifest, error) {
	files := filepath.Join(d.dir, "files")
	if err := errors.Join(os.RemoveAll(files), os.MkdirAll(files, dirMode)); err != nil {
		return manifest{}, err
	}
	root, err := os.OpenRoot(d.dir)
	if err != nil {
		return manifest{}, err
	}
	defer func() { _ = root.Close() }()
	into, err := newExtractor(ctx, files)
	if err != nil {
		return manifest{}, err
	}
	defer into.close()

	sums := map[string]string{}
	for _, t := range d.transfers {
		if t.unpack != nil {
			err = t.unpack(t.path, into)
		} else {
			sums[t.name] = t.got
			err = adopt(root, filepath.Join("parts", filepath.Base(t.path)), filepath.Join("files", t.name))
		}
		if err != nil {
			return manifest{}, err
		}
	}
	if err := into.finish(); err != nil {
		return manifest{}, err
	}
	sizes := map[string]int64{}
	if err := walk(files, ".", 16, sizes); err != nil {
		return manifest{}, err
	}
	if len(sizes) == 0 {
		return manifest{}, errors.Join(refuse(ReasonNotFound, "it holds no model; an image must have the files in /models"), os.RemoveAll(d.dir))
	}
	m := manifest{Source: d.source, Digest: d.transfers[0].got}
	for _, name := range sortedKeys(sizes) {
		m.Files = append(m.Files, storedFile{Name: name, Size: sizes[name], Sum: sums[name]})
	}
	return m, nil
}

// adopt gives a part its name. On a file system without hard links it moves the part.
func adopt(root *os.Root, part, name string) error {
	if err := root.MkdirAll(filepath.Dir(name), dirMode); err != nil {
		return err
	}
	if root.Link(part, name) == nil {
		return nil
	}
	return root.Rename(part, name)
}

// checkRoom fails before a download that cannot fit, and not an hour into it.
func checkRoom(dir string, need int64) error {
	var disk syscall.Statfs_t
	// Some network file systems report no size at all.
	if syscall.Statfs(dir, &disk) != nil || disk.Blocks == 0 {
		return nil
	}
	if free := disk.Bavail * uint64(disk.Bsize); uint64(need) > free {
		return refuse(ReasonDiskFull, "it needs %s and the cache's disk has %s free; %s", humanize.IBytes(uint64(need)), humanize.IBytes(free), makeRoom)
	}
	return nil
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
