package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAFailedWriteLeavesTheOldContentAndNothingElse(t *testing.T) {
	dir := t.TempDir()
	path, full := filepath.Join(dir, "file"), errors.New("full")
	if err := Write(path, []byte("old")); err != nil {
		t.Fatal(err)
	}
	err := Fill(path, func(w io.Writer) error {
		_, _ = io.WriteString(w, "ne")
		return full
	})
	content, _ := os.ReadFile(path)
	if entries, _ := os.ReadDir(dir); !errors.Is(err, full) || string(content) != "old" || len(entries) != 1 {
		t.Errorf("got %v, the content %q and the files %v", err, content, entries)
	}
}

func TestAnErrorNamesTheFileThatWasAskedFor(t *testing.T) {
	path := filepath.Join(t.TempDir(), "missing", "file")
	if err := Write(path, nil); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), path+":") {
		t.Errorf("got %v", err)
	}
}
