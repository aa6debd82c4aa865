package controller

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/kubeclient"
	"recua.dev/recua/internal/plan"
	"recua.dev/recua/internal/testkit"
)

// countingCluster tells a test which Models have been reconciled.
type countingCluster struct {
	syncs    sync.Map
	recorded atomic.Int32
}

func (c *countingCluster) Sync(_ context.Context, model *v1alpha1.Model) (Exposure, error) {
	n, _ := c.syncs.LoadOrStore(model.Name, new(atomic.Int32))
	n.(*atomic.Int32).Add(1)
	if model.Status.Serving == nil || model.Status.Serving.Expose == nil {
		return Exposure{}, nil
	}
	return Exposure{Condition: &metav1.Condition{Status: metav1.ConditionTrue, Reason: "RouteAccepted"}, URLs: []string{"https://public/v1"}}, nil
}

func (c *countingCluster) awaitSyncs(t *testing.T, name string, want int32) {
	t.Helper()
	testkit.Eventually(t, func() error {
		if n, ok := c.syncs.Load(name); !ok || n.(*atomic.Int32).Load() < want {
			return fmt.Errorf("%s has not been reconciled %d times", name, want)
		}
		return nil
	})
}

func (c *countingCluster) Claims(context.Context, *v1alpha1.Model) ([]plan.Claim, error) {
	return nil, nil
}
func (c *countingCluster) Record(*v1alpha1.Model, v1alpha1.Event) { c.recorded.Add(1) }
func (c *countingCluster) Watches() []source.Source               { return nil }

// refusingCluster cannot make a route.
type refusingCluster struct{ countingCluster }

func (*refusingCluster) Sync(context.Context, *v1alpha1.Model) (Exposure, error) {
	return Exposure{Condition: &metav1.Condition{Status: metav1.ConditionFalse, Reason: "RouteRefused"}}, errors.New("a webhook says no")
}

func TestWhatTheClusterRefusesReachesStatus(t *testing.T) {
	h := newHarness(t)
	h.opts.Cluster = &refusingCluster{}
	h.start()
	h.create("Model", "m", sim)
	status := h.await("m", in(v1alpha1.ModelRunning)).Status
	if status.Message != "a webhook says no" || status.URL == "" || !meta.IsStatusConditionFalse(status.Conditions, v1alpha1.ConditionExposed) {
		t.Errorf("the status is %+v", status)
	}
}

func TestModelsAtRestCauseNoWritesEvenAcrossARestart(t *testing.T) {
	h := newHarness(t)
	cluster := &countingCluster{}
	h.opts.Cluster = cluster
	stop := h.start()
	h.create("Preset", "p", "{engine: {type: sim}, podTemplate: {spec: {nodeSelector: {a: '<b>'}, priority: 5}}}")
	specs := map[string]string{
		"plain":    "{presets: [p], replicas: 3, resources: {limits: {memory: 1024Mi, cpu: '0.5'}}, expose: {routes: [r]}, price: {input: '0.15'}}",
		"split":    "{engine: {type: sim, args: []}, prefill: {}, adapters: [{name: a, source: 'hf://a/b'}], resources: {limits: {}}}",
		"idle":     "{engine: {type: sim}, replicas: 0, autoscaling: {min: 0}}",
		"external": "{external: {urls: ['http://host:8000']}}",
	}
	for name, spec := range specs {
		h.create("Model", name, spec)
	}
	events := 0
	for name := range specs {
		events += len(h.await(name, func(s *v1alpha1.ModelStatus) bool { return in(v1alpha1.ModelRunning)(s) || in(v1alpha1.ModelIdle)(s) }).Status.Events)
	}
	if got := h.await("plain", in(v1alpha1.ModelRunning)).Status.URLs; !slices.Equal(got, []string{"https://public/v1", "http://gateway/team/plain/v1"}) {
		t.Errorf("the URLs are %v", got)
	}
	testkit.Eventually(t, func() error {
		if n := int(cluster.recorded.Load()); n != events {
			return fmt.Errorf("%d core Events for %d in status", n, events)
		}
		return nil
	})
	stop()

	h.writes.Store(0)
	cluster.syncs.Clear()
	h.start()
	for name := range specs {
		cluster.awaitSyncs(t, name, 1)
		// A second reconcile shows that the first has ended.
		model := h.await(name, func(*v1alpha1.ModelStatus) bool { return true })
		n, _ := cluster.syncs.Load(name)
		seen := n.(*atomic.Int32).Load()
		h.check(h.Patch(t.Context(), model, mergePatch(`{"metadata":{"labels":{"a":"b"}}}`)))
		cluster.awaitSyncs(t, name, seen+1)
	}
	if n := h.writes.Load(); n != 0 {
		t.Errorf("%d writes at rest", n)
	}
}

