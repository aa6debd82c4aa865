package e2e

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"sigs.k8s.io/yaml"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/test/rig"
)

// serveAsleep makes a Model that starts at zero and soon returns there.
func serveAsleep(t *testing.T, r *rig.Rig, model, args string) {
	t.Helper()
	r.Serve(t, model, "{engine: {type: sim, args: ["+args+"]}, replicas: 0, autoscaling: {min: 0, max: 3, idleAfter: 1s}}")
	awaitListed(t, r, model)
}

// awaitListed waits until every gateway knows of a Model.
func awaitListed(t *testing.T, r *rig.Rig, model string) {
	t.Helper()
	for _, gateway := range eachGateway(t, r) {
		testkit.Eventually(t, func() error {
			reply, err := gateway.Do(t.Context(), http.MethodGet, "/v1/models", "")
			if err == nil && !strings.Contains(reply.Body, `"`+model+`"`) {
				return fmt.Errorf("a gateway lists only %s", reply.Body)
			}
			return err
		})
	}
}

// eachGateway returns two rigs. On the harness's own cluster each reaches another gateway.
func eachGateway(t *testing.T, r *rig.Rig) []*rig.Rig {
	if r.Up != nil || !rig.Kubernetes(t).Own {
		return []*rig.Rig{r, r}
	}
	var rigs []*rig.Rig
	for _, pod := range r.GatewayPods(t) {
		rigs = append(rigs, r.At("http://"+net.JoinHostPort(pod.Status.PodIP, fmt.Sprint(pod.Spec.Containers[0].Ports[0].ContainerPort))))
	}
	if len(rigs) != 2 {
		t.Fatalf("there are %d gateways", len(rigs))
	}
	return rigs
}

// burst spreads streams over the gateways, and returns a function that waits for all to end whole.
func burst(t *testing.T, gateways []*rig.Rig, model string, n int) (wait func()) {
	var group errgroup.Group
	for i := range n {
		group.Go(func() error {
			_, err := gateways[i%len(gateways)].Stream(t.Context(), model, 4)
			return err
		})
	}
	return func() { t.Helper(); rig.Check(t, group.Wait()) }
}

func awaitAsleep(t *testing.T, r *rig.Rig, model string) {
	t.Helper()
	r.AwaitPhase(t, model, v1alpha1.ModelIdle)
	r.AwaitReplicas(t, model, 0, nil)
}

func hasEvent(model *v1alpha1.Model, text string) bool {
	return slices.ContainsFunc(model.Status.Events, func(e v1alpha1.Event) bool { return strings.Contains(e.Message, text) })
}

func TestAModelAtZeroLosesNoRequest(t *testing.T) {
	t.Parallel()
	rig.Both(t, func(t *testing.T, r *rig.Rig) {
		gateways := eachGateway(t, r)
		together(t, map[string]func(*testing.T, string){
			"twice": func(t *testing.T, model string) {
				serveAsleep(t, r, model, "")
				for _, gateway := range gateways {
					awaitAsleep(t, r, model)
					gateway.Chat(t, model)
				}
				if m := r.Model(t, model); m.Generation != 1 || !hasEvent(m, "from 1 to 0: no request for 1s") || !hasEvent(m, "from 0 to 1: woken by a request") {
					t.Errorf("generation %d, with the events %v", m.Generation, m.Status.Events)
				}
			},
			"burst": func(t *testing.T, model string) {
				serveAsleep(t, r, model, "--sim-start-delay, 2s")
				wait := burst(t, gateways, model, 500)
				r.AwaitReplicas(t, model, 3, func(v1alpha1.ReplicaStatus) bool { return true })
				wait()
			},
			"draining": func(t *testing.T, model string) {
				// An engine that ignores the signal keeps its Replica draining until it is killed.
				serveAsleep(t, r, model, "--sim-ignore-sigterm")
				first := r.Chat(t, model).Header.Get("X-Recua-Replica")
				r.AwaitReplicas(t, model, 1, func(s v1alpha1.ReplicaStatus) bool { return s.Phase == v1alpha1.ReplicaDraining })
				if second := r.Chat(t, model).Header.Get("X-Recua-Replica"); second == first {
					t.Errorf("the replica that drains, %s, got a new request", first)
				}
			},
			"broken": func(t *testing.T, model string) {
				serveAsleep(t, r, model, "--sim-fail-start, no such kernel")
				if reply := r.Post(t, "/v1/chat/completions", rig.ChatBody(model, 1, false)); reply.Status != http.StatusServiceUnavailable || !strings.Contains(reply.Body, "no such kernel") {
					t.Errorf("a held request got %d %s", reply.Status, reply.Body)
				}
			},
		})
	})
}

