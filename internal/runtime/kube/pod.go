package kube

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
	"recua.dev/recua/internal/launch"
	"recua.dev/recua/internal/runtime"
)

const (
	mainContainer = "main"
	// ownPrefix starts the names of Recua's init container and volumes, which no pod template may touch.
	ownPrefix = "recua-"
	// ownBinary is where Recua's image has the program.
	ownBinary = "/recua"
	// ownUser runs every pod that does not ask for another user, whatever its image says.
	ownUser int64 = 65532
)

// Pod renders one member of a Replica. singleNode names those of its pvc:// claims that only one node can attach. An
// error says what the user must change.
func (c Config) Pod(replica *v1alpha1.Replica, member launch.Spec, singleNode []string) (*corev1.Pod, error) {
	member = c.locate(replica, member)
	encoded, err := json.Marshal(member)
	if err != nil {
		return nil, err
	}
	pod := &corev1.Pod{
		ObjectMeta: replicaMeta(replica, podName(replica, member.Member)),
		Spec: corev1.PodSpec{
			Containers:                   []corev1.Container{c.engineContainer(replica, member, string(encoded))},
			AutomountServiceAccountToken: new(false),
			// A Service named vllm would otherwise set VLLM_PORT.
			EnableServiceLinks:            new(false),
			ImagePullSecrets:              c.ImagePullSecrets,
			SecurityContext:               c.podSecurity(),
			TerminationGracePeriodSeconds: new(int64(runtime.Grace(&replica.Spec).Seconds())),
			Tolerations:                   deviceTolerations(runtime.Resources(member)),
			TopologySpreadConstraints:     spread(replica),
		},
	}
	c.mountOwnVolumes(pod, replica, member)
	joinGang(pod, replica, member)
	if pod, err = c.mergeTemplate(pod, templateOf(&replica.Spec, member)); err != nil {
		return nil, err
	}

	// What follows holds whatever the template says.
	identify(pod, replica, member)
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	if err := c.mountSources(pod, &replica.Spec, singleNode); err != nil {
		return nil, err
	}
	c.addLauncher(pod)
	c.allowRDMA(pod)
	return pod, nil
}

// locate adds to a member's spec where things are in a pod.
func (c Config) locate(replica *v1alpha1.Replica, member launch.Spec) launch.Spec {
	member.Bind, member.Ports = "0.0.0.0", engine.PodPorts(replica.Spec)
	member.CacheDir, member.ClaimsDir, member.WorkDir = cacheDir, claimsDir, workDir
	if c.EngineTLS.Enabled {
		member.TLSDir = tlsDir
	}
	if member.Member != runtime.LeaderName {
		member.Leader = podName(replica, runtime.LeaderName) + "." + groupName(replica) + "." + replica.Namespace + ".svc"
		member.LeaderPorts = member.Ports
	}
	return member
}

func (c Config) engineContainer(replica *v1alpha1.Replica, member launch.Spec, encoded string) corev1.Container {
	probe := func(path string) corev1.ProbeHandler {
		return corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt(member.Ports.Launcher)}}
	}
	container := corev1.Container{
		Name:            mainContainer,
		Image:           cmp.Or(replica.Spec.Engine.Image, c.Image),
		Env:             environment(&replica.Spec, encoded),
		Ports:           containerPorts(member.Ports, c.servingPort(&replica.Spec)),
		Resources:       runtime.Resources(member),
		SecurityContext: restricted(),
		// Both probes ask the launcher, so neither a long load nor a busy engine can fail the first.
		LivenessProbe: &corev1.Probe{
			ProbeHandler: probe(launch.PathLive), PeriodSeconds: 10, TimeoutSeconds: 10, FailureThreshold: 12,
			// The kubelet heeds this only beside a sidecar, and else gives a frozen launcher the pod's long grace. So the
			// probe is slow enough for the Replica reconciler to act first, where that can tell.
			TerminationGracePeriodSeconds: new(int64(3)),
		},
		ReadinessProbe:           &corev1.Probe{ProbeHandler: probe(launch.PathReady), PeriodSeconds: 2, TimeoutSeconds: 5, FailureThreshold: 3},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
	if name := replica.Spec.SourceSecret; name != "" {
		container.EnvFrom = []corev1.EnvFromSource{{
			Prefix:    launch.EnvSourcePrefix,
			SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}},
		}}
	}
	return container
}

