package kube

import (
	"cmp"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/runtime"
)

// The causes that status shows, besides those that the kubelet names.
const (
	reasonQueued       = "Queued"
	reasonUnboundClaim = "UnboundClaim"
	ReasonImagePull    = "ImagePull"
	reasonQuota        = "QuotaExceeded"
	reasonRefused      = "PodRefused"
	reasonNameTaken    = "NameTaken"
	reasonNodeLost     = "NodeLost"
	reasonVolume       = "VolumeNotMounted"
	reasonSandbox      = "SandboxFailed"
	reasonOOM          = "OOMKilled"
)

// memberOf says how a pod is doing.
func memberOf(pod *corev1.Pod) runtime.Member {
	attempt, _ := strconv.ParseInt(pod.Labels[labelAttempt], 10, 32)
	member := runtime.Member{
		ID: string(pod.UID), Attempt: int32(attempt), Ended: endOf(pod),
		Member: v1alpha1.Member{Name: pod.Labels[v1alpha1.LabelMember], Group: pod.Labels[v1alpha1.LabelWorkerGroup], Pod: pod.Name, Node: pod.Spec.NodeName},
	}
	if owner := metav1.GetControllerOf(pod); owner != nil {
		member.Owner = owner.UID
	}
	if pod.DeletionTimestamp != nil {
		member.Deadline = pod.DeletionTimestamp.Time
	}
	if pod.Spec.NodeName != "" {
		member.Placed = cmp.Or(conditionOf(pod, corev1.PodScheduled).LastTransitionTime, pod.CreationTimestamp).Time
	}
	if main := containerStatus(pod, mainContainer); main.State.Running != nil {
		member.Launcher, member.Unready = addressOf(pod, portLauncher), !main.Ready
		if member.Name == runtime.LeaderName {
			member.RayGCS = addressOf(pod, portRayGCS)
		}
	}
	if member.Ended == nil {
		member.Obstacle = ObstacleOf(pod)
	}
	return member
}

// addressOf is host:port of a pod's named port, or nothing.
func addressOf(pod *corev1.Pod, name string) string {
	for _, container := range pod.Spec.Containers {
		for _, port := range container.Ports {
			if port.Name == name && pod.Status.PodIP != "" {
				return net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(int(port.ContainerPort)))
			}
		}
	}
	return ""
}

func conditionOf(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.PodCondition{}
}

func containerStatus(pod *corev1.Pod, name string) corev1.ContainerStatus {
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == name {
			return status
		}
	}
	return corev1.ContainerStatus{}
}

func containerState(pod *corev1.Pod, name string) corev1.ContainerState {
	return containerStatus(pod, name).State
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
}

// endOf says why a pod's launcher will never run again. A sidecar may keep the pod itself going.
func endOf(pod *corev1.Pod) *v1alpha1.Failure {
	name, exit := mainContainer, containerState(pod, mainContainer).Terminated
	if exit == nil && !finished(pod) {
		return nil
	}
	for _, status := range pod.Status.InitContainerStatuses {
		if ended := status.State.Terminated; exit == nil && ended != nil && ended.ExitCode != 0 {
			name, exit = status.Name, ended
		}
	}
	failure := &v1alpha1.Failure{Time: pod.CreationTimestamp}
	if exit != nil && !exit.FinishedAt.IsZero() {
		failure.Time = exit.FinishedAt
	}
	switch disruption := conditionOf(pod, corev1.DisruptionTarget); {
	case pod.Status.Reason != "":
		failure.Reason, failure.Message = pod.Status.Reason, fmt.Sprintf("node %s ended pod %s: %s", pod.Spec.NodeName, pod.Name, pod.Status.Message)
	case disruption.Status == corev1.ConditionTrue:
		failure.Reason, failure.Message = "Evicted", fmt.Sprintf("pod %s was evicted: %s", pod.Name, disruption.Message)
	case exit == nil:
		failure.Reason, failure.Message = "PodEnded", fmt.Sprintf("pod %s ended before its launcher started", pod.Name)
	case exit.Reason == reasonOOM:
		failure.Reason, failure.Message, failure.ExitCode = reasonOOM, outOfMemory(pod), &exit.ExitCode
	default:
		failure.Reason, failure.ExitCode = "ContainerExited", &exit.ExitCode
		failure.Message = fmt.Sprintf("container %s of pod %s exited (code %d)", name, pod.Name, exit.ExitCode)
		if exit.Message != "" {
			lines := strings.Split(strings.TrimSpace(exit.Message), "\n")
			failure.Log = lines[max(0, len(lines)-20):]
			failure.Message += ": " + lines[len(lines)-1]
		}
	}
	return failure
}

