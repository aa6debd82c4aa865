package plan

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"recua.dev/recua/api/v1alpha1"
)

// change makes an Operation's change to e, and returns the values that it replaces.
func (p *pass) change(op *v1alpha1.Operation, e *editable) (*v1alpha1.OperationPayload, error) {
	spec, annotations := &op.Spec, e.Metadata.Annotations
	switch spec.Type {
	case v1alpha1.OperationStop, v1alpha1.OperationStart:
		e.Spec.Stopped = spec.Type == v1alpha1.OperationStop
		return nil, nil
	case v1alpha1.OperationRollback:
		return p.rollback(ptr.Deref(spec.Rollback, v1alpha1.Rollback{}), e)
	}
	merged, err := Merged(p.Model, p.Presets)
	if err != nil && p.wanted != nil {
		// The last accepted settings are in force, and can still be restarted and scaled.
		merged, err = p.wanted.Settings, nil
	}
	switch {
	case err != nil:
		return nil, err
	case merged.External != nil:
		return nil, errors.New("the Model is external, so Recua runs nothing that this could change; edit its spec")
	case spec.Role == v1alpha1.RolePrefill && merged.Prefill == nil:
		return nil, errors.New("the Model has no prefill role; leave the role out")
	}
	switch spec.Type {
	case v1alpha1.OperationRestart:
		if e.Spec.Stopped {
			return nil, fmt.Errorf("the Model is stopped; run recua start %s", p.Model.Name)
		}
		annotations[v1alpha1.AnnotationRestart] = string(op.UID)
	case v1alpha1.OperationReplaceReplica:
		name := spec.ReplaceReplica.Name
		if find(p.Replicas, func(r *v1alpha1.Replica) bool { return r.Name == name }) == nil {
			return nil, fmt.Errorf("the Model has no replica %q; see recua replicas %s", name, p.Model.Name)
		}
		annotations[v1alpha1.AnnotationReplace] = name
	case v1alpha1.OperationPromote:
		if p.course.canary == nil {
			return nil, errors.New("no revision is held as a canary, so there is nothing to promote")
		}
		release(annotations, p.wanted.Hash)
	case v1alpha1.OperationUpgrade:
		return p.upgrade(spec.Upgrade, &merged, e), nil
	default:
		return p.changeRole(spec, newRoleEdit(&e.Spec, &merged, spec.Role))
	}
	return nil, nil
}

// release lets a revision roll out in full.
func release(annotations map[string]string, hash string) {
	annotations[v1alpha1.AnnotationPromoted] = hash
	delete(annotations, v1alpha1.AnnotationCanary)
}

func (p *pass) upgrade(upgrade *v1alpha1.Upgrade, merged *v1alpha1.Settings, e *editable) *v1alpha1.OperationPayload {
	var previous v1alpha1.Upgrade
	if upgrade.Source != "" {
		previous.Source, e.Spec.Source = merged.Source, upgrade.Source
	}
	if upgrade.Image != "" {
		previous.Image, e.Spec.Engine.Image = merged.Engine.Image, upgrade.Image
		if p.wanted != nil {
			previous.Image = cmp.Or(previous.Image, p.wanted.Image)
		}
		// The two roles must speak one protocol, so a prefill role with an image of its own moves too.
		if merged.Prefill != nil && merged.Prefill.Engine.Image != "" {
			e.Spec.Prefill = cmp.Or(e.Spec.Prefill, &v1alpha1.Prefill{})
			e.Spec.Prefill.Engine.Image = upgrade.Image
		}
	}
	if upgrade.CanaryPercent != nil {
		e.Metadata.Annotations[v1alpha1.AnnotationCanary] = strconv.Itoa(int(*upgrade.CanaryPercent))
		delete(e.Metadata.Annotations, v1alpha1.AnnotationPromoted)
	}
	if previous == (v1alpha1.Upgrade{}) {
		return nil
	}
	return &v1alpha1.OperationPayload{Upgrade: &previous}
}

// roleEdit points at one role's fields in a Model's own spec, beside the values in force.
type roleEdit struct {
	role        v1alpha1.Role
	own         *v1alpha1.Workload
	replicas    **int32
	autoscaling **v1alpha1.Autoscaling

	present            v1alpha1.Workload
	presentReplicas    int32
	presentAutoscaling *v1alpha1.Autoscaling
}

func newRoleEdit(spec *v1alpha1.ModelSpec, merged *v1alpha1.Settings, role v1alpha1.Role) roleEdit {
	if role != v1alpha1.RolePrefill {
		return roleEdit{role, &spec.Workload, &spec.Replicas, &spec.Autoscaling, merged.Workload, ptr.Deref(spec.Replicas, 1), merged.Autoscaling}
	}
	spec.Prefill = cmp.Or(spec.Prefill, &v1alpha1.Prefill{})
	own := spec.Prefill
	return roleEdit{role, &own.Workload, &own.Replicas, &own.Autoscaling, PrefillWorkload(merged), int32(fixedPrefill(merged)), merged.Prefill.Autoscaling}
}

