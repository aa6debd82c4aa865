// Package manifest reads YAML and JSON manifests as people save them, and says where a fault is and how to mend it.
package manifest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// MaxSize is the most bytes that one file may hold.
const MaxSize = 16 << 20

// Read returns the documents of files, of the .yaml, .yml and .json files in folders, and of stdin for the path "-".
func Read(paths []string, stdin io.Reader) ([]Document, error) {
	var documents []Document
	for _, path := range paths {
		files, err := expand(path)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			found, err := readFile(file, stdin)
			if err != nil {
				return nil, err
			}
			documents = append(documents, found...)
		}
	}
	if len(documents) == 0 {
		return nil, fmt.Errorf("no manifest in %s; one starts with apiVersion: recua.dev/v1alpha1", strings.Join(paths, ", "))
	}
	return documents, nil
}

func expand(path string) ([]string, error) {
	if path == "-" {
		return []string{path}, nil
	}
	info, err := os.Stat(path)
	switch {
	case err != nil && strings.Contains(path, "://"):
		return nil, fmt.Errorf("%s is not a file; download it first, or pipe it to -f -", path)
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s does not exist; give a file, a folder, or - for standard input", path)
	case err != nil:
		return nil, err
	case !info.IsDir():
		return []string{path}, nil
	}
	entries, err := os.ReadDir(path)
	var files []string
	for _, entry := range entries {
		// Hidden files include editors' locks and the ._ files of macOS.
		hidden := strings.HasPrefix(entry.Name(), ".")
		if !hidden && !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(entry.Name()))) {
			files = append(files, filepath.Join(path, entry.Name()))
		}
	}
	return files, err
}

func readFile(path string, stdin io.Reader) ([]Document, error) {
	name, in := "stdin", stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		name, in = path, file
	}
	data, err := io.ReadAll(io.LimitReader(in, MaxSize+1))
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", name, err)
	}
	if len(data) > MaxSize {
		return nil, fmt.Errorf("%s is larger than %d MiB; if it is a manifest, split it", name, MaxSize>>20)
	}
	return Parse(name, data)
}
