package convert

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"recua.dev/recua/api/v1alpha1"
)

// downloads reports whether KServe would have fetched the weights.
func (l *llm) downloads() bool {
	return l.spec.StorageInitializer == nil || ptr.Deref(l.spec.StorageInitializer.Enabled, true)
}

// weights sets the source, the adapters and their credentials.
func (l *llm) weights(main role) {
	s := &l.out
	if s.Engine.Type != v1alpha1.EngineSim {
		s.Source = l.modelSource(main)
	}
	for i, a := range ptr.Deref(l.spec.Model.LoRA, llmLoRA{}).Adapters {
		at := item("spec.model.lora.adapters", i)
		if a.Name == "" || a.URI == "" || slices.ContainsFunc(s.Adapters, func(other v1alpha1.Adapter) bool { return other.Name == a.Name }) {
			l.fail(at, "an adapter needs a uri, and a name of its own")
		}
		s.Adapters = append(s.Adapters, v1alpha1.Adapter{Name: a.Name, Source: l.kserveSource(at+".uri", a.URI, &s.Engine), Priority: l.priority(at+".criticality", a.Criticality)})
	}
	l.credentials(main.leader)
}

// modelSource follows the engine's own model argument, which need not be where KServe puts the weights.
func (l *llm) modelSource(main role) string {
	const at = "spec.model.uri"
	place := cmp.Or(main.model, modelMount)
	within, atMount := strings.CutPrefix(place+"/", modelMount+"/")
	switch {
	case strings.Contains(place, unknown):
		return ""
	case atMount && l.downloads():
		uri := l.kserveSource(at, l.spec.Model.URI, &l.out.Engine)
		if within = strings.Trim(within, "/"); within == "" || uri == "" || strings.HasPrefix(uri, "oci:") {
			return uri
		}
		return strings.TrimRight(uri, "/") + "/" + within
	case !path.IsAbs(place):
		if !strings.Contains(place, "://") {
			place = "hf://" + place
		}
		l.note(at, "the source is %s, which the engine was told to load", place)
		return l.sourceOf(main.leader.mainAt, place, &l.out.Engine)
	}
	for _, m := range main.leader.main.VolumeMounts {
		within, inside := strings.CutPrefix(place+"/", strings.TrimRight(m.MountPath, "/")+"/")
		if v := main.leader.volume(m.Name); inside && v != nil && v.PersistentVolumeClaim != nil && len(main.leader.spec.InitContainers) == 0 {
			l.note(at, "the source is the claim that the engine reads %s from", place)
			return "pvc://" + path.Join(v.PersistentVolumeClaim.ClaimName, m.SubPath, within)
		} else if inside {
			l.note(at, "the source is %s, which the pod fills itself", place)
			return "file://" + place
		}
	}
	if l.out.Engine.Type == v1alpha1.EngineCustom {
		l.note(at, "not needed: KServe fetches nothing for this service, and neither does Recua")
		return ""
	}
	l.warn(at, "Recua fetches this, although the engine was to read %s from its image; for that, use a custom engine", place)
	return l.kserveSource(at, l.spec.Model.URI, &l.out.Engine)
}

// s3Variables maps KServe's annotations to the downloader's variables.
var s3Variables = map[string]string{
	"s3-endpoint": "S3_ENDPOINT", "s3-region": "AWS_REGION", "s3-usehttps": "S3_USE_HTTPS", "s3-verifyssl": "S3_VERIFY_SSL",
	"s3-usevirtualbucket": "S3_USE_VIRTUAL_BUCKET", "s3-useanoncredential": "S3_ANONYMOUS",
}

