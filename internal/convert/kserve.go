package convert

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/manifest"
)

// llm is a merged and rendered spec on its way to becoming Settings.
type llm struct {
	input
	spec llmSpec
	// meta is the service's. Conversion takes from it the labels and annotations that it understands.
	meta *metav1.ObjectMeta
	// partial marks a layer, which must not be given defaults that would hide those of another.
	partial bool
	out     v1alpha1.Settings
}

func convertConfig(in input) {
	o, ok := read[llmSpec](in)
	if !ok {
		return
	}
	if len(o.Spec.BaseRefs) > 0 {
		in.fail("spec.baseRefs", "a config cannot have baseRefs; list both in the service")
	}
	preset, complete := in.presetOf(o)
	remark := in.warn
	if slices.ContainsFunc(in.siblings(groupKServe, kindService), func(d manifest.Document) bool {
		return slices.Contains(peek[llmSpec](d).Spec.BaseRefs, corev1.LocalObjectReference{Name: in.Name})
	}) {
		remark = in.note
	}
	if o.Spec.Replicas != nil {
		remark("spec.replicas", "a Preset cannot hold replicas; each service that is converted together with this config gets them")
	}
	if !complete {
		remark("spec", "a Preset cannot hold values that depend on the service; each service that is converted together with this config gets them")
	}
	if slices.Contains(systemNamespaces, in.Namespace) {
		in.note("metadata.namespace", "became %s, whose Presets every namespace sees", v1alpha1.SystemNamespace)
	}
	in.emit("Preset", preset.ObjectMeta, preset.Spec)
}

// presetOf converts a config by itself. It is not complete if a template in it needs the service.
func (in input) presetOf(o object[llmSpec]) (preset v1alpha1.Preset, complete bool) {
	service := metav1.ObjectMeta{Name: unknown, Namespace: unknown}
	l := llm{input: in, spec: in.render(o.Spec, service), meta: &service, partial: true}
	settings := l.settings()
	preset.Spec, _ = recode[v1alpha1.Settings](withoutUnknown(tree(settings), ""))
	if preset.ObjectMeta = in.metadata(o.Metadata); slices.Contains(systemNamespaces, preset.Namespace) {
		preset.Namespace = v1alpha1.SystemNamespace
	}
	return preset, !strings.Contains(string(encode(settings)), unknown)
}

func convertService(in input) {
	o, ok := read[llmSpec](in)
	if !ok {
		return
	}
	var existing []v1alpha1.Preset
	in.layers, existing = in.configsOf(o.Spec)
	merged, err := mergeLayers(in.layers, o.Spec)
	if err != nil {
		in.fail("spec", "cannot be merged with its configs: %v", err)
		return
	}
	if own := o.Spec.Model.Name; own != "" && own != merged.Model.Name {
		in.note("spec.model.name", "as in KServe, a config's model name wins: %s", merged.Model.Name)
	}
	l := llm{input: in, spec: in.render(merged, o.Metadata), meta: &o.Metadata, partial: len(existing) > 0}
	l.restoreCriticality()
	model := v1alpha1.ModelSpec{Settings: l.settings(), Stopped: strings.EqualFold(take(o.Metadata.Annotations, groupKServe+"/stop"), "true")}
	if model.Autoscaling == nil {
		model.Replicas = l.spec.Replicas
	}
	if model.ServedName = cmp.Or(model.ServedName, in.Name); model.ServedName == validName(in.Name) {
		model.ServedName = ""
	}
	if model.Source == "" && !l.partial && model.Engine.Type != v1alpha1.EngineSim && model.Engine.Type != v1alpha1.EngineCustom {
		in.fail("spec.model", "it has no uri; add one such as hf://org/repo")
	}
	presets := in.factorOut(&model, existing)
	in.emitModel(in.metadata(o.Metadata), model, presets...)
}

