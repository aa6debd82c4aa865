package plan

import (
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/demand"
)

const sleepy = "{engine: {type: sim}, autoscaling: {min: 0, max: 8, targetConcurrency: 10, idleAfter: 10m, scaleDownAfter: 2m}}"

// demand reports a number of requests, as a follower would.
func (w *world) demand(requests int) {
	if requests+w.Load.Running > 0 {
		w.Load.LastActive = w.now
	}
	w.Load.Running = requests
	w.think()
}

func (w *world) expectDesired(n int32) {
	w.t.Helper()
	w.expect(w.Model.Status.DesiredReplicas == n, "%d replicas wanted, not %d", n, w.Model.Status.DesiredReplicas)
}

func TestABurstGoesStraightToTheCountAndCountsThoseLoading(t *testing.T) {
	w := running(t, sleepy)
	w.demand(55)
	w.expectDesired(6)
	w.now = w.now.Add(time.Minute)
	w.demand(58)
	w.expect(len(w.Replicas) == 6 && w.ready("") == 1, "no second order for the replicas that load")
	w.demand(5000)
	w.expectDesired(8)
	w.expect(w.Model.Generation == 1, "the spec to stay as it is")
	w.expect(w.events("ScaledUp")[0] == "replicas from 1 to 6: 55 requests running or queued, at a target of 10 a replica", "the reason, not %q", w.events("ScaledUp"))
}

func TestReplicasGoOnlyAfterDemandHasStayedLow(t *testing.T) {
	w := running(t, sleepy)
	w.demand(60)
	w.settle()
	w.wait(time.Hour)
	w.demand(30)
	w.wait(time.Minute)
	w.demand(5)
	w.wait(59 * time.Second)
	w.expectDesired(6)
	w.wait(2 * time.Second)
	w.expectDesired(3)
	w.wait(time.Minute)
	w.expectDesired(1)
}

func TestDemandThatWaversDoesNotFlap(t *testing.T) {
	w := running(t, sleepy)
	for i := range 200 {
		w.demand([]int{28, 19, 32, 24, 8}[i%5])
		w.settle()
		w.wait(20 * time.Second)
		w.expectDesired(3)
	}
}

func TestFullCachesAddReplicasButOneRequestDoesNot(t *testing.T) {
	w := running(t, sleepy)
	w.Load.Replicas = map[string]demand.Replica{w.names()[0]: {KVUsage: 0.97}}
	w.demand(1)
	w.expectDesired(1)
	w.demand(4)
	w.demand(5)
	w.expectDesired(2)
}

func TestAModelSleepsAfterIdleAfterAndARequestWakesIt(t *testing.T) {
	w := running(t, sleepy)
	for range 2 {
		w.demand(0)
		w.wait(9 * time.Minute)
		// One that came and went between two reports.
		w.Load.LastActive = w.now
		w.think()
		w.wait(9 * time.Minute)
		w.expectDesired(1)
		w.wait(2 * time.Minute)
		w.expectPhase(v1alpha1.ModelIdle, "wakes")
		w.expect(len(w.Replicas) == 0 && w.last.Recheck.IsZero() && w.Model.Status.Serving.Wakes, "nothing to run")
		w.demand(1)
		w.expect(len(w.Replicas) == 1 && w.condition(v1alpha1.ConditionReady).Status == metav1.ConditionTrue, "a wake")
		w.settle()
	}
}

func TestARequestDuringTheLastDrainStartsAnotherReplicaAtOnce(t *testing.T) {
	w := running(t, sleepy)
	w.now = w.now.Add(time.Hour)
	w.think()
	w.demand(1)
	w.expect(len(w.Replicas) == 2 && w.Replicas[0].DeletionTimestamp != nil, "a new replica beside the one that drains")
}

func TestALongStartIsNotIdleTime(t *testing.T) {
	w := running(t, sleepy)
	w.wait(time.Hour)
	w.demand(1)
	w.demand(0)
	w.now = w.now.Add(time.Hour)
	w.settle()
	w.wait(9 * time.Minute)
	w.expectDesired(1)
}

