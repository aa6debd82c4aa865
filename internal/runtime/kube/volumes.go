package kube

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/launch"
	"recua.dev/recua/internal/runtime"
	"recua.dev/recua/internal/weights/source"
)

// Where things are in a pod.
const (
	homeDir   = "/home/recua"
	binDir    = "/var/lib/recua/bin"
	cacheDir  = "/var/lib/recua/cache"
	claimsDir = "/var/lib/recua/claims"
	workDir   = "/var/lib/recua/work"
	tlsDir    = "/var/lib/recua/tls"

	cacheVolume      = ownPrefix + "cache"
	fileVolumePrefix = ownPrefix + "file-"
)

func scratch() corev1.VolumeSource {
	return corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
}

func claimed(name string, readOnly bool) corev1.VolumeSource {
	return corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name, ReadOnly: readOnly}}
}

func mount(pod *corev1.Pod, volume corev1.Volume, dir string, readOnly bool) {
	pod.Spec.Volumes = append(pod.Spec.Volumes, volume)
	main := mainOf(pod)
	main.VolumeMounts = append(main.VolumeMounts, corev1.VolumeMount{Name: volume.Name, MountPath: dir, ReadOnly: readOnly})
}

func (c Config) mountOwnVolumes(pod *corev1.Pod, replica *v1alpha1.Replica, member launch.Spec) {
	shared := &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}
	if limit, ok := runtime.Resources(member).Limits[corev1.ResourceMemory]; ok {
		shared.SizeLimit = &limit
	}
	cache := scratch()
	if claim := Claim(replica, member); claim != nil {
		cache = claimed(claim.Name, false)
	} else if c.NodeCache.Enabled && slices.ContainsFunc(sourcesOf(&replica.Spec), func(s source.Source) bool { return !s.Local() }) {
		cache = c.nodeCacheOf(replica.Namespace)
	}
	mount(pod, corev1.Volume{Name: ownPrefix + "shm", VolumeSource: corev1.VolumeSource{EmptyDir: shared}}, "/dev/shm", false)
	mount(pod, corev1.Volume{Name: ownPrefix + "home", VolumeSource: scratch()}, homeDir, false)
	mount(pod, corev1.Volume{Name: ownPrefix + "work", VolumeSource: scratch()}, workDir, false)
	mount(pod, corev1.Volume{Name: cacheVolume, VolumeSource: cache}, cacheDir, false)
	if c.EngineTLS.Enabled {
		secret := &corev1.SecretVolumeSource{SecretName: secretName(replica.Spec.Model)}
		for _, key := range []string{corev1.TLSCertKey, corev1.TLSPrivateKeyKey, keyCA} {
			secret.Items = append(secret.Items, corev1.KeyToPath{Key: key, Path: key})
		}
		mount(pod, corev1.Volume{Name: ownPrefix + "tls", VolumeSource: corev1.VolumeSource{Secret: secret}}, tlsDir, true)
	}
}

func (c Config) nodeCacheOf(namespace string) corev1.VolumeSource {
	return corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{
		Path: path.Join(c.NodeCache.Path, namespace), Type: new(corev1.HostPathDirectoryOrCreate),
	}}
}

func usesNodeCache(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == cacheVolume && v.HostPath != nil })
}

// sourcesOf lists the sources of the weights and of the adapters. One that does not parse is left to the launcher to report.
func sourcesOf(spec *v1alpha1.ReplicaSpec) []source.Source {
	texts := []string{spec.Source}
	for _, adapter := range spec.Adapters {
		texts = append(texts, adapter.Source)
	}
	var sources []source.Source
	for _, text := range texts {
		if parsed, err := source.Parse(text); err == nil {
			sources = append(sources, parsed)
		}
	}
	return sources
}

// sourceClaims names the claims of a Replica's pvc:// sources, each once.
func sourceClaims(spec *v1alpha1.ReplicaSpec) []string {
	var names []string
	for _, s := range sourcesOf(spec) {
		if s.Scheme == source.PVC && !slices.Contains(names, s.Repo) {
			names = append(names, s.Repo)
		}
	}
	return names
}

// mountSources mounts, read-only, the claim of each pvc:// source and the node's folder of each file:// source.
func (c Config) mountSources(pod *corev1.Pod, spec *v1alpha1.ReplicaSpec, singleNode []string) error {
	for _, name := range sourceClaims(spec) {
		mount(pod, corev1.Volume{Name: ownPrefix + "claim-" + digest(name), VolumeSource: claimed(name, true)}, path.Join(claimsDir, name), true)
		if slices.Contains(singleNode, name) {
			placeWithOtherUsers(pod, name)
		}
	}
	for _, s := range sourcesOf(spec) {
		if s.Scheme != source.File {
			continue
		}
		if err := c.Permissions.demand(pod.Namespace, need{permitFileSources, "a file:// source"}); err != nil {
			return err
		}
		dir := path.Clean(s.Path)
		if s.Format() == source.GGUF && path.Dir(dir) != "/" {
			// Further shards and the projector lie beside the file.
			dir = path.Dir(dir)
		}
		if !mounted(mainOf(pod), dir) {
			onNode := corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: dir}}
			mount(pod, corev1.Volume{Name: fileVolumePrefix + digest(dir), VolumeSource: onNode}, dir, true)
		}
	}
	return nil
}

func mounted(container *corev1.Container, dir string) bool {
	return slices.ContainsFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool {
		return strings.HasPrefix(dir+"/", path.Clean(m.MountPath)+"/")
	})
}

// placeWithOtherUsers keeps all pods that mount a claim on one node, whichever Model they belong to. The scheduler lets
// the first go anywhere, because it matches its own term.
func placeWithOtherUsers(pod *corev1.Pod, claim string) {
	label := labelClaimPrefix + digest(claim)
	pod.Labels[label] = "mounted"
	if pod.Spec.Affinity == nil {
		pod.Spec.Affinity = &corev1.Affinity{}
	}
	if pod.Spec.Affinity.PodAffinity == nil {
		pod.Spec.Affinity.PodAffinity = &corev1.PodAffinity{}
	}
	terms := &pod.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	*terms = append(*terms, corev1.PodAffinityTerm{
		TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{label: "mounted"}},
	})
}
