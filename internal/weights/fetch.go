// Package weights gets a model's files from where they are kept into a cache that many processes share.
package weights

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"recua.dev/recua/internal/launch"
	"recua.dev/recua/internal/weights/source"
)

// Request says which weights to get.
type Request struct {
	Source string
	// CacheDir takes downloads. ClaimsDir has the claim of a pvc:// source in a folder of its name.
	CacheDir, ClaimsDir string
	// Formats are those that the engine can use, best first. Without any, whatever the source has will do.
	Formats []source.Format
	// Digest, from an earlier fetch, asks for that same version.
	Digest string
	// Getenv supplies credentials and endpoints. The default is the function Getenv.
	Getenv func(name string) string
	// Progress is called a few times a second during a download, also one that another process is making, and never
	// concurrently. Total is 0 when unknown.
	Progress func(done, total int64)

	limits limits
}

// Weights are files that are ready for an engine. They are safe from pruning until Close.
type Weights struct {
	// Path is the GGUF file (the first, if it is split), or else the model's folder.
	Path string
	// Projector is a GGUF model's image projector, if it has one.
	Projector string
	// Format is empty for files of no known format.
	Format source.Format
	// Digest names this version of the source. Local sources have none.
	Digest string
	// Size is the number of bytes in the files.
	Size int64

	hold *flock.Flock
}

// Close lets the weights be pruned.
func (w *Weights) Close() error {
	if w == nil || w.hold == nil {
		return nil
	}
	return w.hold.Close()
}

// Getenv returns a variable from the Model's sourceSecret, or else from the environment.
func Getenv(name string) string {
	return cmp.Or(os.Getenv(launch.EnvSourcePrefix+name), os.Getenv(name))
}

// variables reads credentials and settings.
type variables func(name string) string

// first returns the first of the variables that is set, without the line end that Secrets often have.
func (v variables) first(names ...string) string {
	for _, name := range names {
		if value := strings.TrimSpace(v(name)); value != "" {
			return value
		}
	}
	return ""
}

func (v variables) on(names ...string) bool {
	return slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(v.first(names...)))
}

func (v variables) off(names ...string) bool {
	return slices.Contains([]string{"0", "false", "no", "off"}, strings.ToLower(v.first(names...)))
}

// Fetch returns the weights, from the cache if it can. Its error is one line that says what to do.
func Fetch(ctx context.Context, r Request) (*Weights, error) {
	src, err := source.Parse(r.Source)
	if err != nil {
		return nil, &refusal{ReasonInvalid, err.Error()}
	}
	r = r.withDefaults()
	var w *Weights
	if src.Local() {
		w, err = openLocal(src, r)
	} else {
		w, err = (&fetcher{Request: r, src: src, cache: Cache(r.CacheDir), env: r.Getenv}).fetch(ctx)
	}
	if diskFull(err) {
		err = refuse(ReasonDiskFull, "the disk of %s is full; %s", r.CacheDir, makeRoom)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", src, err)
	}
	return w, nil
}

func (r Request) withDefaults() Request {
	if len(r.Formats) == 0 {
		r.Formats = anyFormat
	}
	if r.Getenv == nil {
		r.Getenv = Getenv
	}
	if r.Progress == nil {
		r.Progress = func(int64, int64) {}
	}
	r.limits = cmp.Or(r.limits, defaultLimits)
	return r
}

// fetcher carries out one Request for a remote source.
type fetcher struct {
	Request
	src   source.Source
	cache Cache
	env   variables
}

func (f *fetcher) fetch(ctx context.Context) (*Weights, error) {
	ref, cached := f.openCached(ctx)
	if cached != nil && f.current(ref, time.Now()) {
		return cached, nil
	}
	if f.src.Scheme == source.HF && f.env.on("HF_HUB_OFFLINE") {
		return nil, refuse(ReasonNotFound, "it is not in the cache, and HF_HUB_OFFLINE forbids a download; unset that")
	}
	transport, err := newTransport(f.env, f.src.Scheme, f.limits)
	if err != nil {
		_ = cached.Close()
		return nil, err
	}
	defer transport.CloseIdleConnections()

	found, err := f.list(ctx, transport, cached != nil)
	if err != nil && cached != nil && ctx.Err() == nil {
		slog.Warn("using cached weights without checking for newer ones", "source", f.src.String(), "error", err)
		return cached, nil
	}
	defer func() { _ = cached.Close() }()
	if err != nil {
		return nil, err
	}
	return f.install(ctx, found)
}

// openCached returns the newest copy that meets the request, or nil.
func (f *fetcher) openCached(ctx context.Context) (ref, *Weights) {
	for _, r := range f.cache.refs(sourceKey(f.src)) {
		if format, _ := preferred(f.Formats, r.Offered); format != r.Format || r.Endpoint != f.endpoint() {
			continue
		}
		if f.Digest != "" && f.Digest != r.Digest {
			continue
		}
		hold, err := f.cache.hold(ctx, r.Entry)
		if err != nil {
			continue
		}
		if w, err := f.open(r, hold); err == nil {
			return r, w
		}
		_ = hold.Close()
	}
	return ref{}, nil
}

// current reports whether a cached copy may be used without asking the source.
func (f *fetcher) current(r ref, now time.Time) bool {
	switch {
	case f.Digest != "" || f.src.SHA256 != "":
		return true
	case f.src.Scheme == source.HF:
		return f.src.Revision == r.Digest || now.Sub(r.Checked) < f.limits.fresh || f.env.on("HF_HUB_OFFLINE")
	}
	return strings.HasSuffix(f.src.Repo, "@"+r.Digest)
}

// open hands over an entry that is held.
func (f *fetcher) open(r ref, hold *flock.Flock) (*Weights, error) {
	if err := f.cache.check(r.Entry); err != nil {
		return nil, err
	}
	w, err := locate(f.cache.files(r.Entry), wish{formats: f.Formats, named: r.Named})
	if err != nil {
		return nil, err
	}
	f.cache.touch(r.Entry)
	w.Digest, w.hold = r.Digest, hold
	return w, nil
}

// install makes sure that the cache has what a listing names, and records where.
func (f *fetcher) install(ctx context.Context, l *listing) (w *Weights, err error) {
	if f.Digest != "" && l.digest != "" && l.digest != f.Digest {
		return nil, changed()
	}
	r := ref{Source: f.src.String(), Endpoint: f.endpoint(), Named: l.named, Checked: time.Now()}
	if !l.whole {
		c, err := l.narrow(wish{formats: f.Formats, named: l.named, quant: f.src.Quant})
		if err != nil {
			return nil, err
		}
		r.Format, r.Offered = c.format, c.offered
	}
	if err := l.checkNames(); err != nil {
		return nil, err
	}
	r.Entry = l.key()
	hold, err := f.cache.hold(ctx, r.Entry)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = hold.Close()
		}
	}()
	m, err := f.fill(ctx, r.Entry, l)
	if err != nil {
		return nil, err
	}
	r.Digest = cmp.Or(l.digest, m.Digest)
	if err := f.cache.addRef(sourceKey(f.src), r); err != nil {
		return nil, err
	}
	if f.Digest != "" && r.Digest != f.Digest {
		return nil, changed()
	}
	return f.open(r, hold)
}

func changed() error {
	return refuse(ReasonChanged, "the files are no longer those that this revision first ran; put them back, or give the new ones a path of their own in spec.source")
}
