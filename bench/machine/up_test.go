package machine

import (
	"fmt"
	"net/http"
	"os/exec"
	"testing"
	"time"

	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/test/rig"
)

// poll is finer than testkit.Eventually, whose back-off would blur the times.
func poll(b *testing.B, done func() bool) {
	for deadline := time.Now().Add(testkit.Patience); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Fatal("timed out")
		}
	}
}

// BenchmarkUp starts recua up in a new home each time, and lets the last one idle.
func BenchmarkUp(b *testing.B) {
	var starts []float64
	var r *rig.Rig
	for b.Loop() {
		if r != nil {
			r.Up.Stop()
		}
		r = rig.NewHost(b, nil)
		began, ready := time.Now(), make(chan float64, 1)
		go func(r *rig.Rig) {
			for _, err := r.Up.Home.Running(); err != nil && time.Since(began) < testkit.Patience; _, err = r.Up.Home.Running() {
				time.Sleep(5 * time.Millisecond)
			}
			ready <- time.Since(began).Seconds()
		}(r)
		r.Up.Start(b)
		starts = append(starts, <-ready)
	}
	time.Sleep(2 * time.Second)
	megabytes, percent := rest(b, r, 20*time.Second)
	b.ReportMetric(0, "ns/op")
	atMost(b, median(starts), 1.5, "s-to-ready")
	atMost(b, megabytes, 200, "idle-MB")
	atMost(b, percent, 2, "idle-%core")
}

// BenchmarkFirstToken compares recua apply with starting the same llama-server by hand, up to an answer of one token.
func BenchmarkFirstToken(b *testing.B) {
	llama, weights := testkit.Tool(b, "llamacpp", "llama-server"), testkit.TinyGGUF(b)
	r := rig.Host(b)
	answers := func(r *rig.Rig, model string) func() bool {
		return func() bool {
			reply, err := r.Do(b.Context(), http.MethodPost, "/v1/chat/completions", rig.ChatBody(model, 1, false))
			return err == nil && reply.Status == http.StatusOK
		}
	}
	var byHand, applied []float64
	for i := 0; b.Loop(); i++ {
		port := testkit.FreePort(b)
		engine := exec.Command(llama, "-m", weights, "--threads", "1", "--port", port)
		began := time.Now()
		rig.Check(b, engine.Start())
		poll(b, answers(&rig.Rig{URL: "http://127.0.0.1:" + port}, "any"))
		byHand = append(byHand, time.Since(began).Seconds())
		_, _ = engine.Process.Kill(), engine.Wait()

		name := fmt.Sprint("m", i)
		began = time.Now()
		r.Apply(b, rig.Manifest(name, fmt.Sprintf(`{source: "file://%s", engine: {args: [--threads, "1"]}}`, weights)))
		poll(b, answers(r, name))
		applied = append(applied, time.Since(began).Seconds())
		r.Recua(b, "delete", name, "--yes")
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(byHand), "s-by-hand")
	b.ReportMetric(median(applied), "s-applied")
	atMost(b, median(applied)-median(byHand), 0.5, "s-added")
}
