package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/demand"
)

const three = "{engine: {type: sim}, replicas: 3}"

func (w *world) expectPhase(phase v1alpha1.ModelPhase, message string) {
	w.t.Helper()
	w.expect(w.Model.Status.Phase == phase && strings.Contains(w.Model.Status.Message, message), "%s with %q", phase, message)
}

func TestAModelComesUpAndThenRests(t *testing.T) {
	w := newWorld(t, three)
	w.think()
	w.expectPhase(v1alpha1.ModelCreating, "is starting")
	w.expect(w.condition(v1alpha1.ConditionReady).Status == metav1.ConditionFalse, "not ready yet")
	w.settle()
	w.expectPhase(v1alpha1.ModelRunning, "")
	w.expect(w.Model.Status.ReplicaCounts == v1alpha1.ReplicaCounts{Replicas: 3, DesiredReplicas: 3, ReadyReplicas: 3, UpdatedReplicas: 3}, "three of each count")
	w.now = w.now.Add(time.Hour)
	w.expect(!w.reconcile() && w.last.Recheck.IsZero(), "no write and no timer at rest")
}

func TestARolloutUsesItsBudgetAndNoMore(t *testing.T) {
	for rollout, want := range map[string]struct{ most, fewest int }{
		"{}":                                   {5, 4},
		"{maxSurge: 0}":                        {4, 3},
		"{maxSurge: 2, maxUnavailable: 1}":     {6, 3},
		"{maxSurge: 30%, maxUnavailable: 30%}": {6, 3},
		"{maxSurge: 0%, maxUnavailable: 10%}":  {4, 3},
	} {
		w := running(t, "{engine: {type: sim}, replicas: 4, rollout: "+rollout+"}")
		w.edit("{engine: {args: [new]}}")
		most, fewest := 0, 4
		for moved := true; moved; moved = w.step() {
			w.think()
			most, fewest = max(most, len(w.Replicas)), min(fewest, w.ready(""))
		}
		w.expect(most == want.most && fewest == want.fewest, "%v with %s, not %d and %d", want, rollout, most, fewest)
		w.expect(w.ready(w.Model.Status.StableRevision) == 4 && w.Model.Status.Revision == w.Model.Status.StableRevision, "the rollout to finish")
	}
}

func TestASurgeReplicaTakesAFreeSlotAndSlotsAreReused(t *testing.T) {
	w := running(t, three)
	slots := map[int32]bool{}
	w.beforeWrite = func(r *v1alpha1.Replica, _ bool) { slots[r.Spec.Slot] = true }
	for range 3 {
		w.do("{type: Restart}")
	}
	w.expect(len(slots) == 4 && slots[3], "the slots 0 to 3, not %v", slots)
}

func TestASplitModelKeepsItsPairedCapacity(t *testing.T) {
	for _, counts := range [][2]int{{1, 1}, {1, 3}, {3, 1}, {2, 4}} {
		w := running(t, fmt.Sprintf("{engine: {type: sim}, replicas: %d, prefill: {replicas: %d}}", counts[1], counts[0]))
		w.edit("{engine: {args: [new]}}")
		for moved := true; moved; moved = w.step() {
			w.think()
			paired := map[v1alpha1.Role]int{}
			for _, r := range w.Replicas {
				if stateOf(&r) == ready && answers(slices.DeleteFunc(slices.Clone(w.Replicas), func(o v1alpha1.Replica) bool { return o.Spec.Revision != r.Spec.Revision })) {
					paired[r.Spec.Role]++
				}
			}
			w.expect(paired[v1alpha1.RolePrefill] >= counts[0] && paired[v1alpha1.RoleDecode] >= counts[1], "%v paired, not %v", counts, paired)
		}
		w.expect(w.ready(w.Model.Status.Revision) == counts[0]+counts[1], "the rollout to finish")
	}
}