// configsOf returns the configs below a service, the lowest first, and the Presets that stand in for missing ones.
func (in input) configsOf(spec llmSpec) (configs []manifest.Document, existing []v1alpha1.Preset) {
	for i, ref := range spec.BaseRefs {
		at := item("spec.baseRefs", i)
		if d, found := in.config(in.Namespace, ref.Name); found {
			configs = append(configs, d)
		} else if preset, found := in.existingPreset(ref.Name); found {
			existing = append(existing, preset)
			in.warn(at, "merged with the Preset %s by Recua's rules, under which args replace the Preset's and it has no replicas; for KServe's result give the config too", ref.Name)
		} else if shippedConfig.MatchString(ref.Name) {
			in.note(at, "not needed: Recua's defaults take the place of the configs that KServe ships")
		} else {
			in.fail(at, "the %s %q is not in the input; add its file with another -f, or give the folder", kindConfig, ref.Name)
		}
	}
	shape, _ := mergeLayers(configs, spec)
	for _, name := range slices.Backward(automaticConfigs(shape)) {
		if d, found := in.config(in.Namespace, name); found && !slices.Contains(configs, d) {
			configs = slices.Insert(configs, 0, d)
		}
	}
	return configs, existing
}

func (in input) existingPreset(name string) (v1alpha1.Preset, bool) {
	presets := slices.Clone(in.Presets)
	for _, d := range in.siblings(v1alpha1.GroupVersion.Group, "Preset") {
		var preset v1alpha1.Preset
		if d.Decode(&preset) == nil {
			presets = append(presets, preset)
		}
	}
	preset, found := find(presets, func(p v1alpha1.Preset) bool { return p.Name == name && in.sees(p) })
	preset.Namespace = cmp.Or(preset.Namespace, in.Options.Namespace)
	return preset, found
}

// sees reports whether the Model that this document becomes could name a Preset.
func (in input) sees(p v1alpha1.Preset) bool {
	return p.Namespace == v1alpha1.SystemNamespace || in.sameNamespace(p.Namespace, in.Namespace)
}

// restoreCriticality reads the annotations in which v1alpha2 parks what only v1alpha1 has fields for.
func (l *llm) restoreCriticality() {
	const parked = "internal." + groupKServe
	model := &l.spec.Model
	model.Criticality = cmp.Or(model.Criticality, v1alpha1.Priority(take(l.meta.Annotations, parked+"/model-criticality")))
	var byIndex map[string]v1alpha1.Priority
	if text := take(l.meta.Annotations, parked+"/lora-criticalities"); text == "" || model.LoRA == nil {
		return
	} else if json.Unmarshal([]byte(text), &byIndex) != nil {
		l.warn("metadata.annotations."+parked+"/lora-criticalities", "left out: it is not a JSON map; set each adapter's priority")
	}
	for i, adapter := range model.LoRA.Adapters {
		model.LoRA.Adapters[i].Criticality = cmp.Or(adapter.Criticality, byIndex[strconv.Itoa(i)])
	}
}

func (l *llm) settings() v1alpha1.Settings {
	s := &l.out
	s.ServedName, s.Routing.Priority = l.spec.Model.Name, l.priority("spec.model.criticality", l.spec.Model.Criticality)
	extras := l.podExtras()
	main := l.role("spec", &l.spec.llmWorkload, extras)
	s.Workload, s.Autoscaling = main.Workload, l.autoscaling("spec", &l.spec.llmWorkload)
	l.nameAsServed(main)
	l.weights(main)
	l.rollout(main)
	if l.spec.Prefill != nil {
		l.prefill(l.role("spec.prefill", l.spec.Prefill, extras))
	}
	l.route()
	l.schedule()
	s.Auth = l.auth()
	return *s
}

// auth never opens a service that MaaS governs, since that would lift its policies and quotas.
func (l *llm) auth() v1alpha1.AuthMode {
	const annotation = "security.opendatahub.io/enable-auth"
	switch enabled := take(l.meta.Annotations, annotation); {
	case enabled == "":
		return ""
	case !strings.EqualFold(enabled, "false"):
		return v1alpha1.AuthRequired
	case l.governed():
		l.warn("metadata.annotations."+annotation, "left out: a %s names this service, so callers still need a credential; set auth: None to open it", kindModelRef)
		return v1alpha1.AuthRequired
	}
	return v1alpha1.AuthNone
}

func (l *llm) priority(at string, p v1alpha1.Priority) v1alpha1.Priority {
	if !slices.Contains([]v1alpha1.Priority{"", v1alpha1.PriorityCritical, v1alpha1.PriorityStandard, v1alpha1.PrioritySheddable}, p) {
		l.fail(at, "%q is not known; use Critical, Standard or Sheddable", p)
	}
	return p
}

