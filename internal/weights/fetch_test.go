package weights

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/internal/testkit/storetest"
)

type files = storetest.Files

const (
	loopback  = "127.0.0.1"
	testChunk = 16 << 10
	repo      = "org/model"
)

// noise returns a GGUF file's first bytes and then bytes that differ for each seed.
func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	copy(data, "GGUF")
	return data
}

// request has small chunks, short pauses, and no variables but those given.
func request(t *testing.T, address string, env map[string]string) Request {
	l := defaultLimits
	l.chunk, l.pause, l.tick, l.recheck = testChunk, time.Millisecond, 5*time.Millisecond, testkit.Patience
	env = maps.Clone(env)
	if env == nil {
		env = map[string]string{}
	}
	env["HOME"], env["AWS_EC2_METADATA_DISABLED"] = t.TempDir(), "true"
	return Request{Source: address, CacheDir: t.TempDir(), Getenv: func(name string) string { return env[name] }, limits: l}
}

func onHub(t *testing.T, contents files) (*storetest.Hub, Request) {
	hub := storetest.NewHub(t, loopback)
	hub.Commit(repo, contents)
	return hub, request(t, "hf://"+repo, map[string]string{"HF_ENDPOINT": hub.URL})
}

func with(r Request, name, value string) Request {
	rest := r.Getenv
	r.Getenv = func(n string) string {
		if n == name {
			return value
		}
		return rest(n)
	}
	return r
}

// expect fetches, and checks that the model's folder holds exactly these files.
func expect(t *testing.T, r Request, want files) *Weights {
	t.Helper()
	w, err := Fetch(t.Context(), r)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = w.Close() })
	dir := w.Path
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		dir = filepath.Dir(dir)
	}
	got := files{}
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			got[name], err = os.ReadFile(filepath.Join(dir, name))
		}
		return err
	})
	if err != nil || !maps.EqualFunc(got, want, bytes.Equal) {
		t.Fatalf("got %v, %v; want %v with the same contents", sortedKeys(got), err, sortedKeys(want))
	}
	return w
}

func expectFailure(t *testing.T, r Request, reason, advice string) {
	t.Helper()
	_, err := Fetch(t.Context(), r)
	if err == nil || Reason(err) != reason || !strings.Contains(err.Error(), advice) || strings.Contains(err.Error(), "\n") {
		t.Fatalf("got %s: %v; want %s and one line with %q", Reason(err), err, reason, advice)
	}
}

func TestARepositoryIsFetchedWithoutWhatTheEngineCannotUse(t *testing.T) {
	want := files{"config.json": []byte("{}"), "empty.txt": {}, "model.safetensors": noise(1, 100_000), "tokenizer #1.json": noise(2, 2000)}
	all := maps.Clone(want)
	all["m.gguf"], all["README.md"], all["pytorch_model.bin"] = noise(3, 9000), []byte("hello"), noise(4, 9000)
	hub, r := onHub(t, all)
	r.Formats = tensors
	var done, total int64
	r.Progress = func(d, t int64) { done, total = d, t }

	w := expect(t, r, want)
	if w.Format != "safetensors" || w.Size != 102_002 || hub.Served() != w.Size || done != w.Size || total != w.Size {
		t.Errorf("got %+v, %d bytes served, progress %d/%d", w, hub.Served(), done, total)
	}
	r.Formats = gguf
	expect(t, r, files{"m.gguf": all["m.gguf"]})
}

func TestChunksDownloadInParallel(t *testing.T) {
	want := files{"m.gguf": noise(1, defaultLimits.connections*testChunk)}
	hub, r := onHub(t, want)
	var all sync.WaitGroup
	all.Add(defaultLimits.connections)
	hub.HandleFiles(func(w http.ResponseWriter, r *http.Request, contents []byte) {
		all.Done()
		all.Wait()
		storetest.ServeFile(w, r, contents)
	})
	expect(t, r, want)
}

