package convert

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"recua.dev/recua/api/v1alpha1"
)

type kubeAISpec struct {
	URL      string `json:"url"`
	Engine   string `json:"engine"`
	Adapters []struct {
		Name string `json:"name"`
		URL  string `json:"url"`
	} `json:"adapters"`
	Features              []string               `json:"features"`
	ResourceProfile       string                 `json:"resourceProfile"`
	Image                 string                 `json:"image"`
	Args                  []string               `json:"args"`
	Env                   map[string]string      `json:"env"`
	EnvFrom               []corev1.EnvFromSource `json:"envFrom"`
	Replicas              *int32                 `json:"replicas"`
	MinReplicas           int32                  `json:"minReplicas"`
	MaxReplicas           *int32                 `json:"maxReplicas"`
	AutoscalingDisabled   bool                   `json:"autoscalingDisabled"`
	TargetRequests        *int32                 `json:"targetRequests"`
	ScaleDownDelaySeconds *int64                 `json:"scaleDownDelaySeconds"`
	PriorityClassName     string                 `json:"priorityClassName"`
	LoadBalancing         struct {
		Strategy   string `json:"strategy"`
		PrefixHash any    `json:"prefixHash" note:"CacheAware weighs cache against load by itself"`
	} `json:"loadBalancing"`
	Files []struct {
		Path    string `json:"path"`
		Content string `json:"content"`
	} `json:"files"`
	CacheProfile any `json:"cacheProfile" warn:"the profile is in KubeAI's settings; set storage with a size, its className and accessMode ReadWriteMany"`
	JSONPatches  any `json:"jsonPatches" warn:"write the changes into podTemplate"`
	Owner        any `json:"owner" note:"the model list shows no owner of this kind"`
}

func convertKubeAI(in input) {
	o, ok := read[kubeAISpec](in)
	if !ok {
		return
	}
	spec, metadata := o.Spec, in.metadata(o.Metadata)
	p := newPod("spec", &corev1.PodSpec{PriorityClassName: spec.PriorityClassName}, mainContainer)
	p.main.Image, p.main.Env, p.main.EnvFrom, p.main.Resources = spec.Image, envOf(spec.Env), spec.EnvFrom, in.resourceProfile(spec.ResourceProfile)
	in.mountFiles(p, spec, metadata)

	model := v1alpha1.ModelSpec{Settings: v1alpha1.Settings{Workload: workloadOf(p)}}
	in.kubeAIEngine(spec, &model.Settings)
	for i, a := range spec.Adapters {
		// KubeAI's clients ask for MODEL_ADAPTER.
		model.Adapters = append(model.Adapters, v1alpha1.Adapter{Name: in.Name + "_" + a.Name, Source: in.sourceOf(item("spec.adapters", i)+".url", a.URL, &model.Engine)})
	}
	switch spec.LoadBalancing.Strategy {
	case "", "LeastLoad":
		model.Routing.Policy = v1alpha1.RoutingLeastLoad
	case "PrefixHash":
		model.Routing.Policy = v1alpha1.RoutingCacheAware
	default:
		in.fail("spec.loadBalancing.strategy", "is not known; use LeastLoad or PrefixHash")
	}
	in.kubeAIScaling(spec, &model)
	in.note("spec.url", "KubeAI's install-wide credentials do not carry over; if the source needs any, set sourceSecret")
	in.emitModel(metadata, model)
}

func (in input) kubeAIScaling(spec kubeAISpec, model *v1alpha1.ModelSpec) {
	if spec.AutoscalingDisabled {
		model.Replicas = cmp.Or(spec.Replicas, &spec.MinReplicas)
		in.note("spec.autoscalingDisabled", "became a fixed number of replicas, so the bounds and targets are not needed")
		return
	}
	const usualMax = 8
	delay := seconds(spec.ScaleDownDelaySeconds)
	model.Autoscaling = &v1alpha1.Autoscaling{
		Min: &spec.MinReplicas, Max: cmp.Or(spec.MaxReplicas, new(max(spec.MinReplicas, usualMax))),
		TargetConcurrency: cmp.Or(spec.TargetRequests, new(int32(100))), ScaleDownAfter: delay,
	}
	if spec.MaxReplicas == nil {
		in.warn("spec.maxReplicas", "autoscaling needs a bound, and got %d; set autoscaling.max", *model.Autoscaling.Max)
	}
	if spec.Replicas != nil {
		in.note("spec.replicas", "not needed: the autoscaler sets the number")
	}
}

