// Package image builds container images from local files, with no container engine.
package image

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"recua.dev/recua/internal/version"
)

// Spec describes a Linux image of one layer. The same files always give the same image.
type Spec struct {
	Tags   []string
	Arch   string
	Config v1.Config
	// Files maps paths in the image to local files, and Links to the targets of symbolic links.
	Files, Links map[string]string
	// Compression is a level of compress/gzip. Zero stores the layer as it is, which is fastest.
	Compression int
}

// Recua describes Recua's own image: the static binary, and this machine's root certificates.
func Recua(binary, arch string) (Spec, error) {
	roots, err := rootCertificates()
	if err != nil {
		return Spec{}, err
	}
	return Spec{
		Tags:   []string{version.Image(version.Dev)},
		Arch:   arch,
		Config: v1.Config{Entrypoint: []string{"/recua"}, User: "65532:65532"},
		Files:  map[string]string{"/recua": binary, "/etc/ssl/certs/ca-certificates.crt": roots},
	}, nil
}

func rootCertificates() (string, error) {
	for _, file := range []string{
		os.Getenv("SSL_CERT_FILE"), "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem",
	} {
		if _, err := os.Stat(file); err == nil {
			return file, nil
		}
	}
	return "", errors.New("no root certificates to put in the image; set SSL_CERT_FILE to a PEM bundle")
}

// Write saves the image as an archive that docker load, kind load and ctr images import read.
func (s Spec) Write(file string) error {
	content, err := s.archive()
	if err != nil {
		return err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithCompressionLevel(s.Compression))
	if err != nil {
		return err
	}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: s.Arch, Config: s.Config, RootFS: v1.RootFS{Type: "layers"},
	})
	if err != nil {
		return err
	}
	image, err := mutate.AppendLayers(base, layer)
	if err != nil {
		return err
	}
	tagged := map[name.Tag]v1.Image{}
	for _, text := range s.Tags {
		tag, err := name.NewTag(text)
		if err != nil {
			return fmt.Errorf("image name: %w", err)
		}
		tagged[tag] = image
	}
	return tarball.MultiWriteToFile(file, tagged)
}

func (s Spec) archive() ([]byte, error) {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, dir := range s.folders() {
		header := &tar.Header{Typeflag: tar.TypeDir, Name: dir[1:] + "/", Mode: 0o755}
		if dir == "/tmp" {
			header.Mode = 0o1777
		}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
	}
	for _, target := range slices.Sorted(maps.Keys(s.Files)) {
		if err := addFile(w, target, s.Files[target]); err != nil {
			return nil, err
		}
	}
	for _, link := range slices.Sorted(maps.Keys(s.Links)) {
		if err := w.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: link[1:], Linkname: s.Links[link]}); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return out.Bytes(), err
}

// folders lists /tmp and the parents of every entry, each before its children.
func (s Spec) folders() []string {
	dirs := map[string]bool{"/tmp": true}
	for _, entries := range []map[string]string{s.Files, s.Links} {
		for entry := range entries {
			for dir := path.Dir(entry); dir != "/" && dir != "."; dir = path.Dir(dir) {
				dirs[dir] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(dirs))
}

func addFile(w *tar.Writer, target, source string) error {
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	mode := fs.FileMode(0o644)
	if info.Mode()&0o100 != 0 {
		mode = 0o755
	}
	if err := w.WriteHeader(&tar.Header{Name: strings.TrimPrefix(target, "/"), Mode: int64(mode), Size: info.Size()}); err != nil {
		return err
	}
	_, err = io.Copy(w, file)
	return err
}
