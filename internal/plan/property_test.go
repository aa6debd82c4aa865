package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"recua.dev/recua/api/v1alpha1"
)

// chaos is a world that checks the budgets at every write.
type chaos struct {
	*world
	surge, unavailable int
	// note is the last value that an edit gave a field which no Operation touches.
	note int32
}

// A failure prints its seed; repeat it with -rapid.seed.
func TestBudgetsHoldAndEveryOperationEndsUnderRandomEvents(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := &chaos{surge: rapid.IntRange(0, 2).Draw(t, "surge")}
		c.unavailable = rapid.IntRange(max(0, 1-c.surge), 2).Draw(t, "unavailable")
		c.world = newWorld(t, fmt.Sprintf("{engine: {type: sim}, replicas: %d, routing: {maxQueue: 0}, rollout: {maxSurge: %d, maxUnavailable: %d}}",
			rapid.IntRange(1, 5).Draw(t, "replicas"), c.surge, c.unavailable))
		if rapid.Bool().Draw(t, "split") {
			c.edit(fmt.Sprintf("{prefill: {replicas: %d}}", rapid.IntRange(1, 3).Draw(t, "prefill")))
		}
		c.beforeWrite = c.checkBudgets
		c.settle()
		for range rapid.IntRange(20, 150).Draw(t, "events") {
			c.randomEvent(t)
			c.checkOperations()
		}
		c.checkTheEnd()
	})
}

func (c *chaos) randomEvent(t *rapid.T) {
	switch kind := rapid.SampledFrom([]string{"reconcile", "run", "reconcile", "run", "step", "step", "die", "crash", "operate", "cancel", "edit", "wait"}).Draw(t, "event"); {
	case kind == "reconcile":
		c.reconcile()
	case kind == "step":
		c.step()
	case kind == "die":
		writes := c.decide()
		for _, write := range writes[:rapid.IntRange(0, len(writes)).Draw(t, "writes")] {
			write()
		}
		c.Scalers = Scalers{}
	case kind == "run" && len(c.Replicas) > 0:
		c.advance(rapid.SampledFrom(c.names()).Draw(t, "replica"))
	case kind == "crash" && len(c.Replicas) > 0:
		c.crash(c.replica(rapid.SampledFrom(c.names()).Draw(t, "replica")))
	case kind == "operate":
		c.submit(fmt.Sprintf("{%s, force: %t}", c.randomOperation(t), rapid.IntRange(0, 3).Draw(t, "force") == 3))
	case kind == "cancel" && len(c.Operations) > 0:
		c.Operations[len(c.Operations)-1-rapid.IntRange(0, len(c.Operations)-1).Draw(t, "operation")].Spec.Cancel = true
	case kind == "edit":
		c.note++
		c.edit(fmt.Sprintf("{routing: {maxQueue: %d}, %s}", c.note, rapid.SampledFrom([]string{
			"auth: None", "replicas: 3", "engine: {args: [edited]}", "engine: {image: edited}", "prefill: null", "prefill: {replicas: 2}", "stopped: false",
			"autoscaling: {min: 0, max: 4, targetConcurrency: 1}", "autoscaling: null",
		}).Draw(t, "edit")))
	case kind == "wait":
		c.now = c.now.Add(time.Duration(rapid.IntRange(1, 400).Draw(t, "seconds")) * time.Second)
		c.Load.Running = rapid.IntRange(0, 5).Draw(t, "demand")
	}
}

func (c *chaos) randomOperation(t *rapid.T) string {
	n := rapid.IntRange(1, 5).Draw(t, "n")
	return rapid.SampledFrom([]string{
		"type: Restart", "type: Stop", "type: Start", "type: Rollback", "type: Promote",
		fmt.Sprintf("type: Rollback, rollback: {to: %d}", n),
		fmt.Sprintf("type: Scale, scale: {replicas: %d}", n-1),
		fmt.Sprintf("type: Scale, role: prefill, scale: {replicas: %d}", n),
		"type: Scale, scale: {addNodes: 1}",
		fmt.Sprintf("type: Resize, resize: {limits: {cpu: %d}}", n),
		fmt.Sprintf("type: Upgrade, upgrade: {image: v%d}", n),
		fmt.Sprintf("type: Upgrade, upgrade: {image: c%d, canaryPercent: %d}", n, 20*n),
		"type: Reconfigure, reconfigure: {args: [crash]}", "type: Reconfigure, reconfigure: {args: [hang]}",
		"type: Reconfigure, reconfigure: {args: []}", "type: Reconfigure, reconfigure: {args: [fine]}",
		fmt.Sprintf("type: ReplaceReplica, replaceReplica: {name: %s}", append(c.names(), "none")[0]),
	}).Draw(t, "operation")
}

