package weights

import (
	"context"
	"encoding/base64"
	"mime"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"

	"recua.dev/recua/internal/weights/source"
)

// listURL lists one file, the parts of a split GGUF, or an archive of a model's folder.
func listURL(ctx context.Context, src source.Source, env variables, transport http.RoundTripper) (*listing, error) {
	u, err := url.Parse(src.Repo)
	if err != nil {
		return nil, withoutURL(err)
	}
	header := env.first("HTTP_AUTHORIZATION")
	if password, _ := u.User.Password(); u.User != nil {
		header = "Basic " + base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password))
		u.User = nil
	}
	w := web{transport: authorizer{transport, u, header}, explain: explainURL}

	l := &listing{whole: true}
	for _, name := range shards(path.Base(u.Path)) {
		part := *u
		if name != path.Base(u.Path) {
			part.Path, part.RawPath = path.Join(path.Dir(u.Path), name), ""
		}
		file, err := probe(ctx, w, &part)
		if err != nil {
			return nil, err
		}
		if src.SHA256 != "" && part.Path == u.Path {
			file.sum, file.version = "sha256:"+src.SHA256, ""
		}
		l.files = append(l.files, file)
	}
	if l.files[0].unpack = unpackerFor(l.files[0].name); l.files[0].unpack == nil {
		l.named = l.files[0].name
	}
	return l, nil
}

// probe asks for the first byte, since a signed address is good for GET alone.
func probe(ctx context.Context, w web, u *url.URL) (remoteFile, error) {
	response, err := w.get(ctx, u.String(), http.Header{"Range": {"bytes=0-0"}})
	if err != nil {
		return remoteFile{}, err
	}
	defer func() { _ = response.Body.Close() }()
	file := remoteFile{name: fileName(u, response.Header), size: response.ContentLength}
	if response.StatusCode == http.StatusPartialContent {
		_, total, _ := strings.Cut(response.Header.Get("Content-Range"), "/")
		if file.size, err = strconv.ParseInt(total, 10, 64); err != nil || file.size < 0 {
			file.size = -1
		}
	}
	etag, modified := response.Header.Get("ETag"), response.Header.Get("Last-Modified")
	file.version = strings.Join([]string{u.String(), etag, modified}, " ")
	file.open = w.opener(u.String(), etag)
	return file, nil
}

// fileName prefers the address's own name, unless only the server's tells what the file is.
func fileName(u *url.URL, header http.Header) string {
	name := path.Base(u.Path)
	if formatOf(name) != "" || unpackerFor(name) != nil {
		return name
	}
	if _, params, err := mime.ParseMediaType(header.Get("Content-Disposition")); err == nil && params["filename"] != "" {
		name = path.Base(params["filename"])
	}
	if name == "/" || strings.HasPrefix(name, ".") {
		return "model"
	}
	return name
}

func explainURL(r *http.Response) error {
	switch {
	case denied(r.StatusCode):
		return refuse(ReasonDenied, "the server answered %d; put the Authorization header's value in HTTP_AUTHORIZATION, or renew a signed address", r.StatusCode)
	case r.StatusCode == http.StatusNotFound || r.StatusCode == http.StatusGone:
		return refuse(ReasonNotFound, "the server has no file %s; check the address", path.Base(r.Request.URL.Path))
	}
	return nil
}
