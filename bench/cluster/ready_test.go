// Package cluster measures Recua on the test cluster.
package cluster

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/test/cluster"
	"recua.dev/recua/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// BenchmarkApplyToReady times a new Model, from the start of recua apply until its condition Ready is true.
func BenchmarkApplyToReady(b *testing.B) {
	rig.OwnKubernetes(b)
	for _, c := range []struct{ name, image string }{{"own-image", ""}, {"other-image", cluster.BusyboxImage}} {
		b.Run(c.name, func(b *testing.B) {
			r := rig.Cluster(b)
			var seconds []float64
			for b.Loop() {
				name := fmt.Sprint("m", len(seconds))
				seconds = append(seconds, timeToReady(b, r, name, fmt.Sprintf("{engine: {type: sim, image: %q}}", c.image)).Seconds())
				r.Chat(b, name)
				r.Recua(b, "delete", name, "--yes")
			}
			slices.Sort(seconds)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(seconds[len(seconds)/2], "median-s")
			b.ReportMetric(seconds[len(seconds)-1], "max-s")
		})
	}
}

func timeToReady(b *testing.B, r *rig.Rig, name, spec string) time.Duration {
	// A watch from no version at all can fail while the API server's cache catches up.
	fromCache := &client.ListOptions{Namespace: r.Namespace, Raw: &metav1.ListOptions{ResourceVersion: "0"}}
	changes, err := r.Client.Watch(b.Context(), &v1alpha1.ModelList{}, fromCache, client.MatchingFields{"metadata.name": name})
	rig.Check(b, err)
	defer changes.Stop()
	defer time.AfterFunc(time.Minute, changes.Stop).Stop()
	start := time.Now()
	r.Apply(b, rig.Manifest(name, spec))
	for change := range changes.ResultChan() {
		if change.Type == watch.Error {
			b.Fatal(change.Object)
		}
		if model, ok := change.Object.(*v1alpha1.Model); ok && meta.IsStatusConditionTrue(model.Status.Conditions, v1alpha1.ConditionReady) {
			return time.Since(start)
		}
	}
	b.Fatalf("%s did not get ready", name)
	return 0
}
