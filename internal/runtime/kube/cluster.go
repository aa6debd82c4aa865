package kube

import (
	"context"
	"errors"
	"sync"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/controller"
	"recua.dev/recua/internal/engine"
	"recua.dev/recua/internal/expose"
	"recua.dev/recua/internal/kubeclient"
	"recua.dev/recua/internal/runtime"
)

// Cluster tends what a Model has on Kubernetes besides its Replicas.
type Cluster struct {
	*Backend
	Routes *expose.Routes
	Events record.EventRecorder

	// noted holds each cachedAt that is known to be in its Model's Secret.
	noted sync.Map
}

var _ controller.Cluster = (*Cluster)(nil)

// Sync implements controller.Cluster.
func (c *Cluster) Sync(ctx context.Context, model *v1alpha1.Model) (controller.Exposure, error) {
	condition, urls, err := c.Routes.Sync(ctx, model)
	return controller.Exposure{Condition: condition, URLs: urls}, errors.Join(err, c.syncShared(ctx, model))
}

func (c *Cluster) syncShared(ctx context.Context, model *v1alpha1.Model) error {
	var list v1alpha1.ReplicaList
	if err := c.listOf(ctx, model, &list); err != nil {
		return err
	}
	service, wanted := rayService(model, list.Items)
	err := errors.Join(kubeclient.Keep(ctx, c.client, c.live, service, wanted), c.growClaims(ctx, model, list.Items), c.noteCachingNodes(ctx, model))
	for _, role := range []v1alpha1.Role{v1alpha1.RoleServe, v1alpha1.RolePrefill, v1alpha1.RoleDecode} {
		budget, wanted := disruptionBudget(model, role, list.Items)
		err = errors.Join(err, kubeclient.Keep(ctx, c.client, c.live, budget, wanted))
	}
	return err
}

// disruptionBudget lets one pod of a role be evicted at a time. A lone replica gets none: it could only block a node's
// drain for ever. The floor is a count of pods, the one form that works for pods whose owner has no scale.
func disruptionBudget(model *v1alpha1.Model, role v1alpha1.Role, replicas []v1alpha1.Replica) (_ *policyv1.PodDisruptionBudget, wanted bool) {
	desired := model.Status.DesiredReplicas
	if role == v1alpha1.RolePrefill && model.Status.Prefill != nil {
		desired = model.Status.Prefill.DesiredReplicas
	}
	nodes := 0
	for i := range replicas {
		if spec := &replicas[i].Spec; spec.Role == role && (nodes == 0 || runtime.Nodes(spec) < nodes) {
			nodes = runtime.Nodes(spec)
		}
	}
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: modelMeta(model, model.Name+"-"+string(role)),
		Spec: policyv1.PodDisruptionBudgetSpec{
			MinAvailable: new(intstr.FromInt(int(desired)*nodes - 1)),
			Selector: &metav1.LabelSelector{
				MatchLabels:      roleLabels(model.Name, role),
				MatchExpressions: []metav1.LabelSelectorRequirement{{Key: v1alpha1.LabelWorkerGroup, Operator: metav1.LabelSelectorOpDoesNotExist}},
			},
			UnhealthyPodEvictionPolicy: new(policyv1.AlwaysAllow),
		},
	}, desired > 1 && nodes > 0
}

// rayService leads to the heads of the Replicas that ask for it. A client stays with one head.
func rayService(model *v1alpha1.Model, replicas []v1alpha1.Replica) (_ *corev1.Service, wanted bool) {
	service := &corev1.Service{ObjectMeta: modelMeta(model, RayServiceName(model.Name))}
	for i := range replicas {
		if spec := &replicas[i].Spec; wantsRayService(spec) {
			ports, heads := engine.PodPorts(*spec), modelLabels(model.Name)
			heads[v1alpha1.LabelMember] = runtime.LeaderName
			service.Spec = corev1.ServiceSpec{
				Selector: heads, SessionAffinity: corev1.ServiceAffinityClientIP,
				Ports: []corev1.ServicePort{
					{Name: "dashboard", Port: int32(ports.RayDashboard), TargetPort: intstr.FromInt(ports.RayDashboard)},
					{Name: "client", Port: int32(ports.RayClient), TargetPort: intstr.FromInt(ports.RayClient)},
				},
			}
			return service, true
		}
	}
	return service, false
}

// Record implements controller.Cluster.
func (c *Cluster) Record(model *v1alpha1.Model, event v1alpha1.Event) {
	c.Events.Event(model, event.Type, event.Reason, event.Message)
}

// Watches implements controller.Cluster.
func (c *Cluster) Watches() []source.Source {
	// Pods that belong to no Replica wipe a node's cache.
	wiping := func(pod client.Object) string {
		if pod.GetAnnotations()[annotationReplica] != "" {
			return ""
		}
		return pod.GetLabels()[v1alpha1.LabelModel]
	}
	sources := []source.Source{c.Routes, c.watch(&corev1.Pod{}, wiping)}
	for _, kind := range []client.Object{&corev1.PersistentVolumeClaim{}, &corev1.Service{}, &policyv1.PodDisruptionBudget{}} {
		sources = append(sources, c.watch(kind, func(o client.Object) string { return o.GetLabels()[v1alpha1.LabelModel] }))
	}
	return sources
}

// CleanUp removes what a deleted Model does not own, as far as its termination policy says.
func (c *Cluster) CleanUp(ctx context.Context, removal controller.Removal) error {
	model := removal.Model
	if removal.Policy == v1alpha1.TerminationWipeOut {
		if err := c.wipeNodes(ctx, model, wipe{removal.Sources, removal.InUse}); err != nil {
			return err
		}
	}
	c.forgetNodes(model)
	if removal.Policy != v1alpha1.TerminationHalt {
		// The cache could miss a claim that was made a moment ago.
		var claims corev1.PersistentVolumeClaimList
		if err := c.live.List(ctx, &claims, client.InNamespace(model.Namespace), client.MatchingLabels(modelLabels(model.Name))); err != nil {
			return err
		}
		for i := range claims.Items {
			if err := client.IgnoreNotFound(c.client.Delete(ctx, &claims.Items[i])); err != nil {
				return err
			}
		}
	}
	return c.Routes.Remove(ctx, model)
}
