package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/test/rig"
)

func TestKillingOneWorkerRebuildsThatGroupOnceWhileTheOtherServes(t *testing.T) {
	rig.Both(t, func(t *testing.T, r *rig.Rig) {
		r.Serve(t, "m", "{engine: {type: sim}, nodes: 2, replicas: 2}")
		before := r.AwaitReplicas(t, "m", 2, readyAfter(0))
		r.KillMember(t, before[0].Status.Members[1])

		var after []v1alpha1.Replica
		testkit.Eventually(t, func() error {
			r.Chat(t, "m")
			if after = r.Replicas(t, "m"); !rig.Ready(after[0].Status) || after[0].Status.Restarts == 0 {
				return fmt.Errorf("the group is not back: %+v", after[0].Status)
			}
			return nil
		})
		if after[0].Status.Restarts != 1 || after[0].Status.Attempt != 1 || after[1].ResourceVersion != before[1].ResourceVersion {
			t.Errorf("the hit group is now %+v\nand the other %+v", after[0].Status, after[1].Status)
		}
		for rank, member := range after[0].Status.Members {
			if member == before[0].Status.Members[rank] {
				t.Errorf("node %d was not replaced", rank)
			}
		}
	})
}

func TestAGroupFinishesItsStreamsWhenItIsRolled(t *testing.T) {
	rig.Both(t, func(t *testing.T, r *rig.Rig) {
		r.Serve(t, "m", "{engine: {type: sim}, nodes: 2}")
		stop := r.Load(t, "m")
		r.Serve(t, "m", "{engine: {type: sim, args: [--sim-reply, new]}, nodes: 2}")
		r.AwaitReplicas(t, "m", 1, readyAfter(0))
		stop()
	})
}

func TestAHalfScheduledGroupReleasesItsPodsAndSaysWhy(t *testing.T) {
	r := rig.Cluster(t)
	r.Apply(t, rig.Manifest("m", "{engine: {type: sim}, nodes: 2, workerPodTemplate: {spec: {nodeSelector: {rack: missing}}}}"))
	var leader corev1.Pod
	testkit.Eventually(t, func() error {
		for _, leader = range r.Pods(t, "m") {
			if leader.Spec.NodeName != "" {
				return nil
			}
		}
		return fmt.Errorf("no pod is scheduled: %s", r.Model(t, "m").Status.Message)
	})
	status := r.AwaitReplicas(t, "m", 1, func(s v1alpha1.ReplicaStatus) bool { return s.Reason == "PartlyScheduled" })[0].Status
	if status.Phase != v1alpha1.ReplicaPending || !strings.Contains(status.Message, "1 of 2") || !strings.Contains(status.Message, "selector") {
		t.Errorf("status is %+v", status)
	}
	testkit.Eventually(t, func() error {
		for _, pod := range r.Pods(t, "m") {
			if pod.UID == leader.UID {
				return fmt.Errorf("pod %s still holds its node", pod.Name)
			}
		}
		return nil
	})
}
