package plan

import (
	"encoding/json"
	"fmt"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"recua.dev/recua/api/v1alpha1"
)

// Merge lays each layer over those before it: a Model's Presets in order, then its own settings.
//
// Objects and maps merge by key; env, adapters and Ray worker groups by name; pod templates as kubectl patch merges
// them. Every other list, args among them, is replaced. The result shares no memory with the layers.
func Merge(layers ...v1alpha1.Settings) (v1alpha1.Settings, error) {
	if len(layers) == 0 {
		return v1alpha1.Settings{}, nil
	}
	merged := *layers[0].DeepCopy()
	for _, layer := range layers[1:] {
		var err error
		if merged, err = mergeSettings(merged, *layer.DeepCopy()); err != nil {
			return v1alpha1.Settings{}, err
		}
	}
	return merged, nil
}

func mergeSettings(base, over v1alpha1.Settings) (v1alpha1.Settings, error) {
	merged, err := overlay(base, over)
	if err != nil {
		return merged, err
	}
	merged.Adapters = mergeByName(base.Adapters, over.Adapters, func(a v1alpha1.Adapter) string { return a.Name })
	if over.Expose != nil {
		// Gateways and routes exclude each other, so they cannot come from different layers.
		merged.Expose = over.Expose
	}
	if merged.Workload, err = mergeWorkloads(base.Workload, over.Workload); err != nil {
		return merged, err
	}
	if base.Prefill != nil && over.Prefill != nil {
		if merged.Prefill.Workload, err = mergeWorkloads(base.Prefill.Workload, over.Prefill.Workload); err != nil {
			return merged, fmt.Errorf("prefill.%w", err)
		}
	}
	return merged, nil
}

func mergeWorkloads(base, over v1alpha1.Workload) (v1alpha1.Workload, error) {
	merged, err := overlay(base, over)
	if err != nil {
		return merged, err
	}
	merged.Engine = mergeEngines(base.Engine, over.Engine)
	if base.Ray != nil && over.Ray != nil {
		merged.Ray.WorkerGroups = mergeByName(base.Ray.WorkerGroups, over.Ray.WorkerGroups,
			func(g v1alpha1.RayWorkerGroup) string { return g.Name })
	}
	if merged.PodTemplate, err = mergePodTemplates(base.PodTemplate, over.PodTemplate); err != nil {
		return merged, fmt.Errorf("podTemplate: %w", err)
	}
	if merged.WorkerPodTemplate, err = mergePodTemplates(base.WorkerPodTemplate, over.WorkerPodTemplate); err != nil {
		return merged, fmt.Errorf("workerPodTemplate: %w", err)
	}
	return merged, nil
}

func mergeEngines(base, over v1alpha1.Engine) v1alpha1.Engine {
	return v1alpha1.Engine{
		Type:       firstSet(over.Type, base.Type),
		Args:       firstSet(over.Args, base.Args),
		Env:        mergeEnv(base.Env, over.Env),
		Image:      firstSet(over.Image, base.Image),
		Command:    firstSet(over.Command, base.Command),
		HealthPath: firstSet(over.HealthPath, base.HealthPath),
		LoRA:       firstSet(over.LoRA, base.LoRA),
	}
}

func mergeEnv(base, over []corev1.EnvVar) []corev1.EnvVar {
	return mergeByName(base, over, func(v corev1.EnvVar) string { return v.Name })
}

func mergePodTemplates(base, over *runtime.RawExtension) (*runtime.RawExtension, error) {
	if base == nil || over == nil {
		return firstSet(over, base), nil
	}
	raw, err := strategicpatch.StrategicMergePatch(base.Raw, over.Raw, corev1.PodTemplateSpec{})
	if err != nil {
		return nil, err
	}
	return &runtime.RawExtension{Raw: raw}, nil
}

// PrefillWorkload returns the workload of a split Model's prefill role, with what it leaves out taken from decode.
func PrefillWorkload(s *v1alpha1.Settings) v1alpha1.Workload {
	own, decode := s.Prefill.Workload, s.Workload
	return v1alpha1.Workload{
		Engine:            mergeEngines(decode.Engine, own.Engine),
		Nodes:             firstSet(own.Nodes, decode.Nodes),
		Parallelism:       firstSet(own.Parallelism, decode.Parallelism),
		Resources:         firstSet(own.Resources, decode.Resources),
		Ray:               firstSet(own.Ray, decode.Ray),
		Storage:           firstSet(own.Storage, decode.Storage),
		Gang:              firstSet(own.Gang, decode.Gang),
		PodTemplate:       firstSet(own.PodTemplate, decode.PodTemplate),
		WorkerPodTemplate: firstSet(own.WorkerPodTemplate, decode.WorkerPodTemplate),
	}
}

// mergeByName keeps the order of base, and replaces an item whole.
func mergeByName[T any](base, over []T, name func(T) string) []T {
	merged := slices.Clone(base)
	for _, item := range over {
		if i := slices.IndexFunc(merged, func(have T) bool { return name(have) == name(item) }); i >= 0 {
			merged[i] = item
		} else {
			merged = append(merged, item)
		}
	}
	return merged
}

// overlay merges the JSON forms, so that a field added to the API merges with no change here.
func overlay[T any](base, over T) (T, error) {
	return patched(base, encode(over))
}

// patched returns a copy of value with a JSON merge patch applied.
func patched[T any](value T, patch []byte) (T, error) {
	var result T
	raw, err := jsonpatch.MergePatch(encode(value), patch)
	if err != nil {
		return result, err
	}
	err = json.Unmarshal(raw, &result)
	return result, err
}
