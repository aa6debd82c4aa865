package cluster

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The storage classes of the stand-in driver. It gives each claim a folder, and reports growth as a CSI resizer and the
// kubelet do: first the disk, then the file system, which grows only while a pod mounts it.
const (
	// ClassOnline is the default, and grows the file system under a running pod.
	ClassOnline = "online"
	// ClassRemount grows the file system only for a pod that started after the disk grew.
	ClassRemount = "remount"
	// ClassFixed cannot expand.
	ClassFixed = "fixed"
	// MaxVolume is the size above which a resize is infeasible.
	MaxVolume = "1Ti"

	provisioner = "test.recua.dev/folder"
)

// VolumeDir is the folder behind a claim of the stand-in driver. A test may fill it before the claim exists.
func (c *Cluster) VolumeDir(namespace, claim string) string {
	return filepath.Join(c.dir, "volumes", namespace, claim)
}

func (c *Cluster) startStorage(ctx context.Context) error {
	for _, name := range []string{ClassOnline, ClassRemount, ClassFixed} {
		class := &storagev1.StorageClass{
			ObjectMeta:  metav1.ObjectMeta{Name: name},
			Provisioner: provisioner, AllowVolumeExpansion: new(name != ClassFixed),
		}
		if name == ClassOnline {
			class.Annotations = map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}
		}
		if err := c.Client.Create(ctx, class); err != nil {
			return err
		}
	}
	go func() {
		// A step that fails is taken again on the next tick.
		for range time.Tick(500 * time.Millisecond) {
			c.tendClaims(context.WithoutCancel(ctx))
		}
	}()
	return nil
}

func (c *Cluster) tendClaims(ctx context.Context) {
	var claims corev1.PersistentVolumeClaimList
	if c.Client.List(ctx, &claims) != nil {
		return
	}
	for i := range claims.Items {
		claim := &claims.Items[i]
		switch {
		case claim.Annotations["volume.kubernetes.io/storage-provisioner"] != provisioner:
		case claim.Status.Phase == corev1.ClaimPending:
			_ = c.provision(ctx, claim)
		case claim.Spec.Resources.Requests.Storage().Cmp(*claim.Status.Capacity.Storage()) > 0:
			_ = c.resize(ctx, claim)
		}
	}
}

func (c *Cluster) provision(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	dir := c.VolumeDir(claim.Namespace, claim.Name)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	// The kubelet applies no fsGroup to a host path.
	if err := os.Chmod(dir, 0o777); err != nil {
		return err
	}
	return c.Client.Create(ctx, &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: "claim-" + string(claim.UID)},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:               claim.Spec.Resources.Requests,
			AccessModes:            claim.Spec.AccessModes,
			StorageClassName:       *claim.Spec.StorageClassName,
			ClaimRef:               &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: dir}},
		},
	})
}

func (c *Cluster) resize(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	status, want := &claim.Status, claim.Spec.Resources.Requests
	report := func(state corev1.ClaimResourceStatus, condition corev1.PersistentVolumeClaimConditionType, message string) {
		status.AllocatedResources = want
		status.AllocatedResourceStatuses = map[corev1.ResourceName]corev1.ClaimResourceStatus{corev1.ResourceStorage: state}
		now := metav1.Now()
		status.Conditions = []corev1.PersistentVolumeClaimCondition{{
			Type: condition, Status: corev1.ConditionTrue, LastProbeTime: now, LastTransitionTime: now, Message: message,
		}}
		if *claim.Spec.StorageClassName == ClassRemount {
			// Only minutes of waiting show that a driver needs a remount, and this spares tests those minutes.
			status.Conditions[0].LastTransitionTime.Time = now.Add(-time.Hour)
		}
	}
	seen := status.AllocatedResources.Storage().Equal(*want.Storage())
	switch {
	case !seen && want.Storage().Cmp(resource.MustParse(MaxVolume)) > 0:
		report(corev1.PersistentVolumeClaimControllerResizeInfeasible, corev1.PersistentVolumeClaimControllerResizeError,
			"volumes hold at most "+MaxVolume)
	case !seen:
		report(corev1.PersistentVolumeClaimNodeResizePending, corev1.PersistentVolumeClaimFileSystemResizePending,
			"the file system grows when a pod mounts the volume")
	case status.AllocatedResourceStatuses[corev1.ResourceStorage] == corev1.PersistentVolumeClaimNodeResizePending && c.mounted(ctx, claim):
		status.Capacity, status.Conditions, status.AllocatedResourceStatuses = want, nil, nil
	default:
		return nil
	}
	return c.Client.Status().Update(ctx, claim)
}

// mounted reports whether a pod has the claim mounted in the way that its class needs for the file system to grow.
func (c *Cluster) mounted(ctx context.Context, claim *corev1.PersistentVolumeClaim) bool {
	var pods corev1.PodList
	if c.Client.List(ctx, &pods, client.InNamespace(claim.Namespace)) != nil {
		return false
	}
	return slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool {
		if *claim.Spec.StorageClassName == ClassRemount && pod.CreationTimestamp.Before(&claim.Status.Conditions[0].LastProbeTime) {
			return false
		}
		return pod.Status.Phase == corev1.PodRunning && slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
			return volume.PersistentVolumeClaim != nil && volume.PersistentVolumeClaim.ClaimName == claim.Name
		})
	})
}
