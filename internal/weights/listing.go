package weights

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"

	"recua.dev/recua/internal/weights/source"
)

// maxFiles bounds a listing.
const maxFiles = 100_000

// listing is one version of a remote source.
type listing struct {
	// digest names the version. It is empty when only the contents can tell.
	digest string
	files  []remoteFile
	// named is the file that the address names, if it names one.
	named string
	// whole says that all files are needed, and that the format shows only once they are here.
	whole bool
}

// remoteFile is one file of a listing.
type remoteFile struct {
	name string
	// size is -1 when unknown.
	size int64
	// sum is the checksum, as ALGORITHM:HEX. A file without one has a version, which changes when the file does.
	sum, version string
	// open reads length bytes from offset, or everything when length is -1.
	open func(ctx context.Context, offset, length int64) (io.ReadCloser, error)
	// prepare, if set, learns the checksum of a file that is about to be downloaded.
	prepare func(ctx context.Context) (sum string, err error)
	// twin is where another program on this machine would keep the same bytes.
	twin string
	// unpack, if set, replaces the downloaded archive by its contents.
	unpack func(archive string, into *extractor) error
}

// list asks the source what it has. With a cached copy to fall back on, it asks once and briefly.
func (f *fetcher) list(ctx context.Context, transport *http.Transport, cached bool) (l *listing, err error) {
	patience, attempts := f.limits.listing, f.limits.attempts
	if cached {
		patience, attempts = f.limits.recheck, 1
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err = retry(ctx, attempts, f.limits.pause, func() (bool, error) {
		switch f.src.Scheme {
		case source.HF:
			l, err = listHub(ctx, f.src, f.Digest, f.env, transport)
		case source.S3:
			l, err = listS3(ctx, f.src, f.env, transport)
		case source.OCI:
			l, err = listImage(ctx, f.src, f.Digest, f.env, transport)
		default:
			l, err = listURL(ctx, f.src, f.env, transport)
		}
		return false, err
	})
	if err != nil && Reason(err) == ReasonFailed {
		return nil, fmt.Errorf("%w; check the address and the network", err)
	}
	return l, err
}

// endpoint tells apart equal addresses on different servers.
func (f *fetcher) endpoint() string {
	if f.src.Scheme == source.S3 {
		return s3Endpoint(f.env)
	}
	return ""
}

// within keeps what an address's path means: all below a folder, or a file and those beside it.
func (l *listing) within(place string) error {
	folder := place
	if slices.ContainsFunc(l.files, func(f remoteFile) bool { return f.name == place }) {
		folder, l.named = strings.TrimSuffix(path.Dir(place), "."), path.Base(place)
	}
	all := l.names()
	if folder != "" {
		l.files = filter(l.files, func(f remoteFile) bool { return strings.HasPrefix(f.name, folder+"/") })
		for i := range l.files {
			l.files[i].name = l.files[i].name[len(folder)+1:]
		}
	}
	if len(l.files) > 0 {
		return nil
	}
	if weights := filter(all, func(name string) bool { return formatOf(name) != "" }); len(weights) > 0 {
		return refuse(ReasonNotFound, "there is no such file or folder; it has %s", some(weights))
	}
	return refuse(ReasonNotFound, "there are no files there; check the path")
}

func (l *listing) names() []string {
	names := make([]string, len(l.files))
	for i, f := range l.files {
		names[i] = f.name
	}
	slices.Sort(names)
	return names
}

// narrow drops the files that the engine does not need.
func (l *listing) narrow(w wish) (choice, error) {
	c, err := choose(l.names(), w)
	wanted := map[string]bool{}
	for _, name := range c.files {
		wanted[name] = true
	}
	l.files = filter(l.files, func(f remoteFile) bool { return wanted[f.name] })
	return c, err
}

// checkNames makes sure that no name from a server leads out of the entry's folder.
func (l *listing) checkNames() error {
	for _, f := range l.files {
		if !fs.ValidPath(f.name) || f.name == "." || strings.ContainsRune(f.name, 0) {
			return unsafeName(f.name)
		}
	}
	if len(slices.Compact(l.names())) != len(l.files) {
		return refuse(ReasonInvalid, "it lists one file name twice; mend the source")
	}
	return nil
}

func unsafeName(name string) error {
	return refuse(ReasonInvalid, "it holds the name %q, which leads out of the model's folder; do not trust this source", name)
}

// key names the cache entry by its contents, so that a new commit that changes only a README downloads nothing.
func (l *listing) key() string {
	var parts []string
	for _, f := range l.files {
		parts = append(parts, f.name, fmt.Sprint(f.size), f.sum, f.version)
	}
	return shortHash(parts...)
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
