package plan

import (
	"slices"
	"strings"
	"testing"
	"time"

	"recua.dev/recua/api/v1alpha1"
)

func (w *world) expectEnd(status v1alpha1.OperationStatus, phase v1alpha1.OperationPhase, message string) {
	w.t.Helper()
	w.expect(status.Phase == phase && strings.Contains(status.Message, message) && status.EndedAt != nil, "%s with %q", phase, message)
}

func TestEachOperationChangesTheSpecAndRecordsWhatWasThere(t *testing.T) {
	const spec = "{source: 'hf://a/b', engine: {type: sim, args: [a], env: [{name: A, value: a}]}, resources: {limits: {cpu: 1, memory: 1Gi}}, replicas: 3, prefill: {}}"
	for _, c := range []struct{ op, edit, previous, progress string }{
		{"{type: Stop}", "{stopped: true}", "null", "4/4"},
		{"{type: Restart}", "{}", "null", "4/4"},
		{"{type: Scale, scale: {replicas: 5}}", "{replicas: 5}", "{scale: {replicas: 3}}", "6/6"},
		{"{type: Scale, scale: {replicas: 1}}", "{replicas: 1}", "{scale: {replicas: 3}}", "4/4"},
		{"{type: Scale, role: prefill, scale: {replicas: 2}}", "{prefill: {replicas: 2}}", "{scale: {replicas: 1}}", "5/5"},
		{"{type: Scale, scale: {addNodes: 1}}", "{nodes: 2}", "{scale: {nodes: 1}}", "4/4"},
		{"{type: Scale, scale: {min: 3, max: 6}}", "{autoscaling: {min: 3, max: 6}}", "{scale: {replicas: 3}}", "4/4"},
		{"{type: Resize, resize: {limits: {cpu: 2}}}", "{resources: {limits: {cpu: 2}}}", "{resize: {limits: {cpu: 1, memory: 1Gi}}}", "4/4"},
		{"{type: Resize, role: prefill, resize: {limits: {cpu: 2}}}", "{prefill: {resources: {limits: {cpu: 2, memory: 1Gi}}}}", "{resize: {limits: {cpu: 1, memory: 1Gi}}}", "4/4"},
		{"{type: Upgrade, upgrade: {source: 'hf://a/c'}}", "{source: 'hf://a/c'}", "{upgrade: {source: 'hf://a/b'}}", "4/4"},
		{
			"{type: Reconfigure, reconfigure: {args: [], env: [{name: B, value: b}], unsetEnv: [A]}}", "{engine: {args: null, env: [{name: B, value: b}]}}",
			"{reconfigure: {args: [a], env: [{name: A, value: a}], unsetEnv: [B]}}", "4/4",
		},
	} {
		w, want := running(t, spec), newWorld(t, spec)
		want.edit(c.edit)
		status := w.do(c.op)
		w.expectEnd(status, v1alpha1.OperationSucceeded, "")
		w.expect(same(w.Model.Spec, want.Model.Spec), "%s to make the edit %s", c.op, c.edit)
		w.expect(same(status.Previous, parse[*v1alpha1.OperationPayload](t, c.previous)), "%s to record %s, not %s", c.op, c.previous, encode(status.Previous))
		w.expect(status.Progress == c.progress, "%s to end at %s", c.op, c.progress)
	}
}

func TestARestartCountsUpAndEndsOnlyWhenTheLastOldReplicaIsGone(t *testing.T) {
	w := running(t, three)
	old, op := w.names(), w.submit("{type: Restart}")
	var seen []string
	for moved := true; moved; moved = w.step() {
		w.think()
		status := w.operation(op).Status
		seen = append(seen, status.Progress)
		left := slices.ContainsFunc(old, func(name string) bool { return w.replica(name) != nil })
		w.expect(left == (status.Phase == v1alpha1.OperationRunning) && left == (status.WaitingFor != ""), "to run, and say why, while an old replica is left")
	}
	w.expect(slices.Equal(slices.Compact(seen), []string{"0/3", "1/3", "2/3", "3/3"}), "steady progress, not %v", seen)
}