func (p *pass) changeRole(spec *v1alpha1.OperationSpec, e roleEdit) (*v1alpha1.OperationPayload, error) {
	switch spec.Type {
	case v1alpha1.OperationScale:
		return e.scale(spec.Scale)
	case v1alpha1.OperationResize:
		return e.resize(spec.Resize), nil
	case v1alpha1.OperationReconfigure:
		return e.reconfigure(spec.Reconfigure), nil
	case v1alpha1.OperationExpandVolume:
		if !p.platform.Kubernetes {
			return nil, errors.New("only Kubernetes has claims; here weights are in the cache, which grows with the disk")
		}
		return e.expand(spec.ExpandVolume.Size)
	}
	return nil, fmt.Errorf("this controller does not know the type %q; upgrade Recua", spec.Type)
}

func (e roleEdit) scale(scale *v1alpha1.Scale) (*v1alpha1.OperationPayload, error) {
	var previous v1alpha1.Scale
	if scale.Replicas != nil {
		if e.presentAutoscaling != nil {
			b := BoundsOf(e.presentAutoscaling, e.role)
			return nil, fmt.Errorf("demand sets the number of replicas, from %d to %d; move those bounds with --min and --max, or remove autoscaling from the spec", b.Min, b.Max)
		}
		previous.Replicas, *e.replicas = new(e.presentReplicas), new(*scale.Replicas)
	}
	if scale.Nodes != nil || scale.AddNodes != nil {
		was := ptr.Deref(e.present.Nodes, 1)
		nodes := ptr.Deref(scale.Nodes, was+ptr.Deref(scale.AddNodes, 0))
		if nodes < 1 {
			return nil, fmt.Errorf("a copy has %s and needs at least 1", plural(int(was), "node"))
		}
		previous.Nodes, e.own.Nodes = &was, &nodes
	}
	if scale.Min != nil || scale.Max != nil {
		e.moveBounds(scale, &previous)
	}
	return &v1alpha1.OperationPayload{Scale: &previous}, nil
}

func (e roleEdit) moveBounds(scale, previous *v1alpha1.Scale) {
	if e.presentAutoscaling == nil {
		previous.Replicas = new(e.presentReplicas)
	} else {
		b := BoundsOf(e.presentAutoscaling, e.role)
		previous.Min, previous.Max = new(int32(b.Min)), new(int32(b.Max))
	}
	own := cmp.Or(*e.autoscaling, &v1alpha1.Autoscaling{})
	own.Min, own.Max = cmp.Or(scale.Min, own.Min), cmp.Or(scale.Max, own.Max)
	if e.presentAutoscaling == nil && own.Max == nil && e.presentReplicas > max(*own.Min, 1) {
		// The default bound would remove replicas however busy they are.
		own.Max = new(e.presentReplicas)
	}
	*e.autoscaling = own
}

func (e roleEdit) resize(resize *corev1.ResourceRequirements) *v1alpha1.OperationPayload {
	if e.role == v1alpha1.RolePrefill {
		// Prefill inherits resources whole, so naming one would drop the others.
		e.own.Resources = *e.present.Resources.DeepCopy()
	}
	own := &e.own.Resources
	own.Limits, own.Requests = withResources(own.Limits, resize.Limits), withResources(own.Requests, resize.Requests)
	own.Claims = firstSet(resize.Claims, own.Claims)
	return &v1alpha1.OperationPayload{Resize: e.present.Resources.DeepCopy()}
}

func withResources(list, over corev1.ResourceList) corev1.ResourceList {
	if list == nil {
		return over.DeepCopy()
	}
	maps.Copy(list, over.DeepCopy())
	return list
}

func (e roleEdit) reconfigure(change *v1alpha1.Reconfigure) *v1alpha1.OperationPayload {
	var previous v1alpha1.Reconfigure
	own, present := &e.own.Engine, &e.present.Engine
	if change.Args != nil {
		previous.Args, own.Args = new(append([]string{}, present.Args...)), slices.Clone(*change.Args)
	}
	touched := slices.Clone(change.UnsetEnv)
	for _, v := range change.Env {
		touched = append(touched, v.Name)
	}
	for _, name := range touched {
		if was := findEnv(present.Env, name); was != nil {
			previous.Env = append(previous.Env, *was)
		} else {
			previous.UnsetEnv = append(previous.UnsetEnv, name)
		}
	}
	own.Env = slices.DeleteFunc(mergeEnv(own.Env, change.Env), func(v corev1.EnvVar) bool { return slices.Contains(change.UnsetEnv, v.Name) })
	if change.Args == nil && len(touched) == 0 {
		return nil
	}
	return &v1alpha1.OperationPayload{Reconfigure: &previous}
}

func findEnv(env []corev1.EnvVar, name string) *corev1.EnvVar {
	return find(env, func(v *corev1.EnvVar) bool { return v.Name == name })
}

// checkReconfigured finds what was to be removed, yet comes back from a lower layer.
func checkReconfigured(change *v1alpha1.Reconfigure, outcome v1alpha1.Engine) error {
	if change.Args != nil && len(*change.Args) == 0 && len(outcome.Args) > 0 {
		return errors.New("the arguments come from a Preset or from the decode role; remove them there, or give others")
	}
	for _, name := range change.UnsetEnv {
		if findEnv(outcome.Env, name) != nil {
			return fmt.Errorf("%s comes from a Preset or from the decode role; remove it there, or give it another value", name)
		}
	}
	return nil
}
