package convert

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
)

// role is one converted workload, with what its command line said of the whole Model.
type role struct {
	v1alpha1.Workload
	sorted
	leader       *pod
	drainTimeout *v1alpha1.Duration
}

func (l *llm) role(at string, w *llmWorkload, extras podExtras) role {
	leader := l.podOf(at, ".template", w, w.Template, extras)
	v := l.invocationOf(leader.mainAt, leader.main, l.runtime())
	r := role{sorted: l.sortArgs(leader.mainAt, v, l.spec.Prefill != nil), leader: leader}
	health := healthPath(leader.main)
	r.drainTimeout = l.tidyPod(leader, v)

	var workers []*pod
	if w.Worker != nil {
		worker := l.podOf(at, ".worker", w, w.Worker, extras)
		workers = append(workers, worker)
		l.readWorker(worker, v, r.args)
	}
	r.Workload = workloadOf(leader, workers...)
	if len(workers) > 0 {
		r.WorkerPodTemplate = inPlaceOf(r.PodTemplate, workers[0].template())
	}
	r.Gang = extras.gang
	e := &r.Engine
	e.Type, e.Command, e.Args = v.engine, v.program, slices.Concat(l.impliedArgs(at, w, v.engine, r.args), r.args)
	e.Env = setEnv(l.tracingEnv(), e.Env...)
	switch {
	case v.engine == v1alpha1.EngineCustom && health != "/health":
		e.HealthPath = health
	case v.engine == v1alpha1.EngineSim:
		e.Image = ""
		l.note(leader.mainAt+".image", "Recua's own simulator takes the place of llm-d's, and needs no weights")
	case l.partial && v.engine == v1alpha1.EngineVLLM && (w.Template == nil || v.model == ""):
		e.Type = ""
	}
	if v.ray {
		r.Ray = &v1alpha1.Ray{}
	}
	l.shape(at, w, &r)
	if e.Type == v1alpha1.EngineCustom && e.Image == "" && !l.partial {
		e.Image, _ = engine.DefaultImage(v1alpha1.Workload{Engine: v1alpha1.Engine{Type: v1alpha1.EngineVLLM}, Resources: r.Resources})
	}
	return r
}

// runtime returns the engine of a container that has no command.
func (l *llm) runtime() v1alpha1.EngineType {
	switch name := strings.ToLower(l.spec.Runtime); {
	case strings.Contains(name, "sglang"):
		return v1alpha1.EngineSGLang
	case name != "" && !strings.Contains(name, "vllm"):
		l.warn("spec.runtime", "taken for vLLM; copy the serving runtime's image and arguments into engine")
	}
	return v1alpha1.EngineVLLM
}

func healthPath(c corev1.Container) string {
	if probe := cmp.Or(c.ReadinessProbe, c.StartupProbe, c.LivenessProbe); probe != nil && probe.HTTPGet != nil && strings.HasPrefix(probe.HTTPGet.Path, "/") {
		return probe.HTTPGet.Path
	}
	return ""
}

// readWorker says so when a worker was started differently, since every node gets the leader's command line.
func (l *llm) readWorker(worker *pod, leader invocation, leaderArgs []string) {
	own := invocation{engine: leader.engine}
	if leader.ray {
		l.note(worker.mainAt, "its command is not needed: Recua joins the workers to Ray")
	} else {
		own = l.invocationOf(worker.mainAt, worker.main, l.runtime())
		args := l.sortArgs(worker.mainAt, own, l.spec.Prefill != nil).args
		extra := filter(args, func(arg string) bool { return !slices.Contains(leaderArgs, arg) })
		if len(extra) > 0 || own.engine == v1alpha1.EngineCustom && !slices.Equal(own.program, leader.program) {
			l.warn(worker.mainAt, "every node gets the leader's command line, and this one differs; add what it needs to engine.args")
		}
	}
	l.tidyPod(worker, own)
}

// shape sets nodes and parallelism. A flag wins over the field, as it came later on KServe's command line.
func (l *llm) shape(at string, w *llmWorkload, r *role) {
	p := ptr.Deref(w.Parallelism, llmParallelism{})
	flags := r.parallelism
	r.Parallelism = v1alpha1.Parallelism{Tensor: cmp.Or(flags.Tensor, p.Tensor), Pipeline: cmp.Or(flags.Pipeline, p.Pipeline), Data: cmp.Or(flags.Data, p.Data), Expert: flags.Expert}
	if p.Expert {
		r.Parallelism.Expert = new(true)
	}
	switch data, local := ptr.Deref(p.Data, 0), ptr.Deref(p.DataLocal, 1); {
	case w.Worker == nil:
	case data > 0 && (local < 1 || data%local != 0):
		l.fail(at+".parallelism.dataLocal", "data (%d) is not a multiple of it; change one", data)
	case data > 0:
		r.Nodes = new(data / local)
	case p.Pipeline != nil || r.nodes != nil:
		r.Nodes = cmp.Or(r.nodes, p.Pipeline)
	case !l.partial:
		l.fail(at+".worker", "nothing says how many there are; set parallelism.data and dataLocal, or parallelism.pipeline")
	}
	if ptr.Deref(r.Nodes, 0) == 1 {
		r.Nodes, r.WorkerPodTemplate = nil, nil
		l.note(at+".worker", "not needed: all ranks fit on the leader")
	}
	if !l.partial {
		l.fitGPUs(at, w, r)
	}
}

