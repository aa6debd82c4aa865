package routing

import (
	"encoding/binary"
	"fmt"
	"strconv"
	"testing"
	"time"

	"recua.dev/recua/api/v1alpha1"
)

// BenchmarkRequest is all that routing does for a request: hash, pick, first token and release. Each prompt is a system
// text that all endpoints hold and then, for three quarters of its length, new text. Each endpoint runs 8 requests.
func BenchmarkRequest(b *testing.B) {
	for _, c := range []struct{ endpoints, size int }{{8, 1 << 10}, {8, 8 << 10}, {8, 400 << 10}, {50, 8 << 10}, {500, 8 << 10}} {
		b.Run(fmt.Sprintf("endpoints=%d/prompt=%dKB", c.endpoints, c.size>>10), func(b *testing.B) {
			f, body := newFixture(b, v1alpha1.Routing{}), text(1, c.size)
			for i := range c.endpoints {
				f.Set(Endpoint{Name: strconv.Itoa(i), CacheTokens: 300_000})
			}
			var p Prompt
			leases, n := make([]Lease, 8*c.endpoints), 0
			request := func() {
				n++
				f.now += time.Second / time.Duration(c.endpoints)
				lease := &leases[n%len(leases)]
				lease.Release(Result{Input: c.size / 4, Cached: c.size / 16, Output: 200})
				binary.LittleEndian.PutUint64(body[c.size/4:], uint64(n))
				p.Reset("", "")
				p.Add(body)
				if waits, err := f.Submit(&Request{Prompt: &p, Streamed: true}, lease, nil); waits || err != nil {
					b.Fatal("the request was not granted")
				}
				lease.FirstToken()
			}
			// Measured with the indexes full, so that every new block evicts one.
			for range c.endpoints*min(2*1_200_000/c.size, 1_000_000/c.endpoints/20) + len(leases) {
				request()
			}
			b.ReportAllocs()
			for b.Loop() {
				request()
			}
		})
	}
}
