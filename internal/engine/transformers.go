package engine

import (
	"errors"
	"path"
	"path/filepath"
	"strings"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/weights/source"
)

func transformers() definition {
	return definition{
		Capabilities: Capabilities{Title: "transformers serve", Formats: []source.Format{source.Safetensors, source.PyTorch}, Keyless: true},
		programs:     []string{"transformers"},
		reserved:     []string{"--host", "--port"},
		check:        checkTransformers,
		command:      transformersCommand,
	}
}

func checkTransformers(spec v1alpha1.ReplicaSpec) error {
	if spec.Parallelism != (v1alpha1.Parallelism{}) && (ShapeOf(spec.Workload).Ranks() > 1 || valueOr(spec.Parallelism.Expert, false)) {
		return errors.New("transformers serve has no parallelism to set; remove it, or use vllm or sglang")
	}
	return nil
}

// transformersCommand names the weights by a link, because this engine knows a model only by the path that it was
// given, and answers with that.
func transformersCommand(s Start) Command {
	c := Command{Defaults: []string{"PYTHONUNBUFFERED=1", "HF_HUB_OFFLINE=1", "HF_HUB_DISABLE_TELEMETRY=1"}}
	name := s.Spec.ServedName
	if !filepath.IsLocal(name) || name != path.Clean(name) || strings.ContainsAny(name, "@:") || strings.ContainsAny(name[:1], "-.") {
		name = "model"
		c.ModelName = name
	}
	c.Links = map[string]string{name: s.Weights}
	c.add("serve", name, "--host", s.Host, "--log-level", "warning")
	c.number("--port", s.Ports.Engine)
	return c
}
