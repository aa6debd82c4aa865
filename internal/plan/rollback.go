package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"recua.dev/recua/api/v1alpha1"
)

// rollback writes an earlier revision's workload into the spec, so that the spec stays the truth.
func (p *pass) rollback(rollback v1alpha1.Rollback, e *editable) (*v1alpha1.OperationPayload, error) {
	to, err := p.rollbackTarget(rollback)
	if err != nil {
		return nil, err
	}
	present := e.Spec
	e.Spec.Presets = slices.Clone(to.Presets)
	e.Spec.Settings = withWorkload(&present.Settings, cmp.Or(to.Own, &to.Settings))
	if own := present.Storage; own != nil && own.Size != nil && e.Spec.Storage == nil && to.Settings.Storage != nil {
		// The size is no part of a revision, and a Preset's may be less than the claims have grown to.
		e.Spec.Storage = &v1alpha1.Storage{Size: new(own.Size.DeepCopy())}
	}
	if resolved, err := p.resolve(e.Spec); len(to.Presets) > 0 && (err != nil || resolved.Hash != to.Hash) {
		// The Presets have changed since, so the spec takes over what they supplied.
		e.Spec.Presets, e.Spec.Settings = nil, withWorkload(&p.wanted.Settings, &to.Settings)
	}
	if _, err := p.resolve(e.Spec); err != nil {
		// The fault lies outside the workload, as with adapters that the earlier engine cannot load.
		e.Spec.Presets, e.Spec.Settings = nil, withWorkload(&to.Settings, &to.Settings)
		keepSize(e.Spec.Storage, p.wanted.Settings.Storage)
	}
	if to.Hash == p.Model.Status.StableRevision {
		delete(e.Metadata.Annotations, v1alpha1.AnnotationCanary)
	} else {
		release(e.Metadata.Annotations, to.Hash)
	}
	return &v1alpha1.OperationPayload{Rollback: &v1alpha1.Rollback{To: new(p.wanted.Number)}}, nil
}

func (p *pass) rollbackTarget(rollback v1alpha1.Rollback) (*v1alpha1.RevisionSpec, error) {
	switch stable := p.course.stable; {
	case rollback.To != nil:
		if found := find(p.history, func(r *v1alpha1.Revision) bool { return r.Spec.Number == *rollback.To }); found != nil {
			return &found.Spec, nil
		}
		return nil, fmt.Errorf("the Model has no revision %d; see recua history %s", *rollback.To, p.Model.Name)
	case p.rejected != nil && p.wanted != nil:
		return p.wanted, nil
	case stable != nil && stable.Hash != p.wanted.Hash:
		return stable, nil
	case len(p.history) > 1:
		return &p.history[len(p.history)-2].Spec, nil
	}
	return nil, errors.New("the Model has no earlier revision to roll back to")
}
