package kube

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"recua.dev/recua/api/v1alpha1"
)

// Permission is something that a Model may do only where the installer allows it.
type Permission string

const (
	permitServiceAccounts Permission = "serviceAccounts"
	permitRoot            Permission = "root"
	permitHostAccess      Permission = "hostAccess"
	permitPrivileged      Permission = "privileged"
	permitFileSources     Permission = "fileSources"
	permitExternal        Permission = "external"
)

// Permissions lists, for each permission, the namespaces that have it; "*" is all.
type Permissions map[Permission][]string

// need is one use of a permission.
type need struct {
	permission Permission
	by         string
}

func (p Permissions) demand(namespace string, needs ...need) error {
	for _, n := range needs {
		if allowed := p[n.permission]; !slices.Contains(allowed, namespace) && !slices.Contains(allowed, "*") {
			return fmt.Errorf("%s needs the installer's permission; add %q to the chart's value permissions.%s", n.by, namespace, n.permission)
		}
	}
	return nil
}

// Check refuses merged settings that need a permission which the namespace lacks, or whose pod templates are not valid.
func (p Permissions) Check(namespace string, settings *v1alpha1.Settings) error {
	var needs []need
	if settings.External != nil {
		needs = append(needs, need{permitExternal, "external"})
	}
	for _, adapter := range append([]v1alpha1.Adapter{{Source: settings.Source}}, settings.Adapters...) {
		if strings.HasPrefix(adapter.Source, "file:") {
			needs = append(needs, need{permitFileSources, "a file:// source"})
		}
	}
	templates := templatesOf(&settings.Workload, "")
	if settings.Prefill != nil {
		templates = append(templates, templatesOf(&settings.Prefill.Workload, "prefill.")...)
	}
	for _, t := range templates {
		if _, err := p.read(namespace, t); err != nil {
			return err
		}
	}
	return p.demand(namespace, needs...)
}

func templatesOf(work *v1alpha1.Workload, prefix string) []template {
	templates := []template{{"podTemplate", work.PodTemplate}, {"workerPodTemplate", work.WorkerPodTemplate}}
	if work.Ray != nil {
		for i := range work.Ray.WorkerGroups {
			templates = append(templates, groupTemplate(&work.Ray.WorkerGroups[i]))
		}
	}
	for i := range templates {
		templates[i].field = prefix + templates[i].field
	}
	return templates
}

type needList []need

func (l *needList) when(used bool, permission Permission, by string) {
	if used {
		*l = append(*l, need{permission, by})
	}
}

func isTrue(value *bool) bool { return value != nil && *value }

// needsOf lists what a template asks for beyond the restricted level of Pod Security and an account without rights.
func needsOf(t *corev1.PodTemplateSpec) []need {
	var needs needList
	spec := &t.Spec
	needs.when(spec.ServiceAccountName != "" || spec.DeprecatedServiceAccount != "", permitServiceAccounts, "a service account")
	needs.when(isTrue(spec.AutomountServiceAccountToken), permitServiceAccounts, "automountServiceAccountToken")
	needs.when(spec.HostNetwork || spec.HostPID || spec.HostIPC, permitHostAccess, "a namespace of the host")
	needs.when(strings.HasPrefix(spec.PriorityClassName, "system-"), permitPrivileged, "a system priority class")
	for key, value := range t.Annotations {
		needs.when(strings.HasPrefix(key, corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix) && value == "unconfined", permitPrivileged, "leaving AppArmor")
	}
	if pod := spec.SecurityContext; pod != nil {
		needs.when(len(pod.Sysctls) > 0, permitPrivileged, "sysctls")
		needs.addSecurity(&corev1.SecurityContext{
			RunAsUser: pod.RunAsUser, RunAsNonRoot: pod.RunAsNonRoot, SELinuxOptions: pod.SELinuxOptions,
			SeccompProfile: pod.SeccompProfile, AppArmorProfile: pod.AppArmorProfile, WindowsOptions: pod.WindowsOptions,
		})
	}
	for _, volume := range spec.Volumes {
		needs.addVolume(volume)
	}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		needs.addContainer(container)
	}
	return needs
}

