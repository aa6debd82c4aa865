package machine

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"recua.dev/recua/test/rig"
)

var soakTime = flag.Duration("soak", 20*time.Minute, "how long BenchmarkSoak runs")

// BenchmarkSoak streams with a key and a quota, from prompts that keep changing, while a second Model is created,
// restarted and deleted over and over. It compares the second quarter of the run with the last.
func BenchmarkSoak(b *testing.B) {
	r := rig.Host(b, "--auth", "required", "--access-log=false")
	r.Apply(b, `{apiVersion: recua.dev/v1alpha1, kind: AccessPolicy, metadata: {name: all},
  spec: {subjects: {users: [soak]}, models: ["*"], limits: [{tokens: 1000000000, window: 1m}]}}`)
	caller := r.WithKey(strings.TrimSpace(r.Recua(b, "keys", "create", "soak", "--user", "soak")))
	r.Serve(b, "steady", "{engine: {type: sim}, replicas: 2}")

	end := time.Now().Add(*soakTime)
	var requests atomic.Int64
	var wg sync.WaitGroup
	defer wg.Wait()
	for range 4 {
		wg.Go(func() {
			for time.Now().Before(end) && !b.Failed() {
				prompt := strings.Repeat(fmt.Sprintf("request %d ", requests.Add(1)), 300)
				body := fmt.Sprintf(`{"model":"steady","stream":true,"max_tokens":8,"messages":[{"role":"user","content":%q}]}`, prompt)
				if reply, err := caller.Do(b.Context(), http.MethodPost, "/v1/chat/completions", body); err != nil || reply.Status != http.StatusOK {
					b.Errorf("a request failed: %v %d %s", err, reply.Status, reply.Body)
				}
			}
		})
	}
	var memory, store []float64
	for i := 0; time.Now().Before(end) && !b.Failed(); i++ {
		name := fmt.Sprint("passing", i)
		r.Serve(b, name, "{engine: {type: sim}}")
		caller.Chat(b, name)
		r.Recua(b, "restart", name)
		r.Recua(b, "delete", name, "--yes")
		megabytes, _ := rest(b, r, 3*time.Second)
		database, err := os.Stat(filepath.Join(r.Up.Home.Store(), "etcd", "member", "snap", "db"))
		rig.Check(b, err)
		memory, store = append(memory, megabytes), append(store, float64(database.Size())/1e6)
	}
	quarter := len(memory) / 4
	early, late := median(memory[quarter:2*quarter]), median(memory[3*quarter:])
	b.Logf("%d requests and %d Models; memory %.0f MB, then %.0f MB; the store %.1f MB, then %.1f MB",
		requests.Load(), len(memory), early, late, store[2*quarter], store[len(store)-1])
	b.ReportMetric(0, "ns/op")
	atMost(b, late/early, 1.1, "x-memory")
}
