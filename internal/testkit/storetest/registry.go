// Package storetest runs the servers that weights come from: an S3 server, an image registry and a model hub.
//
// Each listens on the host that it is given: loopback, or an address that a test cluster's pods can reach.
package storetest

import (
	"archive/tar"
	"bytes"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Files maps slash-separated names to contents.
type Files map[string][]byte

const user, password = "reader", "reader-password"

// Registry is go-containerregistry's registry, behind a password.
type Registry struct {
	*httptest.Server
	// Env is what a Model's sourceSecret must hold.
	Env map[string]string
}

// NewRegistry starts a registry that ends with the test.
func NewRegistry(t testing.TB, host string) *Registry {
	t.Helper()
	open := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := serve(t, host, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if u, p, _ := r.BasicAuth(); u != user || p != password {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		open.ServeHTTP(w, r)
	}))
	return &Registry{server, map[string]string{"OCI_USERNAME": user, "OCI_PASSWORD": password, "OCI_INSECURE": "true"}}
}

// PushArtifact stores each file as a layer, as oras push does, and returns the source.
func (r *Registry) PushArtifact(t testing.TB, reference string, files Files) string {
	t.Helper()
	var layers []mutate.Addendum
	for _, file := range slices.Sorted(maps.Keys(files)) {
		layers = append(layers, mutate.Addendum{
			Layer:       static.NewLayer(files[file], types.OCIUncompressedLayer),
			Annotations: map[string]string{"org.opencontainers.image.title": file},
		})
	}
	return r.Push(t, reference, layers...)
}

// PushModelcar stores an image with the files in /models, above a base layer, and returns the source.
func (r *Registry) PushModelcar(t testing.TB, reference string, files Files) string {
	t.Helper()
	models := Files{}
	for file, contents := range files {
		models["models/"+file] = contents
	}
	return r.Push(t, reference, Layer(t, Files{"bin/sh": []byte("a shell")}), Layer(t, models))
}

// Push stores an image of any layers, and returns the source.
func (r *Registry) Push(t testing.TB, reference string, layers ...mutate.Addendum) string {
	t.Helper()
	image, err := mutate.Append(mutate.MediaType(empty.Image, types.OCIManifestSchema1), layers...)
	check(t, err)
	index := mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: "arm64"}}})
	address := r.Listener.Addr().String() + "/" + reference
	tag, err := name.NewTag(address, name.Insecure)
	check(t, err)
	check(t, remote.WriteIndex(tag, index, remote.WithAuth(&authn.Basic{Username: user, Password: password})))
	return "oci://" + address
}

// Layer is an image layer that holds files, and then the extra members.
func Layer(t testing.TB, files Files, extra ...*tar.Header) mutate.Addendum {
	t.Helper()
	return mutate.Addendum{Layer: static.NewLayer(Tar(t, files, extra...), types.OCIUncompressedLayer)}
}

// Tar packs files, and then the extra members.
func Tar(t testing.TB, files Files, extra ...*tar.Header) []byte {
	t.Helper()
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	for _, file := range slices.Sorted(maps.Keys(files)) {
		check(t, w.WriteHeader(&tar.Header{Name: file, Size: int64(len(files[file])), Mode: 0o600}))
		_, err := w.Write(files[file])
		check(t, err)
	}
	for _, header := range extra {
		check(t, w.WriteHeader(header))
	}
	check(t, w.Close())
	return packed.Bytes()
}

func serve(t testing.TB, host string, handler http.Handler) *httptest.Server {
	t.Helper()
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	check(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	server.Start()
	t.Cleanup(server.Close)
	return server
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
