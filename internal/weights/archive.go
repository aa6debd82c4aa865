package weights

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// unpackerFor returns what unpacks a file of this name, or nil if it is no archive.
func unpackerFor(name string) func(string, *extractor) error {
	for _, suffix := range []string{".tar", ".tar.gz", ".tgz", ".tar.zst"} {
		if strings.HasSuffix(name, suffix) {
			return untar("")
		}
	}
	if strings.HasSuffix(name, ".zip") {
		return unzip
	}
	return nil
}

// extractor writes the contents of archives into one folder. It makes only folders and plain files, with modes of its
// own, so nothing that it writes can point outside.
type extractor struct {
	ctx  context.Context
	root *os.Root
	// links maps the name of each link to its target. They become hard links once all archives are read.
	links map[string]string
	count int
}

func newExtractor(ctx context.Context, dir string) (*extractor, error) {
	root, err := os.OpenRoot(dir)
	return &extractor{ctx: ctx, root: root, links: map[string]string{}}, err
}

func (x *extractor) close() { _ = x.root.Close() }

func (x *extractor) write(name string, contents io.Reader) error {
	if x.count++; x.count > maxFiles {
		return tooManyFiles()
	}
	if err := errors.Join(x.remove(name), x.root.MkdirAll(path.Dir(name), dirMode)); err != nil {
		return err
	}
	file, err := x.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if _, err := io.Copy(file, contextReader{x.ctx, contents}); err != nil {
		return err
	}
	return file.Sync()
}

func (x *extractor) link(name, target string) error {
	if x.count++; x.count > maxFiles {
		return tooManyFiles()
	}
	err := x.remove(name)
	x.links[name] = target
	return err
}

// remove deletes a file or a folder, and the links in it.
func (x *extractor) remove(name string) error {
	for link := range x.links {
		if link == name || strings.HasPrefix(link, name+"/") {
			delete(x.links, link)
		}
	}
	return x.root.RemoveAll(name)
}

// empty removes what a folder holds, but for the names that keep has.
func (x *extractor) empty(dir string, keep map[string]bool) error {
	entries, _ := fs.ReadDir(x.root.FS(), dir)
	for _, entry := range entries {
		if name := path.Join(dir, entry.Name()); !keep[name] {
			if err := x.remove(name); err != nil {
				return err
			}
		}
	}
	return nil
}

// finish makes the links that lead to a file of the model, as those of a copied hub cache do, and drops the rest.
func (x *extractor) finish() error {
	for name, target := range x.links {
		for hops := 0; x.links[target] != "" && hops < 8; hops++ {
			target = x.links[target]
		}
		if info, err := x.root.Lstat(target); err != nil || !info.Mode().IsRegular() {
			continue
		}
		if err := errors.Join(x.root.MkdirAll(path.Dir(name), dirMode), x.root.Link(target, name)); err != nil {
			return err
		}
	}
	return nil
}

// memberName returns an archive member's name below a folder, and false for one that lies elsewhere.
func memberName(name, folder string) (string, bool, error) {
	clean := path.Clean(strings.TrimLeft(name, "/"))
	if !fs.ValidPath(clean) {
		return "", false, unsafeName(name)
	}
	if folder == "" {
		return clean, clean != ".", nil
	}
	within, inside := strings.CutPrefix(clean, folder+"/")
	return within, inside, nil
}

// untar unpacks what a tar file, compressed or not, has below a folder.
func untar(folder string) func(string, *extractor) error {
	return func(archive string, x *extractor) error {
		file, err := os.Open(archive)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		plain, err := decompress(bufio.NewReaderSize(contextReader{x.ctx, file}, bufferSize))
		if err != nil {
			return damaged(x, err)
		}
		defer func() { _ = plain.Close() }()
		members, written := tar.NewReader(plain), map[string]bool{}
		for {
			header, err := members.Next()
			if errors.Is(err, io.EOF) {
				return nil
			}
			if err == nil {
				err = x.member(header, members, folder, written)
			}
			if err != nil {
				return damaged(x, err)
			}
		}
	}
}

// member applies one member of a tar file. Names that start with .wh. are an image layer's deletions.
func (x *extractor) member(header *tar.Header, contents io.Reader, folder string, written map[string]bool) error {
	if folder != "" && path.Clean("/"+header.Name) == "/.wh."+folder {
		return x.empty(".", written)
	}
	name, inside, err := memberName(header.Name, folder)
	if !inside {
		return err
	}
	for parent := name; parent != "."; parent = path.Dir(parent) {
		written[parent] = true
	}
	deleted, whiteout := strings.CutPrefix(path.Base(name), ".wh.")
	switch {
	case deleted == ".wh..opq":
		return x.empty(path.Dir(name), written)
	case whiteout:
		return x.remove(path.Join(path.Dir(name), deleted))
	case header.Typeflag == tar.TypeReg || header.Typeflag == tar.TypeGNUSparse:
		return x.write(name, contents)
	case header.Typeflag == tar.TypeSymlink && !path.IsAbs(header.Linkname):
		return x.link(name, path.Join(path.Dir(name), header.Linkname))
	case header.Typeflag == tar.TypeSymlink || header.Typeflag == tar.TypeLink:
		if target, inside, _ := memberName(header.Linkname, folder); inside {
			return x.link(name, target)
		}
	}
	return nil
}

func decompress(r *bufio.Reader) (io.ReadCloser, error) {
	magic, _ := r.Peek(4)
	switch {
	case bytes.HasPrefix(magic, []byte{0x1f, 0x8b}):
		return gzip.NewReader(r)
	case bytes.Equal(magic, []byte{0x28, 0xb5, 0x2f, 0xfd}):
		decoder, err := zstd.NewReader(r, zstd.WithDecoderMaxWindow(128<<20))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return io.NopCloser(r), nil
}

func unzip(archive string, x *extractor) error {
	members, err := zip.OpenReader(archive)
	if err != nil {
		return damaged(x, err)
	}
	defer func() { _ = members.Close() }()
	for _, member := range members.File {
		name, inside, err := memberName(member.Name, "")
		if err != nil {
			return err
		}
		if !inside || !member.Mode().IsRegular() || strings.HasPrefix(name, "__MACOSX/") {
			continue
		}
		contents, err := member.Open()
		if err == nil {
			err = errors.Join(x.write(name, contents), contents.Close())
		}
		if err != nil {
			return damaged(x, err)
		}
	}
	return nil
}

// damaged blames the archive for an error that is neither the disk's nor the caller's.
func damaged(x *extractor, err error) error {
	if x.ctx.Err() != nil || !transient(err) {
		return err
	}
	return refuse(ReasonFormat, "the archive cannot be read (%v); pack it again", err)
}
