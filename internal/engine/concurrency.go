package engine

import "recua.dev/recua/api/v1alpha1"

// vllmSequences is vLLM's default batch on most GPUs. It reports its own nowhere.
const vllmSequences = 256

// Concurrency returns how many requests a workload's engine runs at once, or 0 when its arguments do not say.
func Concurrency(w v1alpha1.Workload) int {
	args, shape := w.Engine.Args, ShapeOf(w)
	switch w.Engine.Type {
	case v1alpha1.EngineVLLM, v1alpha1.EngineSim:
		return flagNumber(args, vllmSequences, "--max-num-seqs") * shape.Data
	case v1alpha1.EngineSGLang:
		if attentionDP(shape) {
			return flagNumber(args, 0, "--max-running-requests")
		}
		return flagNumber(args, 0, "--max-running-requests") * shape.Data
	case v1alpha1.EngineTransformers:
		if !hasFlag(args, "--continuous-batching") {
			return 1
		}
	}
	return 0
}
