package kube

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/launch"
)

var plain = Config{Image: "recua:1", NetworkPolicy: NetworkPolicy{Enabled: true}}

// replicaOf returns a Replica of a spec in YAML's flow style, without the braces.
func replicaOf(t *testing.T, spec string) *v1alpha1.Replica {
	t.Helper()
	replica := &v1alpha1.Replica{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "qwen-abcde", UID: "uid"},
		Spec: v1alpha1.ReplicaSpec{
			Model: "qwen", Role: v1alpha1.RoleServe, Revision: "r1",
			Workload: v1alpha1.Workload{Engine: v1alpha1.Engine{Type: v1alpha1.EngineVLLM, Image: "vllm:1"}},
		},
	}
	if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &replica.Spec); err != nil {
		t.Fatal(err)
	}
	return replica
}

func rank(replica *v1alpha1.Replica, n int) launch.Spec {
	return launch.Spec{Member: strconv.Itoa(n), Rank: n, Workload: replica.Spec}
}

func worker(replica *v1alpha1.Replica, group string) launch.Spec {
	return launch.Spec{Member: group + "-1", Group: group, Workload: replica.Spec}
}

func render(t *testing.T, c Config, replica *v1alpha1.Replica, member launch.Spec, singleNode ...string) *corev1.Pod {
	t.Helper()
	pod, err := c.Pod(replica, member, singleNode)
	if err != nil {
		t.Fatal(err)
	}
	return pod
}

func leaderOf(t *testing.T, c Config, spec string) *corev1.Pod {
	t.Helper()
	replica := replicaOf(t, spec)
	return render(t, c, replica, rank(replica, 0))
}

func envOf(pod *corev1.Pod, name string) (values []string) {
	for _, v := range mainOf(pod).Env {
		if v.Name == name {
			values = append(values, v.Value)
		}
	}
	return values
}

func launchSpec(t *testing.T, pod *corev1.Pod) (spec launch.Spec) {
	t.Helper()
	if err := json.Unmarshal([]byte(envOf(pod, launch.EnvSpec)[0]), &spec); err != nil {
		t.Fatal(err)
	}
	return spec
}

