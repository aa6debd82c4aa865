package kube

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	strictjson "sigs.k8s.io/json"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/launch"
	"recua.dev/recua/internal/runtime"
)

// template is a user's pod template, with the name of its field.
type template struct {
	field string
	raw   *apiruntime.RawExtension
}

func templateOf(spec *v1alpha1.ReplicaSpec, member launch.Spec) template {
	if group := runtime.WorkerGroup(spec, member.Group); group != nil && group.PodTemplate != nil {
		return groupTemplate(group)
	}
	if member.Member != runtime.LeaderName && spec.WorkerPodTemplate != nil {
		return template{"workerPodTemplate", spec.WorkerPodTemplate}
	}
	return template{"podTemplate", spec.PodTemplate}
}

func groupTemplate(group *v1alpha1.RayWorkerGroup) template {
	return template{fmt.Sprintf("ray.workerGroups[%s].podTemplate", group.Name), group.PodTemplate}
}

// read decodes a template and checks it against the installer's permissions. Only what it returns is ever merged, so
// that no directive, null or second spelling of a field can do what the check did not see.
func (p Permissions) read(namespace string, t template) (*corev1.PodTemplateSpec, error) {
	var decoded corev1.PodTemplateSpec
	if t.raw == nil || len(t.raw.Raw) == 0 {
		return &decoded, nil
	}
	faults, err := strictjson.UnmarshalStrict(t.raw.Raw, &decoded)
	if err == nil && len(faults) > 0 {
		err = fmt.Errorf("%w; a template has metadata and spec, as kubectl explain pod shows them", faults[0])
	}
	if err == nil {
		err = checkOwnParts(&decoded.Spec)
	}
	if err == nil {
		err = p.demand(namespace, needsOf(&decoded)...)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.field, err)
	}
	return &decoded, nil
}

func checkOwnParts(spec *corev1.PodSpec) error {
	var names []string
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		names = append(names, container.Name)
		for _, m := range container.VolumeMounts {
			// Another mount could be writable.
			if strings.HasPrefix(m.Name, fileVolumePrefix) {
				names = append(names, m.Name)
			}
		}
		if container.Name == mainContainer && len(container.Command)+len(container.Args) > 0 {
			return fmt.Errorf("container %q starts Recua's launcher; use engine.command and engine.args", mainContainer)
		}
	}
	for _, container := range spec.Containers {
		if container.Name != mainContainer && container.Image == "" {
			return fmt.Errorf("container %q has no image; the engine's container is named %q", container.Name, mainContainer)
		}
	}
	for _, volume := range spec.Volumes {
		names = append(names, volume.Name)
	}
	if i := slices.IndexFunc(names, func(name string) bool { return strings.HasPrefix(name, ownPrefix) }); i >= 0 {
		return fmt.Errorf("the name %q is taken, as are all that start with %s; choose another", names[i], ownPrefix)
	}
	return nil
}

// mergeTemplate merges a template into a pod as kubectl patch would.
func (c Config) mergeTemplate(pod *corev1.Pod, t template) (*corev1.Pod, error) {
	user, err := c.Permissions.read(pod.Namespace, t)
	if err != nil {
		return nil, err
	}
	giveWay(pod, &user.Spec)
	base, err := json.Marshal(pod)
	if err != nil {
		return nil, err
	}
	patch, err := json.Marshal(corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: user.Labels, Annotations: user.Annotations}, Spec: user.Spec,
	})
	if err != nil {
		return nil, err
	}
	merged := &corev1.Pod{}
	if base, err = strategicpatch.StrategicMergePatch(base, patch, merged); err != nil {
		return nil, fmt.Errorf("%s: %w", t.field, err)
	}
	if err := json.Unmarshal(base, merged); err != nil {
		return nil, err
	}
	for _, containers := range [][]corev1.Container{merged.Spec.InitContainers, merged.Spec.Containers} {
		for i := range containers {
			harden(&containers[i])
		}
	}
	return merged, nil
}

// giveWay removes the defaults that would clash with a template's values if the two were merged field by field.
func giveWay(pod *corev1.Pod, user *corev1.PodSpec) {
	if !slices.ContainsFunc(user.Containers, func(c corev1.Container) bool { return c.Name == mainContainer }) {
		user.Containers = slices.Insert(user.Containers, 0, corev1.Container{Name: mainContainer})
	}
	ours, theirs := mainOf(pod), mainOf(&corev1.Pod{Spec: *user})
	ours.SecurityContext = nil
	ours.Env = without(ours.Env, theirs.Env)
	ours.VolumeMounts = slices.DeleteFunc(ours.VolumeMounts, func(m corev1.VolumeMount) bool {
		return slices.ContainsFunc(theirs.VolumeMounts, func(other corev1.VolumeMount) bool { return other.MountPath == m.MountPath })
	})
	if probe := theirs.LivenessProbe; probe != nil && probe.ProbeHandler != (corev1.ProbeHandler{}) {
		ours.LivenessProbe = nil
	}
	if probe := theirs.ReadinessProbe; probe != nil && probe.ProbeHandler != (corev1.ProbeHandler{}) {
		ours.ReadinessProbe = nil
	}
	if security := user.SecurityContext; security != nil && isRoot(security.RunAsUser) {
		pod.Spec.SecurityContext.RunAsNonRoot = nil
	}
	if user.ServiceAccountName != "" {
		pod.Spec.AutomountServiceAccountToken = nil
	}
	// The list has no merge key.
	user.Tolerations = slices.Concat(pod.Spec.Tolerations, user.Tolerations)
}

func isRoot(user *int64) bool { return user != nil && *user == 0 }

// harden gives a container what the restricted level of Pod Security asks for, where it has not chosen otherwise.
func harden(container *corev1.Container) {
	security := container.SecurityContext
	if security == nil {
		container.SecurityContext = restricted()
		return
	}
	if isRoot(security.RunAsUser) && security.RunAsNonRoot == nil {
		security.RunAsNonRoot = new(false)
	}
	if security.Capabilities == nil {
		security.Capabilities = &corev1.Capabilities{}
	}
	if isTrue(security.Privileged) || slices.Contains(security.Capabilities.Add, "CAP_SYS_ADMIN") {
		return
	}
	if security.AllowPrivilegeEscalation == nil {
		security.AllowPrivilegeEscalation = new(false)
	}
	if security.Capabilities.Drop == nil {
		security.Capabilities.Drop = restricted().Capabilities.Drop
	}
}
