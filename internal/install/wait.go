package install

import (
	"context"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/runtime/kube"
)

// ours selects the chart's workloads and their pods.
var ours = []client.ListOption{client.InNamespace(v1alpha1.SystemNamespace), client.MatchingLabels{"app.kubernetes.io/name": "recua"}}

func (c Cluster) awaitWorkloads(ctx context.Context) error {
	return c.await(ctx, func() (string, error) {
		var deployments appsv1.DeploymentList
		var sets appsv1.StatefulSetList
		var pods corev1.PodList
		if err := errors.Join(c.Client.List(ctx, &deployments, ours...), c.Client.List(ctx, &sets, ours...), c.Client.List(ctx, &pods, ours...)); err != nil {
			return "", err
		}
		for _, deployment := range deployments.Items {
			status, want := deployment.Status, ptr.Deref(deployment.Spec.Replicas, 1)
			for _, condition := range status.Conditions {
				if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
					return deployment.Name + ": " + condition.Message, nil
				}
			}
			if status.ObservedGeneration < deployment.Generation || status.UpdatedReplicas < want || status.Replicas > want || status.AvailableReplicas < want {
				return explain(deployment.Name, &deployment.Spec.Template, pods.Items)
			}
		}
		for _, set := range sets.Items {
			if set.Status.ReadyReplicas == 0 {
				return explain(set.Name, &set.Spec.Template, pods.Items)
			}
		}
		return "", nil
	})
}

// explain says what a workload waits for, and fails where waiting will not help.
func explain(name string, template *corev1.PodTemplateSpec, pods []corev1.Pod) (string, error) {
	want := template.Spec.Containers[0]
	for i := range pods {
		// A pod with the image of an earlier, failed install is on its way out.
		pod := &pods[i]
		if have := pod.Spec.Containers[0]; have.Name != want.Name || have.Image != want.Image || pod.DeletionTimestamp != nil {
			continue
		}
		if obstacle := kube.ObstacleOf(pod); obstacle != nil && obstacle.Reason == kube.ReasonImagePull {
			return "", fmt.Errorf("%s: %w, or load the image as docs/kubernetes.md shows, and run recua install again", name, obstacle)
		} else if obstacle != nil {
			return name + ": " + obstacle.Message, nil
		}
	}
	return name, nil
}
