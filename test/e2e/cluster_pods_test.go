package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/test/cluster"
	"recua.dev/recua/test/rig"
)

func TestAnEngineOnAClusterAnswersOnlyThroughTheGateway(t *testing.T) {
	t.Parallel()
	rig.OwnKubernetes(t)
	r := rig.Cluster(t)
	r.Restrict(t)
	name := "7b.a-name-as-long-as-a-model-may-have-" + strings.Repeat("x", 25)
	r.Serve(t, name, "{engine: {type: sim}, nodes: 2, parallelism: {pipeline: 2}}")
	r.Chat(t, name)

	replica := r.Replicas(t, name)[0]
	if members := replica.Status.Members; len(members) != 2 || members[0].Node != cluster.NodeName || members[0].Zone == "" {
		t.Errorf("members: %+v", members)
	}
	if reply := r.At("http://"+replica.Status.Endpoint.Address).Post(t, "/v1/chat/completions", rig.ChatBody(name, 1, false)); reply.Status != http.StatusUnauthorized {
		t.Errorf("the engine answered a caller's own key with %d", reply.Status)
	}
	testkit.Eventually(t, func() error {
		var events corev1.EventList
		rig.Check(t, r.Client.List(t.Context(), &events, client.InNamespace(r.Namespace), client.MatchingFields{"involvedObject.kind": "Model"}))
		if want := r.Model(t, name).Status.Events; len(want) == 0 || len(events.Items) != len(want) {
			return fmt.Errorf("%d core Events for %d transitions", len(events.Items), len(want))
		}
		return nil
	})
}

func TestNoRequestFailsWhilePodsControllerAndGatewaysAreReplaced(t *testing.T) {
	rig.OwnKubernetes(t)
	r := rig.Cluster(t)
	spec := func(reply string) string {
		return "{replicas: 2, engine: {type: sim, args: [--sim-reply, " + reply + "]}}"
	}
	r.Serve(t, "m", spec("one"))
	settle := func(gone ...corev1.Pod) {
		t.Helper()
		r.AwaitGone(t, gone...)
		testkit.Eventually(t, func() error {
			if status, pods := r.Model(t, "m").Status, r.Pods(t, "m"); status.UpdatedReplicas != 2 || len(pods) != 2 {
				return fmt.Errorf("%d replicas are ready, in %d pods", status.UpdatedReplicas, len(pods))
			}
			return nil
		})
	}
	stop := r.Load(t, "m")

	t.Log("a pod is deleted")
	pods := r.Pods(t, "m")
	rig.Check(t, r.Client.Delete(t.Context(), &pods[0]))
	settle(pods[0])

	t.Log("a pod is evicted, and the budget then protects the other")
	pods = r.Pods(t, "m")
	evict := func(pod *corev1.Pod) error {
		return r.Client.SubResource("eviction").Create(t.Context(), pod, &policyv1.Eviction{})
	}
	testkit.Eventually(t, func() error {
		var budget policyv1.PodDisruptionBudget
		rig.Check(t, r.Client.Get(t.Context(), client.ObjectKey{Namespace: r.Namespace, Name: "m-serve"}, &budget))
		if budget.Status.DisruptionsAllowed != 1 {
			return fmt.Errorf("the budget is %+v", budget.Status)
		}
		return evict(&pods[0])
	})
	if err := evict(&pods[1]); !apierrors.IsTooManyRequests(err) {
		t.Errorf("evicting the last ready pod: %v", err)
	}
	settle(pods[0])

	t.Log("the controller is killed in the middle of a rolling update")
	pods = r.Pods(t, "m")
	r.Apply(t, rig.Manifest("m", spec("two")))
	testkit.Eventually(t, func() error {
		if !slices.ContainsFunc(r.Pods(t, "m"), func(pod corev1.Pod) bool { return pod.UID != pods[0].UID && pod.UID != pods[1].UID }) {
			return fmt.Errorf("the update has not begun")
		}
		return nil
	})
	r.RestartController(t)
	settle(pods...)

	t.Log("the gateways restart")
	r.RestartGateways(t)
	if served, text := stop(), r.Chat(t, "m").Text(); len(served) < 4 || !strings.Contains(text, "two") {
		t.Errorf("the load reached %v, and the reply is now %q", served, text)
	}
}

