package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"recua.dev/recua/api/v1alpha1"
)

const (
	claimPoll = time.Second
	// remountAfter gives the kubelet, which looks about once a minute, two chances to grow a mounted file system.
	remountAfter = 150 * time.Second
)

func (e roleEdit) expand(size resource.Quantity) (*v1alpha1.OperationPayload, error) {
	present := e.present.Storage
	if present == nil || present.Size == nil {
		return nil, errors.New("the Model has no storage, so there is no claim to expand; add spec.storage")
	}
	if size.Cmp(*present.Size) < 0 {
		return nil, fmt.Errorf("a claim cannot shrink; give more than the present %s", present.Size)
	}
	if e.role == v1alpha1.RolePrefill {
		// Prefill inherits storage whole, so naming the size alone would drop the class.
		e.own.Storage = present.DeepCopy()
	}
	e.own.Storage = cmp.Or(e.own.Storage, &v1alpha1.Storage{})
	e.own.Storage.Size = new(size.DeepCopy())
	return &v1alpha1.OperationPayload{ExpandVolume: &v1alpha1.ExpandVolume{Size: present.Size.DeepCopy()}}, nil
}

// claimsSized returns the claims that the settings give this size, by name.
func (p *pass) claimsSized(s *v1alpha1.Settings, size resource.Quantity) []Claim {
	claims := slices.DeleteFunc(slices.Clone(p.Claims), func(c Claim) bool {
		storage := sizedStorage(s, c.Role)
		return storage == nil || storage.Size.Cmp(size) != 0 || c.Object.DeletionTimestamp != nil
	})
	slices.SortFunc(claims, func(a, b Claim) int { return cmp.Compare(a.Object.Name, b.Object.Name) })
	return claims
}

func (p *pass) checkClaims(s *v1alpha1.Settings, size resource.Quantity) error {
	for _, c := range p.claimsSized(s, size) {
		if state, _ := classify(c.Object, size); state != claimGrown && !c.Expandable {
			return notExpandable(c)
		}
	}
	return nil
}

type claimState int

const (
	claimGrown claimState = iota
	claimUnbound
	claimNotAsked
	claimDiskGrowing
	// claimAwaitsMount has its disk grown. Its file system grows only while a pod mounts it.
	claimAwaitsMount
	claimInfeasible
)

// classify also returns the condition that explains the state, if there is one.
func classify(claim *corev1.PersistentVolumeClaim, size resource.Quantity) (claimState, corev1.PersistentVolumeClaimCondition) {
	condition := func(kinds ...corev1.PersistentVolumeClaimConditionType) corev1.PersistentVolumeClaimCondition {
		return ptr.Deref(find(claim.Status.Conditions, func(c *corev1.PersistentVolumeClaimCondition) bool {
			return c.Status == corev1.ConditionTrue && slices.Contains(kinds, c.Type)
		}), corev1.PersistentVolumeClaimCondition{})
	}
	failure := condition(corev1.PersistentVolumeClaimControllerResizeError, corev1.PersistentVolumeClaimNodeResizeError)
	pending := condition(corev1.PersistentVolumeClaimFileSystemResizePending)
	resize := claim.Status.AllocatedResourceStatuses[corev1.ResourceStorage]
	// Until the resizer takes up the new size, the status describes its attempt at another.
	tried := claim.Status.AllocatedResources.Storage()
	current := tried.IsZero() || tried.Cmp(size) == 0
	switch {
	case claim.Status.Capacity.Storage().Cmp(size) >= 0:
		return claimGrown, failure
	case claim.Status.Phase != corev1.ClaimBound:
		return claimUnbound, failure
	case claim.Spec.Resources.Requests.Storage().Cmp(size) != 0:
		return claimNotAsked, failure
	case current && (resize == corev1.PersistentVolumeClaimControllerResizeInfeasible || resize == corev1.PersistentVolumeClaimNodeResizeInfeasible):
		return claimInfeasible, failure
	case current && pending.Type != "":
		return claimAwaitsMount, pending
	}
	return claimDiskGrowing, failure
}

