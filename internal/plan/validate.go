package plan

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
	"recua.dev/recua/internal/weights/source"
)

// validate finds what the API server could not: faults that show only after the merge, or that depend on the engine or
// the platform. It also settles the revision's engine.
func validate(revision *v1alpha1.RevisionSpec, platform Platform) error {
	s := &revision.Settings
	if err := cmp.Or(validateNames(revision), validatePrice(s.Price)); err != nil {
		return err
	}
	if s.External != nil {
		return validateExternal(s)
	}
	if err := cmp.Or(validateSources(s, platform), validateScaling(s)); err != nil {
		return err
	}
	revision.Engine = engineOn(platform, s)
	for _, role := range roles(revision) {
		spec := ReplicaSpec(revision, role)
		err := cmp.Or(validateWorkload(&spec.Workload, platform), engine.Validate(spec))
		if err == nil && !platform.Kubernetes {
			err = engine.ValidateOnOneMachine(spec)
		}
		if err != nil && role == v1alpha1.RolePrefill {
			return fmt.Errorf("prefill: %w", err)
		}
		if err != nil {
			return err
		}
	}
	if s.Prefill != nil {
		return engine.ValidatePair(workloadOf(revision, v1alpha1.RolePrefill), workloadOf(revision, v1alpha1.RoleDecode))
	}
	return nil
}

func validateNames(revision *v1alpha1.RevisionSpec) error {
	served := cmp.Or(revision.Settings.ServedName, revision.Model)
	names := []string{served}
	for _, adapter := range revision.Settings.Adapters {
		if adapter.Name == served {
			return fmt.Errorf("adapter %q has the Model's own served name; rename it", served)
		}
		names = append(names, adapter.Name)
	}
	for _, name := range names {
		// Each is passed to an engine as an argument, and comes back in headers and logs.
		if strings.HasPrefix(name, "-") || strings.TrimSpace(name) != name || strings.ContainsFunc(name, unicode.IsControl) {
			return fmt.Errorf("the name %q starts with a dash, has a space at an end or holds a control character; rename it", name)
		}
	}
	return nil
}

func validatePrice(p *v1alpha1.Price) error {
	if p != nil && (negative(p.Input) || negative(p.CachedInput) || negative(p.Output)) {
		return errors.New("a price cannot be negative")
	}
	return nil
}

func validateExternal(s *v1alpha1.Settings) error {
	if s.Source != "" || !same(s.Engine, v1alpha1.Engine{}) || s.Prefill != nil || s.Autoscaling != nil ||
		len(s.Adapters) > 0 || s.Ray != nil || s.Storage != nil {
		return errors.New("an external Model cannot have source, engine, prefill, autoscaling, adapters, ray or storage; check its Presets")
	}
	for i, address := range s.External.URLs {
		u, err := url.Parse(address)
		switch {
		case err != nil || u.Hostname() == "":
			return fmt.Errorf("external.urls[%d] is not a URL such as http://host:8000", i)
		case u.User != nil:
			return fmt.Errorf("external.urls[%d] holds a credential; put it in a Secret and name that in external.credential", i)
		}
	}
	return nil
}

// sourcesOf lists the weights and adapters that settings name.
func sourcesOf(s *v1alpha1.Settings) []string {
	var sources []string
	if s.Source != "" {
		sources = append(sources, s.Source)
	}
	for _, adapter := range s.Adapters {
		sources = append(sources, adapter.Source)
	}
	return sources
}

func validateSources(s *v1alpha1.Settings, platform Platform) error {
	for _, text := range sourcesOf(s) {
		parsed, err := source.Parse(text)
		if err != nil {
			return err
		}
		if parsed.Scheme == source.PVC && !platform.Kubernetes {
			return fmt.Errorf("%s names a claim, and only Kubernetes has those; use file:///path here", text)
		}
	}
	return nil
}

func validateScaling(s *v1alpha1.Settings) error {
	if a := s.Autoscaling; crossed(a) {
		return fmt.Errorf("autoscaling.min (%d) exceeds max (%d); set both", *a.Min, *a.Max)
	}
	if s.Prefill != nil && crossed(s.Prefill.Autoscaling) {
		return errors.New("prefill.autoscaling.min exceeds max; set both")
	}
	if isZero(s.Rollout.MaxSurge) && isZero(s.Rollout.MaxUnavailable) {
		return errors.New("with rollout.maxSurge and maxUnavailable both 0 no replica could ever be replaced; raise one")
	}
	if s.Engine.Type == v1alpha1.EngineNone && s.Autoscaling != nil {
		return errors.New("a bare Ray cluster gets no requests to scale on; remove autoscaling, and use ray.workerGroups")
	}
	return nil
}

func crossed(a *v1alpha1.Autoscaling) bool {
	return a != nil && a.Min != nil && a.Max != nil && *a.Min > *a.Max
}

func validateWorkload(w *v1alpha1.Workload, platform Platform) error {
	errs := []error{
		validateResources("resources", w.Resources),
		validatePodTemplate("podTemplate", w.PodTemplate),
		validatePodTemplate("workerPodTemplate", w.WorkerPodTemplate),
	}
	if w.Ray != nil {
		for _, group := range w.Ray.WorkerGroups {
			field := "ray.workerGroups[" + group.Name + "]."
			errs = append(errs, validateResources(field+"resources", group.Resources), validatePodTemplate(field+"podTemplate", group.PodTemplate))
		}
	}
	if platform.Kubernetes && w.Storage != nil && (w.Storage.Size == nil || w.Storage.Size.Sign() <= 0) {
		errs = append(errs, errors.New("storage needs a size, such as 50Gi"))
	}
	return cmp.Or(errs...)
}

func validateResources(field string, r corev1.ResourceRequirements) error {
	for _, name := range slices.Sorted(maps.Keys(r.Limits)) {
		if limit := r.Limits[name]; negative(&limit) {
			return fmt.Errorf("%s.limits.%s cannot be negative", field, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.Requests)) {
		request := r.Requests[name]
		if negative(&request) {
			return fmt.Errorf("%s.requests.%s cannot be negative", field, name)
		}
		if limit, limited := r.Limits[name]; limited && request.Cmp(limit) > 0 {
			return fmt.Errorf("%s.requests.%s (%s) exceeds its limit (%s); change both", field, name, &request, &limit)
		}
	}
	return nil
}
