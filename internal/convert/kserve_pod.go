package convert

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"recua.dev/recua/api/v1alpha1"
)

// podOf returns one of a workload's pods, with what the service's metadata adds to it.
func (l *llm) podOf(at, field string, w *llmWorkload, spec *corev1.PodSpec, extras podExtras) *pod {
	p := newPod(at+field, spec, mainContainer)
	labels := maps.Clone(w.Labels)
	if name := take(labels, "app.kubernetes.io/name"); name != "" && name != l.meta.Name {
		l.warn(at+".labels.app.kubernetes.io/name", "left out: it puts these pods in the pool of %s, and Models share no pool; clients reach this one under its own name", name)
	}
	for _, key := range []string{"app.kubernetes.io/part-of", "kserve.io/component", "llm-d.ai/role"} {
		if take(labels, key) != "" {
			l.note(at+".labels."+key, "not needed: Recua labels its pods itself")
		}
	}
	p.labels, p.annotations = l.ownKeys(at+".labels", labels), l.ownKeys(at+".annotations", w.Annotations)
	extras.addTo(p)
	mountTiers(p, w.KVCacheOffloading)
	return p
}

// kserveVolumes are those that KServe's own templates define.
var kserveVolumes = []string{"home", "dshm", "tmp-dir", "model-cache", "tls-certs", "kserve-provision-location", "kserve-pvc-source"}

// tidyPod removes what only KServe's pods need, and returns the time that the pod had to drain if it exceeds ours.
func (l *llm) tidyPod(p *pod, v invocation) *v1alpha1.Duration {
	p.main.Env = setEnv(p.main.Env, v.env...)
	l.dropHelpers(p)
	l.leaveToLauncher(p)
	l.dropMounts(p, "Recua has its own certificates for engines, as an install option", func(m corev1.VolumeMount, v *corev1.Volume) bool {
		return strings.HasPrefix(m.MountPath, "/var/run/kserve/") || v != nil && isKServeCertificate(*v)
	})
	l.dropMounts(p, "only KServe defines this volume", func(m corev1.VolumeMount, v *corev1.Volume) bool {
		return slices.Contains(kserveVolumes, m.Name) && (v == nil || v.EmptyDir != nil && m.MountPath == "/home")
	})
	p.spec.Volumes = slices.DeleteFunc(p.spec.Volumes, func(v corev1.Volume) bool {
		switch at := item(p.at+".volumes", v.Name); {
		case p.mounts(v.Name) && isKServeCertificate(v):
			l.warn(at, "only KServe makes this Secret; give the container that mounts it another")
		case p.mounts(v.Name):
		case slices.Contains(kserveVolumes, v.Name) && v.PersistentVolumeClaim != nil:
			l.warn(at, "left out: Recua keeps downloads in its own cache; set storage to give that a claim")
			return true
		case slices.Contains(kserveVolumes, v.Name) || isKServeCertificate(v):
			l.note(at, "not needed: Recua has its own home, cache, /dev/shm and certificates")
			return true
		}
		return false
	})
	p.main.Env = filter(p.main.Env, func(e corev1.EnvVar) bool { return l.keepsVariable(p, e, v.engine) })

	grace := seconds(p.spec.TerminationGracePeriodSeconds)
	if p.spec.TerminationGracePeriodSeconds = nil; grace != nil && grace.Or(0) <= 10*time.Minute {
		l.note(p.at+".terminationGracePeriodSeconds", "not needed: requests get up to rollout.drainTimeout (10m) to finish")
		return nil
	}
	return grace
}

func isKServeCertificate(v corev1.Volume) bool {
	return v.Secret != nil && strings.HasSuffix(v.Secret.SecretName, "-kserve-self-signed-certs")
}

// dropHelpers removes KServe's own containers. The downloader's variables go to the engine's, where Recua's runs.
func (l *llm) dropHelpers(p *pod) {
	for field, containers := range map[string]*[]corev1.Container{".initContainers": &p.spec.InitContainers, ".containers": &p.spec.Containers} {
		*containers = slices.DeleteFunc(*containers, func(c corev1.Container) bool {
			switch at := item(p.at+field, c.Name); c.Name {
			case "storage-initializer", "modelcar", "modelcar-init":
				p.main.Env, p.main.EnvFrom = setEnv(c.Env, p.main.Env...), append(c.EnvFrom, p.main.EnvFrom...)
				l.note(at, "not needed: Recua's launcher fetches the weights, and gets this container's variables")
			case "llm-d-routing-sidecar":
				l.note(at, "not needed: the gateway hands requests from prefill to decode")
			default:
				return false
			}
			return true
		})
	}
}

func (l *llm) keepsVariable(p *pod, v corev1.EnvVar, t v1alpha1.EngineType) bool {
	at := item(p.mainAt+".env", v.Name)
	mounted := slices.ContainsFunc(p.main.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == v.Value })
	switch {
	case t == v1alpha1.EngineCustom && !strings.HasPrefix(v.Name, "KSERVE_"):
		return true
	case v.Name == additionalArgs:
	case v.Name == "KSERVE_INFER_ROCE" && v.Value == "true":
		l.warn(at, "KSERVE_INFER_ROCE is left out: Recua does not probe RoCE devices; list the device in the chart's rdma.resources, and set NCCL_IB_HCA, NCCL_IB_GID_INDEX and UCX_NET_DEVICES where the libraries choose wrongly")
	case v.Name == "VLLM_API_KEY":
		l.warn(at, "VLLM_API_KEY is left out: the gateway checks callers' keys; make them with recua keys create")
	case strings.HasPrefix(v.Name, "KSERVE_"), v.Name == "VLLM_API_SERVER_COUNT":
		l.note(at, "not needed: only KServe's start script reads %s", v.Name)
	case strings.HasPrefix(v.Name, "VLLM_NIXL_SIDE_CHANNEL_") && l.spec.Prefill != nil, v.Name == "VLLM_HOST_IP",
		!mounted && (v.Name == "HOME" && v.Value == "/home" || v.Name == "HF_HUB_CACHE" && v.Value == "/models"):
		l.note(at, "not needed: Recua sets %s", v.Name)
	case v.Name == "HF_HUB_OFFLINE" && l.downloads():
		l.note(at, "not needed: the engine is given a folder, and HF_HUB_OFFLINE would keep Recua from fetching it")
	default:
		return true
	}
	return false
}