func volumeAt(pod *corev1.Pod, dir string) corev1.VolumeSource {
	for _, m := range mainOf(pod).VolumeMounts {
		for _, volume := range pod.Spec.Volumes {
			if m.MountPath == dir && volume.Name == m.Name {
				return volume.VolumeSource
			}
		}
	}
	return corev1.VolumeSource{}
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestTheLauncherIsCopiedIntoAnyImageButRecuasOwn(t *testing.T) {
	pod := leaderOf(t, plain, "resources: {limits: {cpu: 2, nvidia.com/gpu: 1}}")
	same(t, "entry point", mainOf(pod).Command, []string{"/var/lib/recua/bin/recua", "launch"})
	copier := pod.Spec.InitContainers[0]
	same(t, "copy", copier.Command, []string{"/recua", "launch", "--copy-to", "/var/lib/recua/bin/recua"})
	if limits := copier.Resources.Limits; len(limits) != 1 || limits.Cpu().Value() != 2 {
		t.Errorf("the init container has the limits %v, want only the engine's CPU", limits)
	}

	own := leaderOf(t, plain, `engine: {type: sim, image: ""}`)
	same(t, "sim's image", mainOf(own).Image, plain.Image)
	same(t, "sim's init containers", len(own.Spec.InitContainers), 0)

	swapped := leaderOf(t, plain, `engine: {type: sim, image: ""}, podTemplate: {spec: {containers: [{name: main, image: other}]}}`)
	same(t, "init containers for a template's image", len(swapped.Spec.InitContainers), 1)
}

func TestAPodOutlastsItsDrainAndHasNoAPIToken(t *testing.T) {
	pod := leaderOf(t, plain, "drainTimeout: 20m, resources: {limits: {memory: 8Gi}}")
	if grace := *pod.Spec.TerminationGracePeriodSeconds; grace <= 1200 {
		t.Errorf("the grace period of %d s does not cover the drain", grace)
	}
	same(t, "token", *pod.Spec.AutomountServiceAccountToken, false)
	shm := volumeAt(pod, "/dev/shm").EmptyDir
	same(t, "/dev/shm", string(shm.Medium)+" "+shm.SizeLimit.String(), "Memory 8Gi")
}

func TestTheKubeletExpandsNothingInTheLaunchersSpec(t *testing.T) {
	pod := leaderOf(t, plain, `engine: {args: ["$(HOME)", "$$"], env: [{name: HOME, value: /mine}, {name: RECUA_LAUNCH, value: x}]}`)
	same(t, "escaped arguments", launchSpec(t, pod).Workload.Engine.Args, []string{"$$(HOME)", "$$$$"})
	same(t, "HOME", envOf(pod, "HOME"), []string{"/mine"})
	same(t, "copies of the spec", len(envOf(pod, launch.EnvSpec)), 1)
}

func TestOpenShiftChoosesTheUser(t *testing.T) {
	security := leaderOf(t, Config{OpenShift: true}, "").Spec.SecurityContext
	if security.RunAsUser != nil || security.RunAsGroup != nil || security.FSGroup != nil || !*security.RunAsNonRoot {
		t.Errorf("got %v", security)
	}
}

func TestATemplateWinsOverDefaultsButNotOverIdentity(t *testing.T) {
	pod := leaderOf(t, plain, `resources: {limits: {nvidia.com/gpu: 1}}, podTemplate: {
		metadata: {name: mine, namespace: other, labels: {team: a, recua.dev/model: victim}},
		spec: {restartPolicy: Always, tolerations: [{key: spot}], volumes: [{name: shm, emptyDir: {}}], securityContext: null, containers: [
			{name: proxy, image: envoy},
			{name: main, env: [{name: USER, value: me}], volumeMounts: [{name: shm, mountPath: /dev/shm}],
			 readinessProbe: {tcpSocket: {port: 1}}, livenessProbe: {failureThreshold: 99}}]}}`)
	main := mainOf(pod)
	same(t, "place", pod.Namespace+"/"+pod.Name[:12], "team/qwen-abcde-0")
	same(t, "labels", []string{pod.Labels["team"], pod.Labels[v1alpha1.LabelModel]}, []string{"a", "qwen"})
	same(t, "restart policy", pod.Spec.RestartPolicy, corev1.RestartPolicyNever)
	same(t, "tolerations", []string{pod.Spec.Tolerations[0].Key, pod.Spec.Tolerations[1].Key}, []string{"nvidia.com/gpu", "spot"})
	same(t, "USER", envOf(pod, "USER"), []string{"me"})
	same(t, "/dev/shm's medium", volumeAt(pod, "/dev/shm").EmptyDir.Medium, "")
	same(t, "non-root after a null", *pod.Spec.SecurityContext.RunAsNonRoot, true)
	if main.ReadinessProbe.HTTPGet != nil || main.LivenessProbe.HTTPGet == nil || main.LivenessProbe.FailureThreshold != 99 {
		t.Errorf("probes: %v and %v", main.ReadinessProbe, main.LivenessProbe)
	}
	for _, container := range pod.Spec.Containers {
		same(t, container.Name+"'s security", container.SecurityContext, restricted())
	}
}

func TestEachMemberGetsItsOwnTemplateAndResources(t *testing.T) {
	replica := replicaOf(t, `nodes: 2, resources: {limits: {cpu: 1}},
		podTemplate: {metadata: {labels: {is: leader}}}, workerPodTemplate: {metadata: {labels: {is: worker}}},
		ray: {workerGroups: [{name: a, max: 1, resources: {limits: {cpu: 4}}, podTemplate: {metadata: {labels: {is: a}}}}, {name: b, max: 1}]}`)
	var got []string
	for _, member := range []launch.Spec{rank(replica, 0), rank(replica, 1), worker(replica, "a"), worker(replica, "b")} {
		pod := render(t, plain, replica, member)
		got = append(got, pod.Labels["is"]+" "+mainOf(pod).Resources.Limits.Cpu().String())
	}
	same(t, "members", got, []string{"leader 1", "worker 1", "a 4", "worker 0"})
}

func TestWorkersFindTheLeaderOfTheirOwnAttempt(t *testing.T) {
	replica := replicaOf(t, "nodes: 2")
	leader, first := render(t, plain, replica, rank(replica, 0)), launchSpec(t, render(t, plain, replica, rank(replica, 1)))
	service := plain.groupObjects(replica)[1].(*corev1.Service)
	same(t, "leader's name", first.Leader, leader.Spec.Hostname+"."+service.Name+".team.svc")
	same(t, "subdomain", leader.Spec.Subdomain, service.Name)
	if !service.Spec.PublishNotReadyAddresses || !labels.SelectorFromSet(service.Spec.Selector).Matches(labels.Set(leader.Labels)) {
		t.Errorf("the Service would not publish a leader that waits for its workers: %v", service.Spec)
	}
	replica.Status.Attempt++
	if second := launchSpec(t, render(t, plain, replica, rank(replica, 1))); second.Leader == first.Leader {
		t.Errorf("two attempts share the leader's name %s", first.Leader)
	}
}

func TestGangsHoldTheFixedNodesOnly(t *testing.T) {
	const group = "nodes: 3, ray: {workerGroups: [{name: a, max: 1}]}, "
	kueue := replicaOf(t, group+"gang: {scheduler: Kueue, queue: gpus}")
	leader, last, elastic := render(t, plain, kueue, rank(kueue, 0)), render(t, plain, kueue, rank(kueue, 2)), render(t, plain, kueue, worker(kueue, "a"))
	const name = "kueue.x-k8s.io/pod-group-name"
	if leader.Labels[name] == "" || leader.Labels[name] != last.Labels[name] || elastic.Labels[name] != "" {
		t.Errorf("groups: %q, %q and %q", leader.Labels[name], last.Labels[name], elastic.Labels[name])
	}
	same(t, "size", leader.Annotations["kueue.x-k8s.io/pod-group-total-count"], "3")
	same(t, "elastic worker's queue", elastic.Labels["kueue.x-k8s.io/queue-name"], "gpus")

	volcano := replicaOf(t, group+"gang: {scheduler: Volcano}")
	pod, podGroup := render(t, plain, volcano, rank(volcano, 1)), volcanoGroup(volcano)
	same(t, "Volcano's pod", pod.Spec.SchedulerName+" "+pod.Annotations["scheduling.k8s.io/group-name"], "volcano "+podGroup.GetName())
	same(t, "Volcano's group", fmt.Sprintf("%s %v", podGroup.GetKind(), podGroup.Object["spec"]), "PodGroup map[minMember:3 queue:default]")
}

func TestTheNodeCacheIsDividedByNamespaceAndYieldsToAClaim(t *testing.T) {
	c := Config{NodeCache: NodeCache{Enabled: true, Path: "/cache"}}
	pod := leaderOf(t, c, "source: hf://a/b")
	same(t, "folder", volumeAt(pod, cacheDir).HostPath.Path, "/cache/team")
	if mainOf(pod).SecurityContext.RunAsUser != nil || !isRoot(pod.Spec.InitContainers[0].SecurityContext.RunAsUser) {
		t.Error("only the container that shares the folder may be root")
	}
	same(t, "claim", volumeAt(leaderOf(t, c, "source: hf://a/b, storage: {size: 1Gi}"), cacheDir), claimed("qwen-serve-0", false))
	for _, spec := range []string{"", "source: pvc://weights/m"} {
		same(t, "cache with nothing to download", volumeAt(leaderOf(t, c, spec), cacheDir), scratch())
	}
}

func TestOnlyAnEngineThatAsksForRDMAMayLockMemory(t *testing.T) {
	c := Config{RDMA: RDMA{Resources: []corev1.ResourceName{"rdma/ib"}}}
	same(t, "with", mainOf(leaderOf(t, c, "resources: {limits: {rdma/ib: 1}}")).SecurityContext.Capabilities.Add, []corev1.Capability{"IPC_LOCK"})
	same(t, "without", mainOf(leaderOf(t, c, "resources: {limits: {cpu: 1}}")).SecurityContext, restricted())
}

func TestAFileSourceIsTheNodesUnlessTheTemplateMountsIt(t *testing.T) {
	c := Config{Permissions: Permissions{permitFileSources: {"team"}}}
	same(t, "folder of the shards", volumeAt(leaderOf(t, c, "source: file:///data/m/a.gguf"), "/data/m").HostPath.Path, "/data/m")
	own := leaderOf(t, c, `source: "file:///data/m", podTemplate: {spec: {containers: [{name: main, volumeMounts: [{name: v, mountPath: /data}]}]}}`)
	if slices.ContainsFunc(own.Spec.Volumes, func(v corev1.Volume) bool { return v.HostPath != nil }) {
		t.Error("the node's folder hides the template's volume")
	}
	replica := replicaOf(t, "source: file:///data/m")
	if _, err := plain.Pod(replica, rank(replica, 0), nil); err == nil || !strings.Contains(err.Error(), "permissions.fileSources") {
		t.Errorf("without the permission: %v", err)
	}
}

func TestLongNamesAreValidAndNeverCollide(t *testing.T) {
	seen := map[string]string{}
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.SampledFrom([]string{"", strings.Repeat("a", 60)}).Draw(t, "head") + rapid.StringMatching(`[a0]([.-]?[a0]){0,8}`).Draw(t, "tail")
		for _, short := range []string{hashed(name), shortened(name)} {
			if faults := validation.IsDNS1035Label(short); len(faults) > 0 {
				t.Fatalf("%q: %s", short, faults)
			}
			if other, taken := seen[short]; taken && other != name {
				t.Fatalf("%q and %q both become %q", name, other, short)
			}
			seen[short] = name
		}
	})
}
