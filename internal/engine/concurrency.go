package engine

import (
	"strconv"

	"recua.dev/recua/api/v1alpha1"
)

// vllmSequences is vLLM's default batch on most GPUs. It reports its own nowhere.
const vllmSequences = 256

// Concurrency returns how many requests a workload's engine runs at once, or 0 when its arguments do not say.
func Concurrency(w v1alpha1.Workload) int {
	given := func(flag string, fallback int) int {
		text, _ := flagValue(w.Engine.Args, flag)
		if n, err := strconv.Atoi(text); err == nil && n > 0 {
			return min(n, maxDegree)
		}
		return fallback
	}
	switch w.Engine.Type {
	case v1alpha1.EngineVLLM, v1alpha1.EngineSim:
		return given("--max-num-seqs", vllmSequences) * ShapeOf(w).Data
	case v1alpha1.EngineSGLang:
		if shape := ShapeOf(w); !attentionDP(shape) {
			return given("--max-running-requests", 0) * shape.Data
		}
		return given("--max-running-requests", 0)
	case v1alpha1.EngineTransformers:
		if !hasFlag(w.Engine.Args, "--continuous-batching") {
			return 1
		}
	}
	return 0
}
