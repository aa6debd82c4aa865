package kube

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"recua.dev/recua/api/v1alpha1"
)

func TestNoTwoPodsThatRunAtOnceShareASingleNodeClaim(t *testing.T) {
	var names []string
	for _, place := range []string{"slot: 0", "slot: 1", "slot: 0, role: prefill"} {
		replica := replicaOf(t, place+", nodes: 2, storage: {size: 1Gi}, ray: {workerGroups: [{name: a, max: 2}]}")
		for n := range 2 {
			same(t, "mounted claims", claimsOf(render(t, plain, replica, rank(replica, n))), []string{Claim(replica, rank(replica, n)).Name})
			names = append(names, Claim(replica, rank(replica, n)).Name)
		}
		same(t, "an elastic worker's claim", Claim(replica, worker(replica, "a")), nil)
	}
	same(t, "claims", names, []string{"qwen-serve-0", "qwen-serve-0-1", "qwen-serve-1", "qwen-serve-1-1", "qwen-prefill-0", "qwen-prefill-0-1"})
}

func TestALaterReplicaInASlotFindsItsClaim(t *testing.T) {
	first, later := replicaOf(t, "slot: 2, storage: {size: 1Gi}"), replicaOf(t, "slot: 2, revision: r2, storage: {size: 1Gi}")
	later.Name, later.UID = "qwen-other", "other"
	same(t, "claim", Claim(later, rank(later, 0)), Claim(first, rank(first, 0)))
}

func TestAReadWriteManyClaimIsSharedByAll(t *testing.T) {
	for _, place := range []string{"slot: 0, role: decode", "slot: 3, role: prefill"} {
		replica := replicaOf(t, place+", storage: {size: 1Gi, accessMode: ReadWriteMany}")
		same(t, place, Claim(replica, rank(replica, 1)).Name, "qwen-shared")
	}
}

func TestPodsThatShareASingleNodeSourceArePlacedTogether(t *testing.T) {
	one := replicaOf(t, `source: pvc://weights/a, adapters: [{name: x, source: "pvc://many/x"}, {name: y, source: "pvc://weights/y"}],
		podTemplate: {spec: {affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: rack}]}}}}`)
	other := replicaOf(t, "model: llama, source: pvc://weights/b")
	pod, otherPod := render(t, plain, one, rank(one, 0), "weights"), render(t, plain, other, rank(other, 0), "weights")
	same(t, "claims", claimsOf(pod), []string{"weights", "many"})
	same(t, "mount", volumeAt(pod, claimsDir+"/weights"), claimed("weights", true))

	terms := pod.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	same(t, "terms", []string{terms[0].TopologyKey, terms[len(terms)-1].TopologyKey}, []string{"rack", corev1.LabelHostname})
	wants := labels.SelectorFromSet(terms[1].LabelSelector.MatchLabels)
	if len(terms) != 2 || !wants.Matches(labels.Set(pod.Labels)) || !wants.Matches(labels.Set(otherPod.Labels)) {
		t.Errorf("the terms %v must match the pod itself and the other Model's", terms)
	}
	same(t, "affinity for a claim that many nodes attach", render(t, plain, other, rank(other, 0)).Spec.Affinity, nil)
}

func TestClaimsGrowOnlyToWhatEveryLastingReplicaAsksFor(t *testing.T) {
	leaving := *replicaOf(t, "storage: {size: 1Gi}")
	leaving.DeletionTimestamp = new(metav1.Now())
	replicas := []v1alpha1.Replica{leaving, *replicaOf(t, "storage: {size: 9Gi}"), *replicaOf(t, "storage: {size: 5Gi}"), *replicaOf(t, "role: prefill")}
	for role, want := range map[v1alpha1.Role]string{v1alpha1.RoleServe: "5Gi", v1alpha1.RolePrefill: "0"} {
		same(t, string(role), new(wantedSize(replicas, role)).String(), want)
	}
}

func TestABudgetAllowsOneEvictionAndNeverBlocksALoneReplica(t *testing.T) {
	for _, c := range []struct {
		desired     int32
		spec, floor string
	}{{1, "nodes: 4", ""}, {3, "", "2"}, {2, "nodes: 4", "7"}, {2, "role: decode", ""}} {
		model := &v1alpha1.Model{Status: v1alpha1.ModelStatus{ReplicaCounts: v1alpha1.ReplicaCounts{DesiredReplicas: c.desired}}}
		floor := ""
		if budget, wanted := disruptionBudget(model, v1alpha1.RoleServe, slices.Repeat([]v1alpha1.Replica{*replicaOf(t, c.spec)}, 2)); wanted {
			floor = budget.Spec.MinAvailable.String()
		}
		same(t, c.spec, floor, c.floor)
	}
}
