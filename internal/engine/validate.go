package engine

import (
	"errors"
	"fmt"
	"strings"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/weights/source"
)

// Validate returns the reason why an engine cannot honour spec. It reads Role, Source, the workload, LoRA, Adapters
// and KVEvents. A spec with no engine type passes when some engine could honour it.
func Validate(spec v1alpha1.ReplicaSpec) error {
	if spec.Engine.Type == "" {
		return validateUntyped(spec)
	}
	d, known := define(spec.Engine.Type)
	if !known {
		return fmt.Errorf("unknown engine %q; use vllm, sglang, llamacpp, transformers, sim, custom or none", spec.Engine.Type)
	}
	for _, check := range []func(v1alpha1.ReplicaSpec) error{d.checkSource, d.checkFeatures, d.checkArgs, checkRay, d.check} {
		if err := check(spec); err != nil {
			return err
		}
	}
	return nil
}

func validateUntyped(spec v1alpha1.ReplicaSpec) error {
	switch {
	case spec.Source == "":
		return errors.New("source is missing; set it, or set engine.type to sim, custom or none, which need no weights")
	case len(spec.Engine.Command) > 0:
		return errors.New("engine.command needs engine.type: custom for a server of your own, or the engine whose program it replaces")
	case len(Candidates(spec, Types())) > 0:
		return nil
	}
	spec.Engine.Type = DefaultType(spec.Source)
	return Validate(spec)
}

// ValidateOnOneMachine returns the reason why a valid spec cannot run with all its nodes at one address.
func ValidateOnOneMachine(spec v1alpha1.ReplicaSpec) error {
	s, t := ShapeOf(spec.Workload), spec.Engine.Type
	if (t == v1alpha1.EngineVLLM || t == "") && spec.Ray != nil && s.Data > 1 && (s.Nodes > 1 || len(spec.Ray.WorkerGroups) > 0) {
		return errors.New("with parallelism.data vLLM tells Ray's nodes apart by address, and on one machine they share one; remove ray, or use one node")
	}
	return nil
}

// ValidatePair returns the reason why two roles, each valid, cannot hand a cache from one to the other.
func ValidatePair(prefill, decode v1alpha1.Workload) error {
	p, d := prefill.Engine, decode.Engine
	if p.Type != d.Type || SplitOf(p.Type, p.Args) != SplitOf(d.Type, d.Args) {
		return errors.New("prefill and decode must run the same engine and protocol; leave prefill.engine.type out")
	}
	tp, td := ShapeOf(prefill).Tensor, ShapeOf(decode).Tensor
	if tp%td != 0 && td%tp != 0 {
		return fmt.Errorf("a cache cannot move from tensor %d (prefill) to tensor %d (decode); make one a multiple of the other", tp, td)
	}
	return nil
}

func (d definition) checkSource(spec v1alpha1.ReplicaSpec) error {
	if len(d.Formats) == 0 {
		return nil
	}
	if spec.Source == "" {
		return fmt.Errorf("%s needs weights; set source", d.Title)
	}
	s, err := source.Parse(spec.Source)
	if err != nil {
		return err
	}
	if s.Format() == source.GGUF && strings.HasSuffix(s.Path, ".gguf") && spec.Engine.Type != v1alpha1.EngineLlamaCpp {
		return fmt.Errorf("%s is not given GGUF weights; %s", d.Title, WayOut(spec.Engine.Type, []source.Format{source.GGUF}))
	}
	return nil
}

func (d definition) checkFeatures(spec v1alpha1.ReplicaSpec) error {
	shape := ShapeOf(spec.Workload)
	switch {
	case shape.Nodes > 1 && !d.MultiNode:
		return fmt.Errorf("%s cannot span nodes; set nodes to 1 and raise replicas, or use vllm or sglang", d.Title)
	case spec.Ray != nil && !d.Ray:
		return fmt.Errorf("%s does not run on Ray; remove ray, or use vllm", d.Title)
	case isSplit(spec) && d.Split == SplitNone:
		return fmt.Errorf("%s cannot split prefill from decode; remove prefill, or use vllm or sglang", d.Title)
	case valueOr(spec.Engine.LoRA, false) && !d.LiveAdapters():
		return fmt.Errorf("%s cannot load adapters while it runs; remove engine.lora, or use vllm or sglang", d.Title)
	case WantsAdapters(spec) && d.Adapters == NoAdapters:
		return fmt.Errorf("%s takes no adapters; remove adapters, or use vllm, sglang or llamacpp", d.Title)
	case spec.KVEvents && !d.KVEvents:
		return fmt.Errorf("%s publishes no KV events; remove routing.precise, or use vllm or sglang", d.Title)
	case spec.KVEvents && shape.Data > 1:
		return errors.New("routing.precise follows one cache a replica, and each data-parallel rank has its own; remove it, or use replicas in place of parallelism.data")
	}
	return nil
}

func (d definition) checkArgs(spec v1alpha1.ReplicaSpec) error {
	for _, flag := range d.reserved {
		if hasFlag(spec.Engine.Args, flag) {
			return fmt.Errorf("engine.args holds %s, which Recua sets itself; remove it", flag)
		}
	}
	return nil
}

func isSplit(spec v1alpha1.ReplicaSpec) bool {
	return spec.Role == v1alpha1.RolePrefill || spec.Role == v1alpha1.RoleDecode
}

// WantsAdapters reports whether the engine must start able to load adapters. A manifest written for the engine itself
// says so in its arguments.
func WantsAdapters(spec v1alpha1.ReplicaSpec) bool {
	byFlag := spec.Engine.Type != v1alpha1.EngineCustom && hasFlag(spec.Engine.Args, "--enable-lora")
	return spec.LoRA || len(spec.Adapters) > 0 || valueOr(spec.Engine.LoRA, false) || byFlag
}

// checkRanks demands one rank for each GPU, and the same number on every node.
func checkRanks(s Shape) error {
	if have := s.Nodes * s.GPUs; have > 0 && s.Ranks() != have {
		return fmt.Errorf("%v needs %d GPUs, but %d nodes × %d GPUs make %d; change parallelism, nodes or resources.limits",
			s, s.Ranks(), s.Nodes, s.GPUs, have)
	}
	if s.Ranks()%s.Nodes != 0 {
		return fmt.Errorf("%v makes %d ranks, which do not divide among %d nodes; change parallelism or nodes", s, s.Ranks(), s.Nodes)
	}
	return nil
}
