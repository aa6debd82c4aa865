package e2e

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/test/cluster"
	"recua.dev/recua/test/rig"
)

// claimSizes maps each claim of the rig's namespace to its capacity.
func claimSizes(t *testing.T, r *rig.Rig) map[string]string {
	var claims corev1.PersistentVolumeClaimList
	rig.Check(t, r.Client.List(t.Context(), &claims, client.InNamespace(r.Namespace)))
	sizes := map[string]string{}
	for _, claim := range claims.Items {
		sizes[claim.Name] = claim.Status.Capacity.Storage().String()
	}
	return sizes
}

// awaitObjects waits until the objects that belong to any Model of the namespace are exactly want.
func awaitObjects(t *testing.T, r *rig.Rig, want ...string) {
	t.Helper()
	testkit.Eventually(t, func() error {
		var names []string
		for _, list := range []client.ObjectList{
			&v1alpha1.ReplicaList{}, &v1alpha1.RevisionList{}, &corev1.PodList{}, &corev1.SecretList{}, &corev1.ServiceList{},
			&corev1.PersistentVolumeClaimList{}, &networkingv1.NetworkPolicyList{}, &policyv1.PodDisruptionBudgetList{},
		} {
			rig.Check(t, r.Client.List(t.Context(), list, client.InNamespace(r.Namespace)))
			rig.Check(t, meta.EachListItem(list, func(o runtime.Object) error {
				names = append(names, fmt.Sprintf("%T %s", o, o.(client.Object).GetName()))
				return nil
			}))
		}
		if !slices.Equal(names, want) {
			return fmt.Errorf("the namespace holds %v, want %v", names, want)
		}
		return nil
	})
}

func TestDeletingAModelLeavesOnlyWhatItsPolicyKeeps(t *testing.T) {
	t.Parallel()
	r := rig.Cluster(t)
	const spec = "{engine: {type: sim}, replicas: 2, storage: {size: 1Gi}, terminationPolicy: %s}"
	r.Serve(t, "m", fmt.Sprintf(spec, "Halt"))
	key, kept, taken := client.ObjectKey{Namespace: r.Namespace, Name: "m-serve-1"}, &corev1.PersistentVolumeClaim{}, &corev1.PersistentVolumeClaim{}
	rig.Check(t, r.Client.Get(t.Context(), key, kept))
	r.Recua(t, "delete", "m", "--yes")
	awaitObjects(t, r, "*v1.PersistentVolumeClaim m-serve-0", "*v1.PersistentVolumeClaim m-serve-1")

	r.Serve(t, "m", fmt.Sprintf(spec, "Delete"))
	if rig.Check(t, r.Client.Get(t.Context(), key, taken)); taken.UID != kept.UID || len(claimSizes(t, r)) != 2 {
		t.Errorf("the new Model did not take the claims over: %v", claimSizes(t, r))
	}
	r.Recua(t, "delete", "m", "--yes")
	awaitObjects(t, r)
}

// The nodes here have no kubelet, so pods get as far as the real scheduler's choice.
func TestReplicasSpreadOverNodesUnlessTheyShareASingleNodeClaim(t *testing.T) {
	t.Parallel()
	rig.OwnKubernetes(t)
	r := rig.Cluster(t)
	for i := range 3 {
		name := fmt.Sprint(r.Namespace, "-", i)
		node := &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name, "for": r.Namespace}},
			Spec:       corev1.NodeSpec{Taints: []corev1.Taint{{Key: "no-kubelet", Effect: corev1.TaintEffectNoSchedule}}},
			Status:     corev1.NodeStatus{Capacity: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("20")}},
		}
		rig.Check(t, r.Client.Create(t.Context(), node))
		t.Cleanup(func() { rig.Check(t, r.Client.Delete(context.Background(), node)) })
	}
	for claim, mode := range map[string]string{"one": "ReadWriteOnce", "many": "ReadWriteMany"} {
		r.Put(t, "v1", "PersistentVolumeClaim", claim, "spec: {accessModes: ["+mode+"], resources: {requests: {storage: 1Gi}}}")
		r.Apply(t, rig.Manifest(claim, "{source: 'pvc://"+claim+"/m.gguf', replicas: 3, "+
			"podTemplate: {spec: {nodeSelector: {for: "+r.Namespace+"}, tolerations: [{operator: Exists}]}}}"))
	}
	for model, want := range map[string]int{"one": 1, "many": 3} {
		nodes := map[string]bool{}
		testkit.Eventually(t, func() error {
			placed := slices.DeleteFunc(r.Pods(t, model), func(pod corev1.Pod) bool { return pod.Spec.NodeName == "" })
			for _, pod := range placed {
				nodes[pod.Spec.NodeName] = true
			}
			if len(placed) < 3 {
				return fmt.Errorf("%d pods of %s are placed", len(placed), model)
			}
			return nil
		})
		if len(nodes) != want {
			t.Errorf("the pods of %s are on %v, want %d nodes", model, nodes, want)
		}
	}
}