func TestACachedModelNeedsNoNetwork(t *testing.T) {
	want := files{"m.gguf": noise(1, 5000)}
	hub, r := onHub(t, want)
	first := expect(t, r, want)
	hub.Close()

	watcher := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the hub was asked") }))
	defer watcher.Close()
	expect(t, with(r, "HF_ENDPOINT", watcher.URL), want)

	r.limits.fresh = 0
	expect(t, r, want)
	expect(t, with(with(r, "HF_ENDPOINT", watcher.URL), "HF_HUB_OFFLINE", "1"), want)
	r.Digest, r.Formats = first.Digest, gguf
	expect(t, with(r, "HF_ENDPOINT", watcher.URL), want)
}

func TestAPinOutlastsNewCommitsAndUnchangedFilesAreNotFetchedAgain(t *testing.T) {
	old := files{"model.safetensors": noise(1, 50_000), "config.json": []byte("1")}
	updated := files{"model.safetensors": old["model.safetensors"], "config.json": []byte("2")}
	hub, r := onHub(t, old)
	r.limits.fresh = 0
	first := expect(t, r, old)
	commit := hub.Commit(repo, updated)
	if w := expect(t, r, updated); w.Digest != commit || hub.Served() != 50_002 {
		t.Errorf("got digest %s after %d bytes", w.Digest, hub.Served())
	}
	r.Digest, r.CacheDir = first.Digest, t.TempDir()
	expect(t, r, old)
}

func TestTheHubsOwnCacheIsUsedOnlyWhenItIsRight(t *testing.T) {
	want := files{"m.gguf": noise(1, 5000)}
	hub, r := onHub(t, want)
	blob := filepath.Join(r.Getenv("HOME"), fmt.Sprintf(".cache/huggingface/hub/models--org--model/blobs/%x", sha256.Sum256(want["m.gguf"])))
	writeFiles(t, filepath.Dir(blob), files{filepath.Base(blob): want["m.gguf"]})
	if expect(t, r, want); hub.Served() != 0 {
		t.Errorf("%d bytes were downloaded", hub.Served())
	}

	writeFiles(t, filepath.Dir(blob), files{filepath.Base(blob): noise(2, 5000)})
	r.CacheDir = t.TempDir()
	expectFailure(t, r, ReasonCorrupt, "thrown away")
	expect(t, r, want)
	if theirs, _ := os.ReadFile(blob); !bytes.Equal(theirs, noise(2, 5000)) {
		t.Error("the other program's file was written to")
	}
}

// cutAfter sends some bytes of a response and then runs stop.
type cutAfter struct {
	http.ResponseWriter
	bytes int
	stop  func()
}

func (c cutAfter) Write(p []byte) (int, error) {
	_, _ = c.ResponseWriter.Write(p[:min(len(p), c.bytes)])
	_ = http.NewResponseController(c.ResponseWriter).Flush()
	c.stop()
	panic(http.ErrAbortHandler)
}

func TestDownloadsOutlastFaultyServers(t *testing.T) {
	want := files{"m.gguf": noise(1, 3*testChunk)}
	var requests atomic.Int32
	for name, handler := range map[string]storetest.FileHandler{
		"every connection is cut": func(w http.ResponseWriter, r *http.Request, contents []byte) {
			storetest.ServeFile(cutAfter{w, 1000, func() {}}, r, contents)
		},
		"a connection stalls": func(w http.ResponseWriter, r *http.Request, contents []byte) {
			if requests.Add(1) == 1 {
				w = cutAfter{w, 1000, func() { <-r.Context().Done() }}
			}
			storetest.ServeFile(w, r, contents)
		},
		"it is busy": func(w http.ResponseWriter, r *http.Request, contents []byte) {
			if requests.Add(1) < 4 {
				w.WriteHeader(http.StatusTooManyRequests)
				return
			}
			storetest.ServeFile(w, r, contents)
		},
		"it ignores ranges": func(w http.ResponseWriter, _ *http.Request, contents []byte) { _, _ = w.Write(contents) },
	} {
		t.Run(name, func(t *testing.T) {
			requests.Store(0)
			hub, r := onHub(t, want)
			hub.HandleFiles(handler)
			r.limits.stall = time.Second
			expect(t, r, want)
		})
	}
}

