package rig

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/shirou/gopsutil/v4/process"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/testkit"
)

// AwaitReplicas waits until a Model has that many Replicas, all of which pass the check, and returns them by name.
func (r *Rig) AwaitReplicas(t testing.TB, model string, count int, check func(v1alpha1.ReplicaStatus) bool) (replicas []v1alpha1.Replica) {
	t.Helper()
	testkit.Eventually(t, func() error {
		if replicas = r.Replicas(t, model); len(replicas) != count {
			return fmt.Errorf("model %s has %d replicas, not %d", model, len(replicas), count)
		}
		for _, replica := range replicas {
			if !check(replica.Status) {
				return fmt.Errorf("replica %s has the status %+v", replica.Name, replica.Status)
			}
		}
		return nil
	})
	return replicas
}

// Ready is a check for AwaitReplicas.
func Ready(status v1alpha1.ReplicaStatus) bool { return status.Phase == v1alpha1.ReplicaReady }

// KillMember ends a member with no time to drain: it is kill -9 of the launcher, or a forced deletion of the pod.
func (r *Rig) KillMember(t testing.TB, member v1alpha1.Member) {
	t.Helper()
	if r.Up != nil {
		r.Up.Signal(t, member.PID, syscall.SIGKILL)
		return
	}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: member.Pod}}
	Check(t, r.Client.Delete(context.Background(), pod, client.GracePeriodSeconds(1)))
}

// Pods lists the pods of a Model on a cluster.
func (r *Rig) Pods(t testing.TB, model string) []corev1.Pod {
	t.Helper()
	var pods corev1.PodList
	Check(t, r.Client.List(context.Background(), &pods, client.InNamespace(r.Namespace), client.MatchingLabels{v1alpha1.LabelModel: model}))
	return pods.Items
}

// Processes lists the launchers of this home and all that descends from them, whether or not recua up knows of them.
func (u *Up) Processes(t testing.TB) []int32 {
	t.Helper()
	all, err := process.Processes()
	Check(t, err)
	var pids []int32
	for _, p := range all {
		env, _ := p.Environ()
		isMember := slices.ContainsFunc(env, func(variable string) bool { return strings.HasPrefix(variable, "RECUA_MEMBER_ID=") })
		if isMember && slices.Contains(env, "RECUA_HOME="+string(u.Home)) {
			pids = append(pids, p.Pid)
		}
	}
	slices.Sort(pids)
	return pids
}

// Signal signals one of Processes, and no other process.
func (u *Up) Signal(t testing.TB, pid int32, signal syscall.Signal) {
	t.Helper()
	if !slices.Contains(u.Processes(t), pid) {
		t.Fatalf("process %d is not one of this home's", pid)
	}
	Check(t, syscall.Kill(int(pid), signal))
}

// Engine returns the process that a launcher has started.
func (u *Up) Engine(t testing.TB, launcher int32) int32 {
	t.Helper()
	for _, pid := range u.Processes(t) {
		if parent, _ := (&process.Process{Pid: pid}).Ppid(); parent == launcher {
			return pid
		}
	}
	t.Fatalf("launcher %d has no engine", launcher)
	return 0
}

// AwaitProcesses waits until there are that many Processes.
func (u *Up) AwaitProcesses(t testing.TB, count int) {
	t.Helper()
	testkit.Eventually(t, func() error {
		if pids := u.Processes(t); len(pids) != count {
			return fmt.Errorf("the processes %v run, where %d should", pids, count)
		}
		return nil
	})
}