func TestExpandingAVolumeAlwaysEnds(t *testing.T) {
	t.Parallel()
	rig.OwnKubernetes(t)
	serve := func(t *testing.T, class string) *rig.Rig {
		t.Parallel()
		r := rig.Cluster(t)
		r.Serve(t, "m", "{engine: {type: sim}, storage: {size: 20Gi, className: "+class+"}}")
		return r
	}
	awaitSizes := func(t *testing.T, r *rig.Rig, want map[string]string) {
		t.Helper()
		testkit.Eventually(t, func() error {
			if got := claimSizes(t, r); !maps.Equal(got, want) {
				return fmt.Errorf("the claims are %v, want %v", got, want)
			}
			return nil
		})
	}
	refused := func(t *testing.T, r *rig.Rig, size, want string) {
		t.Helper()
		if result := r.Try(t, "", "expand-volume", "m", "--size", size); result.Code == 0 || !strings.Contains(result.Stderr, want) {
			t.Errorf("to %s: exit code %d, want a failure with %q in: %s", size, result.Code, want, result.Stderr)
		}
	}

	t.Run("under a running pod", func(t *testing.T) {
		r := serve(t, cluster.ClassOnline)
		pod := r.Pods(t, "m")[0]
		r.Recua(t, "expand-volume", "m", "--size", "23Gi")
		if got := claimSizes(t, r)["m-serve-0"]; got != "23Gi" || r.Pods(t, "m")[0].UID != pod.UID {
			t.Errorf("the claim has %s, or the pod was replaced", got)
		}
		refused(t, r, "21Gi", "shrink")
		refused(t, r, "2Ti", cluster.MaxVolume)

		t.Log("an edit of the spec grows it too, and a later replica gets the new size")
		r.Serve(t, "m", "{engine: {type: sim}, replicas: 2, storage: {size: 30Gi, className: online}}")
		awaitSizes(t, r, map[string]string{"m-serve-0": "30Gi", "m-serve-1": "30Gi"})
	})
	t.Run("by a roll where the driver needs a remount", func(t *testing.T) {
		r := serve(t, cluster.ClassRemount)
		stop := r.Load(t, "m")
		r.Recua(t, "expand-volume", "m", "--size", "23Gi")
		stop()
		for _, replica := range r.Replicas(t, "m") {
			if got := claimSizes(t, r)[fmt.Sprint("m-serve-", replica.Spec.Slot)]; replica.DeletionTimestamp == nil && got != "23Gi" {
				t.Errorf("the claim in use has %s", got)
			}
		}
	})
	t.Run("at the next start of a stopped Model", func(t *testing.T) {
		r := serve(t, cluster.ClassOnline)
		r.Recua(t, "stop", "m", "--yes")
		if result := r.Try(t, "", "expand-volume", "m", "--size", "23Gi"); result.Code != 0 || !strings.Contains(result.Stdout+result.Stderr, "next start") {
			t.Errorf("got %+v", result)
		}
		awaitSizes(t, r, map[string]string{"m-serve-0": "20Gi"})
		r.Recua(t, "start", "m")
		awaitSizes(t, r, map[string]string{"m-serve-0": "23Gi"})
	})
	t.Run("at once for a class that cannot expand", func(t *testing.T) {
		r := serve(t, cluster.ClassFixed)
		refused(t, r, "23Gi", cluster.ClassFixed)
		for size, want := range map[string]string{"10Gi": "cannot shrink", "23Gi": "does not allow expansion"} {
			r.Apply(t, rig.Manifest("m", "{engine: {type: sim}, storage: {size: "+size+", className: fixed}}"))
			r.AwaitMessage(t, "m", want)
		}
	})
}
