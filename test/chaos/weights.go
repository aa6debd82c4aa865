package chaos

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/test/rig"
)

// serveWeights returns the source of a model for a real llama.cpp. Every answer goes through what wrap returns.
func (r *run) serveWeights(t *testing.T, wrap func(http.ResponseWriter) http.ResponseWriter) string {
	testkit.Tool(t, "llamacpp", "llama-server")
	listener, err := net.Listen("tcp", r.HostIP(t)+":0")
	rig.Check(t, err)
	weights := testkit.TinyGGUFBytes()
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		w.Header().Set("ETag", `"tiny"`)
		http.ServeContent(wrap(w), request, "tiny.gguf", time.Time{}, bytes.NewReader(weights))
	})}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return fmt.Sprintf("http://%s/tiny.gguf", listener.Addr())
}

// cutDownload starts a real engine from a server that drops its first two transfers part of the way.
func (r *run) cutDownload(t *testing.T) {
	keep := 1 + r.random.IntN(100_000)
	var cuts atomic.Int32
	source := r.serveWeights(t, func(w http.ResponseWriter) http.ResponseWriter { return &cuttingWriter{w, keep, &cuts} })
	r.Serve(t, "fetched", fmt.Sprintf("{source: '%s', terminationPolicy: WipeOut}", source))
	r.Chat(t, "fetched")
	r.Recua(t, "delete", "fetched", "--yes")
	if cuts.Load() < 2 {
		t.Errorf("only %d transfers were cut", cuts.Load())
	}
}

type cuttingWriter struct {
	http.ResponseWriter
	left int
	cuts *atomic.Int32
}

func (w *cuttingWriter) Write(data []byte) (int, error) {
	if len(data) > w.left && w.cuts.Add(1) <= 2 {
		_, _ = w.ResponseWriter.Write(data[:w.left])
		panic(http.ErrAbortHandler)
	}
	w.left = max(w.left-len(data), 0)
	return w.ResponseWriter.Write(data)
}