func TestACacheThatLagsNeverMakesAReplicaTwice(t *testing.T) {
	h := newHarness(t)
	var gate sync.RWMutex
	h.intercept = func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		response, err := next.RoundTrip(r)
		if err == nil && r.URL.Query().Has("watch") && !strings.HasSuffix(r.URL.Path, "/models") {
			response.Body = gatedBody{response.Body, &gate}
		}
		return response, err
	}
	h.start()
	h.create("Model", "m", sim)
	h.await("m", in(v1alpha1.ModelRunning))

	gate.Lock()
	release := sync.OnceFunc(gate.Unlock)
	defer release()
	for n := 2; n <= 4; n++ {
		h.check(h.patch("Model", "m", fmt.Sprintf("{replicas: %d}", n)))
		h.await("m", func(s *v1alpha1.ModelStatus) bool { return int(s.Replicas) == n })
	}
	release()
	h.await("m", in(v1alpha1.ModelRunning))
	if n := h.creates.Load(); n != 4 {
		t.Errorf("%d Replicas were made", n)
	}
}

func TestAWriteWhoseAnswerIsLostIsNotMadeAgain(t *testing.T) {
	h := newHarness(t)
	var calls atomic.Int32
	h.intercept = func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		response, err := next.RoundTrip(r)
		if err == nil && (r.Method == http.MethodPatch || r.Method == http.MethodPost || r.Method == http.MethodPut && calls.Add(1)%3 == 0) {
			return nil, errors.Join(errors.New("the answer was lost"), response.Body.Close())
		}
		return response, err
	}
	h.start()
	h.create("Model", "m", "{engine: {type: sim}, replicas: 2}")
	h.await("m", in(v1alpha1.ModelRunning))
	h.create("Operation", "grow", "{model: m, type: Scale, scale: {addNodes: 1}}")
	h.ended("grow", v1alpha1.OperationSucceeded, "")
	if model := h.await("m", in(v1alpha1.ModelRunning)); *model.Spec.Nodes != 2 || h.creates.Load() != 4 {
		t.Errorf("%d nodes, and %d Replicas made", *model.Spec.Nodes, h.creates.Load())
	}
}

func TestAnEditThatRacesAnOperationIsNotLost(t *testing.T) {
	h := newHarness(t)
	h.create("Model", "m", sim)
	var armed atomic.Bool
	h.intercept = func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if r.Method == http.MethodPatch && armed.Swap(false) {
			if err := h.patch("Model", "m", "{engine: {env: [{name: MINE}]}}"); err != nil {
				return nil, err
			}
		}
		return next.RoundTrip(r)
	}
	h.start()
	h.await("m", in(v1alpha1.ModelRunning))
	armed.Store(true)
	h.create("Operation", "op", "{model: m, type: Reconfigure, reconfigure: {env: [{name: OURS}]}}")
	h.ended("op", v1alpha1.OperationSucceeded, "")
	if env := h.await("m", in(v1alpha1.ModelRunning)).Spec.Engine.Env; len(env) != 2 {
		t.Errorf("the environment is %v", env)
	}
}

func TestOperationsQueueAndEndThroughTheAPI(t *testing.T) {
	h := newHarness(t)
	h.create("Model", "m", "{engine: {type: sim}, replicas: 2}")
	for i, spec := range []string{
		"type: Stop", "type: Resize, resize: {limits: {cpu: '0.5', memory: 1024Mi}}", "type: Start", "type: Upgrade, upgrade: {source: nonsense}", "type: Restart", "type: Rollback",
	} {
		h.create("Operation", fmt.Sprintf("op%d", 9-i), "{model: m, "+spec+"}")
	}
	h.create("Operation", "stray", "{model: absent, type: Stop}")
	h.start()
	h.ended("op8", v1alpha1.OperationSucceeded, "at its next start")
	h.ended("op6", v1alpha1.OperationFailed, "nothing was changed")
	h.ended("op5", v1alpha1.OperationSucceeded, "2 replicas of revision 2")
	h.ended("op4", v1alpha1.OperationSucceeded, "2 replicas of revision 3")
	h.ended("stray", v1alpha1.OperationFailed, `model "absent" not found`)

	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(&collector{h})
	families, err := registry.Gather()
	h.check(err)
	sums := map[string]float64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			sums[family.GetName()] += metric.GetGauge().GetValue()
		}
	}
	if got := fmt.Sprint(sums); got != "map[recua_model_phase:1 recua_operations:7 recua_replicas:2 recua_replicas_desired:2]" {
		t.Errorf("the metrics sum to %s", got)
	}
}