// credentials looks where KServe does: in an annotation, and then among the Secrets of the pod's service account.
func (l *llm) credentials(p *pod) {
	s := &l.out
	s.SourceSecret = cmp.Or(take(l.meta.Annotations, groupKServe+"/storageSecretName"), l.meta.Annotations["opendatahub.io/connections"])
	options := map[string]string{}
	account, at := cmp.Or(p.spec.ServiceAccountName, "default"), p.at+".serviceAccountName"
	fetched := strings.HasPrefix(s.Source, "s3:") || strings.HasPrefix(s.Source, "hf:")
	var sa corev1.ServiceAccount
	if d, found := l.sibling("", "ServiceAccount", l.Namespace, account); found && !l.partial && d.Decode(&sa) == nil {
		maps.Copy(options, sa.Annotations)
	} else if s.SourceSecret == "" && !l.partial && fetched && (account != "default" || strings.HasPrefix(s.Source, "s3:")) && !holdsCredential(s.Engine.Env) {
		l.warn(at, "KServe takes credentials from the Secrets of the service account %q, which is not in the input; add it, or set sourceSecret", account)
	}
	secrets := filter(sa.Secrets, func(r corev1.ObjectReference) bool {
		return !strings.Contains(r.Name, "-dockercfg-") && !strings.HasPrefix(r.Name, account+"-token-")
	})
	switch pull := slices.Concat(p.spec.ImagePullSecrets, sa.ImagePullSecrets); {
	case s.SourceSecret != "":
	case strings.HasPrefix(s.Source, "oci:") && len(pull) > 0:
		s.SourceSecret = pull[0].Name
	case strings.HasPrefix(s.Source, "oci:") && !l.partial:
		l.note("spec.model.uri", "Recua pulls this itself, without the node's credentials; if the registry is private, name a pull Secret in sourceSecret")
	case fetched && len(secrets) > 0:
		if s.SourceSecret = secrets[0].Name; len(secrets) > 1 {
			l.warn(at, "sourceSecret is one Secret, %s, and this account has %d; put all the keys in that one", s.SourceSecret, len(secrets))
		}
	}
	if d, found := l.sibling("", "Secret", l.Namespace, s.SourceSecret); found {
		maps.Copy(options, peek[any](d).Metadata.Annotations)
	} else if s.SourceSecret != "" && strings.HasPrefix(s.Source, "s3:") {
		l.note("spec.model.uri", "if the Secret %s gives its endpoint in an annotation, add it to the input, or give it the key AWS_ENDPOINT_URL", s.SourceSecret)
	}
	values := map[string]string{}
	for annotation, variable := range s3Variables {
		values[variable] = cmp.Or(take(l.meta.Annotations, groupKServe+"/"+annotation), options[groupKServe+"/"+annotation])
	}
	s.Engine.Env = setEnv(envOf(values), s.Engine.Env...)
	if cmp.Or(options[groupKServe+"/s3-cabundle"], options[groupKServe+"/s3-cabundle-configmap"]) != "" {
		l.warn("spec.model.uri", "the CA bundle for S3 is left out; add it to the sourceSecret as CA_BUNDLE")
	}
}

func holdsCredential(env []corev1.EnvVar) bool {
	return slices.ContainsFunc(env, func(v corev1.EnvVar) bool { return v.Name == "HF_TOKEN" || v.Name == "AWS_ACCESS_KEY_ID" })
}

// podExtras is what a service's own metadata adds to each of its pods.
type podExtras struct {
	annotations map[string]string
	gang        *v1alpha1.Gang
	// claimTemplate gives devices to the container of this name.
	claimTemplate, container string
}

func (l *llm) podExtras() podExtras {
	x := podExtras{annotations: map[string]string{}, gang: gangOf(l.meta.Labels)}
	for _, key := range sortedKeys(l.meta.Annotations) {
		if strings.HasPrefix(key, "k8s.v1.cni.cncf.io/") || strings.HasPrefix(key, "prometheus.io/") {
			x.annotations[key] = take(l.meta.Annotations, key)
		}
	}
	const dra = groupKServe + "/exp-dra-"
	class := take(l.meta.Annotations, dra+"device-class")
	if class == "" {
		return x
	}
	count, err := strconv.ParseInt(cmp.Or(take(l.meta.Annotations, dra+"device-count"), "1"), 10, 32)
	if err != nil || count < 1 {
		l.fail("metadata.annotations."+dra+"device-count", "is not a positive number; write one such as \"2\"")
	}
	request := &resourcev1.ExactDeviceRequest{DeviceClassName: class, Count: count, AllocationMode: resourcev1.DeviceAllocationModeExactCount}
	for line := range strings.Lines(take(l.meta.Annotations, dra+"cel-selector")) {
		if line = strings.TrimSpace(line); line != "" {
			request.Selectors = append(request.Selectors, resourcev1.DeviceSelector{CEL: &resourcev1.CELDeviceSelector{Expression: line}})
		}
	}
	x.claimTemplate, x.container = label(l.meta.Name+"-devices", maxName), take(l.meta.Annotations, dra+"container-name")
	l.write(written{
		APIVersion: resourcev1.SchemeGroupVersion.String(), Kind: "ResourceClaimTemplate",
		Metadata: metav1.ObjectMeta{Name: x.claimTemplate, Namespace: l.meta.Namespace},
		Spec: resourcev1.ResourceClaimTemplateSpec{Spec: resourcev1.ResourceClaimSpec{
			Devices: resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{{Name: "devices", Exactly: request}}},
		}},
	})
	l.note("metadata.annotations."+dra+"device-class", "became the ResourceClaimTemplate %s", x.claimTemplate)
	return x
}