func TestStatusSaysWhyAPodDoesNotRun(t *testing.T) {
	t.Parallel()
	rig.OwnKubernetes(t)
	r := rig.Cluster(t)
	r.Restrict(t)
	causes := map[string]struct {
		spec string
		want []string
	}{
		"gpu":   {"{engine: {type: sim}, resources: {limits: {nvidia.com/gpu: 1}}}", []string{"Insufficient nvidia.com/gpu"}},
		"image": {"{engine: {type: sim, image: 'localhost:1/absent:1'}}", []string{"cannot pull image localhost:1/absent:1"}},
		"class": {"{engine: {type: sim}, storage: {size: 1Gi, className: absent}}", []string{"unbound", "class-serve-0"}},
		"claim": {"{source: 'pvc://absent/m.gguf'}", []string{`claim "absent"`, "not found"}},
		"mount": {"{engine: {type: sim}, podTemplate: {spec: {volumes: [{name: v, configMap: {name: absent}}], containers: [{name: main, volumeMounts: [{name: v, mountPath: /v}]}]}}}",
			[]string{"cannot mount a volume", `configmap "absent" not found`}},
		"budget":    {"{engine: {type: sim}, replicas: 2}", []string{`PodDisruptionBudget "budget-serve" exists and is not Recua's`}},
		"secret":    {"{engine: {type: sim}, sourceSecret: absent}", []string{`secret "absent" not found`}},
		"empty":     {"{engine: {type: custom, command: [vllm], image: '" + cluster.BusyboxImage + "'}}", []string{"vllm"}},
		"host":      {"{engine: {type: sim}, podTemplate: {spec: {hostNetwork: true}}}", []string{"permissions.hostAccess"}},
		"host-file": {"{source: 'file:///m.gguf'}", []string{"PodSecurity", "hostPath"}},
	}
	r.Put(t, "policy/v1", "PodDisruptionBudget", "budget-serve", "spec: {maxUnavailable: 1}")
	for name, cause := range causes {
		r.Apply(t, rig.Manifest(name, cause.spec))
	}
	for name, cause := range causes {
		r.AwaitMessage(t, name, cause.want...)
	}
	r.AwaitPhase(t, "empty", v1alpha1.ModelFailed)

	r.Put(t, "v1", "Secret", "absent", "stringData: {HF_TOKEN: t}")
	r.AwaitPhase(t, "secret", v1alpha1.ModelRunning)
}

func TestAQuotaHoldsAModelBackWithoutLeavingAClaim(t *testing.T) {
	t.Parallel()
	r := rig.Cluster(t)
	r.Put(t, "v1", "ResourceQuota", "small", "spec: {hard: {pods: 0}}")
	r.Apply(t, rig.Manifest("m", "{engine: {type: sim}, storage: {size: 1Gi}}"))
	r.AwaitMessage(t, "m", "exceeded quota: small")
	if claims := claimSizes(t, r); len(claims) > 0 {
		t.Errorf("claims that no pod mounts: %v", claims)
	}
	r.Put(t, "v1", "ResourceQuota", "small", "spec: {hard: {pods: 1}}")
	r.AwaitPhase(t, "m", v1alpha1.ModelRunning)
}

func TestAnotherControllersFinalizerOnAPodHoldsNothingUp(t *testing.T) {
	t.Parallel()
	r := rig.Cluster(t)
	r.Serve(t, "m", "{engine: {type: sim}}")
	pod := r.Pods(t, "m")[0]
	r.Put(t, "v1", "Pod", pod.Name, "metadata: {finalizers: [example.com/held]}")
	r.Recua(t, "delete", "m", "--yes")
	r.Put(t, "v1", "Pod", pod.Name, "metadata: {finalizers: []}")
	r.AwaitGone(t, pod)
}

func TestTheClusterRefusesWhatOnlyTheControllerMayDo(t *testing.T) {
	t.Parallel()
	r := rig.Cluster(t)
	r.Serve(t, "m", "{engine: {type: sim}, terminationPolicy: DoNotTerminate}")
	ctx, model, replica := t.Context(), r.Model(t, "m"), r.Replicas(t, "m")[0]

	moved, copied, renamed := replica.DeepCopy(), &v1alpha1.Replica{Spec: replica.Spec}, model.DeepCopy()
	moved.Status.Endpoint.Address = "127.0.0.1:1"
	copied.Namespace, copied.Name = r.Namespace, "copy"
	renamed.Status.Serving.Name = "other"
	for want, errs := range map[string][]error{
		"only Recua's controller writes this": {
			r.Client.Status().Patch(ctx, moved, client.MergeFrom(&replica)), r.Client.Create(ctx, copied),
			r.Client.Status().Patch(ctx, renamed, client.MergeFrom(model)),
		},
		"recua update m --termination-policy Delete": {r.Client.Delete(ctx, model)},
	} {
		for _, err := range errs {
			if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want a refusal with %q", err, want)
			}
		}
	}
	annotated := replica.DeepCopy()
	annotated.Annotations = map[string]string{"note": "harmless"}
	rig.Check(t, r.Client.Patch(ctx, annotated, client.MergeFrom(&replica)))
	r.Chat(t, "m")
	r.Recua(t, "update", "m", "--termination-policy", "Delete")
}
