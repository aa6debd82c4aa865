package local

import (
	"archive/tar"
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"recua.dev/recua/api/v1alpha1"
)

// managers makes PATH a folder of scripts that stand in for package managers. Their fourth argument is the prefix.
func managers(t *testing.T, scripts map[string]string) {
	t.Helper()
	dir := t.TempDir()
	for name, script := range scripts {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\nPATH=/bin:/usr/bin\n"+script), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", dir)
}

func provides(program string) string {
	return `mkdir -p "$4/bin"; printf '#!/bin/sh\n` + program + `\n' >"$4/bin/transformers"; chmod +x "$4/bin/transformers"`
}

func TestInstallFallsBackToTheNextManagerAndThenKeepsTheResult(t *testing.T) {
	managers(t, map[string]string{"micromamba": "exit 1", "conda": provides("true")})
	dir := Dir(filepath.Join(t.TempDir(), "with space"))
	program, err := dir.Install(t.Context(), "transformers", false, io.Discard)
	if found, _ := dir.Find("transformers"); err != nil || found != program {
		t.Fatalf("installed %q, found %q: %v", program, found, err)
	}
	managers(t, nil)
	if again, err := dir.Install(t.Context(), "transformers", false, io.Discard); err != nil || again != program {
		t.Errorf("the second install gave %q, %v", again, err)
	}
}

func TestAnEngineThatDoesNotRunIsNotInstalled(t *testing.T) {
	managers(t, map[string]string{"micromamba": provides("echo no libfoo; exit 1")})
	dir := Dir(t.TempDir())
	if _, err := dir.Install(t.Context(), "transformers", false, io.Discard); err == nil || !strings.Contains(err.Error(), "no libfoo") {
		t.Errorf("got %v", err)
	}
	if installed := dir.Installed(); len(installed) > 0 {
		t.Errorf("%v counts as installed", installed)
	}
}

func TestInstallSaysWhatToDoWhenItCannot(t *testing.T) {
	managers(t, nil)
	for name, want := range map[string]string{"transformers": "first install one of micromamba", "vllm": "pip install vllm", "ollama": "choose llamacpp or transformers"} {
		if _, err := Dir(t.TempDir()).Install(t.Context(), v1alpha1.EngineType(name), false, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
}

func TestAReleaseIsUnpackedIntoBinAndNowhereElse(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		zipped := gzip.NewWriter(w)
		archive := tar.NewWriter(zipped)
		_ = archive.WriteHeader(&tar.Header{Name: "llama-b1/llama-server", Mode: 0o755})
		_ = archive.WriteHeader(&tar.Header{Name: "../libllama.so.0", Mode: 0o644})
		_ = archive.WriteHeader(&tar.Header{Name: "llama-b1/libllama.so", Typeflag: tar.TypeSymlink, Linkname: "libllama.so.0"})
		_, _ = archive.Close(), zipped.Close()
	}))
	defer server.Close()
	dir := Dir(t.TempDir())
	if err := (job{prefix: dir.prefix("llamacpp"), progress: io.Discard}).unpack(t.Context(), server.URL); err != nil {
		t.Fatal(err)
	}
	program, found := dir.findInside("llamacpp")
	if _, err := os.Stat(filepath.Join(filepath.Dir(program), "libllama.so")); !found || err != nil {
		t.Errorf("found %q; the library: %v", program, err)
	}
}
