// Package weights measures downloads against one plain HTTP request for the same file.
package weights

import (
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"recua.dev/recua/internal/testkit/storetest"
	"recua.dev/recua/internal/weights"
	"recua.dev/recua/test/rig"
)

const (
	size = 256 << 20
	// perConnection is the rate at which the server sends on each connection, in bytes a second.
	perConnection = 50 << 20
)

// throttled paces one response, as a CDN or a long path does.
type throttled struct {
	http.ResponseWriter
	due time.Time
}

func (t *throttled) Write(p []byte) (int, error) {
	t.due = t.due.Add(time.Duration(len(p)) * time.Second / perConnection)
	time.Sleep(time.Until(t.due))
	return t.ResponseWriter.Write(p)
}

func BenchmarkWeights(b *testing.B) {
	hub := storetest.NewHub(b, "127.0.0.1")
	hub.Commit("org/model", storetest.Files{"model.gguf": make([]byte, size)})
	hub.HandleFiles(func(w http.ResponseWriter, r *http.Request, contents []byte) {
		storetest.ServeFile(&throttled{w, time.Now()}, r, contents)
	})
	b.Setenv("HF_ENDPOINT", hub.URL)
	b.Setenv("HF_HOME", b.TempDir())
	fetch := func(b *testing.B, cache string) {
		w, err := weights.Fetch(b.Context(), weights.Request{Source: "hf://org/model", CacheDir: cache})
		rig.Check(b, err)
		rig.Check(b, w.Close())
	}

	b.Run("one-request", func(b *testing.B) {
		for b.Loop() {
			response, err := http.Get(hub.URL + "/org/model/resolve/main/model.gguf")
			rig.Check(b, err)
			file, err := os.Create(filepath.Join(b.TempDir(), "model.gguf"))
			rig.Check(b, err)
			_, err = io.Copy(file, response.Body)
			rig.Check(b, errors.Join(err, file.Sync(), file.Close(), response.Body.Close()))
		}
	})
	b.Run("download", func(b *testing.B) {
		for b.Loop() {
			fetch(b, b.TempDir())
		}
	})
	b.Run("cached", func(b *testing.B) {
		cache := b.TempDir()
		fetch(b, cache)
		for b.Loop() {
			fetch(b, cache)
		}
	})
}
