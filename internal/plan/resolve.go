package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
)

const (
	defaultTimeout        = 10 * time.Minute
	defaultDrainTimeout   = 10 * time.Minute
	defaultMaxQueue       = 1024
	defaultSplitThreshold = 256
)

// ErrPresetNotFound is wrapped by the error for a Model that names a Preset that does not exist.
var ErrPresetNotFound = errors.New("not found")

// Resolve merges a Model with the Presets that it names, applies the platform's defaults and checks the outcome. It
// returns the revision that the Model asks for, without a number, or an error that tells the user what to change.
func Resolve(model *v1alpha1.Model, presets []v1alpha1.Preset, platform Platform) (*v1alpha1.RevisionSpec, error) {
	settings, err := Merged(model, presets)
	if err != nil {
		return nil, err
	}
	revision := &v1alpha1.RevisionSpec{Model: model.Name, Hash: hash(&settings), Settings: settings}
	if len(model.Spec.Presets) > 0 {
		revision.Presets, revision.Own = slices.Clone(model.Spec.Presets), model.Spec.Settings.DeepCopy()
	}
	if err := validate(revision, platform); err != nil {
		return nil, err
	}
	if platform.Permit != nil {
		if err := platform.Permit(model.Namespace, &revision.Settings); err != nil {
			return nil, err
		}
	}
	if platform.Kubernetes && settings.External == nil {
		if err := pinImages(revision); err != nil {
			return nil, err
		}
	}
	return revision, nil
}

// Merged returns a Model's settings over those of the Presets that it names.
func Merged(model *v1alpha1.Model, presets []v1alpha1.Preset) (v1alpha1.Settings, error) {
	var layers []v1alpha1.Settings
	for _, name := range model.Spec.Presets {
		preset := cmp.Or(findPreset(presets, model.Namespace, name), findPreset(presets, v1alpha1.SystemNamespace, name))
		if preset == nil {
			return v1alpha1.Settings{}, fmt.Errorf("preset %q %w in namespace %s or %s; create it, or remove it from spec.presets",
				name, ErrPresetNotFound, model.Namespace, v1alpha1.SystemNamespace)
		}
		layers = append(layers, preset.Spec)
	}
	return Merge(append(layers, model.Spec.Settings)...)
}

func findPreset(presets []v1alpha1.Preset, namespace, name string) *v1alpha1.Preset {
	return find(presets, func(p *v1alpha1.Preset) bool { return p.Namespace == namespace && p.Name == name })
}

// engineOn returns the engine's type. On one machine it may be empty, for the launcher to choose by the weights.
func engineOn(platform Platform, s *v1alpha1.Settings) v1alpha1.EngineType {
	if s.Engine.Type == "" && platform.Kubernetes && s.Source != "" && len(s.Engine.Command) == 0 {
		return engine.DefaultType(s.Source)
	}
	return s.Engine.Type
}

func pinImages(revision *v1alpha1.RevisionSpec) error {
	for _, role := range roles(revision) {
		workload := workloadOf(revision, role)
		image := workload.Engine.Image
		if image == "" {
			var err error
			if image, err = engine.DefaultImage(workload); err != nil {
				return err
			}
		}
		if role == v1alpha1.RolePrefill {
			revision.PrefillImage = image
		} else {
			revision.Image = image
		}
	}
	return nil
}

// roles lists the roles of a revision's replicas, in the order of their sides.
func roles(revision *v1alpha1.RevisionSpec) []v1alpha1.Role {
	switch {
	case revision.Settings.External != nil:
		return nil
	case revision.Settings.Prefill != nil:
		return []v1alpha1.Role{v1alpha1.RoleDecode, v1alpha1.RolePrefill}
	}
	return []v1alpha1.Role{v1alpha1.RoleServe}
}

func settingsWorkload(s *v1alpha1.Settings, role v1alpha1.Role) v1alpha1.Workload {
	if role == v1alpha1.RolePrefill && s.Prefill != nil {
		return PrefillWorkload(s)
	}
	return s.Workload
}

// workloadOf returns one role's workload, with the engine and image that the revision resolved.
func workloadOf(revision *v1alpha1.RevisionSpec, role v1alpha1.Role) v1alpha1.Workload {
	workload, image := settingsWorkload(&revision.Settings, role), revision.Image
	if role == v1alpha1.RolePrefill {
		image = revision.PrefillImage
	}
	workload.Engine.Type = cmp.Or(workload.Engine.Type, revision.Engine)
	workload.Engine.Image = cmp.Or(workload.Engine.Image, image)
	return *workload.DeepCopy()
}

// ReplicaSpec returns the spec of a revision's replicas in one role, but for the slot.
func ReplicaSpec(revision *v1alpha1.RevisionSpec, role v1alpha1.Role) v1alpha1.ReplicaSpec {
	s := &revision.Settings
	spec := v1alpha1.ReplicaSpec{
		Model:         revision.Model,
		Role:          role,
		Revision:      revision.Hash,
		Source:        s.Source,
		SourceSecret:  s.SourceSecret,
		WeightsDigest: revision.WeightsDigest,
		ServedName:    cmp.Or(s.ServedName, revision.Model),
		Workload:      workloadOf(revision, role),
		Adapters:      adaptersOf(s),
		KVEvents:      ptr.Deref(s.Routing.Precise, false),
		DrainTimeout:  drainTimeout(s),
	}
	spec.LoRA = engine.WantsAdapters(spec)
	return spec
}

func drainTimeout(s *v1alpha1.Settings) *v1alpha1.Duration {
	return cmp.Or(s.Rollout.DrainTimeout, v1alpha1.NewDuration(defaultDrainTimeout))
}

// adaptersOf leaves out the priorities, which concern only the gateway.
func adaptersOf(s *v1alpha1.Settings) []v1alpha1.Adapter {
	var adapters []v1alpha1.Adapter
	for _, a := range s.Adapters {
		adapters = append(adapters, v1alpha1.Adapter{Name: a.Name, Source: a.Source})
	}
	return adapters
}

// serving returns what gateways need to know of a revision, with the defaults filled in.
func serving(revision *v1alpha1.RevisionSpec) *v1alpha1.Serving {
	s := revision.Settings.DeepCopy()
	return &v1alpha1.Serving{
		Name: cmp.Or(s.ServedName, revision.Model),
		Routing: v1alpha1.Routing{
			Policy:         cmp.Or(s.Routing.Policy, v1alpha1.RoutingCacheAware),
			Precise:        cmp.Or(s.Routing.Precise, new(false)),
			Timeout:        cmp.Or(s.Routing.Timeout, v1alpha1.NewDuration(defaultTimeout)),
			Priority:       cmp.Or(s.Routing.Priority, v1alpha1.PriorityStandard),
			MaxConcurrency: s.Routing.MaxConcurrency,
			MaxQueue:       cmp.Or(s.Routing.MaxQueue, new(int32(defaultMaxQueue))),
			SplitThreshold: cmp.Or(s.Routing.SplitThreshold, new(int32(defaultSplitThreshold))),
		},
		Adapters: s.Adapters,
		External: s.External,
		Auth:     cmp.Or(s.Auth, v1alpha1.AuthRequired),
		Price:    s.Price,
		Expose:   s.Expose,
		Wakes:    s.Autoscaling != nil && BoundsOf(s.Autoscaling, v1alpha1.RoleServe).Min == 0,
	}
}
