package secrets

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func TestAFolderGivesItsValuesAsTypedAndNothingOfAnotherNamespace(t *testing.T) {
	dir := t.TempDir()
	folder := filepath.Join(dir, "team", "provider")
	if err := errors.Join(os.MkdirAll(folder, 0o700), os.WriteFile(filepath.Join(folder, "api-key"), []byte("\ufeffa b\r\n"), 0o600)); err != nil {
		t.Fatal(err)
	}
	if values, err := Dir(dir).Read(t.Context(), "team", "provider"); err != nil || len(values) != 1 || values["api-key"] != "a b" {
		t.Errorf("got %q, %v", values, err)
	}
	if _, err := Dir(dir).Read(t.Context(), "other", "provider"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("in another namespace: %v", err)
	}
	if values, err := Dir(dir).Read(t.Context(), "other", "../team/provider"); err == nil {
		t.Errorf("by a name that is a path: %q", values)
	}
}