func TestAChangeThatTheAPIServerRefusesFailsItsOperation(t *testing.T) {
	h := newHarness(t)
	h.start()
	h.create("Model", "m", "{engine: {type: sim}, nodes: 2}")
	h.create("Operation", "op", "{model: m, type: Scale, scale: {addNodes: 1023}}")
	h.ended("op", v1alpha1.OperationFailed, "the API server refused the change")
}

func TestAReplicaThatCannotBeMadeShowsInStatus(t *testing.T) {
	h := newHarness(t)
	var allowed atomic.Bool
	h.intercept = func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if createsReplica(r) && !allowed.Load() {
			return &http.Response{StatusCode: http.StatusForbidden, Header: http.Header{}, Body: io.NopCloser(strings.NewReader("exceeded quota"))}, nil
		}
		return next.RoundTrip(r)
	}
	h.start()
	h.create("Model", "m", sim)
	h.await("m", saying("exceeded quota"))
	allowed.Store(true)
	h.await("m", in(v1alpha1.ModelRunning))
}

// wordyCluster refuses a route in other words each time.
type wordyCluster struct {
	countingCluster
	tries *atomic.Int32
}

func (c *wordyCluster) Sync(context.Context, *v1alpha1.Model) (Exposure, error) {
	err := fmt.Errorf("request %d is denied", c.tries.Add(1))
	return Exposure{Condition: &metav1.Condition{Status: metav1.ConditionFalse, Reason: "RouteRefused", Message: err.Error()}}, err
}

func TestARefusalInEverNewWordsDoesNotKeepTheControllerWriting(t *testing.T) {
	for _, refused := range []string{"replica", "route"} {
		t.Run(refused, func(t *testing.T) {
			h := newHarness(t)
			var tries atomic.Int32
			if refused == "route" {
				h.opts.Cluster = &wordyCluster{tries: &tries}
			}
			h.intercept = func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
				if refused != "replica" || !createsReplica(r) {
					return next.RoundTrip(r)
				}
				body := fmt.Sprintf("request %d is denied", tries.Add(1))
				return &http.Response{StatusCode: http.StatusForbidden, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))}, nil
			}
			began, wordings := time.Now(), map[string]bool{}
			h.start()
			h.create("Model", "m", sim)
			h.await("m", func(s *v1alpha1.ModelStatus) bool {
				if strings.Contains(s.Message, "is denied") {
					wordings[s.Message] = true
				}
				return len(wordings) > 0 && tries.Load() >= 7
			})
			wordings[h.await("m", saying("is denied")).Status.Message] = true
			if allowed := 1 + int(time.Since(began)/kubeclient.WordingHeld); len(wordings) > allowed {
				t.Errorf("status said %v; want at most %d wordings", wordings, allowed)
			}
		})
	}
}

func TestAChangeToAPresetReachesItsModels(t *testing.T) {
	h := newHarness(t)
	h.start()
	h.create("Model", "m", "{presets: [p]}")
	h.await("m", saying(`preset "p" not found`))
	h.create("Preset", "recua-system/p", sim)
	h.await("m", in(v1alpha1.ModelRunning))
	h.create("Preset", "p", "{engine: {type: sim}, servedName: ours}")
	h.await("m", func(s *v1alpha1.ModelStatus) bool { return s.Serving.Name == "ours" && s.StableRevision == s.Revision })
}

func TestBothModelsLearnOfANameConflictAndOfItsEnd(t *testing.T) {
	h := newHarness(t)
	h.start()
	h.create("Model", "a", "{engine: {type: sim}, servedName: org/chat}")
	h.await("a", in(v1alpha1.ModelRunning))
	h.create("Model", "other/c", "{engine: {type: sim}, servedName: org/chat}")
	h.create("Model", "b", "{engine: {type: sim}, servedName: org/chat}")
	h.await("a", saying(`model b also uses the name "org/chat"; this one is older`))
	h.await("b", saying("answers at /team/b/v1"))
	h.delete("Model", "a")
	model := h.await("b", func(s *v1alpha1.ModelStatus) bool {
		return meta.IsStatusConditionTrue(s.Conditions, v1alpha1.ConditionNameUnique)
	})
	got := slices.DeleteFunc(reasons(model), func(reason string) bool { return !strings.HasPrefix(reason, "ModelName") })
	if !slices.Equal(got, []string{"ModelNameConflict", "ModelNameConflictResolved"}) {
		t.Errorf("the events are %v", got)
	}
}

