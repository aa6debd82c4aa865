package telemetry

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"recua.dev/recua/api/v1alpha1"
)

var (
	phaseMetric      = modelMetric("model_phase", "1 for the phase that the Model is in.", "phase")
	replicasMetric   = modelMetric("replicas", "Replicas that are desired, ready, or ready and of the wanted revision.", "role", "state")
	restartsMetric   = modelMetric("replica_restarts", "Restarts of the replicas that exist now.")
	operationsMetric = modelMetric("operations", "Operations that are on record.", "type", "phase")
)

// RegisterState adds gauges of Models, Replicas and Operations to the metrics of this process. The reader should be a
// cache. Only the controller calls it, once, so that a sum over pods does not count a Model once for each gateway.
func RegisterState(reader client.Reader) {
	metrics.Registry.MustRegister(collector(func(out chan<- prometheus.Metric) { collectState(reader, out) }))
}

func collectState(reader client.Reader, out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	var (
		models     v1alpha1.ModelList
		replicas   v1alpha1.ReplicaList
		operations v1alpha1.OperationList
	)
	for _, list := range []client.ObjectList{&models, &replicas, &operations} {
		if reader.List(ctx, list, client.UnsafeDisableDeepCopy) != nil {
			return // The cache has not started, and absent gauges say so better than zeros would.
		}
	}
	restarts := map[modelKey]int{}
	for i := range replicas.Items {
		replica := &replicas.Items[i]
		restarts[modelKey{replica.Namespace, replica.Spec.Model}] += int(replica.Status.Restarts)
	}
	for i := range models.Items {
		e := emitter{out, modelKey{models.Items[i].Namespace, models.Items[i].Name}}
		e.status(&models.Items[i].Status)
		e.gauge(restartsMetric, restarts[e.modelKey])
	}
	collectOperations(operations.Items, out)
}

func (e emitter) status(status *v1alpha1.ModelStatus) {
	if status.Phase != "" {
		e.gauge(phaseMetric, 1, string(status.Phase))
	}
	if status.Prefill == nil {
		e.replicas(v1alpha1.RoleServe, status.ReplicaCounts)
		return
	}
	e.replicas(v1alpha1.RoleDecode, status.ReplicaCounts)
	e.replicas(v1alpha1.RolePrefill, *status.Prefill)
}

func (e emitter) replicas(role v1alpha1.Role, counts v1alpha1.ReplicaCounts) {
	e.gauge(replicasMetric, int(counts.DesiredReplicas), string(role), "desired")
	e.gauge(replicasMetric, int(counts.ReadyReplicas), string(role), "ready")
	e.gauge(replicasMetric, int(counts.UpdatedReplicas), string(role), "updated")
}

func collectOperations(operations []v1alpha1.Operation, out chan<- prometheus.Metric) {
	type group struct {
		modelKey
		kind, phase string
	}
	counts := map[group]int{}
	for i := range operations {
		op := &operations[i]
		counts[group{modelKey{op.Namespace, op.Spec.Model}, string(op.Spec.Type), string(op.Status.Phase)}]++
	}
	for g, count := range counts {
		emitter{out, g.modelKey}.gauge(operationsMetric, count, g.kind, g.phase)
	}
}