func TestMissingDataIsNotZeroDemand(t *testing.T) {
	w := running(t, sleepy)
	w.demand(30)
	w.settle()
	w.Load, w.Scalers = demand.Load{}, Scalers{}
	w.think()
	w.now = w.now.Add(time.Hour)
	w.think()
	w.expectDesired(3)
	w.demand(50)
	w.expectDesired(5)
}

func TestAfterARestartAModelThatNobodyCallsGoesIdleAndAnIdleOneStaysSo(t *testing.T) {
	w := running(t, sleepy)
	for range 2 {
		was := w.Model.Status.DesiredReplicas
		w.Load, w.Scalers = demand.Load{}, Scalers{}
		w.think()
		w.Load.Complete = true
		w.think()
		w.expectDesired(was)
		w.wait(11 * time.Minute)
		w.expectDesired(0)
	}
}

func TestAStoppedModelIsNotWoken(t *testing.T) {
	w := running(t, sleepy)
	w.do("{type: Stop}")
	w.demand(5)
	w.expect(len(w.Replicas) == 0 && !w.Model.Status.Serving.Wakes, "it to stay stopped")
}

func TestPrefillAndDecodeScaleApartAndSleepTogether(t *testing.T) {
	w := running(t, sleepy)
	w.edit("{prefill: {autoscaling: {min: 0, max: 5}}}")
	w.settle()
	w.Load.Prefilling = 12
	w.demand(20)
	w.expect(w.Model.Status.DesiredReplicas == 1 && w.Model.Status.Prefill.DesiredReplicas == 3, "prefill alone to grow")
	w.Load.Prefilling = 0
	w.demand(40)
	w.settle()
	w.wait(6 * time.Minute)
	w.expect(w.Model.Status.DesiredReplicas == 4 && w.Model.Status.Prefill.DesiredReplicas == 1, "decode alone to grow")
	w.demand(0)
	w.wait(11 * time.Minute)
	w.expect(len(w.Replicas) == 0, "both roles at zero")
	w.demand(1)
	w.expect(len(w.Replicas) == 2, "both roles to wake")
}

func TestOnlyAnIdleModelWithMinZeroMakesRoom(t *testing.T) {
	evict := func(w *world) bool {
		w.EvictFor = "model other"
		w.think()
		return w.Model.Status.DesiredReplicas == 0
	}
	w := running(t, "{engine: {type: sim}, autoscaling: {min: 1}}")
	w.expect(!evict(w), "min 1 to be kept")
	w = running(t, sleepy)
	w.demand(1)
	w.now = w.now.Add(time.Minute)
	w.expect(!evict(w), "one that is serving to be kept")
	w.demand(0)
	w.expect(!evict(w), "one between two calls to be kept")
	w.now = w.now.Add(evictAfter)
	w.expect(evict(w) && slices.Contains(w.events("ScaledDown"), "replicas from 1 to 0: making room for model other"), "an idle one to go")
}

func TestTheVictimIsTheLeastRecentlyUsedOfThoseThatWouldHelp(t *testing.T) {
	now := time.Now()
	spares := func(resources string) Room {
		return running(t, "{engine: {type: sim}, autoscaling: {min: 0}, resources: "+resources+"}").last.Spares
	}
	tenants := []Tenant{
		{"gpu", spares("{limits: {nvidia.com/gpu: 1}}"), now.Add(-time.Minute)},
		{"cpu", spares("{}"), now.Add(-time.Hour)},
		{"just called", spares("{limits: {nvidia.com/gpu: 1, memory: 1Gi}}"), now},
	}
	got := []int{Victim(tenants, gpus, now), Victim(tenants, gpus|memory, now), Victim(tenants[:1], memory, now), Victim(tenants[2:], memory, now), Victim(tenants[2:], memory, now.Add(time.Minute))}
	if want := []int{0, 1, -1, -1, 0}; !slices.Equal(got, want) {
		t.Errorf("the victims are %v, not %v", got, want)
	}
}