func TestDeletingAModelCarriesOutItsPolicyAndLeavesNothing(t *testing.T) {
	h := newHarness(t)
	var removal atomic.Pointer[Removal]
	var works atomic.Bool
	h.opts.CleanUp = func(_ context.Context, r Removal) error {
		if removal.Store(&r); !works.Load() {
			return errors.New("the disk is busy")
		}
		return nil
	}
	h.start()
	h.create("Model", "keeper", "{engine: {type: sim}, source: 'hf://a/shared', replicas: 0}")
	h.create("Model", "m", "{engine: {type: sim}, source: 'hf://a/old', terminationPolicy: WipeOut}")
	h.create("Operation", "op", "{model: m, type: Upgrade, upgrade: {source: 'hf://a/shared'}}")
	h.ended("op", v1alpha1.OperationSucceeded, "")
	h.await("keeper", in(v1alpha1.ModelIdle))
	h.delete("Model", "m")
	h.await("m", saying("cleaning up: the disk is busy"))
	if r := removal.Load(); fmt.Sprint(r.Policy, r.Sources, r.InUse) != "WipeOut[hf://a/old hf://a/shared] [hf://a/shared]" || h.count(&v1alpha1.ReplicaList{}) != 0 {
		t.Errorf("cleaned up %s %v %v", r.Policy, r.Sources, r.InUse)
	}
	works.Store(true)
	h.awaitGone("m")
	if operations, revisions := h.count(&v1alpha1.OperationList{}), h.count(&v1alpha1.RevisionList{}); operations != 0 || revisions != 1 {
		t.Errorf("%d Operations and %d Revisions are left", operations, revisions)
	}
}

func TestAWipeOutOnKubernetesLearnsNothingOfOtherNamespaces(t *testing.T) {
	h := newHarness(t)
	var inUse atomic.Value
	h.opts.Platform.Kubernetes = true
	h.opts.CleanUp = func(_ context.Context, r Removal) error { inUse.Store(fmt.Sprint(r.InUse)); return nil }
	h.create("Model", "other/m", "{engine: {type: sim}, source: 'hf://a/secret'}")
	h.create("Model", "keeper", "{engine: {type: sim}, source: 'hf://a/shared'}")
	h.create("Model", "m", "{engine: {type: sim}, source: 'hf://a/shared', terminationPolicy: WipeOut}")
	h.start()
	testkit.Eventually(t, func() error {
		if n := h.count(&v1alpha1.ReplicaList{}); n < 3 {
			return fmt.Errorf("%d Replicas exist", n)
		}
		return nil
	})
	h.delete("Model", "m")
	h.awaitGone("m")
	if got := inUse.Load(); got != "[hf://a/shared]" {
		t.Errorf("in use: %v", got)
	}
}

func TestReplicasOfAModelThatWasForcedAwayAreRemoved(t *testing.T) {
	h := newHarness(t)
	stop := h.start()
	h.create("Model", "m", sim)
	model := h.await("m", in(v1alpha1.ModelRunning))
	stop()
	h.check(h.Patch(t.Context(), model, mergePatch(`{"metadata":{"finalizers":null}}`)))
	h.delete("Model", "m")
	h.start()
	testkit.Eventually(t, func() error {
		if n := h.count(&v1alpha1.ReplicaList{}) + h.count(&v1alpha1.RevisionList{}); n > 0 {
			return fmt.Errorf("%d objects are left", n)
		}
		return nil
	})
}

func TestAWakingModelEvictsTheLeastRecentlyUsedIdleOne(t *testing.T) {
	h := newHarness(t)
	h.room.Store(3)
	h.start()
	for _, name := range []string{"serving", "older", "newer", "waking"} {
		h.create("Model", name, "{engine: {type: sim}, replicas: 0, autoscaling: {min: 0, idleAfter: 1h}}")
	}
	for _, name := range []string{"serving", "older", "newer", "waking"} {
		h.await(name, in(v1alpha1.ModelIdle))
		h.busy("serving", name)
		h.await(name, in(v1alpha1.ModelRunning))
	}
	h.await("older", in(v1alpha1.ModelIdle))
	h.await("newer", in(v1alpha1.ModelRunning))
	if model := h.await("serving", in(v1alpha1.ModelRunning)); slices.Contains(reasons(model), "ScaledDown") {
		t.Error("a Model that was serving was evicted")
	}
}
