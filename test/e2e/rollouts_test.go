package e2e

import (
	"strings"
	"sync"
	"testing"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/test/cluster"
	"recua.dev/recua/test/rig"
)

// together runs subtests at once. They mostly wait, so the number of cores need not limit them.
func together(t *testing.T, tests map[string]func(t *testing.T, model string)) {
	var wg sync.WaitGroup
	for name, test := range tests {
		wg.Go(func() { t.Run(name, func(t *testing.T) { test(t, name) }) })
	}
	wg.Wait()
}

// changeUnderLoad runs a command and demands that it replaces every replica, or none.
func changeUnderLoad(t *testing.T, r *rig.Rig, model string, replaces bool, command string) {
	t.Helper()
	before := r.Replicas(t, model)
	args := strings.Fields(command)
	r.Recua(t, append([]string{args[0], model}, args[1:]...)...)
	survivors := 0
	for _, is := range r.Replicas(t, model) {
		for _, was := range before {
			if was.Name == is.Name {
				survivors++
			}
		}
	}
	if replaces != (survivors == 0) {
		t.Fatalf("%d of %d replicas outlived recua %s", survivors, len(before), command)
	}
}

func TestNoOperationFailsARequestOrCutsAStream(t *testing.T) {
	t.Parallel()
	rig.Both(t, func(t *testing.T, r *rig.Rig) {
		everyChange := func(spec, more, fewer string) func(*testing.T, string) {
			return func(t *testing.T, model string) {
				stop := serveUnderLoad(t, r, model, spec)
				changeUnderLoad(t, r, model, true, "restart")
				changeUnderLoad(t, r, model, false, "scale --replicas "+more)
				changeUnderLoad(t, r, model, false, "scale --replicas "+fewer)
				changeUnderLoad(t, r, model, true, "resize --memory 200Mi")
				changeUnderLoad(t, r, model, true, "upgrade --image "+cluster.BusyboxImage)
				changeUnderLoad(t, r, model, true, "rollback")
				if served := stop(); len(served) < 4 {
					t.Errorf("the load did not follow the rollouts: %v", served)
				}
			}
		}
		oneChange := func(spec, command string) func(*testing.T, string) {
			return func(t *testing.T, model string) {
				stop := serveUnderLoad(t, r, model, spec)
				changeUnderLoad(t, r, model, true, command)
				stop()
			}
		}
		together(t, map[string]func(*testing.T, string){
			"single":   everyChange("replicas: 1", "2", "1"),
			"several":  everyChange("replicas: 2, rollout: {maxSurge: 2}", "3", "2"),
			"no-surge": oneChange("replicas: 2, rollout: {maxSurge: 0}", "restart"),
			"split":    oneChange("replicas: 2, prefill: {}, routing: {splitThreshold: 0}", "configure --env ROUND=2"),
			"canary":   func(t *testing.T, model string) { canaryUnderLoad(t, r, model) },
		})
	})
}

func serveUnderLoad(t *testing.T, r *rig.Rig, model, spec string) (stop func() map[string]int) {
	t.Helper()
	r.Serve(t, model, "{engine: {type: sim, args: [--sim-step, 10ms]}, "+spec+"}")
	awaitListed(t, r, model)
	return r.Load(t, model)
}

func canaryUnderLoad(t *testing.T, r *rig.Rig, model string) {
	stop := serveUnderLoad(t, r, model, "replicas: 1")
	old := r.Replicas(t, model)[0].Name

	result := r.Try(t, "", "configure", model, "--", "--sim-fail-start", "no such kernel")
	if status := r.Model(t, model).Status; result.Code != 1 || status.Phase != v1alpha1.ModelDegraded || !strings.Contains(status.Message, "revision 1 keeps serving") {
		t.Fatalf("a revision that cannot start gave exit code %d and %s: %s\n%s", result.Code, status.Phase, status.Message, result.Stderr)
	}
	changeUnderLoad(t, r, model, false, "rollback")

	changeUnderLoad(t, r, model, false, "upgrade --canary 50 --image "+cluster.BusyboxImage)
	answered := map[bool]int{}
	for range 40 {
		reply := r.Post(t, "/v1/chat/completions", rig.ChatBody(model, 1, false))
		answered[reply.Header.Get("X-Recua-Replica") == old]++
	}
	if answered[true] == 0 || answered[false] == 0 {
		t.Errorf("the old revision answered %d requests and the canary %d", answered[true], answered[false])
	}
	r.Recua(t, "promote", model)
	if replicas := r.Replicas(t, model); len(replicas) != 1 || replicas[0].Name == old {
		t.Errorf("after the promotion the replicas are %v", replicas)
	}
	stop()
}
