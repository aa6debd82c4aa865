package convert

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
	"recua.dev/recua/internal/manifest"
)

// blocksDefaultModel is what the add-on's chart serves when it is told nothing.
const blocksDefaultModel = "facebook/opt-125m"

var llmAddon = regexp.MustCompile(`^(vllm|ggml|llm)`)

// addonOf returns vllm, ggml or llm for a Cluster of that add-on, and "" for a database.
func addonOf(d manifest.Document) string {
	spec := peek[blocksCluster](d).Spec
	names := []string{spec.ClusterDef, spec.ClusterDefinitionRef}
	for _, c := range spec.ComponentSpecs {
		names = slices.Insert(names, 0, c.ComponentDef, c.ComponentDefRef)
	}
	name, _ := find(names, llmAddon.MatchString)
	return llmAddon.FindString(name)
}

func convertCluster(in input) {
	addon := addonOf(in.Document)
	if addon == "" && in.Decode(&object[blocksCluster]{}) == nil {
		in.passThrough()
		return
	}
	o, ok := read[blocksCluster](in)
	if !ok {
		return
	}
	if len(o.Spec.ComponentSpecs) != 1 {
		in.fail("spec.componentSpecs", "a Model is one component, and this has %d; give each a Cluster of its own", len(o.Spec.ComponentSpecs))
		return
	}
	const at = "spec.componentSpecs[0]"
	c := o.Spec.ComponentSpecs[0]
	p := in.blocksPod(at, o.Spec, c)
	var extra map[string]string
	if text := take(o.Metadata.Annotations, "kubeblocks.io/extra-env"); text != "" && json.Unmarshal([]byte(text), &extra) != nil {
		in.fail("metadata.annotations.kubeblocks.io/extra-env", `is not a JSON map of strings; write it like {"MODEL_NAME": "org/repo"}`)
	}
	p.main.Env = setEnv(envOf(extra), c.Env...)
	inputs := in.takeInputs(at, p)

	model := v1alpha1.ModelSpec{Settings: v1alpha1.Settings{Workload: workloadOf(p)}, Stopped: c.Stop, TerminationPolicy: o.Spec.TerminationPolicy}
	model.Storage = in.blocksStorage(at+".volumeClaimTemplates", c.VolumeClaimTemplates)
	in.blocksEngine(at, addon, inputs, &model.Settings)
	switch replicas := ptr.Deref(c.Replicas, 1); {
	case replicas < 1:
		model.Stopped = true
	case addon == "ggml":
		model.Replicas = &replicas
	case replicas > 1:
		model.Nodes = &replicas
		in.note(at+".replicas", "became nodes, since these are the shards of one copy; vLLM joins them without Ray")
	}
	in.emitModel(in.metadata(o.Metadata), model)
}

func (in input) blocksPod(at string, cluster blocksCluster, c blocksComponent) *pod {
	var spec corev1.PodSpec
	if policy := cmp.Or(c.SchedulingPolicy, cluster.SchedulingPolicy); policy != nil {
		spec, _ = recode[corev1.PodSpec](policy)
	}
	if affinity := cmp.Or(c.Affinity, cluster.Affinity); affinity != nil && len(spec.NodeSelector) == 0 {
		spec.NodeSelector = affinity.NodeLabels
	}
	spec.Tolerations = slices.Concat(spec.Tolerations, cluster.Tolerations, c.Tolerations)
	spec.RuntimeClassName, spec.Volumes = cluster.RuntimeClassName, c.Volumes
	if strings.HasPrefix(c.ServiceAccountName, "kb-") {
		in.note(at+".serviceAccountName", "not needed: it is KubeBlocks' own, and Recua's pods call no API")
	} else {
		spec.ServiceAccountName = c.ServiceAccountName
	}
	p := newPod(at, &spec, mainContainer)
	p.labels, p.annotations, p.main.Resources = in.ownKeys(at+".labels", c.Labels), in.ownKeys(at+".annotations", c.Annotations), c.Resources
	for _, list := range []corev1.ResourceList{c.Resources.Limits, c.Resources.Requests} {
		// The chart writes 0 for "no limit".
		maps.DeleteFunc(list, func(_ corev1.ResourceName, amount resource.Quantity) bool { return amount.IsZero() })
	}
	return p
}