func TestHeldRequestsOutliveTheController(t *testing.T) {
	rig.Both(t, func(t *testing.T, r *rig.Rig) {
		serveAsleep(t, r, "unheard", "")
		serveAsleep(t, r, "m", "--sim-start-delay, 3s")
		wait := burst(t, eachGateway(t, r), "m", 40)
		r.AwaitReplicas(t, "m", 3, func(v1alpha1.ReplicaStatus) bool { return true })
		if r.Up == nil {
			r.RestartController(t)
			// No controller leads yet, so the next must learn of these from the gateways' first reports.
			burst(t, eachGateway(t, r), "unheard", 2)()
			wait()
			return
		}
		// Here the gateway shares the controller's process, which answers what it holds before it exits.
		testkit.Eventually(t, func() error {
			reply, err := r.At(r.Up.MetricsURL).Do(t.Context(), http.MethodGet, "", "")
			if err == nil && !strings.Contains(reply.Body, `recua_requests_queued{model="m",model_namespace="default"} 40`) {
				return errors.New("not all requests are held yet")
			}
			return err
		})
		r.Up.Stop()
		wait()
		r.Up.Start(t)
		r.Chat(t, "m")
	})
}

func TestThreeRealModelsTakeTurnsInABudgetThatFitsOne(t *testing.T) {
	t.Parallel()
	testkit.Tool(t, "llamacpp", "llama-server")
	r, weights, models := rig.Host(t, "--memory", "3Gi"), testkit.TinyGGUF(t), []string{"a", "b", "c"}
	for _, model := range models {
		r.Serve(t, model, fmt.Sprintf(`{source: "file://%s", engine: {args: [--threads, "1"]}, resources: {limits: {memory: 2Gi}},
			replicas: 0, autoscaling: {min: 0, idleAfter: 1h}}`, weights))
	}
	r.Chat(t, "a")
	stop := r.Load(t, "a")
	wait := burst(t, []*rig.Rig{r}, "b", 2)
	r.AwaitReplicas(t, "b", 1, func(s v1alpha1.ReplicaStatus) bool { return s.Reason == v1alpha1.ReasonNoRoom })
	if served := stop(); len(served) != 1 {
		t.Errorf("a Model that was serving was evicted: %v", served)
	}
	wait()
	for _, model := range []string{"c", "a"} {
		r.Chat(t, model)
		for _, other := range models {
			if replicas := r.Replicas(t, other); other != model && slices.ContainsFunc(replicas, func(r v1alpha1.Replica) bool { return r.DeletionTimestamp == nil }) {
				t.Errorf("%s runs beside %s", other, model)
			}
		}
	}
	if m := r.Model(t, "c"); !hasEvent(m, "making room for model a") || m.Status.Engine != v1alpha1.EngineLlamaCpp {
		t.Errorf("c, on %s, has the events %v", m.Status.Engine, m.Status.Events)
	}
}

// The cluster has no metrics API, so this shows only that the HPA reaches the Model: it raises it to its minimum.
func TestTheExampleHPAScalesAModel(t *testing.T) {
	t.Parallel()
	r := rig.Cluster(t)
	text, err := os.ReadFile(filepath.Join(rig.Repo(), "examples", "autoscalers", "hpa.yaml"))
	rig.Check(t, err)
	var hpa autoscalingv2.HorizontalPodAutoscaler
	rig.Check(t, yaml.UnmarshalStrict(text, &hpa))
	hpa.Namespace = r.Namespace
	r.Apply(t, rig.Manifest("qwen", "{engine: {type: sim}}"))
	rig.Check(t, r.Client.Create(t.Context(), &hpa))
	r.AwaitReplicas(t, "qwen", 2, rig.Ready)
}
