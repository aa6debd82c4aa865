package plan

import (
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
	"recua.dev/recua/internal/weights/source"
)

// crashLoop is the number of failures in a row from which the next start is not expected to do better.
const crashLoop = 3

func stateOf(r *v1alpha1.Replica) state {
	switch {
	case r.DeletionTimestamp != nil:
		return draining
	case r.Status.Phase == v1alpha1.ReplicaReady:
		return ready
	case r.Status.Phase == v1alpha1.ReplicaFailed || r.Status.LastFailure != nil:
		return failing
	}
	return loading
}

func crashLooping(r *v1alpha1.Replica) bool {
	return stateOf(r) == failing && r.Status.Failures >= crashLoop
}

// observedMembers has the order of p.Replicas.
func (p *pass) observedMembers() []member {
	members := make([]member, len(p.Replicas))
	for i := range p.Replicas {
		r := &p.Replicas[i]
		load := p.Load.Replicas[r.Name]
		members[i] = member{
			name: r.Name, revision: r.Spec.Revision, role: r.Spec.Role, slot: r.Spec.Slot,
			state:      stateOf(r),
			stale:      p.stale(r),
			recovering: r.Spec.Revision == p.Model.Status.StableRevision && !crashLooping(r),
			running:    load.Running,
			cached:     load.CachedTokens,
		}
	}
	return members
}

func (p *pass) stale(r *v1alpha1.Replica) bool {
	restart := p.Model.Annotations[v1alpha1.AnnotationRestart]
	return restart != "" && restart != r.Annotations[v1alpha1.AnnotationRestart] ||
		r.Name == p.Model.Annotations[v1alpha1.AnnotationReplace] ||
		!same(r.Spec.Adapters, p.adaptersFor(r.Spec.Revision)) && !p.takesAdaptersLive(r)
}

func (p *pass) takesAdaptersLive(r *v1alpha1.Replica) bool {
	if !r.Spec.LoRA || !engine.Of(firstSet(r.Spec.Engine.Type, r.Status.Engine)).LiveAdapters() {
		return false
	}
	if !p.platform.Kubernetes {
		return true
	}
	// A pod cannot gain a mount.
	mounted := mounts(r.Spec.Adapters)
	return !slices.ContainsFunc(mounts(p.adaptersFor(r.Spec.Revision)), func(m string) bool { return !slices.Contains(mounted, m) })
}

// mounts names the claims and host paths that a pod needs for its adapters.
func mounts(adapters []v1alpha1.Adapter) []string {
	var names []string
	for _, adapter := range adapters {
		if s, err := source.Parse(adapter.Source); err == nil && s.Scheme == source.PVC {
			names = append(names, s.Repo)
		} else if err == nil && s.Local() {
			names = append(names, adapter.Source)
		}
	}
	return names
}

// adaptersFor gives an older revision the wanted adapters only if they were made for the same weights and engine.
func (p *pass) adaptersFor(hash string) []v1alpha1.Adapter {
	if old := p.history.byHash(hash); old != nil && (old.Settings.Source != p.wanted.Settings.Source || old.Engine != p.wanted.Engine) {
		return adaptersOf(&old.Settings)
	}
	return adaptersOf(&p.wanted.Settings)
}

// refreshed returns a spec with the wanted values of the fields that change in place.
func (p *pass) refreshed(spec v1alpha1.ReplicaSpec, adapters bool) v1alpha1.ReplicaSpec {
	spec = *spec.DeepCopy()
	spec.DrainTimeout = drainTimeout(&p.wanted.Settings)
	keepSize(spec.Storage, settingsWorkload(&p.wanted.Settings, spec.Role).Storage)
	if revision := p.history.byHash(spec.Revision); revision != nil && spec.WeightsDigest == "" {
		spec.WeightsDigest = revision.WeightsDigest
	}
	if adapters {
		spec.Adapters = p.adaptersFor(spec.Revision)
		spec.LoRA = spec.LoRA || len(spec.Adapters) > 0
	}
	return spec
}

// stepReplicas decides the writes to Replicas, and leaves p.replicas and p.members as they will be after them.
func (p *pass) stepReplicas() {
	have := p.observedMembers()
	p.course = newCourse(p.Model, p.wanted, p.history.byHash(p.Model.Status.StableRevision), p.desired(), have)
	p.target = p.course.target()
	p.replicas = slices.Clone(p.Replicas)
	if p.Blocked != nil {
		f := fleet{p.target, have}
		f.chooseKept()
		p.members = f.members
		return
	}
	p.members = next(p.target, have)
	for i := range p.members {
		switch m := &p.members[i]; {
		case i >= len(have):
			replica := p.newReplica(m)
			m.name = replica.Name
			p.out.Create, p.replicas = append(p.out.Create, replica), append(p.replicas, replica)
		case m.state == draining && have[i].state != draining:
			p.out.Delete = append(p.out.Delete, p.Replicas[i])
			p.replicas[i].DeletionTimestamp = &metav1.Time{Time: p.now}
		default:
			r := p.Replicas[i]
			if r.Spec = p.refreshed(r.Spec, m.state != draining && p.takesAdaptersLive(&r)); !same(r.Spec, p.Replicas[i].Spec) {
				p.out.Update, p.replicas[i] = append(p.out.Update, r), r
			}
		}
	}
}

func (p *pass) newReplica(m *member) v1alpha1.Replica {
	replica := v1alpha1.Replica{
		ObjectMeta: ownedBy(p.Model, p.replicaName(m)),
		Spec:       p.refreshed(ReplicaSpec(p.history.byHash(m.revision), m.role), true),
	}
	replica.Spec.Slot = m.slot
	replica.Finalizers = []string{v1alpha1.ReplicaFinalizer}
	replica.Labels[v1alpha1.LabelRole], replica.Labels[v1alpha1.LabelRevision] = string(m.role), m.revision
	if restart := p.Model.Annotations[v1alpha1.AnnotationRestart]; restart != "" {
		replica.Annotations = map[string]string{v1alpha1.AnnotationRestart: restart}
	}
	return replica
}

// replicaName is never used twice, and is a DNS label.
func (p *pass) replicaName(m *member) string {
	const longestStem = 63 - len("-prefill-xxxxx")
	stem := strings.ReplaceAll(p.Model.Name, ".", "-")
	stem = strings.TrimRight(stem[:min(len(stem), longestStem)], "-")
	if m.role != v1alpha1.RoleServe {
		stem += "-" + string(m.role)
	}
	for try := 0; ; try++ {
		sum := sha256.Sum256(fmt.Appendf(nil, "%s %d %d %d", p.Model.UID, m.slot, p.now.UnixNano(), try))
		name := stem + "-" + strings.ToLower(base32.HexEncoding.EncodeToString(sum[:5])[:5])
		if find(p.replicas, func(r *v1alpha1.Replica) bool { return r.Name == name }) == nil {
			return name
		}
	}
}