// followClaims ends an ExpandVolume when every claim has the size, or will get it as soon as it is mounted.
func (p *pass) followClaims(op *v1alpha1.Operation) {
	if p.rejected != nil {
		end(op, v1alpha1.OperationFailed, "the spec is not accepted: "+p.rejected.Error(), p.now)
		return
	}
	size := op.Spec.ExpandVolume.Size
	var rows []v1alpha1.OperationRow
	deferred := 0
	for _, c := range p.claimsSized(&p.wanted.Settings, size) {
		state, cause := classify(c.Object, size)
		if state == claimInfeasible {
			p.giveUpExpansion(op, cannotGrow(c, size, cause.Message))
			return
		}
		row := p.followClaim(op, c, state, cause)
		if rows = append(rows, row); row.Done && state != claimGrown {
			deferred++
		}
	}
	setRows(op, rows)
	p.recheck(p.now.Add(claimPoll))
	switch waiting := find(rows, func(r *v1alpha1.OperationRow) bool { return !r.Done }); {
	case waiting != nil:
		op.Status.WaitingFor = clipped("claim " + waiting.Name + ": " + waiting.State)
	case p.remounting(op) && !p.outlook.settled():
		op.Status.WaitingFor = clipped(p.waitingFor())
	case deferred > 0 && p.outlook.wanted == 0:
		end(op, v1alpha1.OperationSucceeded, "the volumes have grown; the expansion of their file systems completes at the next start", p.now)
	case deferred > 0:
		end(op, v1alpha1.OperationSucceeded, fmt.Sprintf("the volumes have grown; for %s the expansion completes at the next mount", plural(deferred, "spare claim")), p.now)
	default:
		end(op, v1alpha1.OperationSucceeded, fmt.Sprintf("every claim has %s, as will new ones", &size), p.now)
	}
}

func (p *pass) followClaim(op *v1alpha1.Operation, c Claim, state claimState, cause corev1.PersistentVolumeClaimCondition) v1alpha1.OperationRow {
	row := v1alpha1.OperationRow{Name: c.Object.Name, State: "Growing the volume"}
	switch {
	case state == claimGrown:
		row.Done, row.State = true, c.capacity().String()
	case state == claimUnbound:
		row.Done, row.State = !c.Mounted, "Not bound yet"
	case state == claimNotAsked:
		claim := c.Object.DeepCopy()
		claim.Spec.Resources.Requests = withResources(claim.Spec.Resources.Requests, corev1.ResourceList{corev1.ResourceStorage: op.Spec.ExpandVolume.Size})
		p.out.Claims = append(p.out.Claims, claim)
	case state == claimAwaitsMount && !c.Mounted:
		row.Done, row.State = true, "The file system grows at the next mount"
	case state == claimAwaitsMount && p.now.Sub(cause.LastTransitionTime.Time) < remountAfter:
		row.State = "Growing the file system"
	case state == claimAwaitsMount:
		row.State = "Replacing its replica, since the driver needs a remount"
		if !p.remounting(op) {
			p.out.Edit = annotationPatch(v1alpha1.AnnotationRestart, new(string(op.UID)))
		}
	case cause.Message != "":
		row.State += ": " + clipped(cause.Message)
	}
	return row
}

func (p *pass) remounting(op *v1alpha1.Operation) bool {
	return p.Model.Annotations[v1alpha1.AnnotationRestart] == string(op.UID)
}

// giveUpExpansion restores the size, so that later replicas get one that works and a smaller expansion is no shrink.
func (p *pass) giveUpExpansion(op *v1alpha1.Operation, cause string) {
	op.Status.Message, p.out.Claims, p.out.Edit = clipped(cause), nil, nil
	if !p.undo(op) {
		end(op, v1alpha1.OperationFailed, cause, p.now)
	}
}
