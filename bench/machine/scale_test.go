package machine

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/test/rig"
)

// cost is what a number of Models, or of endpoints, costs.
type cost struct{ seconds, megabytes, idlePercent, writes float64 }

// backends returns the addresses of servers that answer everything at once.
func backends(b *testing.B, n int) (urls []string) {
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"choices":[{"message":{"content":"ok"}}],"usage":{"prompt_tokens":1,"completion_tokens":1}}`)
	})
	for range n {
		server := httptest.NewUnstartedServer(handler)
		server.Start()
		b.Cleanup(server.Close)
		urls = append(urls, "http://"+server.Listener.Addr().(*net.TCPAddr).String())
	}
	return urls
}

// storeRevision grows by one with every write to the API server.
func storeRevision(b *testing.B, r *rig.Rig) float64 {
	var presets v1alpha1.PresetList
	rig.Check(b, r.Client.List(b.Context(), &presets))
	revision, err := strconv.ParseFloat(presets.ResourceVersion, 64)
	rig.Check(b, err)
	return revision
}

func external(urls []string) v1alpha1.ModelSpec {
	return v1alpha1.ModelSpec{Settings: v1alpha1.Settings{External: &v1alpha1.External{URLs: urls}}}
}

// asleep is a Model that stays at no replicas.
func asleep() v1alpha1.ModelSpec {
	spec := v1alpha1.ModelSpec{Replicas: ptr.To[int32](0)}
	spec.Engine.Type, spec.Autoscaling = v1alpha1.EngineSim, &v1alpha1.Autoscaling{Min: ptr.To[int32](0)}
	return spec
}

// converge creates the Models in a new recua up, and waits until each is Running or Idle.
func converge(b *testing.B, models int, spec v1alpha1.ModelSpec) (r *rig.Rig, c cost) {
	r = rig.Host(b, "--access-log=false")
	changes, err := r.Client.Watch(b.Context(), &v1alpha1.ModelList{}, client.InNamespace(r.Namespace))
	rig.Check(b, err)
	defer changes.Stop()
	began, first := time.Now(), storeRevision(b, r)
	var creating errgroup.Group
	for worker := range 4 {
		creating.Go(func() error {
			for i := worker; i < models; i += 4 {
				model := &v1alpha1.Model{ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: fmt.Sprint("m", i)}, Spec: *spec.DeepCopy()}
				if err := r.Client.Create(b.Context(), model); err != nil {
					changes.Stop()
					return err
				}
			}
			return nil
		})
	}
	for settled := map[string]bool{}; len(settled) < models; {
		model, ok := (<-changes.ResultChan()).Object.(*v1alpha1.Model)
		if !ok {
			b.Fatal("the watch ended: ", creating.Wait())
		}
		if model.Status.Phase == v1alpha1.ModelRunning || model.Status.Phase == v1alpha1.ModelIdle {
			settled[model.Name] = true
		} else if len(model.Status.Events) > 0 && model.Status.Replicas > 0 {
			b.Fatalf("%s started a replica", model.Name)
		}
	}
	c.seconds = time.Since(began).Seconds()
	rig.Check(b, creating.Wait())
	time.Sleep(3 * time.Second)
	settled := storeRevision(b, r)
	c.megabytes, c.idlePercent = rest(b, r, 15*time.Second)
	c.writes = settled - first
	// The store's own compaction, once a minute, is one write.
	if atRest := storeRevision(b, r) - settled; atRest > 1 {
		b.Errorf("%v writes at rest", atRest)
	}
	return r, c
}

// BenchmarkScale compares a size with ten times that size. All figures are of the whole of recua up: the store, the API
// server, the controller and the gateway.
func BenchmarkScale(b *testing.B) {
	for _, c := range []struct {
		name  string
		small int
		run   func(b *testing.B, n int) (*rig.Rig, cost)
	}{
		{"idle-models", 100, func(b *testing.B, n int) (*rig.Rig, cost) { return converge(b, n, asleep()) }},
		{"external-models", 100, func(b *testing.B, n int) (*rig.Rig, cost) { return converge(b, n, external(backends(b, 1))) }},
		{"endpoints", 50, func(b *testing.B, n int) (*rig.Rig, cost) {
			r, c := converge(b, 1, external(backends(b, n)))
			r.Chat(b, "m0")
			return r, c
		}},
	} {
		b.Run(c.name, func(b *testing.B) {
			var costs []cost
			for _, n := range []int{c.small, 10 * c.small} {
				r, measured := c.run(b, n)
				r.Up.Stop()
				costs = append(costs, measured)
				b.Logf("%4d: converged in %.2f s with %.0f writes; at rest %.0f MB and %.1f%% of a core", n, measured.seconds, measured.writes, measured.megabytes, measured.idlePercent)
			}
			small, large := costs[0], costs[1]
			b.ReportMetric(0, "ns/op")
			atMost(b, large.seconds/small.seconds, 12, "x-time")
			atMost(b, large.megabytes/small.megabytes, 12, "x-memory")
			atMost(b, large.idlePercent/small.idlePercent, 12, "x-idle-cpu")
			atMost(b, large.writes/small.writes, 12, "x-writes")
			atMost(b, large.megabytes, 300, "MB")
		})
	}
}