func environment(spec *v1alpha1.ReplicaSpec, encoded string) []corev1.EnvVar {
	fromSecret := func(key string) *corev1.EnvVarSource {
		return &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
			LocalObjectReference: corev1.LocalObjectReference{Name: secretName(spec.Model)}, Key: key,
		}}
	}
	// The image has no entry for our user, and PyTorch then needs USER.
	defaults := []corev1.EnvVar{{Name: "HOME", Value: homeDir}, {Name: "USER", Value: "recua"}}
	protocol := []corev1.EnvVar{
		literal(launch.EnvSpec, encoded),
		{Name: launch.EnvToken, ValueFrom: fromSecret(keyLauncherToken)},
		{Name: launch.EnvEngineKey, ValueFrom: fromSecret(keyEngineKey)},
		{Name: launch.EnvAddress, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.podIP"}}},
	}
	return slices.Concat(without(defaults, spec.Engine.Env), without(spec.Engine.Env, protocol), protocol)
}

// literal keeps the kubelet from expanding $(NAME) in a value.
func literal(name, value string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, Value: strings.ReplaceAll(value, "$", "$$")}
}

func without(vars, others []corev1.EnvVar) []corev1.EnvVar {
	return slices.DeleteFunc(slices.Clone(vars), func(v corev1.EnvVar) bool {
		return slices.ContainsFunc(others, func(other corev1.EnvVar) bool { return other.Name == v.Name })
	})
}

// The names of a pod's ports.
const (
	portLauncher = "launcher"
	portEngine   = "engine"
	portRayGCS   = "ray-gcs"
)

func (c Config) servingPort(spec *v1alpha1.ReplicaSpec) int {
	return engine.ServingPort(spec.Engine.Type, engine.PodPorts(*spec), c.EngineTLS.Enabled)
}

func containerPorts(ports launch.Ports, serving int) []corev1.ContainerPort {
	return slices.DeleteFunc([]corev1.ContainerPort{
		{Name: portEngine, ContainerPort: int32(serving)},
		{Name: portLauncher, ContainerPort: int32(ports.Launcher)},
		{Name: portRayGCS, ContainerPort: int32(ports.RayGCS)},
		{Name: "ray-metrics", ContainerPort: int32(ports.RayMetrics)},
	}, func(port corev1.ContainerPort) bool { return port.ContainerPort == 0 })
}

// deviceTolerations lets a pod onto nodes that are kept for the devices it asks for.
func deviceTolerations(resources corev1.ResourceRequirements) []corev1.Toleration {
	var tolerations []corev1.Toleration
	for _, name := range slices.Sorted(maps.Keys(resources.Limits)) {
		if strings.Contains(string(name), "/") {
			tolerations = append(tolerations, corev1.Toleration{
				Key: string(name), Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule,
			})
		}
	}
	return tolerations
}

func spread(replica *v1alpha1.Replica) []corev1.TopologySpreadConstraint {
	return []corev1.TopologySpreadConstraint{{
		MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: corev1.ScheduleAnyway,
		LabelSelector: &metav1.LabelSelector{MatchLabels: roleLabels(replica.Spec.Model, replica.Spec.Role)},
	}}
}

func identify(pod *corev1.Pod, replica *v1alpha1.Replica, member launch.Spec) {
	maps.Copy(pod.Labels, replicaLabels(replica))
	pod.Labels[v1alpha1.LabelRevision] = replica.Spec.Revision
	pod.Labels[v1alpha1.LabelMember] = member.Member
	pod.Labels[labelAttempt] = strconv.Itoa(int(replica.Status.Attempt))
	if member.Group != "" {
		pod.Labels[v1alpha1.LabelWorkerGroup] = member.Group
	}
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, annotationReplica, replica.Name)
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "kubectl.kubernetes.io/default-container", mainContainer)
	if isGroup(&replica.Spec) {
		// Each attempt has its own host names, so no cached answer leads a worker to a former leader.
		pod.Spec.Hostname, pod.Spec.Subdomain = pod.Name, groupName(replica)
	}
}