func (l *needList) addVolume(volume corev1.Volume) {
	v := volume.VolumeSource
	if v.Projected != nil {
		token := slices.ContainsFunc(v.Projected.Sources, func(p corev1.VolumeProjection) bool { return p.ServiceAccountToken != nil || p.PodCertificate != nil })
		l.when(token, permitServiceAccounts, fmt.Sprintf("the token in volume %q", volume.Name))
	}
	// Clearing the harmless types also catches one that Kubernetes adds later.
	v.ConfigMap, v.Secret, v.EmptyDir, v.DownwardAPI, v.Projected = nil, nil, nil, nil, nil
	v.PersistentVolumeClaim, v.Ephemeral, v.CSI, v.Image = nil, nil, nil, nil
	l.when(v != corev1.VolumeSource{}, permitHostAccess, fmt.Sprintf("the type of volume %q", volume.Name))
}

func (l *needList) addContainer(container corev1.Container) {
	l.when(slices.ContainsFunc(container.Ports, func(p corev1.ContainerPort) bool { return p.HostPort != 0 }), permitHostAccess, "hostPort")
	// The kubelet makes these requests from the node.
	var hooks []*corev1.LifecycleHandler
	if container.Lifecycle != nil {
		hooks = append(hooks, container.Lifecycle.PostStart, container.Lifecycle.PreStop)
	}
	for _, probe := range []*corev1.Probe{container.StartupProbe, container.LivenessProbe, container.ReadinessProbe} {
		if probe != nil {
			hooks = append(hooks, &corev1.LifecycleHandler{HTTPGet: probe.HTTPGet, TCPSocket: probe.TCPSocket})
		}
	}
	for _, hook := range hooks {
		elsewhere := hook != nil && (hook.HTTPGet != nil && hook.HTTPGet.Host != "" || hook.TCPSocket != nil && hook.TCPSocket.Host != "")
		l.when(elsewhere, permitHostAccess, "the host of a probe or hook")
	}
	if container.SecurityContext != nil {
		l.addSecurity(container.SecurityContext)
	}
}

func (l *needList) addSecurity(s *corev1.SecurityContext) {
	l.when(isTrue(s.Privileged), permitPrivileged, "privileged")
	l.when(isTrue(s.AllowPrivilegeEscalation), permitRoot, "allowPrivilegeEscalation")
	l.when(isRoot(s.RunAsUser) || s.RunAsNonRoot != nil && !*s.RunAsNonRoot, permitRoot, "running as root")
	l.when(s.ProcMount != nil && *s.ProcMount != corev1.DefaultProcMount, permitPrivileged, "procMount")
	l.when(s.SeccompProfile != nil && s.SeccompProfile.Type == corev1.SeccompProfileTypeUnconfined, permitPrivileged, "leaving seccomp")
	l.when(s.AppArmorProfile != nil && s.AppArmorProfile.Type == corev1.AppArmorProfileTypeUnconfined, permitPrivileged, "leaving AppArmor")
	l.when(s.SELinuxOptions != nil && *s.SELinuxOptions != corev1.SELinuxOptions{Level: s.SELinuxOptions.Level}, permitPrivileged, "seLinuxOptions")
	l.when(s.WindowsOptions != nil && isTrue(s.WindowsOptions.HostProcess), permitPrivileged, "hostProcess")
	if caps := s.Capabilities; caps != nil {
		l.when(len(caps.Drop) > 0 && !slices.Contains(caps.Drop, "ALL"), permitRoot, "keeping capabilities")
		for _, added := range caps.Add {
			l.when(added != "NET_BIND_SERVICE", permitPrivileged, "the capability "+string(added))
		}
	}
}