func TestReplaceReplicaStartsTheNewOneFirstAndLeavesTheOthers(t *testing.T) {
	w := running(t, three)
	old := w.names()
	op := w.submit("{type: ReplaceReplica, replaceReplica: {name: " + old[1] + "}}")
	for w.step() {
		w.expect(w.ready("") >= 3, "no loss of capacity")
	}
	w.expectEnd(w.operation(op).Status, v1alpha1.OperationSucceeded, "")
	w.expect(w.replica(old[0]) != nil && w.replica(old[1]) == nil && w.replica(old[2]) != nil, "only %s to be replaced", old[1])
}

func TestAnOperationThatCannotWorkFailsAtOnceAndChangesNothing(t *testing.T) {
	for _, c := range []struct{ spec, op, want string }{
		{"{engine: {type: sim}, autoscaling: {max: 4}}", "{type: Scale, scale: {replicas: 2}}", "from 1 to 4; move those bounds with --min and --max"},
		{"{engine: {type: sim}, autoscaling: {max: 4}}", "{type: Scale, scale: {min: 5}}", "exceeds max"},
		{"{engine: {type: sim}, stopped: true}", "{type: Restart}", "recua start m"},
		{"{external: {urls: ['http://h']}}", "{type: Restart}", "external"},
		{"{presets: [p]}", "{type: Reconfigure, reconfigure: {args: []}}", "come from a Preset"},
		{"{presets: [p]}", "{type: Reconfigure, reconfigure: {unsetEnv: [A]}}", "A comes from a Preset"},
		{three, "{type: Scale, scale: {addNodes: -1}}", "at least 1"},
		{three, "{type: Resize, role: prefill, resize: {}}", "no prefill role"},
		{three, "{type: Reconfigure, reconfigure: {args: [--port, '1']}}", "Recua sets itself"},
		{three, "{type: Rollback}", "no earlier revision"},
		{three, "{type: Rollback, rollback: {to: 7}}", "no revision 7"},
		{three, "{type: Promote}", "nothing to promote"},
		{three, "{type: ReplaceReplica, replaceReplica: {name: x}}", `no replica "x"`},
		{three, "{type: ExpandVolume, expandVolume: {size: 1Gi}}", "only Kubernetes"},
	} {
		w := newWorld(t, c.spec)
		w.Presets = []v1alpha1.Preset{newPreset(t, "team", "p", "{engine: {type: sim, args: [a], env: [{name: A}]}}")}
		w.settle()
		w.expectEnd(w.do(c.op), v1alpha1.OperationFailed, c.want)
		w.expect(w.Model.Generation == 1 && len(w.Model.Annotations) == 0, "%s to change nothing", c.op)
	}
}

func TestOperationsOfOneSecondRunInTheOrderOfTheirCreation(t *testing.T) {
	w := running(t, three)
	w.serial = 8
	stop, start := w.submit("{type: Stop}"), w.submit("{type: Start}")
	slices.Reverse(w.Operations)
	w.think()
	w.expect(w.operation(start).Status.Phase == v1alpha1.OperationPending && w.operation(start).Status.WaitingFor == "operation "+stop, "the start to wait")
	w.settle()
	w.expectEnd(w.operation(start).Status, v1alpha1.OperationSucceeded, "3 replicas of revision 1 ready")
}

func TestAFailedOperationDoesNotBlockTheOneThatMendsIt(t *testing.T) {
	w := running(t, three)
	old := w.names()
	bad, mend := w.submit("{type: Reconfigure, reconfigure: {args: [crash]}}"), w.submit("{type: Rollback}")
	w.settle()
	w.expectEnd(w.operation(bad).Status, v1alpha1.OperationFailed, "engine exited (code 1)")
	w.expect(w.operation(bad).Status.Progress == "0/3", "the old replicas not to count as progress")
	w.expectEnd(w.operation(mend).Status, v1alpha1.OperationSucceeded, "")
	w.expect(slices.Equal(w.names(), old) && w.Model.Spec.Engine.Args == nil, "the old replicas never to have been touched")
}

