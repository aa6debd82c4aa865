package controller

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"recua.dev/recua/api/v1alpha1"
)

const collectTimeout = 5 * time.Second

// The label is not "namespace", which Prometheus gives to the namespace of the pod that it scrapes.
var (
	modelsDesc = prometheus.NewDesc("recua_model_phase", "1 for the phase that a Model is in.",
		[]string{"model_namespace", "model", "phase"}, nil)
	desiredDesc = prometheus.NewDesc("recua_replicas_desired", "Replicas that the spec or the autoscaler wants.",
		[]string{"model_namespace", "model", "role"}, nil)
	replicasDesc = prometheus.NewDesc("recua_replicas", "Replicas that exist, by phase.",
		[]string{"model_namespace", "model", "role", "phase"}, nil)
	operationsDesc = prometheus.NewDesc("recua_operations", "Operations that exist, by type and phase.",
		[]string{"model_namespace", "model", "type", "phase"}, nil)
)

// collector counts objects in the cache at each scrape, so that no series outlives its Model.
type collector struct{ cache client.Reader }

// Start exports the counts while this controller leads, so that a standby does not double them.
func (c *collector) Start(ctx context.Context) error {
	if err := metrics.Registry.Register(c); errors.As(err, &prometheus.AlreadyRegisteredError{}) {
		return nil
	} else if err != nil {
		return err
	}
	<-ctx.Done()
	metrics.Registry.Unregister(c)
	return nil
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{modelsDesc, desiredDesc, replicasDesc, operationsDesc} {
		out <- desc
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), collectTimeout)
	defer cancel()
	var (
		models     v1alpha1.ModelList
		replicas   v1alpha1.ReplicaList
		operations v1alpha1.OperationList
	)
	for _, list := range []client.ObjectList{&models, &replicas, &operations} {
		if err := c.cache.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
			out <- prometheus.NewInvalidMetric(modelsDesc, err)
			return
		}
	}
	for i := range models.Items {
		collectModel(out, &models.Items[i])
	}
	collectCounts(out, replicasDesc, replicas.Items, func(r *v1alpha1.Replica) [4]string {
		return [4]string{r.Namespace, r.Spec.Model, string(r.Spec.Role), string(cmp.Or(r.Status.Phase, v1alpha1.ReplicaPending))}
	})
	collectCounts(out, operationsDesc, operations.Items, func(op *v1alpha1.Operation) [4]string {
		return [4]string{op.Namespace, op.Spec.Model, string(op.Spec.Type), string(cmp.Or(op.Status.Phase, v1alpha1.OperationPending))}
	})
}

func collectModel(out chan<- prometheus.Metric, m *v1alpha1.Model) {
	gauge := func(desc *prometheus.Desc, value int32, label string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), m.Namespace, m.Name, label)
	}
	gauge(modelsDesc, 1, string(cmp.Or(m.Status.Phase, v1alpha1.ModelPending)))
	if m.Status.Prefill == nil {
		gauge(desiredDesc, m.Status.DesiredReplicas, string(v1alpha1.RoleServe))
		return
	}
	gauge(desiredDesc, m.Status.DesiredReplicas, string(v1alpha1.RoleDecode))
	gauge(desiredDesc, m.Status.Prefill.DesiredReplicas, string(v1alpha1.RolePrefill))
}

func collectCounts[T any](out chan<- prometheus.Metric, desc *prometheus.Desc, items []T, labels func(*T) [4]string) {
	counts := map[[4]string]float64{}
	for i := range items {
		counts[labels(&items[i])]++
	}
	for values, n := range counts {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, n, values[:]...)
	}
}
