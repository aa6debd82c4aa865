package convert

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"recua.dev/recua/api/v1alpha1"
)

const mainContainer = "main"

// pod is a foreign pod, with the engine's container set apart.
type pod struct {
	// at and mainAt are the paths of the pod's spec and of that container.
	at, mainAt          string
	labels, annotations map[string]string
	spec                corev1.PodSpec
	main                corev1.Container
}

// newPod takes the container of the given name for the engine's.
func newPod(at string, spec *corev1.PodSpec, name string) *pod {
	p := &pod{at: at, mainAt: item(at+".containers", name)}
	if spec != nil {
		p.spec = *spec.DeepCopy()
	}
	if i := slices.IndexFunc(p.spec.Containers, func(c corev1.Container) bool { return c.Name == name }); i >= 0 {
		p.main = p.spec.Containers[i]
		p.spec.Containers = slices.Delete(p.spec.Containers, i, i+1)
	}
	p.main.Name, p.main.Env = mainContainer, setEnv(nil, p.main.Env...)
	return p
}

// leaveToLauncher removes what the launcher does for every engine.
func (in input) leaveToLauncher(p *pod) {
	main := &p.main
	for _, probe := range []struct {
		name  string
		value **corev1.Probe
	}{{"startupProbe", &main.StartupProbe}, {"livenessProbe", &main.LivenessProbe}, {"readinessProbe", &main.ReadinessProbe}} {
		if *probe.value != nil {
			*probe.value = nil
			in.note(p.mainAt+"."+probe.name, "not needed: Recua's launcher checks the engine, however long it takes to load")
		}
	}
	if len(main.Ports) > 0 {
		main.Ports = nil
		in.note(p.mainAt+".ports", "not needed: Recua declares the ports")
	}
	if hooks := main.Lifecycle; hooks != nil && onlyWaits(hooks.PreStop) {
		if hooks.PreStop = nil; hooks.PostStart == nil {
			main.Lifecycle = nil
		}
		in.note(p.mainAt+".lifecycle.preStop", "not needed: Recua drains a pod before it stops")
	}
	if p.spec.RestartPolicy != "" {
		p.spec.RestartPolicy = ""
		in.note(p.at+".restartPolicy", "not needed: Recua replaces a pod that ends")
	}
	in.dropMounts(p, "Recua mounts a memory-backed /dev/shm", func(m corev1.VolumeMount, v *corev1.Volume) bool {
		return m.MountPath == "/dev/shm" && (v == nil || v.EmptyDir != nil)
	})
	main.Command, main.Args = nil, nil
}

func onlyWaits(hook *corev1.LifecycleHandler) bool {
	if hook == nil || hook.Exec == nil {
		return hook != nil && hook.Sleep != nil
	}
	line := strings.Join(hook.Exec.Command, " ")
	return !strings.ContainsAny(line, ";&|\n") && (strings.Contains(line, "sleep ") || strings.HasSuffix(line, "ray stop"))
}

// dropMounts removes the engine's mounts that match, and their volumes if nothing else mounts them. The volume is nil
// when the pod does not define it.
func (in input) dropMounts(p *pod, why string, match func(corev1.VolumeMount, *corev1.Volume) bool) {
	var names []string
	p.main.VolumeMounts = slices.DeleteFunc(p.main.VolumeMounts, func(m corev1.VolumeMount) bool {
		if !match(m, p.volume(m.Name)) {
			return false
		}
		names = append(names, m.Name)
		in.note(item(p.mainAt+".volumeMounts", m.Name), "not needed: %s", why)
		return true
	})
	p.spec.Volumes = slices.DeleteFunc(p.spec.Volumes, func(v corev1.Volume) bool { return slices.Contains(names, v.Name) && !p.mounts(v.Name) })
}

func (p *pod) volume(name string) *corev1.Volume {
	if v, found := find(p.spec.Volumes, func(v corev1.Volume) bool { return v.Name == name }); found {
		return &v
	}
	return nil
}

func (p *pod) mounts(volume string) bool {
	return slices.ContainsFunc(slices.Concat(p.spec.Containers, p.spec.InitContainers, []corev1.Container{p.main}), func(c corev1.Container) bool {
		return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume })
	})
}

// workloadOf moves to our own fields what the leader's pod has in common with the others. What differs stays in each.
func workloadOf(leader *pod, others ...*pod) v1alpha1.Workload {
	w := v1alpha1.Workload{Engine: v1alpha1.Engine{Image: leader.main.Image}, Resources: leader.main.Resources}
	holds := func(env []corev1.EnvVar, v corev1.EnvVar) bool {
		return slices.ContainsFunc(env, func(have corev1.EnvVar) bool { return same(have, v) })
	}
	w.Engine.Env = filter(leader.main.Env, func(v corev1.EnvVar) bool {
		return !slices.ContainsFunc(others, func(p *pod) bool { return !holds(p.main.Env, v) })
	})
	for _, p := range append(slices.Clone(others), leader) {
		p.main.Env = filter(p.main.Env, func(v corev1.EnvVar) bool { return !holds(w.Engine.Env, v) })
		if p.main.Image == w.Engine.Image {
			p.main.Image = ""
		}
		if same(p.main.Resources, w.Resources) {
			p.main.Resources = corev1.ResourceRequirements{}
		}
	}
	w.PodTemplate = leader.template()
	return w
}

// template returns what is left of the pod, or nil.
func (p *pod) template() *runtime.RawExtension {
	t := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: p.labels, Annotations: p.annotations}, Spec: p.spec}
	if !same(p.main, corev1.Container{Name: mainContainer}) {
		t.Spec.Containers = slices.Concat([]corev1.Container{p.main}, p.spec.Containers)
	}
	if len(t.Spec.Containers) == 0 {
		t.Spec.Containers = nil
	}
	parts := tree(t)
	for name, part := range parts {
		if same(part, struct{}{}) {
			delete(parts, name)
		}
	}
	if len(parts) == 0 {
		return nil
	}
	return &runtime.RawExtension{Raw: encode(parts)}
}

// inPlaceOf returns the template that keeps a pod from inheriting another's, or nil if it may.
func inPlaceOf(inherited, own *runtime.RawExtension) *runtime.RawExtension {
	switch {
	case same(inherited, own):
		return nil
	case own == nil:
		return &runtime.RawExtension{Raw: []byte(`{"spec":{}}`)}
	}
	return own
}