func TestAWrongChecksumLeavesNothingBehind(t *testing.T) {
	for _, size := range []int{100, 3 * testChunk} {
		want := files{"m.gguf": noise(1, size)}
		hub, r := onHub(t, want)
		hub.HandleFiles(func(w http.ResponseWriter, r *http.Request, _ []byte) { storetest.ServeFile(w, r, noise(2, size)) })
		expectFailure(t, r, ReasonCorrupt, "m.gguf has the checksum")
		if entries := Cache(r.CacheDir).keys("entries"); len(entries) > 0 {
			t.Errorf("the cache has %v", entries)
		}
		hub.HandleFiles(storetest.ServeFile)
		expect(t, r, want)
	}
}

func TestADamagedEntryIsFetchedAgain(t *testing.T) {
	want := files{"m.gguf": noise(1, 5000)}
	_, r := onHub(t, want)
	if err := os.Truncate(expect(t, r, want).Path, 10); err != nil {
		t.Fatal(err)
	}
	expect(t, r, want)
}

func TestManyFetchesDownloadOnce(t *testing.T) {
	hub, r := onHub(t, files{"m.gguf": noise(1, 100_000)})
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			w, err := Fetch(t.Context(), r)
			if err != nil {
				t.Error(err)
			}
			_ = w.Close()
		})
	}
	if all.Wait(); hub.Served() != 100_000 {
		t.Errorf("%d bytes were served", hub.Served())
	}
}

// TestMain lets a test run a fetch in a process of its own.
func TestMain(m *testing.M) {
	if cache := os.Getenv("FETCH_INTO"); cache != "" {
		l := defaultLimits
		l.chunk, l.tick, l.stall = testChunk, 5*time.Millisecond, testkit.Patience
		_, err := Fetch(context.Background(), Request{Source: "hf://" + repo, CacheDir: cache, limits: l})
		fmt.Println(err)
		return
	}
	os.Exit(m.Run())
}

func TestAWaiterShowsAnotherProcessesProgressAndResumesWhenItIsKilled(t *testing.T) {
	want := files{"m.gguf": noise(1, 4*testChunk)}
	hub, r := onHub(t, want)
	hub.HandleFiles(func(w http.ResponseWriter, r *http.Request, contents []byte) {
		storetest.ServeFile(cutAfter{w, testChunk / 2, func() { <-r.Context().Done() }}, r, contents)
	})
	other := exec.CommandContext(t.Context(), os.Args[0])
	other.Env = []string{"FETCH_INTO=" + r.CacheDir, "RECUA_SOURCE_HF_ENDPOINT=" + hub.URL, "HOME=" + t.TempDir()}
	if err := other.Start(); err != nil {
		t.Fatal(err)
	}
	testkit.Eventually(t, func() error {
		if entries, _ := Cache(r.CacheDir).List(); len(entries) != 1 || !entries[0].Partial || !entries[0].InUse || entries[0].Size != 2*testChunk {
			return fmt.Errorf("the cache has %+v", entries)
		}
		return nil
	})
	if removed, err := Cache(r.CacheDir).Prune(func(Entry) bool { return true }); err != nil || len(removed) > 0 {
		t.Errorf("pruning removed %v, %v", removed, err)
	}

	hub.HandleFiles(storetest.ServeFile)
	var once sync.Once
	r.Progress = func(done, total int64) {
		once.Do(func() {
			if done != 2*testChunk || total != 4*testChunk {
				t.Errorf("the waiter saw %d/%d", done, total)
			}
			_ = other.Process.Kill()
			_ = other.Wait()
		})
	}
	if expect(t, r, want); hub.Served() != 4*testChunk {
		t.Errorf("%d bytes were served for a file of %d", hub.Served(), 4*testChunk)
	}
}

