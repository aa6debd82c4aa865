package weights

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"recua.dev/recua/internal/weights/source"
)

// maxDepth is how far below a folder weights are looked for. A hub cache has them at models--X/snapshots/COMMIT.
const maxDepth = 3

// openLocal finds the weights of a file:// or pvc:// source.
func openLocal(src source.Source, r Request) (*Weights, error) {
	place := src.Path
	if src.Scheme == source.PVC {
		if r.ClaimsDir == "" {
			return nil, refuse(ReasonInvalid, "claims exist only on Kubernetes; on one machine use file://")
		}
		place = filepath.Join(r.ClaimsDir, src.Repo, src.Path)
	}
	info, err := os.Stat(place)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, refuse(ReasonNotFound, "there is no such file or folder; check the path")
	case errors.Is(err, fs.ErrPermission):
		return nil, unreadable(place)
	case err != nil:
		return nil, err
	case info.IsDir():
		return locate(place, wish{formats: r.Formats})
	}
	return locate(filepath.Dir(place), wish{formats: r.Formats, named: filepath.Base(place)})
}

func unreadable(place string) error {
	return refuse(ReasonDenied, "user %d may not read %s; change its mode or owner", os.Getuid(), place)
}

// locate finds the weights in a folder.
func locate(dir string, w wish) (*Weights, error) {
	if file := filepath.Join(dir, w.named); w.named != "" && formatOf(w.named) == "" && bytes.HasPrefix(head(file), []byte("GGUF")) {
		return unlabelledGGUF(file, w.formats)
	}
	depth := maxDepth
	if w.named != "" {
		depth = 0
	}
	sizes := map[string]int64{}
	if err := walk(dir, ".", depth, sizes); errors.Is(err, fs.ErrPermission) {
		return nil, unreadable(dir)
	} else if err != nil {
		return nil, err
	}
	if len(sizes) == 0 {
		return nil, refuse(ReasonNotFound, "the folder is empty; put the weights in it")
	}
	c, err := choose(sortedKeys(sizes), w)
	if err != nil {
		return nil, err
	}
	found := &Weights{Path: filepath.Join(dir, c.main), Format: c.format}
	if c.projector != "" {
		found.Projector = filepath.Join(dir, c.projector)
	}
	for _, name := range c.files {
		found.Size += sizes[name]
		if formatOf(name) != "" {
			if err := checkReal(filepath.Join(dir, name)); err != nil {
				return nil, err
			}
		}
	}
	return found, nil
}

// unlabelledGGUF accepts a GGUF file by its first bytes, as Ollama stores them without an extension.
func unlabelledGGUF(file string, want []source.Format) (*Weights, error) {
	have := []source.Format{source.GGUF}
	if _, ok := preferred(want, have); !ok {
		return nil, &FormatError{Have: have, Want: want}
	}
	info, err := os.Stat(file)
	if err != nil {
		return nil, err
	}
	return &Weights{Path: file, Format: source.GGUF, Size: info.Size()}, nil
}

// walk records the size of each file, following links. It passes over sub-folders that it may not read, such as a
// volume's lost+found.
func walk(root, dir string, depth int, sizes map[string]int64) error {
	entries, err := os.ReadDir(filepath.Join(root, dir))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		info, err := os.Stat(filepath.Join(root, name))
		switch {
		case err != nil || strings.HasPrefix(entry.Name(), "."):
		case info.Mode().IsRegular():
			sizes[name] = info.Size()
		case info.IsDir() && depth > 0:
			if err := walk(root, name, depth-1, sizes); err != nil && !errors.Is(err, fs.ErrPermission) {
				return err
			}
		}
		if len(sizes) > maxFiles {
			return tooManyFiles()
		}
	}
	return nil
}

// checkReal catches the two things that people most often have in place of weights.
func checkReal(file string) error {
	start := strings.ToLower(strings.TrimSpace(string(head(file))))
	switch {
	case strings.HasPrefix(start, "version https://git-lfs"):
		return refuse(ReasonFormat, "%s is a Git LFS pointer and not the weights; run git lfs pull in its repository", filepath.Base(file))
	case slices.ContainsFunc([]string{"<!doctype html", "<html"}, func(tag string) bool { return strings.HasPrefix(start, tag) }):
		return refuse(ReasonFormat, "%s is a web page and not the weights; use the file's direct download address", filepath.Base(file))
	}
	return nil
}

// head returns the first bytes of a file, or none if it cannot be read.
func head(file string) []byte {
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	f, err := os.Open(file)
	if err != nil {
		return nil
	}
	defer func() { _ = f.Close() }()
	start, _ := io.ReadAll(io.LimitReader(f, 64))
	return start
}

func tooManyFiles() error {
	return refuse(ReasonInvalid, "it has more than %d files; name the model's own folder", maxFiles)
}
