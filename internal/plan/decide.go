package plan

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/demand"
)

// Observation is all that is known of one Model that is not being deleted. Decide does not change it.
type Observation struct {
	Model *v1alpha1.Model
	// Presets holds those that the Model or its revisions name, as far as they exist.
	Presets    []v1alpha1.Preset
	Revisions  []v1alpha1.Revision
	Replicas   []v1alpha1.Replica
	Operations []v1alpha1.Operation
	// Namesakes are the Models of the namespace that answer to one of this one's Names.
	Namesakes []v1alpha1.Model
	// Claims are in a fixed order.
	Claims []Claim
	Load   demand.Load

	// Scalers are those of the last Decision.
	Scalers Scalers
	// EvictFor names a Model that needs this one's room.
	EvictFor string
	// Blocked is why claims cannot be read, or Revisions or Replicas written. The Decision then writes none of them, and
	// status says why.
	Blocked error
}

// Decision is what to write, in the order of its fields. The controller may die after any write.
type Decision struct {
	// Revisions are to be created or updated.
	Revisions              []v1alpha1.Revision
	Delete, Create, Update []v1alpha1.Replica
	OldRevisions           []v1alpha1.Revision
	Status                 v1alpha1.ModelStatus
	// Events are the new ones in Status.
	Events []v1alpha1.Event
	// Operations have a new status.
	Operations []v1alpha1.Operation
	// Edit is a JSON merge patch of the Model. It must be applied only to the very version that was observed.
	Edit []byte
	// Claims have a new request.
	Claims        []*corev1.PersistentVolumeClaim
	OldOperations []v1alpha1.Operation

	// Acting names the Operation whose turn it is.
	Acting  string
	Scalers Scalers
	// Needs is what a Replica waits for another Model to free, and Spares what this one could free by going idle.
	Needs, Spares Room
	// Recheck is when to decide again if nothing changes, or zero for never.
	Recheck time.Time
}

// pass is the state of one Decide.
type pass struct {
	Observation
	platform Platform
	now      time.Time
	out      Decision

	// rejected is why the spec is not accepted. wanted is then the last revision that was, or nil.
	rejected error
	wanted   *v1alpha1.RevisionSpec
	history  history
	course   course
	target   target
	// replicas and members have one order, and are as they will be once the Decision is carried out.
	replicas []v1alpha1.Replica
	members  []member
	outlook  outlook
}

// Decide returns the next writes for one Model, its status and the progress of its Operations, all from one observation.
func Decide(o Observation, platform Platform, now time.Time) Decision {
	p := &pass{Observation: o, platform: platform, now: now, replicas: o.Replicas}
	p.stepRevisions()
	if p.wanted != nil {
		p.stepReplicas()
	} else {
		p.stepUnrecorded()
	}
	p.writeStatus()
	p.stepOperations()
	p.endCanary()
	p.out.Needs = roomOf(p.replicas, lacksRoom)
	p.out.Status.Events = withEvents(o.Model.Status.Events, p.out.Events...)
	return p.out
}

func (p *pass) stepRevisions() {
	p.history = newHistory(p.Revisions)
	resolved, err := p.resolve(p.Model.Spec)
	if p.rejected = err; err == nil {
		p.history = p.history.with(p.Model, *resolved)
	}
	p.history.pinWeights(p.Replicas)
	p.wanted = p.history.latest()
	if p.Blocked == nil {
		p.out.Revisions = p.history.changedFrom(p.Revisions)
		p.out.OldRevisions = p.history.expired(p.Model.Status.StableRevision, p.Replicas)
	}
}

// resolve returns the revision that the Model would ask for with this spec, or why that would not be accepted.
func (p *pass) resolve(spec v1alpha1.ModelSpec) (*v1alpha1.RevisionSpec, error) {
	resolved, err := Resolve(&v1alpha1.Model{ObjectMeta: p.Model.ObjectMeta, Spec: spec}, p.Presets, p.platform)
	if err != nil {
		return nil, err
	}
	return resolved, p.refuseShrink(resolved)
}

// stepUnrecorded handles Replicas whose revisions are gone while the spec is not accepted: only a stop touches them.
func (p *pass) stepUnrecorded() {
	for i := range p.Replicas {
		r := &p.Replicas[i]
		p.members = append(p.members, member{name: r.Name, role: r.Spec.Role, state: stateOf(r)})
		if p.Model.Spec.Stopped && r.DeletionTimestamp == nil && p.Blocked == nil {
			p.out.Delete = append(p.out.Delete, *r)
		}
	}
}

// endCanary removes the annotation of a canary that an edit of the spec has taken back, lest it hold the next revision.
func (p *pass) endCanary() {
	_, annotated := p.Model.Annotations[v1alpha1.AnnotationCanary]
	if annotated && p.out.Edit == nil && p.rejected == nil && p.wanted.Hash == p.out.Status.StableRevision {
		p.out.Edit = annotationPatch(v1alpha1.AnnotationCanary, nil)
	}
}

func (p *pass) recheck(at time.Time) { p.out.Recheck = earliest(p.out.Recheck, at) }
