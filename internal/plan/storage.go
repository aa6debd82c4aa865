package plan

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"recua.dev/recua/api/v1alpha1"
)

// sizedStorage returns a role's storage, or nil if it has none or that has no size.
func sizedStorage(s *v1alpha1.Settings, role v1alpha1.Role) *v1alpha1.Storage {
	if storage := settingsWorkload(s, role).Storage; storage != nil && storage.Size != nil {
		return storage
	}
	return nil
}

func shared(storage *v1alpha1.Storage) bool { return storage.AccessMode == corev1.ReadWriteMany }

// refuseShrink holds a size against the last accepted one. It cannot be a rule of the schema: the size may come from a
// Preset, and one that no claim has reached can be taken back.
func (p *pass) refuseShrink(next *v1alpha1.RevisionSpec) error {
	last := p.history.latest()
	if last == nil || p.undoing() {
		return nil
	}
	for _, role := range roles(next) {
		was, is := sizedStorage(&last.Settings, role), sizedStorage(&next.Settings, role)
		if was == nil || is == nil || is.Size.Cmp(*was.Size) >= 0 || shared(was) != shared(is) {
			continue
		}
		// A rollback to a revision in which prefill inherits its storage has no place for prefill's own size.
		if role == v1alpha1.RolePrefill && next.Settings.Prefill.Storage == nil && ptr.Deref(last.Settings.Prefill, v1alpha1.Prefill{}).Storage != nil {
			continue
		}
		claim := p.floorClaim(role, *was.Size)
		if claim == nil || is.Size.Cmp(*claim.capacity()) >= 0 {
			continue
		}
		least := slices.MinFunc([]*resource.Quantity{was.Size, claim.capacity()}, func(a, b *resource.Quantity) int { return a.Cmp(*b) })
		return fmt.Errorf("storage.size cannot shrink to %s, since claim %s has %s; give at least %s, or first stop the Model and delete its claims",
			is.Size, claim.Object.Name, claim.capacity(), least)
	}
	return nil
}

// floorClaim returns the claim below whose capacity a role's size cannot go: one that has failed to reach the size, or
// else the largest.
func (p *pass) floorClaim(role v1alpha1.Role, size resource.Quantity) (largest *Claim) {
	for i := range p.Claims {
		c := &p.Claims[i]
		if c.Role != role {
			continue
		}
		if state, _ := classify(c.Object, size); state == claimInfeasible {
			return c
		}
		if largest == nil || c.capacity().Cmp(*largest.capacity()) > 0 {
			largest = c
		}
	}
	return largest
}

// storageSized reports on the claims that pods use, however their size was raised. A spare catches up once it is used.
func (p *pass) storageSized() *metav1.Condition {
	if p.wanted == nil || !p.platform.Kubernetes ||
		!slices.ContainsFunc(roles(p.wanted), func(role v1alpha1.Role) bool { return sizedStorage(&p.wanted.Settings, role) != nil }) {
		return nil
	}
	var expanding *metav1.Condition
	for _, c := range p.Claims {
		storage := sizedStorage(&p.wanted.Settings, c.Role)
		if storage == nil || !c.Mounted {
			continue
		}
		name := c.Object.Name
		switch state, cause := classify(c.Object, *storage.Size); {
		case state == claimGrown || state == claimUnbound:
		case !c.Expandable:
			return fails(v1alpha1.ReasonNotExpandable, fmt.Sprintf("%v, or set storage.size back to %s", notExpandable(c), c.capacity()))
		case state == claimInfeasible:
			return fails(v1alpha1.ReasonExpansionFailed, cannotGrow(c, *storage.Size, cause.Message)+"; lower storage.size")
		case state == claimAwaitsMount:
			expanding = cmp.Or(expanding, fails(v1alpha1.ReasonExpanding, fmt.Sprintf(
				"the file system of claim %s is growing; if that lasts, its driver needs a remount: run recua restart %s", name, p.Model.Name)))
		case cause.Message != "":
			return fails(v1alpha1.ReasonExpansionFailed, cannotGrow(c, *storage.Size, cause.Message)+"; its driver keeps trying")
		default:
			expanding = cmp.Or(expanding, fails(v1alpha1.ReasonExpanding, fmt.Sprintf("claim %s is growing to %s", name, storage.Size)))
		}
	}
	return cmp.Or(expanding, holds(v1alpha1.ReasonSized, ""))
}

func notExpandable(c Claim) error {
	return fmt.Errorf("claim %s is of storage class %q, which does not allow expansion; set allowVolumeExpansion on the class",
		c.Object.Name, ptr.Deref(c.Object.Spec.StorageClassName, ""))
}

func cannotGrow(c Claim, size resource.Quantity, cause string) string {
	return fmt.Sprintf("claim %s cannot grow to %s: %s", c.Object.Name, &size, cmp.Or(cause, "its driver refuses"))
}