func (in input) kubeAIEngine(spec kubeAISpec, s *v1alpha1.Settings) {
	address, query, _ := strings.Cut(spec.URL, "?")
	options, _ := url.ParseQuery(query)
	if file := options.Get("model"); file != "" && strings.HasPrefix(address, "pvc:") && spec.Engine != "OLlama" {
		address = strings.TrimRight(address, "/") + "/" + file
	} else if query != "" {
		in.warn("spec.url", "the options after ? are left out; check that the source alone names the model")
	}
	e, ownFlags := &s.Engine, true
	switch spec.Engine {
	case "VLLM", "SGLang", "LlamaCpp":
		e.Type = v1alpha1.EngineType(strings.ToLower(spec.Engine))
	case "OLlama":
		e.Type, ownFlags, address = v1alpha1.EngineLlamaCpp, false, ollamaSource(address)
		in.warn("spec.engine", "llama.cpp runs the model's GGUF file in place of Ollama, without its Modelfile; if it does not load, point source at a GGUF repository")
	case "Infinity", "FasterWhisper":
		e.Type, ownFlags = v1alpha1.EngineVLLM, false
		address = strings.NewReplacer("Systran/faster-whisper-", "openai/whisper-", "Systran/faster-distil-whisper-", "distil-whisper/distil-").Replace(address)
		in.warn("spec.engine", "vLLM takes the place of %s, and needs the model's original weights; check the source, or use a custom engine", spec.Engine)
	default:
		in.fail("spec.engine", "%q is not known; use VLLM, SGLang, LlamaCpp, OLlama, Infinity or FasterWhisper", spec.Engine)
	}
	if s.Source = in.sourceOf("spec.url", address, e); ownFlags {
		flags := in.sortArgs("spec.args", invocation{engine: e.Type, args: spec.Args}, false)
		e.Args, s.Parallelism = flags.args, flags.parallelism
		if flags.model != "" || len(flags.names) > 0 {
			in.warn("spec.args", "the model and its served name are left out; set source and servedName")
		}
	} else if len(spec.Args) > 0 || e.Image != "" {
		e.Image = ""
		in.warn("spec", "image and args are left out, since they are for %s; set those of engine", spec.Engine)
	}
	switch {
	case e.Type == v1alpha1.EngineLlamaCpp && slices.Equal(spec.Features, []string{"TextEmbedding"}) && !hasFlag(e.Args, "--embeddings"):
		e.Args = append(e.Args, "--embeddings")
	case e.Type == v1alpha1.EngineLlamaCpp && slices.Equal(spec.Features, []string{"Reranking"}) && !hasFlag(e.Args, "--reranking"):
		e.Args = append(e.Args, "--reranking")
	case len(spec.Features) > 0:
		in.note("spec.features", "not needed: the gateway forwards every inference route")
	}
}

// ollamaSource names the registry artifact, or the hub's repository, behind an ollama:// address.
func ollamaSource(address string) string {
	name, isOllama := strings.CutPrefix(address, "ollama://")
	host, rest, nested := strings.Cut(name, "/")
	switch {
	case !isOllama:
		return address
	case host == "hf.co" || host == "huggingface.co":
		return "hf://" + strings.TrimSuffix(rest, ":latest")
	case !nested:
		return "oci://registry.ollama.ai/library/" + name
	case !strings.ContainsAny(host, ".:"):
		return "oci://registry.ollama.ai/" + name
	}
	return "oci://" + name
}

// resourceProfile knows the profiles of KubeAI's chart. An install may have changed them.
func (in input) resourceProfile(profile string) (r corev1.ResourceRequirements) {
	const at = "spec.resourceProfile"
	if profile == "" {
		return r
	}
	name, text, _ := strings.Cut(profile, ":")
	count, err := strconv.ParseInt(text, 10, 16)
	if err != nil || count < 1 {
		in.fail(at, "write it as NAME:COUNT, such as nvidia-gpu-l4:1")
		return r
	}
	amount := func(each int64, unit string) resource.Quantity {
		return resource.MustParse(fmt.Sprint(each*count, unit))
	}
	var device corev1.ResourceName
	switch {
	case name == "cpu":
		r.Requests = corev1.ResourceList{corev1.ResourceCPU: amount(1, ""), corev1.ResourceMemory: amount(2, "Gi")}
		return r
	case name == "nvidia-gpu-l4" || name == "nvidia-gpu-l40s":
		device, r.Requests = "nvidia.com/gpu", corev1.ResourceList{corev1.ResourceCPU: amount(6, ""), corev1.ResourceMemory: amount(24, "Gi")}
	case strings.HasPrefix(name, "amd-"):
		device = "amd.com/gpu"
	case strings.HasPrefix(name, "google-tpu"):
		device = "google.com/tpu"
	case strings.Contains(name, "gpu") || strings.HasPrefix(name, "nvidia"):
		device = "nvidia.com/gpu"
	default:
		in.warn(at, "left out: %s is defined in KubeAI's settings; set resources", name)
		return r
	}
	r.Limits = corev1.ResourceList{device: amount(1, "")}
	in.warn(at, "became %d of %s, but the node selector and image for %s are in KubeAI's settings; if your nodes differ, set podTemplate and engine.image", count, device, name)
	return r
}

// mountFiles writes the ConfigMap that KubeAI would have made.
func (in input) mountFiles(p *pod, spec kubeAISpec, model metav1.ObjectMeta) {
	if len(spec.Files) == 0 {
		return
	}
	name, data := label(model.Name+"-files", maxName), map[string]string{}
	for i, file := range spec.Files {
		key := fmt.Sprint("file-", i)
		data[key] = file.Content
		p.main.VolumeMounts = append(p.main.VolumeMounts, corev1.VolumeMount{Name: "files", MountPath: file.Path, SubPath: key, ReadOnly: true})
	}
	p.spec.Volumes = []corev1.Volume{{Name: "files", VolumeSource: corev1.VolumeSource{
		ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}},
	}}}
	in.write(written{APIVersion: "v1", Kind: "ConfigMap", Metadata: metav1.ObjectMeta{Name: name, Namespace: model.Namespace}, Data: data})
}
