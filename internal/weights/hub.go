package weights

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"recua.dev/recua/internal/weights/source"
)

const (
	defaultHub = "https://huggingface.co"
	maxPage    = 32 << 20
	maxPages   = 1000
	setToken   = "set HF_TOKEN (in the environment of recua up, or in the Model's sourceSecret)"
)

var (
	commitID = regexp.MustCompile(`^[0-9a-f]{40}$`)
	sha256ID = regexp.MustCompile(`^[0-9a-f]{64}$`)
	nextPage = regexp.MustCompile(`<([^>]+)>\s*;\s*rel="?next"?`)
)

// hub is one repository on Hugging Face or a mirror of it.
type hub struct {
	web
	base *url.URL
	src  source.Source
	env  variables
	// token is empty for an anonymous caller.
	token string
}

// hubFile is an item of the hub's tree listing.
type hubFile struct {
	Type string `json:"type"`
	Path string `json:"path"`
	Size int64  `json:"size"`
	OID  string `json:"oid"`
	LFS  *struct {
		OID string `json:"oid"`
	} `json:"lfs"`
}

// listHub resolves the revision to a commit first, so that all files come from the same one.
func listHub(ctx context.Context, src source.Source, pin string, env variables, transport http.RoundTripper) (*listing, error) {
	base, err := url.Parse(cmp.Or(env.first("HF_ENDPOINT"), defaultHub))
	if err != nil || base.Host == "" {
		return nil, refuse(ReasonInvalid, "HF_ENDPOINT is not a URL; write it like %s", defaultHub)
	}
	h := &hub{base: base, src: src, env: env, token: hubToken(env)}
	auth := authorizer{next: transport, origin: base}
	if h.token != "" {
		auth.header = "Bearer " + h.token
	}
	h.web = web{transport: auth, explain: h.explain}

	commit := cmp.Or(pin, src.Revision, "main")
	if !commitID.MatchString(commit) {
		var info struct {
			SHA string `json:"sha"`
		}
		if _, err := h.getJSON(ctx, h.address("api/models", src.Repo, "revision")+"/"+url.PathEscape(commit), &info); err != nil {
			return nil, err
		}
		if commit = info.SHA; !commitID.MatchString(commit) {
			return nil, h.notAHub()
		}
	}
	l := &listing{digest: commit}
	if l.files, err = h.tree(ctx, commit); err != nil {
		return nil, err
	}
	return l, l.within(src.Path)
}

// address escapes each part but for its slashes.
func (h *hub) address(parts ...string) string {
	u := *h.base
	u.Path, u.RawPath = strings.TrimRight(u.Path, "/")+"/"+strings.Join(parts, "/"), ""
	return u.String()
}

func (h *hub) tree(ctx context.Context, commit string) ([]remoteFile, error) {
	var files []remoteFile
	page := h.address("api/models", h.src.Repo, "tree", commit) + "?recursive=true"
	for pages := 0; page != ""; pages++ {
		if pages == maxPages || len(files) > maxFiles {
			return nil, tooManyFiles()
		}
		var items []hubFile
		var err error
		if page, err = h.getJSON(ctx, page, &items); err != nil {
			return nil, err
		}
		for _, item := range items {
			if item.Type == "file" {
				files = append(files, h.file(item, commit))
			}
		}
	}
	return files, nil
}

func (h *hub) file(item hubFile, commit string) remoteFile {
	f := remoteFile{name: item.Path, size: item.Size, open: h.opener(h.address(h.src.Repo, "resolve", commit, item.Path), "")}
	switch {
	case item.LFS != nil && sha256ID.MatchString(item.LFS.OID):
		f.sum = "sha256:" + item.LFS.OID
		f.twin = filepath.Join(cmp.Or(h.env.first("HF_HUB_CACHE"), filepath.Join(hubHome(h.env), "hub")),
			"models--"+strings.ReplaceAll(h.src.Repo, "/", "--"), "blobs", item.LFS.OID)
	case item.LFS == nil && commitID.MatchString(item.OID):
		f.sum = "git:" + item.OID
	default:
		// The hub hides the checksums of a gated repository from those without access.
		f.version = h.src.Repo + "@" + commit
	}
	return f
}

// getJSON returns the address of the next page, if there is one.
func (h *hub) getJSON(ctx context.Context, address string, into any) (string, error) {
	response, err := h.get(ctx, address, nil)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	data, err := io.ReadAll(io.LimitReader(response.Body, maxPage))
	if err != nil {
		return "", err
	}
	if json.Unmarshal(data, into) != nil {
		return "", h.notAHub()
	}
	m := nextPage.FindStringSubmatch(strings.Join(response.Header.Values("Link"), ","))
	if m == nil {
		return "", nil
	}
	next, err := response.Request.URL.Parse(m[1])
	if err != nil {
		return "", h.notAHub()
	}
	// Mirrors pass on links to the hub itself, which their users may be unable to reach.
	here := *response.Request.URL
	here.RawQuery = next.RawQuery
	if next.Host != here.Host {
		return here.String(), nil
	}
	return next.String(), nil
}

func (h *hub) notAHub() error {
	return refuse(ReasonInvalid, "%s does not answer like a model hub; check HF_ENDPOINT and any proxy", h.base.Host)
}

func (h *hub) explain(r *http.Response) error {
	page := fmt.Sprintf("%s://%s/%s", h.base.Scheme, h.base.Host, h.src.Repo)
	switch code := r.Header.Get("X-Error-Code"); {
	case code == "GatedRepo" && h.token == "":
		return refuse(ReasonDenied, "the repository is gated; accept its terms at %s and %s", page, setToken)
	case code == "GatedRepo":
		return refuse(ReasonDenied, "the repository is gated, and the account behind HF_TOKEN has no access; ask for it at %s", page)
	case code == "RevisionNotFound":
		return refuse(ReasonNotFound, "the repository has no such branch, tag or commit; check what follows the @")
	case code == "EntryNotFound":
		return refuse(ReasonNotFound, "the repository lacks a file that it lists; try again later")
	case h.token != "" && denied(r.StatusCode) && code != "RepoNotFound":
		return refuse(ReasonDenied, "%s answered %d to HF_TOKEN; check that the token is valid and may read this repository", h.base.Host, r.StatusCode)
	case r.StatusCode == http.StatusForbidden:
		return refuse(ReasonDenied, "%s refuses this repository (403); check the name, and if it needs an account %s", h.base.Host, setToken)
	case r.StatusCode == http.StatusUnauthorized || r.StatusCode == http.StatusNotFound:
		return refuse(ReasonNotFound, "there is no such repository; check the name, and if it is private %s", setToken)
	}
	return nil
}

// hubToken also finds the token that hf auth login saved.
func hubToken(env variables) string {
	if token := env.first("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"); token != "" {
		return token
	}
	saved, _ := os.ReadFile(cmp.Or(env.first("HF_TOKEN_PATH"), filepath.Join(hubHome(env), "token")))
	return strings.TrimSpace(string(saved))
}

func hubHome(env variables) string {
	cache := cmp.Or(env.first("XDG_CACHE_HOME"), filepath.Join("/", env.first("HOME"), ".cache"))
	return cmp.Or(env.first("HF_HOME"), filepath.Join(cache, "huggingface"))
}