func (x podExtras) addTo(p *pod) {
	for key, value := range x.annotations {
		p.annotations[key] = cmp.Or(p.annotations[key], value)
	}
	if x.claimTemplate == "" {
		return
	}
	p.spec.ResourceClaims = append(p.spec.ResourceClaims, corev1.PodResourceClaim{Name: "devices", ResourceClaimTemplateName: &x.claimTemplate})
	user := &p.main
	if i := slices.IndexFunc(p.spec.Containers, func(c corev1.Container) bool { return c.Name == x.container }); i >= 0 {
		user = &p.spec.Containers[i]
	}
	user.Resources.Claims = append(user.Resources.Claims, corev1.ResourceClaim{Name: "devices"})
}

// connector is vLLM's --kv-transfer-config.
type connector struct {
	Name  string         `json:"kv_connector"`
	Role  string         `json:"kv_role"`
	Extra connectorExtra `json:"kv_connector_extra_config,omitzero"`
}

type connectorExtra struct {
	Connectors []connector         `json:"connectors,omitempty"`
	Spec       string              `json:"spec_name,omitempty"`
	Bytes      int64               `json:"cpu_bytes_to_use,omitempty"`
	Eviction   string              `json:"eviction_policy,omitempty"`
	Tiers      []map[string]string `json:"secondary_tiers,omitempty"`
}

func tierName(i int) string { return fmt.Sprint("kv-cache-", i) }

// offloadingConfig keeps the hand-over between roles, since a connector of the user's takes the place of Recua's.
func offloadingConfig(o *llmOffloading, role string) string {
	c := connector{Name: "OffloadingConnector", Role: "kv_both", Extra: connectorExtra{Eviction: o.EvictionPolicy}}
	if o.CPU != nil {
		c.Extra.Bytes = o.CPU.Value()
	}
	for i := range o.Secondary {
		c.Extra.Spec = "TieringOffloadingSpec"
		c.Extra.Tiers = append(c.Extra.Tiers, map[string]string{"type": "fs", "root_dir": "/mnt/" + tierName(i)})
	}
	if role != "" {
		c = connector{Name: "MultiConnector", Role: "kv_both", Extra: connectorExtra{Connectors: []connector{{Name: "NixlConnector", Role: role}, c}}}
	}
	return string(encode(c))
}

func mountTiers(p *pod, o *llmOffloading) {
	for i, secondary := range ptr.Deref(o, llmOffloading{}).Secondary {
		volume, mount := corev1.Volume{Name: tierName(i)}, corev1.VolumeMount{Name: tierName(i), MountPath: "/mnt/" + tierName(i)}
		switch tier := secondary.FileSystem; {
		case tier.PVC.Ref != nil:
			volume.PersistentVolumeClaim, mount.SubPath = &corev1.PersistentVolumeClaimVolumeSource{ClaimName: tier.PVC.Ref.Name}, strings.Trim(tier.PVC.Ref.Path, "/")
		case tier.PVC.Spec != nil:
			volume.Ephemeral = &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: *tier.PVC.Spec}}
		case tier.EmptyDir != nil:
			volume.EmptyDir = &corev1.EmptyDirVolumeSource{SizeLimit: tier.EmptyDir.Size}
		default:
			volume.EmptyDir = &corev1.EmptyDirVolumeSource{}
		}
		p.spec.Volumes, p.main.VolumeMounts = append(p.spec.Volumes, volume), append(p.main.VolumeMounts, mount)
	}
}
