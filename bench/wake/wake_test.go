// Package wake measures how soon recua up answers demand.
package wake

import (
	"context"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"sync"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// BenchmarkWake compares a request to a sleeping Model with starting the same llama-server by hand, up to one token.
func BenchmarkWake(b *testing.B) {
	llama, weights := testkit.Tool(b, "llamacpp", "llama-server"), testkit.TinyGGUF(b)
	r := rig.Host(b)
	r.Serve(b, "m", fmt.Sprintf(`{source: "file://%s", engine: {args: [--threads, "1"]}, autoscaling: {min: 0, idleAfter: 200ms}}`, weights))
	var byHand, woken []float64
	for b.Loop() {
		r.AwaitReplicas(b, "m", 0, nil)
		byHand = append(byHand, startByHand(b, llama, weights).Seconds())
		began := time.Now()
		if !answers(b, r) {
			b.Fatal("the held request failed")
		}
		woken = append(woken, time.Since(began).Seconds())
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(byHand), "s-by-hand")
	b.ReportMetric(median(woken), "s-woken")
	if added := median(woken) - median(byHand); added > 0.3 {
		b.Errorf("waking adds %.2f s, over the target of 0.3", added)
	}
}

func answers(b *testing.B, r *rig.Rig) bool {
	reply, err := r.Do(b.Context(), http.MethodPost, "/v1/chat/completions", rig.ChatBody("m", 1, false))
	return err == nil && reply.Status == http.StatusOK
}

func startByHand(b *testing.B, llama, weights string) time.Duration {
	port := testkit.FreePort(b)
	engine := exec.Command(llama, "-m", weights, "--threads", "1", "--port", port)
	began := time.Now()
	rig.Check(b, engine.Start())
	defer func() { _, _ = engine.Process.Kill(), engine.Wait() }()
	for direct := (&rig.Rig{URL: "http://127.0.0.1:" + port}); !answers(b, direct); time.Sleep(2 * time.Millisecond) {
		if time.Since(began) > testkit.Patience {
			b.Fatal("llama-server never answered")
		}
	}
	return time.Since(began)
}

// BenchmarkBurst times 64 requests to a simulated Model of one replica, until the fourth Replica has been created. The
// engine has room for all of them, so none is queued and only the periodic report tells of them.
func BenchmarkBurst(b *testing.B) {
	r := rig.Host(b)
	r.Serve(b, "m", "{engine: {type: sim, args: [--sim-step, 50ms]}, autoscaling: {max: 4, targetConcurrency: 16, scaleDownAfter: 500ms}}")
	var seconds []float64
	for b.Loop() {
		r.AwaitReplicas(b, "m", 1, rig.Ready)
		// Bursts fall at every point between two reports.
		time.Sleep(time.Second + time.Duration(len(seconds))*53*time.Millisecond)
		seconds = append(seconds, timeBurst(b, r).Seconds())
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(seconds), "s-median")
	b.ReportMetric(slices.Max(seconds), "s-max")
	if slices.Max(seconds) > 2 {
		b.Errorf("a scale-up took %.2f s, over the target of 2", slices.Max(seconds))
	}
}

func timeBurst(b *testing.B, r *rig.Rig) time.Duration {
	var streams sync.WaitGroup
	defer streams.Wait()
	ctx, cancel := context.WithTimeout(b.Context(), time.Minute)
	defer cancel()
	changes, err := r.Client.Watch(ctx, &v1alpha1.ReplicaList{}, client.InNamespace(r.Namespace))
	rig.Check(b, err)
	defer changes.Stop()
	began := time.Now()
	for range 64 {
		streams.Go(func() { _, _ = r.Stream(ctx, "m", 1000) })
	}
	seen := map[string]bool{}
	for change := range changes.ResultChan() {
		if replica, ok := change.Object.(*v1alpha1.Replica); ok {
			if seen[replica.Name] = true; len(seen) == 4 {
				return time.Since(began)
			}
		}
	}
	b.Fatalf("only %d replicas were made", len(seen))
	return 0
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
