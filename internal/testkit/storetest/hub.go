package storetest

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"
)

// pageSize is small, so that every test follows page links.
const pageSize = 3

// Hub imitates the parts of Hugging Face's API that downloads use. Its URL goes in HF_ENDPOINT.
type Hub struct {
	*httptest.Server

	mu sync.Mutex
	// commits maps REPO@COMMIT to files, and heads REPO to its latest commit.
	commits map[string]Files
	heads   map[string]string
	tokens  map[string]string
	served  int64
	handler FileHandler
}

// FileHandler answers a request for a file.
type FileHandler func(w http.ResponseWriter, r *http.Request, contents []byte)

// ServeFile answers as a sound server does, ranges included.
func ServeFile(w http.ResponseWriter, r *http.Request, contents []byte) {
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(contents))
}

// NewHub starts a hub that ends with the test.
func NewHub(t testing.TB, host string) *Hub {
	t.Helper()
	h := &Hub{commits: map[string]Files{}, heads: map[string]string{}, tokens: map[string]string{}, handler: ServeFile}
	api, files := http.NewServeMux(), http.NewServeMux()
	api.HandleFunc("GET /api/models/{org}/{name}/revision/{revision}", h.inRepo(serveRevision))
	api.HandleFunc("GET /api/models/{org}/{name}/tree/{revision}", h.inRepo(serveTree))
	files.HandleFunc("GET /{org}/{name}/resolve/{revision}/{file...}", h.inRepo(h.serveFile))
	api.Handle("/", files)
	h.Server = serve(t, host, api)
	return h
}

// Commit makes files the contents of a repository's main branch, and returns the commit.
func (h *Hub) Commit(repo string, files Files) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	commit := fmt.Sprintf("%x", sha1.Sum(fmt.Append(nil, repo, len(h.commits))))
	h.commits[repo+"@"+commit], h.heads[repo] = files, commit
	return commit
}

// Gate makes a repository's files need a token.
func (h *Hub) Gate(repo, token string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.tokens[repo] = token
}

// HandleFiles replaces ServeFile, to slow or break downloads.
func (h *Hub) HandleFiles(handler FileHandler) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.handler = handler
}

// Served returns how many bytes of files the hub has sent.
func (h *Hub) Served() int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.served
}

func (h *Hub) inRepo(handle func(w http.ResponseWriter, r *http.Request, commit string, files Files)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		repo, commit := r.PathValue("org")+"/"+r.PathValue("name"), r.PathValue("revision")
		h.mu.Lock()
		head, token := h.heads[repo], h.tokens[repo]
		if commit == "main" {
			commit = head
		}
		files := h.commits[repo+"@"+commit]
		h.mu.Unlock()
		switch {
		case head == "":
			fail(w, http.StatusUnauthorized, "RepoNotFound")
		case files == nil:
			fail(w, http.StatusNotFound, "RevisionNotFound")
		case token != "" && r.PathValue("file") != "" && r.Header.Get("Authorization") != "Bearer "+token:
			fail(w, http.StatusForbidden, "GatedRepo")
		default:
			handle(w, r, commit, files)
		}
	}
}

func fail(w http.ResponseWriter, status int, code string) {
	w.Header().Set("X-Error-Code", code)
	w.WriteHeader(status)
}

func serveRevision(w http.ResponseWriter, _ *http.Request, commit string, _ Files) {
	_ = json.NewEncoder(w).Encode(map[string]string{"sha": commit})
}

func serveTree(w http.ResponseWriter, r *http.Request, _ string, files Files) {
	type item struct {
		Type string            `json:"type"`
		Path string            `json:"path"`
		Size int               `json:"size"`
		OID  string            `json:"oid"`
		LFS  map[string]string `json:"lfs,omitempty"`
	}
	from, _ := strconv.Atoi(r.FormValue("cursor"))
	names := slices.Sorted(maps.Keys(files))[from:]
	if len(names) > pageSize {
		names = names[:pageSize]
		w.Header().Set("Link", fmt.Sprintf(`<http://%s%s?recursive=true&cursor=%d>; rel="next"`, r.Host, r.URL.Path, from+pageSize))
	}
	var page []item
	for _, name := range names {
		contents := files[name]
		i := item{Type: "file", Path: name, Size: len(contents)}
		if len(contents) > 1024 {
			i.LFS = map[string]string{"oid": fmt.Sprintf("%x", sha256.Sum256(contents))}
		} else {
			i.OID = fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(contents), contents)))
		}
		page = append(page, i)
	}
	_ = json.NewEncoder(w).Encode(page)
}

func (h *Hub) serveFile(w http.ResponseWriter, r *http.Request, _ string, files Files) {
	contents, found := files[r.PathValue("file")]
	if !found {
		fail(w, http.StatusNotFound, "EntryNotFound")
		return
	}
	h.mu.Lock()
	handler := h.handler
	h.mu.Unlock()
	handler(meter{w, h}, r, contents)
}

// meter counts the bytes that a hub sends.
type meter struct {
	http.ResponseWriter
	hub *Hub
}

func (m meter) Unwrap() http.ResponseWriter { return m.ResponseWriter }

func (m meter) Write(p []byte) (int, error) {
	m.hub.mu.Lock()
	m.hub.served += int64(len(p))
	m.hub.mu.Unlock()
	return m.ResponseWriter.Write(p)
}
