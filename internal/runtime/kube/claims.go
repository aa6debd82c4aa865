package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/kubeclient"
	"recua.dev/recua/internal/launch"
	"recua.dev/recua/internal/plan"
	"recua.dev/recua/internal/runtime"
)

// Claim renders the claim that holds a member's weights, or nil if it has none.
//
// A ReadWriteOnce claim belongs to a slot and a rank, so no two pods that run at once ever need the same, and a later
// Replica in the slot finds it filled. No claim has an owner, because the termination policy decides what becomes of it.
func Claim(replica *v1alpha1.Replica, member launch.Spec) *corev1.PersistentVolumeClaim {
	spec, storage := &replica.Spec, replica.Spec.Storage
	if storage == nil || storage.Size == nil {
		return nil
	}
	name, mode := fmt.Sprintf("%s-%s-%d", spec.Model, spec.Role, spec.Slot), corev1.ReadWriteOnce
	switch {
	case storage.AccessMode == corev1.ReadWriteMany:
		name, mode = spec.Model+"-shared", corev1.ReadWriteMany
	case member.Group != "":
		return nil
	case member.Rank > 0:
		name = fmt.Sprintf("%s-%d", name, member.Rank)
	}
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: replica.Namespace, Name: name, Labels: roleLabels(spec.Model, spec.Role)},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{mode},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: *storage.Size}},
		},
	}
	if storage.ClassName != "" {
		claim.Spec.StorageClassName = &storage.ClassName
	}
	return claim
}

// createClaim makes a claim, which may be nil, unless the pod that is to mount it would be refused.
func (b *Backend) createClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim, pod *corev1.Pod) error {
	if claim == nil {
		return nil
	}
	var have corev1.PersistentVolumeClaim
	switch err := b.live.Get(ctx, client.ObjectKeyFromObject(claim), &have); {
	case err == nil && have.DeletionTimestamp != nil:
		return &runtime.Obstacle{Reason: reasonUnboundClaim, Message: fmt.Sprintf("waiting for the former claim %q to be deleted", claim.Name)}
	case err == nil:
		return checkOurs("claim", &have)
	case !apierrors.IsNotFound(err):
		return err
	}
	if err := b.create(ctx, pod.DeepCopy(), client.DryRunAll); err != nil {
		return err
	}
	return b.create(ctx, claim)
}

func checkOurs(kind string, object client.Object) error {
	if kubeclient.Ours(object) {
		return nil
	}
	return &runtime.Obstacle{Reason: reasonNameTaken, Message: kubeclient.NameTaken(kind, object).Error(), NeedsUser: true}
}

func (b *Backend) listOf(ctx context.Context, model *v1alpha1.Model, into client.ObjectList) error {
	return b.client.List(ctx, into, client.InNamespace(model.Namespace), client.MatchingFields{byModel: model.Name})
}

// Claims implements controller.Cluster.
func (b *Backend) Claims(ctx context.Context, model *v1alpha1.Model) ([]plan.Claim, error) {
	var list corev1.PersistentVolumeClaimList
	if err := b.listOf(ctx, model, &list); err != nil || len(list.Items) == 0 {
		return nil, err
	}
	var pods corev1.PodList
	if err := b.listOf(ctx, model, &pods); err != nil {
		return nil, err
	}
	var claims []plan.Claim
	for i := range list.Items {
		claim := stateOf(&list.Items[i], pods.Items)
		var class storagev1.StorageClass
		err := b.client.Get(ctx, client.ObjectKey{Name: ptr.Deref(claim.Object.Spec.StorageClassName, "")}, &class)
		if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		claim.Expandable = isTrue(class.AllowVolumeExpansion)
		if claim.Object.DeletionTimestamp == nil {
			claims = append(claims, claim)
		}
	}
	slices.SortFunc(claims, func(a, b plan.Claim) int { return strings.Compare(a.Object.Name, b.Object.Name) })
	return claims, nil
}

func stateOf(object *corev1.PersistentVolumeClaim, pods []corev1.Pod) plan.Claim {
	claim := plan.Claim{Object: object, Role: v1alpha1.Role(object.Labels[v1alpha1.LabelRole])}
	for i := range pods {
		if pod := &pods[i]; !finished(pod) && slices.Contains(claimsOf(pod), object.Name) {
			claim.Mounted = true
			// A claim that both roles share counts as the decode role's, whichever made it.
			if role := v1alpha1.Role(pod.Labels[v1alpha1.LabelRole]); role != v1alpha1.RolePrefill {
				claim.Role = role
			}
		}
	}
	return claim
}

// growClaims raises each claim that can grow to the size that the Replicas of its role ask for.
func (b *Backend) growClaims(ctx context.Context, model *v1alpha1.Model, replicas []v1alpha1.Replica) error {
	claims, err := b.Claims(ctx, model)
	for _, claim := range claims {
		size := wantedSize(replicas, claim.Role)
		if !claim.Expandable || !shouldRequest(claim.Object, size) {
			continue
		}
		patch := client.MergeFromWithOptions(claim.Object.DeepCopy(), client.MergeFromWithOptimisticLock{})
		claim.Object.Spec.Resources.Requests[corev1.ResourceStorage] = size
		if refused := b.client.Patch(ctx, claim.Object, patch); refused != nil {
			err = errors.Join(err, fmt.Errorf("claim %s cannot grow to %s: %w", claim.Object.Name, &size, refusal(refused)))
		}
	}
	return err
}

// shouldRequest is true for a size above the claim's request, and for one that gets it out of a resize that its driver
// has given up on. Kubernetes takes a lower request only while that is above the capacity.
func shouldRequest(claim *corev1.PersistentVolumeClaim, size resource.Quantity) bool {
	change := size.Cmp(*claim.Spec.Resources.Requests.Storage())
	stuck := claim.Status.AllocatedResourceStatuses[corev1.ResourceStorage] == corev1.PersistentVolumeClaimControllerResizeInfeasible
	return claim.Status.Phase == corev1.ClaimBound && (change > 0 || change < 0 && stuck && size.Cmp(*claim.Status.Capacity.Storage()) > 0)
}

// wantedSize is the least that any lasting Replica of a role asks for, so that a size which is being taken back is not
// asked for again.
func wantedSize(replicas []v1alpha1.Replica, role v1alpha1.Role) (size resource.Quantity) {
	for i := range replicas {
		spec := &replicas[i].Spec
		if spec.Role != role || replicas[i].DeletionTimestamp != nil || spec.Storage == nil || spec.Storage.Size == nil {
			continue
		}
		if size.IsZero() || spec.Storage.Size.Cmp(size) < 0 {
			size = *spec.Storage.Size
		}
	}
	return size
}