func outOfMemory(pod *corev1.Pod) string {
	if limit, ok := mainOf(pod).Resources.Limits[corev1.ResourceMemory]; ok {
		return fmt.Sprintf("pod %s was killed at its memory limit of %s; raise resources.limits.memory", pod.Name, &limit)
	}
	return fmt.Sprintf("pod %s was killed when node %s ran out of memory; set resources.requests.memory", pod.Name, pod.Spec.NodeName)
}

// ObstacleOf says what keeps a pod from running, or returns nil.
func ObstacleOf(pod *corev1.Pod) *runtime.Obstacle {
	if pod.Spec.NodeName == "" {
		return whyUnplaced(pod)
	}
	// Only the control plane, for a node that it has lost, marks a pod unready whose containers are ready.
	if conditionOf(pod, corev1.ContainersReady).Status == corev1.ConditionTrue &&
		conditionOf(pod, corev1.PodReady).Status != corev1.ConditionTrue && len(pod.Spec.ReadinessGates) == 0 {
		return &runtime.Obstacle{Reason: reasonNodeLost, Message: fmt.Sprintf("node %s does not answer", pod.Spec.NodeName)}
	}
	if containerState(pod, mainContainer).Running != nil {
		return nil
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if obstacle := whyWaiting(status); obstacle != nil {
			return obstacle
		}
	}
	return nil
}

var (
	// schedulerAsides are the parts of the scheduler's message that say nothing about what is lacking.
	schedulerAsides = regexp.MustCompile(`\.? (no new claims to deallocate|preemption: ).*`)
	// pullPreamble is all that differs between the kubelet's messages for a failed pull and for the wait after it.
	pullPreamble = regexp.MustCompile(`^(Back-off pulling image "[^"]*"(: ErrImagePull)?(: )?)?(rpc error: code = \w+ desc = )?(failed to [a-z ]+ "[^"]*": )*`)
)

func whyUnplaced(pod *corev1.Pod) *runtime.Obstacle {
	scheduled := conditionOf(pod, corev1.PodScheduled)
	message := schedulerAsides.ReplaceAllString(scheduled.Message, "")
	switch {
	case len(pod.Spec.SchedulingGates) > 0:
		return &runtime.Obstacle{Reason: reasonQueued, Message: "waiting to be admitted by " + pod.Spec.SchedulingGates[0].Name}
	case scheduled.Status != corev1.ConditionFalse:
		return nil
	case strings.Contains(strings.ToLower(message), "persistentvolumeclaim"):
		message = fmt.Sprintf("%s; see kubectl -n %s describe pvc %s", message, pod.Namespace, strings.Join(claimsOf(pod), " "))
		return &runtime.Obstacle{Reason: reasonUnboundClaim, Message: message}
	}
	return &runtime.Obstacle{Reason: v1alpha1.ReasonUnschedulable, Message: message}
}

func claimsOf(pod *corev1.Pod) []string {
	var names []string
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			names = append(names, volume.PersistentVolumeClaim.ClaimName)
		}
	}
	return names
}

func whyWaiting(status corev1.ContainerStatus) *runtime.Obstacle {
	waiting := status.State.Waiting
	if waiting == nil {
		return nil
	}
	switch waiting.Reason {
	case "", "ContainerCreating", "PodInitializing":
		return nil
	case "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull":
		cause := cmp.Or(pullPreamble.ReplaceAllString(waiting.Message, ""), "the last try failed")
		message := fmt.Sprintf("cannot pull image %s: %s; check its name and imagePullSecrets", status.Image, cause)
		return &runtime.Obstacle{Reason: ReasonImagePull, Message: message, NeedsUser: true}
	}
	return &runtime.Obstacle{Reason: waiting.Reason, Message: fmt.Sprintf("container %s cannot start: %s", status.Name, waiting.Message), NeedsUser: true}
}

// refusal turns the API server's refusal of an object into the obstacle that status shows. Other errors stay as they are.
func refusal(err error) error {
	switch {
	case meta.IsNoMatchError(err):
		return &runtime.Obstacle{Reason: reasonRefused, Message: fmt.Sprintf("the gang scheduler is not installed: %v", err), NeedsUser: true}
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota"):
		_, cause, _ := strings.Cut(err.Error(), "forbidden: ")
		return &runtime.Obstacle{Reason: reasonQuota, Message: cause + "; raise the quota or ask for less"}
	case apierrors.IsForbidden(err) && (strings.Contains(err.Error(), "status unknown for quota") || strings.Contains(err.Error(), "/default: ")):
		// A new namespace has yet to get its account and its quota's figures.
		return err
	case apierrors.IsForbidden(err), apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
		return &runtime.Obstacle{Reason: reasonRefused, Message: err.Error(), NeedsUser: true}
	}
	return err
}