func TestARolloutOverAnUnfinishedOneOfASplitModelEnds(t *testing.T) {
	w := running(t, "{engine: {type: sim}, replicas: 4, prefill: {replicas: 1}}")
	w.edit("{engine: {args: [second]}}")
	for w.Model.Status.UpdatedReplicas < 2 || w.Model.Status.Revision == w.Model.Status.StableRevision {
		w.step()
	}
	w.edit("{engine: {args: [third]}}")
	for w.step() {
		w.expect(answers(w.Replicas), "a complete pair")
	}
	w.expect(w.ready(w.Model.Status.Revision) == 5 && len(w.Replicas) == 5, "the rollout to finish")
}

func TestARevisionThatDoesNotStartLeavesTheOldOneServing(t *testing.T) {
	w := running(t, "{engine: {type: sim}, replicas: 2}")
	old := w.Model.Status.Revision
	w.edit("{engine: {args: [crash]}}")
	w.settle()
	w.expectPhase(v1alpha1.ModelDegraded, "revision 2 does not start, and revision 1 keeps serving: replica m-")
	w.expect(w.condition(v1alpha1.ConditionUpToDate).Reason == v1alpha1.ReasonRolloutFailed, "RolloutFailed")
	w.expect(w.ready(old) == 2 && w.condition(v1alpha1.ConditionReady).Status == metav1.ConditionTrue, "the old revision to serve")

	w.edit("{replicas: 4}")
	w.settle()
	w.expect(w.ready(old) == 4 && len(w.Replicas) == 5, "a scale-out to use the revision that works")
	w.do("{type: Stop}")
	w.do("{type: Start}")
	w.expect(w.ready(old) == 4, "a start to fall back to it")
}

func TestAnOldReplicaMayRecoverWhileTheNewOneIsNeverPlaced(t *testing.T) {
	w := running(t, "{engine: {type: sim}}")
	old := w.names()[0]
	w.edit("{engine: {args: [hang]}}")
	w.settle()
	w.expectPhase(v1alpha1.ModelUpdating, "no node has a GPU; with rollout.maxSurge 0")
	w.crash(w.replica(old))
	w.settle()
	w.expect(w.replica(old) != nil && w.ready("") == 1, "the old replica to be back")
}

func TestAModelThatNeverAnswersIsFailedWithTheEnginesLastWords(t *testing.T) {
	w := running(t, "{engine: {type: sim, args: [crash]}, autoscaling: {min: 0, idleAfter: 1s}}")
	w.wait(time.Hour)
	w.expectPhase(v1alpha1.ModelFailed, "engine exited (code 1)")
	w.expect(w.Model.Status.LastFailure.Log[0] == "no such flag" && len(w.events("Failed")) == 1, "the log, and one event for all retries")
}

func TestASpecThatIsNotAcceptedLeavesTheLastOneInForce(t *testing.T) {
	w := newWorld(t, "{presets: [p], replicas: 2}")
	w.settle()
	w.expectPhase(v1alpha1.ModelFailed, `preset "p" not found`)

	w.Presets = []v1alpha1.Preset{newPreset(t, "team", "p", "{engine: {type: sim}, servedName: chat}")}
	w.settle()
	names := w.names()
	w.Presets = nil
	w.expectEnd(w.do("{type: Scale, scale: {replicas: 3}}"), v1alpha1.OperationSucceeded, "")
	w.expectEnd(w.do("{type: Resize, resize: {limits: {cpu: 1}}}"), v1alpha1.OperationFailed, "nothing was changed")
	w.expectPhase(v1alpha1.ModelDegraded, "revision 1 stays in force")
	w.expect(w.condition(v1alpha1.ConditionAccepted).Reason == "PresetNotFound" && w.Model.Status.Serving.Name == "chat", "the old name to be served")
	w.expect(w.ready("") == 3 && slices.Equal(names, w.names()[:2]), "the replicas to stay, and scaling to work")
	w.expect(w.do("{type: Stop}").Phase == v1alpha1.OperationSucceeded, "a stop to work")
}