func TestATokenGoesOnlyToTheHub(t *testing.T) {
	want := files{"m.gguf": noise(1, 3*testChunk)}
	cdn := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization")+r.Referer() != "" {
			t.Errorf("the other server got %v", r.Header)
		}
		storetest.ServeFile(w, r, want["m.gguf"])
	}))
	defer cdn.Close()
	hub, r := onHub(t, want)
	hub.Gate(repo, "secret")
	hub.HandleFiles(func(w http.ResponseWriter, r *http.Request, _ []byte) { http.Redirect(w, r, cdn.URL, http.StatusFound) })

	expectFailure(t, r, ReasonDenied, "gated; accept its terms at "+hub.URL+"/org/model and set HF_TOKEN")
	expectFailure(t, with(r, "HF_TOKEN", "wrong"), ReasonDenied, "has no access")
	expect(t, with(r, "HF_TOKEN", "secret\n"), want)

	r.CacheDir = t.TempDir()
	writeFiles(t, r.Getenv("HOME"), files{".cache/huggingface/token": []byte("secret")})
	expect(t, r, want)
}

func TestHubFailuresSayWhatToDo(t *testing.T) {
	hub, r := onHub(t, files{"m.gguf": noise(1, 100)})
	hub.Commit("org/escape", files{"m.onnx": {1}, "a/../../../x": {1}, "a//b": {1}})
	for address, want := range map[string][2]string{
		"hf://org/missing":      {ReasonNotFound, "no such repository; check the name"},
		"hf://org/model@v9":     {ReasonNotFound, "no such branch"},
		"hf://org/model/x.gguf": {ReasonNotFound, "it has m.gguf"},
		"hf://org/escape":       {ReasonInvalid, "leads out of the model's folder"},
		"ftp://host/x":          {ReasonInvalid, "unknown scheme"},
	} {
		r.Source = address
		expectFailure(t, r, want[0], want[1])
	}
	r.Source, r.Formats = "hf://"+repo, tensors
	if expectFailure(t, r, ReasonFormat, "the weights are gguf"); hub.Served() > 0 {
		t.Error("unusable weights were downloaded")
	}
	hub.Close()
	expectFailure(t, r, ReasonFailed, "check the address and the network")
}

func TestPruningSparesWhatIsInUse(t *testing.T) {
	want := files{"m.gguf": noise(1, 5000)}
	_, r := onHub(t, want)
	cache, everything := Cache(r.CacheDir), func(Entry) bool { return true }
	w := expect(t, r, want)
	if removed, err := cache.Prune(everything); err != nil || len(removed) > 0 || cache.Size(r.Source) != 5000 {
		t.Fatalf("removed %v, %v", removed, err)
	}
	_ = w.Close()
	if removed, err := cache.Prune(everything); err != nil || len(removed) != 1 || exists(w.Path) {
		t.Fatalf("removed %v, %v", removed, err)
	}
	expect(t, r, want)
}

func TestRemovingASourceSparesFilesThatAnotherModelNames(t *testing.T) {
	want := files{"m.gguf": noise(1, 5000)}
	_, r := onHub(t, want)
	whole, named := r.Source, r.Source+"/m.gguf"
	_ = expect(t, r, want).Close()
	r.Source = named
	w := expect(t, r, want)
	_ = w.Close()
	if err := Cache(r.CacheDir).Remove([]string{whole}, []string{named}); err != nil || !exists(w.Path) {
		t.Fatalf("the other Model's weights are gone: %v", err)
	}
	if err := Cache(r.CacheDir).Remove([]string{whole}, []string{"hf://org/other"}); err != nil || exists(w.Path) {
		t.Fatalf("the weights are still there: %v", err)
	}
}

func writeFiles(t *testing.T, dir string, contents files) {
	t.Helper()
	for name, data := range contents {
		file := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(file, data, 0o644); err != nil {
			t.Fatal(err)
		}
	}
}
