package engine

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/weights/source"
)

type accelerator int

const (
	cpu accelerator = iota
	nvidia
	amd
)

func acceleratorOf(r corev1.ResourceRequirements) accelerator {
	switch {
	case gpusNamed(r, "amd.com/") > 0:
		return amd
	case GPUs(r) > 0 || len(r.Claims) > 0:
		return nvidia
	}
	return cpu
}

// DefaultType returns the engine for a Model on Kubernetes that names none. On one machine the launcher calls Choose.
func DefaultType(weights string) v1alpha1.EngineType {
	if s, err := source.Parse(weights); err == nil && s.Format() == source.GGUF {
		return v1alpha1.EngineLlamaCpp
	}
	return v1alpha1.EngineVLLM
}

// DefaultImage returns the pinned image for a workload whose engine has a type. For sim, which runs in Recua's own
// image, it is empty.
func DefaultImage(w v1alpha1.Workload) (string, error) {
	if w.Engine.Type == v1alpha1.EngineSim {
		return "", nil
	}
	d, _ := define(w.Engine.Type)
	if image := d.images[acceleratorOf(w.Resources)]; image != "" {
		return image, nil
	}
	if len(d.images) > 0 {
		return "", fmt.Errorf("the default image of %s needs an NVIDIA GPU; ask for one in resources.limits, or set engine.image", d.Title)
	}
	return "", fmt.Errorf("engine %s has no default image; set engine.image", w.Engine.Type)
}

// Candidates returns those of the installed engines that can honour spec, the preferred first.
func Candidates(spec v1alpha1.ReplicaSpec, installed []v1alpha1.EngineType) []v1alpha1.EngineType {
	return slices.DeleteFunc(Types(), func(t v1alpha1.EngineType) bool {
		spec.Engine.Type = t
		return !slices.Contains(installed, t) || Validate(spec) != nil
	})
}

// Formats returns the weights that any of the engines runs, the preferred first.
func Formats(types []v1alpha1.EngineType) []source.Format {
	var formats []source.Format
	for _, t := range types {
		for _, format := range Of(t).Formats {
			if !slices.Contains(formats, format) {
				formats = append(formats, format)
			}
		}
	}
	return formats
}

// Choose returns the first of the candidates that runs weights of a format, or nothing.
func Choose(candidates []v1alpha1.EngineType, format source.Format) v1alpha1.EngineType {
	for _, t := range candidates {
		if slices.Contains(Of(t).Formats, format) {
			return t
		}
	}
	return ""
}

// HowToInstall says how to get an engine onto one machine.
func HowToInstall(t v1alpha1.EngineType) string {
	switch t {
	case v1alpha1.EngineLlamaCpp, v1alpha1.EngineTransformers:
		return "run `recua engine install " + string(t) + "`"
	case v1alpha1.EngineVLLM, v1alpha1.EngineSGLang:
		return "run `pip install " + string(t) + "` and start `recua up` with it on PATH"
	}
	return "put it on PATH"
}

// WayOut says what would run weights of the formats that a source has. named is the engine that the Model asks for.
func WayOut(named v1alpha1.EngineType, have []source.Format) string {
	var able []string
	for _, t := range Types() {
		if slices.ContainsFunc(have, func(f source.Format) bool { return slices.Contains(Of(t).Formats, f) }) {
			able = append(able, string(t))
		}
	}
	switch {
	case len(able) == 0:
		return "point source at GGUF or safetensors weights, or use a custom engine"
	case named != "":
		return "set engine.type to " + strings.Join(able, " or ") + ", or use a source that " + Of(named).Title + " can run"
	case slices.Contains(have, source.GGUF):
		return HowToInstall(v1alpha1.EngineLlamaCpp)
	}
	return HowToInstall(v1alpha1.EngineTransformers) + " (CPU), install vLLM or SGLang (GPU), or use GGUF weights with llama.cpp"
}