func TestNewerDefaultsAndNewerWeightsRollNothing(t *testing.T) {
	w := newWorld(t, "{source: 'hf://a/b/w.gguf'}")
	w.platform.Kubernetes = true
	w.settle()
	w.Revisions[0].Spec.Image, w.Replicas[0].Spec.Engine.Image = "older-default", "older-default"
	w.Replicas[0].Status.WeightsDigest = "abc"
	first := w.names()[0]
	w.edit("{replicas: 2}")
	w.settle()
	w.expect(w.replica(first) != nil && len(w.Revisions) == 1, "no rollout")
	w.do("{type: Restart}")
	for _, r := range w.Replicas {
		w.expect(r.Name != first && r.Spec.Engine.Image == "older-default" && r.Spec.WeightsDigest == "abc", "the pinned image and weights")
	}
}

func TestHistoryIsBoundedAndSaysWhatChanged(t *testing.T) {
	w := running(t, three)
	stable := w.Model.Status.Revision
	for i := range 15 {
		w.edit(fmt.Sprintf("{source: 'https://h/w%d?token=secret', engine: {args: [crash]}}", i))
		w.settle()
	}
	h := newHistory(w.Revisions)
	w.expect(len(h) == historyLimit+1 && h.byHash(stable) != nil, "ten revisions and the stable one, not %d", len(h))
	w.expect(h.latest().Number == 16 && h.latest().Change == "source=https://h/w14", "another change than %q", h.latest().Change)
}

func TestAdaptersChangeInPlaceOnlyWhereTheEngineCan(t *testing.T) {
	const one, two = "{name: a, source: 'hf://a/a'}", "{name: a, source: 'hf://a/a'}, {name: b, source: 'hf://a/b'}"
	for _, c := range []struct {
		engine, from, to string
		rollsSince       string
	}{
		{"{type: vllm}", one, two, ""},
		{"{type: vllm}", two, "", ""},
		{"{type: vllm}", "", one, "engine.lora"},
		{"{type: vllm, lora: true}", "", one, ""},
		{"{type: vllm, args: [--enable_lora]}", "", one, ""},
		{"{type: vllm}", one, "{name: a, source: 'pvc://claim/a'}", "mount"},
		{"{type: llamacpp}", one, two, "only as it starts"},
		{"{type: llamacpp}", one, "{name: a, source: 'hf://a/a', priority: Critical}", ""},
	} {
		w := newWorld(t, fmt.Sprintf("{source: 'hf://a/m', resources: {limits: {nvidia.com/gpu: 1}}, engine: %s, adapters: [%s]}", c.engine, c.from))
		w.platform.Kubernetes = true
		w.settle()
		first := w.names()[0]
		w.edit("{adapters: [" + c.to + "]}")
		if w.step(); c.rollsSince != "" {
			said := w.condition(v1alpha1.ConditionAdaptersReady)
			w.expect(said.Reason == "Rolling" && strings.Contains(said.Message, c.rollsSince), "%+v, not %q", c, said.Message)
		}
		w.settle()
		w.expect((w.replica(first) == nil) == (c.rollsSince != "") && len(w.Replicas[0].Spec.Adapters) == len(w.Model.Spec.Adapters), "%+v", c)
	}
}

func TestABadAdapterShowsItsErrorAndTheModelKeepsRunning(t *testing.T) {
	w := running(t, "{engine: {type: sim}, adapters: [{name: a, source: 'hf://a/a'}]}")
	w.expect(w.condition(v1alpha1.ConditionAdaptersReady).Reason == "Loading", "Loading")
	w.Replicas[0].Status.Adapters = []v1alpha1.AdapterStatus{{Name: "a", Error: "rank too high"}}
	w.settle()
	w.expectPhase(v1alpha1.ModelRunning, "")
	w.expect(slices.Equal(w.events("AdapterFailed"), []string{`adapter "a": rank too high`}), "one warning")
	w.Replicas[0].Status.Adapters = []v1alpha1.AdapterStatus{{Name: "a", Loaded: true}}
	w.settle()
	w.expect(w.condition(v1alpha1.ConditionAdaptersReady).Status == metav1.ConditionTrue, "the condition to clear")
}

func TestScalingInRemovesTheLeastBusyAndThenTheColdest(t *testing.T) {
	w := running(t, three)
	warm, cold, busy := w.names()[0], w.names()[1], w.names()[2]
	w.Load.Replicas = map[string]demand.Replica{busy: {Running: 3}, warm: {CachedTokens: 900}, cold: {CachedTokens: 10}}
	w.do("{type: Scale, scale: {replicas: 2}}")
	w.expect(w.replica(cold) == nil, "the cold one to go first")
	w.do("{type: Scale, scale: {replicas: 1}}")
	w.expect(w.replica(busy) != nil, "the busy one to stay")
}