func TestAStuckOperationEndsAtItsDeadlineAndIsForgottenAfterItsTTL(t *testing.T) {
	w := running(t, three)
	op := w.submit("{type: Reconfigure, reconfigure: {args: [hang]}, ttl: 1h}")
	w.settle()
	w.wait(29 * time.Minute)
	w.expect(strings.Contains(w.operation(op).Status.WaitingFor, "no node has a GPU"), "to be told what it waits for")
	w.wait(2 * time.Minute)
	w.expectEnd(w.operation(op).Status, v1alpha1.OperationFailed, "deadline of 30m0s: replica m-")
	w.wait(time.Hour)
	w.expect(w.operation(op) == nil, "it to be deleted")
}

func TestAForcedStopWorksOnAModelThatNeverStarted(t *testing.T) {
	w := running(t, "{engine: {type: sim, args: [hang]}}")
	w.expectPhase(v1alpha1.ModelPending, "no node has a GPU")
	stuck, waiting := w.submit("{type: Restart}"), w.submit("{type: Scale, scale: {replicas: 2}}")
	w.settle()
	w.expectEnd(w.do("{type: Stop, force: true}"), v1alpha1.OperationSucceeded, "stopped")
	w.expectEnd(w.operation(stuck).Status, v1alpha1.OperationCancelled, "superseded by operation op3")
	w.expectEnd(w.operation(waiting).Status, v1alpha1.OperationCancelled, "superseded")
	w.expect(w.Model.Status.Phase == v1alpha1.ModelStopped && *w.Model.Status.Serving.Routing.MaxQueue == defaultMaxQueue && len(w.Replicas) == 0, "Stopped")
	w.expectEnd(w.do("{type: Reconfigure, reconfigure: {args: []}}"), v1alpha1.OperationSucceeded, "at its next start")
}

func TestCancellingUndoesTheChangeButNeverAnEdit(t *testing.T) {
	for edit, undone := range map[string]bool{"{auth: None}": true, "{resources: {limits: {memory: 1Gi}}}": false} {
		w := running(t, "{engine: {type: sim}, replicas: 3}")
		op := w.submit("{type: Resize, resize: {limits: {cpu: 2}}}")
		w.think()
		w.edit(edit)
		want := newWorld(t, three)
		if want.edit(edit); !undone {
			want.Model = w.Model.DeepCopy()
		}
		w.operation(op).Spec.Cancel = true
		w.settle()
		w.expectEnd(w.operation(op).Status, v1alpha1.OperationCancelled, "undone")
		w.expect(same(w.Model.Spec, want.Model.Spec), "the spec %s", encode(want.Model.Spec))
	}
}

func TestCancellingARestartLeavesTheRemainingReplicas(t *testing.T) {
	w := running(t, three)
	w.do("{type: Restart}")
	op := w.submit("{type: Restart}")
	for w.operation(op).Status.Progress != "1/3" {
		w.step()
	}
	w.operation(op).Spec.Cancel = true
	w.beforeWrite = func(r *v1alpha1.Replica, create bool) { w.expect(!create, "no further replica") }
	w.settle()
	w.expectPhase(v1alpha1.ModelRunning, "")
}

func TestAnEditDuringAnOperationIsKeptAndCausesNoHang(t *testing.T) {
	for edit, phase := range map[string]v1alpha1.OperationPhase{
		"{replicas: 2, engine: {args: [x]}}": v1alpha1.OperationSucceeded,
		"{stopped: true}":                    v1alpha1.OperationSucceeded,
		"{engine: {image: mine}}":            v1alpha1.OperationCancelled,
		"{presets: [missing]}":               v1alpha1.OperationFailed,
	} {
		w := running(t, three)
		op := w.submit("{type: Upgrade, upgrade: {image: new}}")
		w.step()
		w.edit(edit)
		want := w.Model.Spec
		w.settle()
		w.expect(w.operation(op).Status.Phase == phase && same(w.Model.Spec, want), "%s after %s", phase, edit)
	}
}

