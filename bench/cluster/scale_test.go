package cluster

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/test/rig"
)

const (
	restTime     = 15 * time.Second
	maxMegabytes = 300
)

// BenchmarkIdleModels measures the controller and each gateway at rest, with 100 and then 1,000 Models that sleep.
func BenchmarkIdleModels(b *testing.B) {
	rig.OwnKubernetes(b)
	r := rig.Cluster(b)
	for b.Loop() {
		have := 0
		for _, want := range []int{100, 1000} {
			began := time.Now()
			addIdleModels(b, r, have, want)
			b.Logf("%d Models: the last %d were Idle after %.1f s", want, want-have, time.Since(began).Seconds())
			have = want
			// Their Events are sent in the background.
			testkit.Eventually(b, func() error {
				before := apiWrites(b)
				if time.Sleep(2 * time.Second); apiWrites(b) != before {
					return errors.New("the writes go on")
				}
				return nil
			})
			measureRest(b, r)
		}
	}
	b.ReportMetric(0, "ns/op")
}

func addIdleModels(b *testing.B, r *rig.Rig, have, want int) {
	spec := v1alpha1.ModelSpec{Replicas: new(int32(0))}
	spec.Engine.Type, spec.Autoscaling = v1alpha1.EngineSim, &v1alpha1.Autoscaling{Min: new(int32(0))}
	var creating errgroup.Group
	creating.SetLimit(4)
	for i := have; i < want; i++ {
		model := &v1alpha1.Model{ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: fmt.Sprint("m", i)}, Spec: *spec.DeepCopy()}
		creating.Go(func() error { return r.Client.Create(b.Context(), model) })
	}
	rig.Check(b, creating.Wait())
	testkit.Eventually(b, func() error {
		var models v1alpha1.ModelList
		rig.Check(b, r.Client.List(b.Context(), &models, client.InNamespace(r.Namespace)))
		for _, model := range models.Items {
			if model.Status.Phase != v1alpha1.ModelIdle {
				return fmt.Errorf("%s is %s", model.Name, model.Status.Phase)
			}
		}
		return nil
	})
}

func measureRest(b *testing.B, r *rig.Rig) {
	var pods corev1.PodList
	rig.Check(b, r.Client.List(b.Context(), &pods, client.InNamespace(v1alpha1.SystemNamespace)))
	figure := func(pod corev1.Pod, name string) float64 {
		reply, err := r.At("http://"+pod.Status.PodIP+":9090").Do(b.Context(), http.MethodGet, "/metrics", "")
		rig.Check(b, err)
		return sum(b, reply.Body, name, func(string) bool { return true })
	}
	writes, cpu := apiWrites(b), map[string]float64{}
	for _, pod := range pods.Items {
		cpu[pod.Name] = figure(pod, "process_cpu_seconds_total")
	}
	time.Sleep(restTime)
	for _, pod := range pods.Items {
		used, megabytes := figure(pod, "process_cpu_seconds_total")-cpu[pod.Name], figure(pod, "process_resident_memory_bytes")/1e6
		b.Logf("  %s: %.0f MB, %.1f%% of a core", pod.Spec.Containers[0].Name, megabytes, 100*used/restTime.Seconds())
		if megabytes > maxMegabytes {
			b.Errorf("that is above %d MB", maxMegabytes)
		}
	}
	if writes = apiWrites(b) - writes; writes > 0 {
		b.Errorf("%v writes at rest", writes)
	}
}

// apiWrites is the API server's own count of writes, but for heartbeats.
func apiWrites(b *testing.B) float64 {
	text, err := kubernetes.NewForConfigOrDie(rig.Kubernetes(b).Config).RESTClient().Get().AbsPath("/metrics").DoRaw(b.Context())
	rig.Check(b, err)
	return sum(b, string(text), "apiserver_request_total", func(series string) bool {
		for _, other := range []string{`verb="GET"`, `verb="LIST"`, `verb="WATCH"`, `resource="leases"`, `resource="nodes"`} {
			if strings.Contains(series, other) {
				return false
			}
		}
		return true
	})
}

// sum adds up the chosen series of a metric in Prometheus's text format.
func sum(b *testing.B, text, metric string, chosen func(series string) bool) (total float64) {
	for line := range strings.Lines(text) {
		if series, value, _ := strings.Cut(strings.TrimSpace(line), " "); strings.HasPrefix(series, metric) && chosen(series) {
			number, err := strconv.ParseFloat(value, 64)
			rig.Check(b, err)
			total += number
		}
	}
	if total == 0 {
		b.Fatalf("no figure for %s", metric)
	}
	return total
}