func TestACanaryHoldsUntilItIsPromoted(t *testing.T) {
	w := running(t, "{engine: {type: sim}, replicas: 4, rollout: {canaryPercent: 25}}")
	old := w.Model.Status.Revision
	w.edit("{engine: {args: [new]}}")
	w.settle()
	status := w.Model.Status
	w.expect(*status.Serving.Canary == v1alpha1.Canary{Revision: status.Revision, Percent: 25}, "gateways to learn the share")
	w.expect(w.ready(old) == 3 && w.ready(status.Revision) == 1 && w.condition(v1alpha1.ConditionUpToDate).Status == metav1.ConditionTrue, "three and one")
	w.do("{type: Promote}")
	w.expect(w.ready(status.Revision) == 4 && w.Model.Status.Serving.Canary == nil, "the canary to be rolled out")
	w.edit("{engine: {args: [newer]}}")
	w.settle()
	w.expect(w.Model.Status.Serving.Canary != nil, "the next revision to be held again")
}

func TestThePreciseRoutingConditionFollowsTheGateways(t *testing.T) {
	w := running(t, "{engine: {type: sim}, routing: {precise: true}}")
	w.Load.PreciseError = "no KV events"
	w.settle()
	w.expect(w.condition(v1alpha1.ConditionPreciseRouting).Message == "no KV events", "the cause")
	w.Load = demand.Load{}
	w.settle()
	w.expect(w.condition(v1alpha1.ConditionPreciseRouting).Status == metav1.ConditionFalse, "silence not to count as recovery")
	w.Load.Complete = true
	w.settle()
	w.expect(w.condition(v1alpha1.ConditionPreciseRouting).Status == metav1.ConditionTrue, "recovery")
}

func TestAWriteThatIsRefusedShowsInStatusAndEndsTheOperation(t *testing.T) {
	w := running(t, three)
	w.Blocked = errors.New("saving a replica: exceeded quota")
	op := w.submit("{type: Scale, scale: {replicas: 4}, deadline: 1m}")
	w.settle()
	w.expectPhase(v1alpha1.ModelUpdating, "exceeded quota")
	w.wait(2 * time.Minute)
	w.expectEnd(w.operation(op).Status, v1alpha1.OperationFailed, "exceeded quota")
}

func TestReplicaNamesAreLabelsWhateverTheModelsName(t *testing.T) {
	w := newWorld(t, "{engine: {type: sim}, replicas: 200, prefill: {}}")
	w.Model.Name = "a.b" + strings.Repeat("-", 50) + "0123456789"
	w.think()
	names := w.names()
	slices.Sort(names)
	w.expect(len(slices.Compact(names)) == 201, "201 names")
	for _, name := range names {
		w.expect(len(validation.IsDNS1123Label(name)) == 0, "%q to be a DNS label", name)
	}
}

func TestACanaryCanSplitAModelOrJoinIt(t *testing.T) {
	for _, prefills := range [][2]string{{"null", "{replicas: 4}"}, {"{replicas: 2}", "null"}} {
		w := running(t, "{engine: {type: sim}, replicas: 2, rollout: {canaryPercent: 20}, prefill: "+prefills[0]+"}")
		w.edit("{prefill: " + prefills[1] + "}")
		for _, op := range []string{"{type: Restart}", "{type: Promote}"} {
			name := w.submit(op)
			for w.step() {
				w.expect(answers(w.Replicas), "a complete copy")
			}
			w.expectEnd(w.operation(name).Status, v1alpha1.OperationSucceeded, "")
		}
	}
}

func TestARunningModelShowsWhatAReadyReplicaIsStuckOn(t *testing.T) {
	w := running(t, three)
	w.Replicas[1].Status.Message = "worker group gpu: needs 1 GPU"
	w.settle()
	w.expectPhase(v1alpha1.ModelRunning, "needs 1 GPU")
}