func TestAChangeIsMadeOnceWhereverTheControllerDies(t *testing.T) {
	for death := range 12 {
		w := running(t, three)
		op := w.submit("{type: Scale, scale: {addNodes: 1}}")
		for done := 0; done < death; {
			for _, write := range w.decide() {
				if done++; done <= death {
					write()
				}
			}
			done++
		}
		w.settle()
		w.expect(*w.Model.Spec.Nodes == 2 && w.operation(op).Status.Phase == v1alpha1.OperationSucceeded, "two nodes after a death at write %d", death)
		w.expect(len(w.events("OperationRunning")) == 1, "one event for its start")
	}
}

func TestARollbackRestoresTheWorkloadAndNothingElse(t *testing.T) {
	w := newWorld(t, "{presets: [p], engine: {args: [one]}}")
	w.Presets = []v1alpha1.Preset{newPreset(t, "team", "p", "{engine: {type: sim}, auth: None}")}
	w.settle()
	first := w.Model.Status.Revision
	w.edit("{engine: {args: [two]}, replicas: 2, routing: {maxQueue: 5}}")
	w.settle()
	w.expectEnd(w.do("{type: Rollback}"), v1alpha1.OperationSucceeded, "2 replicas of revision 3")
	w.expect(w.ready(first) == 2 && same(w.Model.Spec, parse[v1alpha1.ModelSpec](t, "{presets: [p], engine: {args: [one]}, replicas: 2, routing: {maxQueue: 5}}")), "the first workload")

	w.Presets[0].Spec.Nodes = new(int32(2))
	w.settle()
	w.expectEnd(w.do("{type: Rollback, rollback: {to: 3}}"), v1alpha1.OperationSucceeded, "")
	w.expect(w.ready(first) == 2 && w.Model.Spec.Presets == nil && w.Model.Spec.Auth == v1alpha1.AuthNone, "the spec to take over from a Preset that has changed")
}

func TestARollbackMendsASpecThatIsNotAccepted(t *testing.T) {
	w := running(t, three)
	w.edit("{engine: {args: [--port, '1']}}")
	w.expectEnd(w.do("{type: Rollback}"), v1alpha1.OperationSucceeded, "revision 1")
}

func TestAnUpgradeWithACanaryEndsWhenTheCanaryIsUp(t *testing.T) {
	for _, back := range []func(w *world){
		func(w *world) { w.do("{type: Rollback}") },
		func(w *world) { w.edit("{engine: {image: null}}"); w.settle() },
	} {
		w := running(t, "{engine: {type: sim}}")
		old := w.names()
		w.expectEnd(w.do("{type: Upgrade, upgrade: {image: new, canaryPercent: 10}}"), v1alpha1.OperationSucceeded, "revision 2 gets 10%")
		w.do("{type: Resize, resize: {limits: {cpu: 1}}}")
		w.expect(w.ready("") == 2 && w.Model.Status.Serving.Canary.Percent == 10, "another change not to promote it")
		w.edit("{resources: null}")
		back(w)
		w.expect(slices.Equal(w.names(), old) && w.Model.Annotations[v1alpha1.AnnotationCanary] == "", "only the old replica")
	}
}

func TestTurningAutoscalingOnByItsMinimumKeepsThePresentNumberWithinBounds(t *testing.T) {
	w := running(t, "{engine: {type: sim}, replicas: 3}")
	w.expectEnd(w.do("{type: Scale, scale: {min: 0}}"), v1alpha1.OperationSucceeded, "3 replicas")
	w.expect(*w.Model.Spec.Autoscaling.Max == 3, "a max of 3")
}

func TestAStopSaysWhichReplicaIsStuck(t *testing.T) {
	w := running(t, "{engine: {type: sim}}")
	op := w.submit("{type: Stop}")
	w.think()
	w.Replicas[0].Status = v1alpha1.ReplicaStatus{Phase: v1alpha1.ReplicaDraining, Reason: "StuckStopping", Message: "its node is gone"}
	w.think()
	w.expect(strings.Contains(w.operation(op).Status.WaitingFor, "its node is gone") && strings.Contains(w.Model.Status.Message, "its node is gone"), "the cause")
}
