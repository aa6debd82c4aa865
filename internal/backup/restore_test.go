package backup

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"recua.dev/recua/internal/home"
)

func TestAnArchiveThatIsNotOursChangesNothing(t *testing.T) {
	for _, c := range []struct{ head, name, want string }{
		{`{"format":999,"version":"v9"}`, "files/root.key", "use Recua v9 or newer"},
		{`text`, "files/root.key", "not a whole backup"},
		{`{"format":1}`, "files/../../outside", "does not belong"},
		{`{"format":1}`, "files/secrets/../../outside", "does not belong"},
		{`{"format":1}`, "files/engines/llamacpp/bin/llama-server", "does not belong"},
		{`{"format":1}`, "objects/models/default/not-json.json", "does not belong"},
	} {
		var data bytes.Buffer
		zipped := gzip.NewWriter(&data)
		archive := tar.NewWriter(zipped)
		for _, entry := range [][2]string{{headerName, c.head}, {c.name, "text"}} {
			_ = archive.WriteHeader(&tar.Header{Name: entry[0], Size: int64(len(entry[1]))})
			_, _ = archive.Write([]byte(entry[1]))
		}
		_, _ = archive.Close(), zipped.Close()

		dir := t.TempDir()
		_, err := Restore(t.Context(), home.Home(filepath.Join(dir, "home")), &data)
		if entries, _ := os.ReadDir(dir); err == nil || !strings.Contains(err.Error(), c.want) || len(entries) > 0 {
			t.Errorf("%s: error %v, and it made %v", c.name, err, entries)
		}
	}
}