func isGroup(spec *v1alpha1.ReplicaSpec) bool { return runtime.Nodes(spec) > 1 || spec.Ray != nil }

func mainOf(pod *corev1.Pod) *corev1.Container {
	for i := range pod.Spec.Containers {
		if pod.Spec.Containers[i].Name == mainContainer {
			return &pod.Spec.Containers[i]
		}
	}
	return &corev1.Container{}
}

// addLauncher makes the launcher the entry point. Unless the image is Recua's own, an init container copies it in.
func (c Config) addLauncher(pod *corev1.Pod) {
	main := mainOf(pod)
	var first []corev1.Container
	if usesNodeCache(pod) {
		first = append(first, c.shareNodeCache())
	}
	if main.Image == c.Image {
		main.Command = []string{ownBinary, "launch"}
		main.ImagePullPolicy = cmp.Or(main.ImagePullPolicy, c.ImagePullPolicy)
	} else {
		main.Command = []string{binDir + ownBinary, "launch"}
		mount(pod, corev1.Volume{Name: ownPrefix + "bin", VolumeSource: scratch()}, binDir, true)
		copier := c.ownContainer("launcher", "launch", "--copy-to", main.Command[0])
		copier.VolumeMounts = []corev1.VolumeMount{{Name: ownPrefix + "bin", MountPath: binDir}}
		first = append(first, copier)
	}
	for i := range first {
		// A pod needs the larger of its init and main containers, so this costs nothing and suits any quota.
		first[i].Resources = computeOnly(main.Resources)
	}
	pod.Spec.InitContainers = append(first, pod.Spec.InitContainers...)
}

func (c Config) ownContainer(name string, command ...string) corev1.Container {
	return corev1.Container{
		Name: ownPrefix + name, Image: c.Image, ImagePullPolicy: c.ImagePullPolicy, Command: append([]string{ownBinary}, command...),
		SecurityContext: restricted(), TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}

func computeOnly(resources corev1.ResourceRequirements) corev1.ResourceRequirements {
	kept := corev1.ResourceRequirements{Requests: resources.Requests.DeepCopy(), Limits: resources.Limits.DeepCopy()}
	for _, list := range []corev1.ResourceList{kept.Requests, kept.Limits} {
		maps.DeleteFunc(list, func(name corev1.ResourceName, _ resource.Quantity) bool {
			return name != corev1.ResourceCPU && name != corev1.ResourceMemory
		})
	}
	return kept
}

func (c Config) podSecurity() *corev1.PodSecurityContext {
	security := &corev1.PodSecurityContext{
		RunAsNonRoot:        new(true),
		SeccompProfile:      &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		FSGroupChangePolicy: new(corev1.FSGroupChangeOnRootMismatch),
	}
	if !c.OpenShift {
		security.RunAsUser, security.RunAsGroup, security.FSGroup = new(ownUser), new(ownUser), new(ownUser)
	}
	return security
}

func restricted() *corev1.SecurityContext {
	return &corev1.SecurityContext{
		AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	}
}

// allowRDMA lets an engine that asks for an RDMA device lock memory. A capability takes effect only for root.
func (c Config) allowRDMA(pod *corev1.Pod) {
	main := mainOf(pod)
	if !slices.ContainsFunc(c.RDMA.Resources, func(name corev1.ResourceName) bool { return !main.Resources.Limits.Name(name, "").IsZero() }) {
		return
	}
	security := main.SecurityContext
	security.RunAsUser, security.RunAsNonRoot = new(int64(0)), new(false)
	security.Capabilities.Add = append(security.Capabilities.Add, "IPC_LOCK")
}
