package kube

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/internal/runtime"
)

// setUpTime is how long a node may take to set a pod up before its Events are read. They are not cached.
const setUpTime = 5 * time.Second

// explainSetUp gives the first member that its node is slow to set up the obstacle that the pod's Events name. A pod's
// own status says nothing of a volume that does not attach or mount, nor of its network.
func (b *Backend) explainSetUp(ctx context.Context, pods []corev1.Pod, members []runtime.Member) {
	slow := -1
	for i, m := range members {
		unexplained := m.Ended == nil && m.Obstacle == nil && m.Deadline.IsZero() && !m.Placed.IsZero() && time.Since(m.Placed) >= setUpTime
		if unexplained && pods[i].Status.PodIP == "" && (slow < 0 || m.Pod < members[slow].Pod) {
			slow = i
		}
	}
	if slow < 0 {
		return
	}
	pod := &pods[slow]
	var events corev1.EventList
	if err := b.live.List(ctx, &events, client.InNamespace(pod.Namespace), client.MatchingFields{"involvedObject.uid": string(pod.UID)}); err != nil {
		slog.Warn("reading a pod's Events", "namespace", pod.Namespace, "pod", pod.Name, "error", err)
	}
	members[slow].Obstacle = setUpObstacle(pod, events.Items)
}

// setUpObstacle returns the latest of a pod's warnings that no later step has overcome, or nil.
func setUpObstacle(pod *corev1.Pod, events []corev1.Event) *runtime.Obstacle {
	happened := func(reasons ...string) bool {
		return slices.ContainsFunc(events, func(e corev1.Event) bool { return slices.Contains(reasons, e.Reason) })
	}
	// The kubelet turns to the image once the volumes and the network are there.
	if happened("Pulling", "Pulled") {
		return nil
	}
	var obstacle *runtime.Obstacle
	for _, e := range slices.SortedStableFunc(slices.Values(events), func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) }) {
		because := func(reason, what, fix string) *runtime.Obstacle {
			return &runtime.Obstacle{Reason: reason, Message: fmt.Sprintf("pod %s %s on %s: %s; %s", pod.Name, what, pod.Spec.NodeName, e.Message, fix)}
		}
		switch e.Reason {
		case "FailedAttachVolume":
			obstacle = because(reasonVolume, "cannot attach a volume", "check the storage driver, and that no other node holds the volume")
		case "FailedMount", "FailedMapVolume":
			obstacle = because(reasonVolume, "cannot mount a volume", "create what is missing, or mend the volume or the pod template")
		case "FailedCreatePodSandBox":
			obstacle = because(reasonSandbox, "cannot be set up", "check the node's network plugin and container runtime")
		case "SuccessfulAttachVolume":
			obstacle = nil
		}
	}
	return obstacle
}