// takeInputs removes from the pod the variables that the add-on's scripts read, and returns them.
func (in input) takeInputs(at string, p *pod) map[string]string {
	inputs := map[string]string{}
	p.main.Env = slices.DeleteFunc(p.main.Env, func(v corev1.EnvVar) bool {
		if !slices.Contains([]string{"MODEL_NAME", "MODEL_URL", "MODEL", "QUANTIZE", "EXTRA_ARGS"}, v.Name) {
			return false
		}
		if inputs[v.Name] = v.Value; v.ValueFrom != nil {
			in.fail(item(at+".env", v.Name), "its value is needed here; write it out in place of valueFrom")
		}
		return true
	})
	return inputs
}

func (in input) blocksEngine(at, addon string, inputs map[string]string, s *v1alpha1.Settings) {
	name := inputs["MODEL_NAME"]
	if addon == "ggml" {
		s.Engine.Type, s.Source = v1alpha1.EngineLlamaCpp, inputs["MODEL_URL"]
		if s.Source == "" && name != "" && inputs["QUANTIZE"] != "" {
			s.Source = "hf://" + name + "/" + inputs["QUANTIZE"] + ".gguf"
		} else if s.Source == "" {
			in.fail(at, "the weights are inside the add-on's image; set MODEL_URL, or MODEL_NAME and QUANTIZE")
		}
		if inputs["EXTRA_ARGS"] != "" {
			in.note(at, "EXTRA_ARGS is not needed: the ggml add-on does not read it either")
		}
		return
	}
	if name == "" {
		name = blocksDefaultModel
		in.warn(at, "nothing sets MODEL_NAME, so the source is %s, the default of the add-on's chart; set source and servedName", name)
	}
	s.Engine.Type, s.Source, s.ServedName = v1alpha1.EngineVLLM, in.sourceOf(at, "hf://"+name, &s.Engine), name
	flags := in.blocksArgs(at, inputs["EXTRA_ARGS"], engine.GPUs(s.Resources) > 0)
	if s.Engine.Args, s.Parallelism = flags.args, flags.parallelism; len(flags.names) > 0 {
		s.ServedName = flags.names[0]
	}
}

// blocksArgs returns the add-on's own flags and then the user's.
func (in input) blocksArgs(at, extra string, gpus bool) sorted {
	args, err := newShell(nil).split(extra)
	if err != nil {
		in.fail(at, "a shell cannot read EXTRA_ARGS (%v); close each quote", err)
	}
	if !hasFlag(args, "--max-num-seqs") {
		args = slices.Insert(args, 0, "--max-num-seqs", "512")
	}
	if gpus && !hasFlag(args, "--gpu-memory-utilization") {
		args = slices.Insert(args, 0, "--gpu-memory-utilization", "0.95")
	}
	return in.sortArgs(at, invocation{engine: v1alpha1.EngineVLLM, args: args}, false)
}

func (in input) blocksStorage(at string, claims []blocksClaim) *v1alpha1.Storage {
	if len(claims) == 0 {
		return nil
	}
	spec := claims[0].Spec
	s := &v1alpha1.Storage{Size: spec.Resources.Requests.Storage(), ClassName: ptr.Deref(spec.StorageClassName, "")}
	if slices.Contains(spec.AccessModes, corev1.ReadWriteMany) {
		s.AccessMode = corev1.ReadWriteMany
	}
	in.note(item(at, 0), "became storage, which holds the weights")
	if spec.AccessModes, spec.Resources, spec.StorageClassName, spec.VolumeMode = nil, (corev1.VolumeResourceRequirements{}), nil, nil; !same(spec, corev1.PersistentVolumeClaimSpec{}) {
		in.warn(item(at, 0)+".spec", "only the size, class and access mode carry over; for a claim of your own use a pvc:// source")
	}
	for i := range claims[1:] {
		in.warn(item(at, i+1), "left out: a Model has one claim; mount others in podTemplate")
	}
	return s
}