// fitGPUs mends the two mismatches that KServe lets pass: degrees that it never handed on, and GPUs that stood idle.
func (l *llm) fitGPUs(at string, w *llmWorkload, r *role) {
	s := engine.ShapeOf(r.Workload)
	if w.Worker == nil && s.Ranks() > max(s.GPUs, 1) && w.Parallelism != nil && cmp.Or(w.Parallelism.Data, w.Parallelism.Pipeline) != nil && len(r.Resources.Claims) == 0 {
		r.Parallelism.Pipeline, r.Parallelism.Data = r.parallelism.Pipeline, r.parallelism.Data
		l.warn(at+".parallelism", "data and pipeline are left out: one pod lacks the GPUs, and without a worker KServe ignores them too; set nodes to use them")
		s = engine.ShapeOf(r.Workload)
	}
	switch gpus := s.Nodes * s.GPUs; {
	case r.Engine.Type == v1alpha1.EngineCustom || gpus == 0:
	case r.Parallelism.Tensor == nil && s.Tensor > 1 && s.Ranks() == gpus:
		l.warn(r.leader.mainAt+".resources", "Recua uses all %d GPUs (tensor %d), where vLLM by itself takes tensor 1; lower the count if that was meant", gpus, s.Tensor)
	case s.Ranks() < gpus && s.Ranks()%s.Nodes == 0:
		for _, list := range []corev1.ResourceList{r.Resources.Limits, r.Resources.Requests} {
			for name := range list {
				if engine.GPUs(corev1.ResourceRequirements{Limits: corev1.ResourceList{name: list[name]}}) > 0 {
					list[name] = *resource.NewQuantity(int64(s.Ranks()/s.Nodes), resource.DecimalSI)
				}
			}
		}
		l.warn(r.leader.mainAt+".resources", "asks for %d GPUs of which %v uses %d, so the rest are left out; raise both to use them", gpus, s, s.Ranks())
	}
}

// impliedArgs are the flags that KServe derives from fields. One that the user also gives is left to the user.
func (l *llm) impliedArgs(at string, w *llmWorkload, t v1alpha1.EngineType, own []string) (args []string) {
	add := func(field, flag string, values ...string) {
		switch {
		case t != v1alpha1.EngineVLLM && t != v1alpha1.EngineSim && (t != v1alpha1.EngineSGLang || len(values) > 0 && flag != "--max-lora-rank"):
			l.warn(field, "left out: it stands for vLLM's %s; give this engine's own flag in engine.args", flag)
		case hasFlag(own, flag):
			l.note(field, "not needed: the container's own %s wins", flag)
		default:
			args = slices.Concat(args, []string{flag}, values)
		}
	}
	lora := ptr.Deref(l.spec.Model.LoRA, llmLoRA{})
	for _, limit := range []struct {
		field, flag string
		value       *int32
	}{{"maxRank", "--max-lora-rank", lora.MaxRank}, {"maxAdapters", "--max-loras", lora.MaxAdapters}, {"maxCpuAdapters", "--max-cpu-loras", lora.MaxCPUAdapters}} {
		if limit.value != nil {
			add("spec.model.lora."+limit.field, limit.flag, fmt.Sprint(*limit.value))
		}
	}
	if lora.MaxCPUAdapters != nil && lora.MaxAdapters == nil && !hasFlag(own, "--max-loras") {
		// vLLM refuses fewer in memory than on the GPU, and Recua's default for the GPU is above vLLM's.
		add("spec.model.lora.maxCpuAdapters", "--max-loras", "1")
	}
	if l.spec.TrustRemoteCode {
		add("spec.trustRemoteCode", "--trust-remote-code")
	}
	if l.spec.Tracing != nil {
		add("spec.tracing", "--otlp-traces-endpoint", cmp.Or(l.spec.Tracing.ExporterEndpoint, "http://otel-collector:4317"))
		l.note("spec.tracing", "carried over for the engine; the gateway's tracing is set once, at install")
	}
	if w.KVCacheOffloading != nil {
		add(at+".kvCacheOffloading", "--kv-transfer-config", offloadingConfig(w.KVCacheOffloading, l.transferRole(w)))
	}
	return args
}

func (l *llm) tracingEnv() []corev1.EnvVar {
	t := l.spec.Tracing
	if t == nil {
		return nil
	}
	return envOf(map[string]string{
		"OTEL_TRACES_EXPORTER": cmp.Or(t.Exporter, "otlp"), "OTEL_TRACES_SAMPLER": cmp.Or(t.Sampler, "parentbased_traceidratio"),
		"OTEL_TRACES_SAMPLER_ARG": cmp.Or(t.SamplerArg, "0.05"),
	})
}

// transferRole returns a workload's part in the hand-over of caches, if it has one.
func (l *llm) transferRole(w *llmWorkload) string {
	switch l.spec.Prefill {
	case nil:
		return ""
	case w:
		return "kv_producer"
	}
	return "kv_consumer"
}
