package local

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"runtime"
	"time"

	"recua.dev/recua/internal/engine"
)

const releaseTimeout = 15 * time.Minute

func releaseURL() string {
	system, arch := "ubuntu", runtime.GOARCH
	if runtime.GOOS == "darwin" {
		system = "macos"
	}
	if arch == "amd64" {
		arch = "x64"
	}
	return fmt.Sprintf("https://github.com/ggml-org/llama.cpp/releases/download/%[1]s/llama-%[1]s-bin-%[2]s-%[3]s.tar.gz", engine.LlamaCppBuild, system, arch)
}

// unpack downloads a release of llama.cpp, whose programs and libraries lie in one folder, into bin.
func (j job) unpack(ctx context.Context, url string) error {
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	_, _ = fmt.Fprintln(j.progress, "downloading", url)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", url, response.Status)
	}
	unzipped, err := gzip.NewReader(response.Body)
	if err != nil {
		return fmt.Errorf("reading the release: %w", err)
	}
	return extractFlat(tar.NewReader(unzipped), path.Join(j.prefix, "bin"))
}

func extractFlat(archive *tar.Reader, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	for {
		entry, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
		case entry.Typeflag == tar.TypeSymlink:
			err = root.Symlink(path.Base(entry.Linkname), path.Base(entry.Name))
		case entry.Typeflag == tar.TypeReg:
			err = extractFile(root, entry, archive)
		}
		if err != nil {
			return fmt.Errorf("unpacking the release: %w", err)
		}
	}
}

func extractFile(root *os.Root, entry *tar.Header, content io.Reader) error {
	file, err := root.OpenFile(path.Base(entry.Name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, entry.FileInfo().Mode().Perm())
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
