package e2e

import (
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/test/cluster"
	"recua.dev/recua/test/rig"
)

//go:embed testdata/ray_driver.py
var rayDriver string

// smallRay keeps a node's object store at the least that Ray allows.
const smallRay = `object-store-memory: "80000000"`

// needRay returns the Python that has Ray. The test cluster's pods have it at the same path.
func needRay(t *testing.T) (python string) {
	if !cluster.Isolated() {
		testkit.Unavailable(t, "Ray looks for outside addresses, so it runs only in a network namespace")
	}
	return filepath.Join(filepath.Dir(testkit.Tool(t, "ray", "ray")), "python")
}

func rayMembers(want string) func(v1alpha1.ReplicaStatus) bool {
	return func(s v1alpha1.ReplicaStatus) bool {
		var names []string
		for _, member := range s.Members {
			if member.Phase != v1alpha1.ReplicaReady {
				return false
			}
			names = append(names, member.Name)
		}
		return rig.Ready(s) && strings.Join(names, " ") == want
	}
}

func TestRayWorkerGroupsFollowDemand(t *testing.T) {
	python := needRay(t)
	image, err := engine.DefaultImage(v1alpha1.Workload{Engine: v1alpha1.Engine{Type: v1alpha1.EngineNone}})
	rig.Check(t, err)
	group := func(name string) string {
		return fmt.Sprintf("{name: %s, max: 2, customResources: {%[1]s: 1, slot: 1}, startParams: {num-cpus: '0', labels: kind=%[1]s, %s}}", name, smallRay)
	}
	spec := fmt.Sprintf(`{engine: {type: custom, image: %q, command: [%q, -c, %q]}, nodes: 2, resources: {requests: {cpu: 100m}},
  ray: {idleTimeout: 1s, startParams: {include-dashboard: "false", %s}, workerGroups: [%s, %s]}}`, image, python, rayDriver, smallRay, group("asr"), group("ocr"))

	rig.Both(t, func(t *testing.T, r *rig.Rig) {
		expect := func(action, want string) {
			t.Helper()
			reply := r.Post(t, "/v1/completions", fmt.Sprintf(`{"model":"ray","prompt":%q}`, action))
			if got := reply.Get("choices.0.text").String(); got != want {
				t.Fatalf("%s gave %d %s, want %q", action, reply.Status, reply.Body, want)
			}
		}
		r.Serve(t, "ray", spec)
		before := r.AwaitReplicas(t, "ray", 1, rayMembers("0 1"))[0]
		expect("nodes", "2")
		expect("cpus", "2")

		expect("where", "ocr")
		r.AwaitReplicas(t, "ray", 1, rayMembers("0 1"))
		expect("hold", "held")
		r.AwaitReplicas(t, "ray", 1, rayMembers("0 1 ocr-0"))
		// The first worker is busy, so this takes a second one, which alone goes again.
		expect("scan", "ocr-1")
		r.AwaitReplicas(t, "ray", 1, rayMembers("0 1 ocr-0"))
		expect("reserve", "placed")
		expect("release", "still running")

		after := r.AwaitReplicas(t, "ray", 1, rayMembers("0 1"))[0]
		if after.UID != before.UID || after.Status.Restarts > 0 || r.Model(t, "ray").Generation != 1 {
			t.Errorf("scaling restarted the replica or changed the spec: %+v", after.Status)
		}
		r.Recua(t, "delete", "ray", "--yes")
	})
}

func TestABareRayClusterKeepsItsMinimumAndLeavesNothingBehind(t *testing.T) {
	needRay(t)
	r := rig.Host(t)
	r.Serve(t, "ray", fmt.Sprintf(`{engine: {type: none}, resources: {limits: {cpu: 500m}},
  ray: {startParams: {include-dashboard: "false", %s}, workerGroups: [{name: cpu, min: 1, max: 1, startParams: {num-cpus: "0", %[1]s}}]}}`, smallRay))
	worker := r.AwaitReplicas(t, "ray", 1, rayMembers("0 cpu-0"))[0].Status.Members[1]
	r.KillMember(t, worker)
	r.AwaitReplicas(t, "ray", 1, func(s v1alpha1.ReplicaStatus) bool {
		return readyAfter(0)(s) && len(s.Members) == 2 && s.Members[1].PID != worker.PID && s.Members[1].Phase == v1alpha1.ReplicaReady
	})
	folder := regexp.MustCompile(`--temp-dir=(\S+)`).FindStringSubmatch(r.Recua(t, "logs", "ray"))
	if folder == nil {
		t.Fatal("the log does not show the head's command")
	}
	// A launcher that is killed cannot tidy up.
	r.Up.Kill()
	r.Recua(t, "down", "--now")
	if left := r.Up.Processes(t); len(left) > 0 {
		t.Errorf("the processes %v are left", left)
	}
	if _, err := os.Stat(folder[1]); err == nil {
		t.Errorf("%s is left", folder[1])
	}
}
