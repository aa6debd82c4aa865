package kube

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

func podIn(t *testing.T, state string) *corev1.Pod {
	t.Helper()
	pod := leaderOf(t, plain, "storage: {size: 1Gi}, resources: {limits: {memory: 2Gi}}")
	pod.Name, pod.Spec.NodeName = "p", "n1"
	if err := yaml.UnmarshalStrict([]byte("{"+state+"}"), pod); err != nil {
		t.Fatal(err)
	}
	return pod
}

func mainIs(state string) string {
	return "containerStatuses: [{name: main, image: vllm, state: {" + state + "}}]"
}

func unscheduled(message string) string {
	return `spec: {nodeName: ""}, status: {conditions: [{type: PodScheduled, status: "False", message: "` + message + `"}]}`
}

func TestAPodsStateBecomesACauseInPlainWords(t *testing.T) {
	const pull = `waits ImagePull: cannot pull image vllm: not found; check its name and imagePullSecrets`
	for state, want := range map[string]string{
		"status: {" + mainIs("running: {}") + "}":                          "",
		"status: {" + mainIs("waiting: {reason: ContainerCreating}") + "}": "",
		unscheduled("0/3 nodes are available: 3 Insufficient nvidia.com/gpu. no new claims to deallocate, preemption: 0/3 nodes are available."): "waits Unschedulable: 0/3 nodes are available: 3 Insufficient nvidia.com/gpu",
		unscheduled("0/1 nodes are available: pod has unbound immediate PersistentVolumeClaims. preemption: no"):                                 "waits UnboundClaim: 0/1 nodes are available: pod has unbound immediate PersistentVolumeClaims; see kubectl -n team describe pvc qwen-serve-0",
		`spec: {nodeName: "", schedulingGates: [{name: kueue.x-k8s.io/admission}]}`:                                                              "waits Queued: waiting to be admitted by kueue.x-k8s.io/admission",

		// The two must read the same, or status would be written at each of the kubelet's tries.
		"status: {" + mainIs(`waiting: {reason: ErrImagePull, message: 'rpc error: code = NotFound desc = failed to pull and unpack image "vllm": not found'}`) + "}":                pull,
		"status: {" + mainIs(`waiting: {reason: ImagePullBackOff, message: 'Back-off pulling image "vllm": ErrImagePull: failed to pull and unpack image "vllm": not found'}`) + "}": pull,

		"status: {" + mainIs(`waiting: {reason: CreateContainerConfigError, message: secret "hf" not found}`) + "}":    `waits CreateContainerConfigError: container main cannot start: secret "hf" not found`,
		`status: {conditions: [{type: ContainersReady, status: "True"}, {type: Ready, status: "False"}]}`:              "waits NodeLost: node n1 does not answer",
		"status: {phase: Failed, " + mainIs("terminated: {reason: OOMKilled, exitCode: 137}") + "}":                    "ended OOMKilled: pod p was killed at its memory limit of 2Gi; raise resources.limits.memory",
		"status: {phase: Failed, reason: Evicted, message: low on disk}":                                               "ended Evicted: node n1 ended pod p: low on disk",
		"status: {phase: Running, " + mainIs(`terminated: {exitCode: 2, message: "a\nb\n"}`) + "}":                     "ended ContainerExited: container main of pod p exited (code 2): b",
		"status: {phase: Failed, initContainerStatuses: [{name: recua-launcher, state: {terminated: {exitCode: 1}}}]}": "ended ContainerExited: container recua-launcher of pod p exited (code 1)",
	} {
		var got []string
		member := memberOf(podIn(t, state))
		if member.Obstacle != nil {
			got = append(got, "waits "+member.Obstacle.Reason+": "+member.Obstacle.Message)
		}
		if member.Ended != nil {
			got = append(got, "ended "+member.Ended.Reason+": "+member.Ended.Message)
		}
		same(t, state, strings.Join(got, " and "), want)
	}
}

func TestALauncherIsAddressedAtItsPodOnceItRuns(t *testing.T) {
	same(t, "before", memberOf(podIn(t, "status: {podIP: 10.0.0.1}")).Launcher, "")
	same(t, "IPv6", memberOf(podIn(t, `status: {podIP: "fd00::1", `+mainIs("running: {}")+"}")).Launcher, "[fd00::1]:9090")
}

func TestAPodsEventsSayWhyItIsNotSetUp(t *testing.T) {
	for reasons, want := range map[string]string{
		"Scheduled":          "",
		"FailedAttachVolume": "VolumeNotMounted: pod p cannot attach a volume on n1: why; check the storage driver",
		"FailedAttachVolume SuccessfulAttachVolume": "",
		"SuccessfulAttachVolume FailedMount":        "VolumeNotMounted: pod p cannot mount a volume on n1: why; create what is missing",
		"FailedMount FailedCreatePodSandBox":        "SandboxFailed: pod p cannot be set up on n1: why; check the node's network",
		"FailedMount Pulling":                       "",
	} {
		// The API server lists them in no useful order.
		var events []corev1.Event
		for i, reason := range slices.Backward(strings.Fields(reasons)) {
			events = append(events, corev1.Event{Reason: reason, Message: "why", LastTimestamp: metav1.Unix(int64(i), 0)})
		}
		got := ""
		if obstacle := setUpObstacle(podIn(t, ""), events); obstacle != nil {
			got = obstacle.Reason + ": " + obstacle.Message
		}
		if !strings.HasPrefix(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", reasons, got, want)
		}
	}
}

func TestOnlyTheKubeletsOwnProbeMakesAMemberUnready(t *testing.T) {
	same(t, "failing", memberOf(podIn(t, "status: {"+mainIs("running: {}")+"}")).Unready, true)
	const lostNode = `status: {conditions: [{type: Ready, status: "False"}], containerStatuses: [{name: main, ready: true, state: {running: {}}}]}`
	same(t, "on a lost node", memberOf(podIn(t, lostNode)).Unready, false)
}
