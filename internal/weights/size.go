package weights

import (
	"context"
	"time"

	"recua.dev/recua/internal/weights/source"
)

const sizePatience = 5 * time.Second

// RemoteSize asks a source, once and briefly, how many bytes Fetch would download. It is 0 if the source does not say,
// and then Fetch tells why.
func RemoteSize(ctx context.Context, r Request) (size int64) {
	src, err := source.Parse(r.Source)
	r = r.withDefaults()
	r.limits.recheck = sizePatience
	f := &fetcher{Request: r, src: src, env: r.Getenv}
	if err != nil || src.Local() || src.Scheme == source.HF && f.env.on("HF_HUB_OFFLINE") {
		return 0
	}
	transport, err := newTransport(f.env, src.Scheme, f.limits)
	if err != nil {
		return 0
	}
	defer transport.CloseIdleConnections()
	l, err := f.list(ctx, transport, true)
	if err == nil && !l.whole {
		_, err = l.narrow(wish{formats: f.Formats, named: l.named, quant: src.Quant})
	}
	if err != nil {
		return 0
	}
	for _, file := range l.files {
		size += max(file.size, 0)
	}
	return size
}