// nameAsServed prefers the name that the engine was told to answer to, since that is what clients send.
func (l *llm) nameAsServed(main role) {
	names := filter(main.names, func(name string) bool {
		return !strings.HasPrefix(name, "publishers/") && !strings.Contains(name, unknown)
	})
	served := cmp.Or(l.out.ServedName, l.meta.Name)
	if len(names) > 0 && !slices.Contains(names, served) {
		served, l.out.ServedName = names[0], names[0]
		l.note(main.leader.mainAt, "servedName is %s, as --served-model-name says", served)
	}
	if others := filter(names, func(name string) bool { return name != served }); len(others) > 0 {
		l.warn(main.leader.mainAt, "a Model has one served name; have clients send %s in place of %s", served, strings.Join(others, ", "))
	}
}

func (l *llm) autoscaling(at string, w *llmWorkload) *v1alpha1.Autoscaling {
	s := w.Scaling
	if s == nil {
		return nil
	}
	if w.Replicas != nil {
		l.warn(at+".replicas", "left out: scaling decides the number; remove one of the two")
	}
	a := &v1alpha1.Autoscaling{Min: s.MinReplicas, Max: s.MaxReplicas}
	keda := s.KEDA
	if s.WVA != nil {
		keda = cmp.Or(keda, s.WVA.KEDA)
		l.note(at+".scaling.wva", "not needed: Recua's own autoscaler keeps to the same bounds")
	}
	switch {
	case keda == nil:
	case keda.IdleReplicaCount == nil:
		a.ScaleDownAfter = seconds(keda.CooldownPeriod)
	default:
		a.Min, a.IdleAfter = keda.IdleReplicaCount, seconds(keda.CooldownPeriod)
		if s.MinReplicas != nil && *s.MinReplicas > max(*a.Min, 1) {
			l.warn(at+".scaling.minReplicas", "left out: autoscaling has one lower bound, here the idle count; raise min to keep more replicas")
		}
	}
	return a
}

func (l *llm) rollout(main role) {
	r := &l.out.Rollout
	if strategy := l.spec.RolloutStrategy; strategy != nil {
		r.MaxSurge, r.MaxUnavailable = strategy.MaxSurge, strategy.MaxUnavailable
	} else if l.spec.Worker != nil && !l.partial {
		r.MaxSurge = new(intstr.FromInt32(0))
		l.note("spec.worker", "rollout.maxSurge is 0, as in KServe, so that an update needs no spare group")
	}
	r.DrainTimeout = main.drainTimeout
}

// prefill keeps the role from inheriting decode's fields, which in KServe it does not.
func (l *llm) prefill(own role) {
	p := &v1alpha1.Prefill{Workload: own.Workload, Autoscaling: l.autoscaling("spec.prefill", l.spec.Prefill)}
	if l.out.Prefill = p; p.Autoscaling == nil {
		p.Replicas = l.spec.Prefill.Replicas
	}
	if own := l.spec.Prefill.RolloutStrategy; own != nil && !same(own, l.spec.RolloutStrategy) {
		l.warn("spec.prefill.rolloutStrategy", "left out: both roles follow spec.rollout; set it there")
	}
	if l.partial {
		return
	}
	decode := l.out.Workload
	if decode.Nodes != nil && p.Nodes == nil {
		p.Nodes = new(int32(1))
	}
	if !same(decode.Parallelism, v1alpha1.Parallelism{}) && same(p.Parallelism, v1alpha1.Parallelism{}) && !same(p.Resources, corev1.ResourceRequirements{}) {
		p.Parallelism.Data = new(int32(1))
	}
	if p.PodTemplate == nil {
		p.PodTemplate = inPlaceOf(decode.PodTemplate, nil)
	}
	if p.WorkerPodTemplate == nil && decode.WorkerPodTemplate != nil {
		p.WorkerPodTemplate = inPlaceOf(decode.WorkerPodTemplate, p.PodTemplate)
	}
	var inherited []string
	for name, lacking := range map[string]bool{
		"args":      len(p.Engine.Args) == 0 && len(decode.Engine.Args) > 0,
		"image":     p.Engine.Image == "" && decode.Engine.Image != "",
		"resources": same(p.Resources, corev1.ResourceRequirements{}) && !same(decode.Resources, p.Resources),
		"variables": len(setEnv(p.Engine.Env, decode.Engine.Env...)) > len(p.Engine.Env),
	} {
		if lacking {
			inherited = append(inherited, name)
		}
	}
	if slices.Sort(inherited); len(inherited) > 0 {
		l.warn("spec.prefill", "takes the %s that only the decode role has; set them under prefill if they should differ", strings.Join(inherited, " and "))
	}
}