func (c *chaos) checkBudgets(r *v1alpha1.Replica, create bool) {
	status := &c.last.Status
	desired := int(status.DesiredReplicas)
	if r.Spec.Role == v1alpha1.RolePrefill {
		if status.Prefill == nil {
			// The role is on its way out and has no budget of its own.
			c.checkPair(r, create)
			return
		}
		desired = int(status.Prefill.DesiredReplicas)
	}
	peers := slices.DeleteFunc(slices.Clone(c.Replicas), func(o v1alpha1.Replica) bool { return sideOf(o.Spec.Role) != sideOf(r.Spec.Role) })
	if !create {
		left := count(peers, func(o *v1alpha1.Replica) bool { return stateOf(o) == ready && o.Name != r.Name })
		c.expect(stateOf(r) != ready || left >= desired-c.unavailable, "%s to stay: only %d of %d would be ready", r.Name, left, desired)
		c.checkPair(r, create)
		return
	}
	most := desired + c.surge
	if status.Serving.Canary != nil {
		most++
	}
	present := count(peers, func(o *v1alpha1.Replica) bool { return stateOf(o) != draining || c.surge == 0 })
	c.expect(present < most, "no more than %d replicas", most)
	c.expect(find(peers, func(o *v1alpha1.Replica) bool { return o.Spec.Slot == r.Spec.Slot }) == nil, "slot %d to be free", r.Spec.Slot)
}

// checkPair demands that a Model which answers still does, if its budget has room for that.
func (c *chaos) checkPair(r *v1alpha1.Replica, create bool) {
	status := &c.last.Status
	must := int(status.DesiredReplicas) > c.unavailable
	if status.Prefill != nil {
		must = min(status.DesiredReplicas, status.Prefill.DesiredReplicas) > int32(max(0, 1-c.surge))
	}
	c.expect(create || !must || !answers(c.Replicas) || answers(without(c.Replicas, r.Name)), "%s to stay: it is part of the last complete copy", r.Name)
}

func answers(replicas []v1alpha1.Replica) bool {
	return slices.ContainsFunc(replicas, func(r v1alpha1.Replica) bool {
		return stateOf(&r) == ready && (r.Spec.Role == v1alpha1.RoleServe || slices.ContainsFunc(replicas, func(o v1alpha1.Replica) bool {
			return stateOf(&o) == ready && o.Spec.Revision == r.Spec.Revision && o.Spec.Role != r.Spec.Role
		}))
	})
}

func (c *chaos) checkOperations() {
	active := 0
	for _, op := range c.Operations {
		c.expect(c.marks[op.Name] <= 1 && c.marks[undoneMark(&op)] <= 1, "%s to be applied and undone at most once", op.Name)
		done, all, _ := strings.Cut(op.Status.Progress, "/")
		switch op.Status.Phase {
		case v1alpha1.OperationRunning:
			active++
			c.expect(all == "" || done != all, "%s to end when its progress is complete", op.Name)
		case v1alpha1.OperationSucceeded:
			c.expect(c.marks[op.Name] == 1 && all != "" && done == all, "%s to be applied and complete", op.Name)
		}
	}
	c.expect(active <= 1, "one running operation at most")
	c.expect(*c.Model.Spec.Routing.MaxQueue == c.note, "edit %d to survive", c.note)
}

func (c *chaos) checkTheEnd() {
	for range len(c.Operations) + 1 {
		c.settle()
		if waiting := queued(c.Operations); len(waiting) > 0 {
			// Only an engine that never comes up may make an Operation use its deadline.
			c.expect(find(c.Replicas, func(r *v1alpha1.Replica) bool { return stateOf(r) != ready }) != nil, "%s to have ended", waiting[0].Name)
			c.wait(defaultDeadline + time.Minute)
		}
	}
	c.checkOperations()
	c.expect(len(queued(c.Operations)) == 0, "every operation to have ended")

	mend := c.do("{type: Reconfigure, reconfigure: {args: [mended]}}")
	if c.Model.Status.Serving.Canary != nil && c.Model.Status.DesiredReplicas > 0 {
		mend = c.do("{type: Promote}")
	}
	c.expect(mend.Phase == v1alpha1.OperationSucceeded, "that any state can be mended")
	c.expect(c.condition(v1alpha1.ConditionUpToDate).Status == metav1.ConditionTrue, "the Model to be up to date")
	c.expect(c.ready(c.Model.Status.Revision) == len(c.Replicas), "only ready replicas of the last revision")
	c.expect(len(c.Revisions) <= historyLimit+1 && len(c.Model.Status.Events) <= eventLimit, "bounded records")
}
