package rig

import (
	"context"
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/runtime/kube"
	"recua.dev/recua/internal/testkit"
)

// Put applies an object of any kind, given as the fields of a YAML map in flow style. Its namespace defaults to the rig's.
func (r *Rig) Put(t testing.TB, apiVersion, kind, name, fields string) {
	t.Helper()
	object := &unstructured.Unstructured{}
	Check(t, yaml.Unmarshal(fmt.Appendf(nil, "{apiVersion: %s, kind: %s, %s}", apiVersion, kind, fields), object))
	object.SetName(name)
	// A kind that was installed a moment ago may not be served yet.
	testkit.Eventually(t, func() error {
		namespaced, err := r.Client.IsObjectNamespaced(object)
		if namespaced && object.GetNamespace() == "" {
			object.SetNamespace(r.Namespace)
		}
		return err
	})
	Check(t, r.Client.Apply(context.Background(), client.ApplyConfigurationFromUnstructured(object), client.FieldOwner("test"), client.ForceOwnership))
}

// Restrict has the rig's namespace refuse pods that do not pass the restricted level of Pod Security.
func (r *Rig) Restrict(t testing.TB) {
	t.Helper()
	r.Put(t, "v1", "Namespace", r.Namespace, "metadata: {labels: {"+podSecurity+": restricted}}")
}

const podSecurity = "pod-security.kubernetes.io/enforce"

// GatewayPods lists the pods of a cluster's gateways.
func (r *Rig) GatewayPods(t testing.TB) []corev1.Pod {
	t.Helper()
	var pods corev1.PodList
	Check(t, r.Client.List(context.Background(), &pods, client.InNamespace(v1alpha1.SystemNamespace), client.MatchingLabels(kube.OwnLabels(kube.ComponentGateway))))
	return pods.Items
}

// RestartGateways does what kubectl rollout restart does, and waits until the former pods are gone.
func (r *Rig) RestartGateways(t testing.TB) {
	t.Helper()
	before := r.GatewayPods(t)
	deployment := &appsv1.Deployment{}
	deployment.Namespace, deployment.Name = v1alpha1.SystemNamespace, "recua-gateway"
	patch := fmt.Sprintf(`{"spec":{"template":{"metadata":{"annotations":{"restarted-after":%q}}}}}`, before[0].UID)
	Check(t, r.Client.Patch(context.Background(), deployment, client.RawPatch(types.MergePatchType, []byte(patch))))
	r.AwaitGone(t, before...)
}

// AwaitGone waits until pods no longer exist.
func (r *Rig) AwaitGone(t testing.TB, pods ...corev1.Pod) {
	t.Helper()
	for _, pod := range pods {
		testkit.Eventually(t, func() error {
			if err := r.Client.Get(context.Background(), client.ObjectKeyFromObject(&pod), &pod); err != nil {
				return client.IgnoreNotFound(err)
			}
			return fmt.Errorf("pod %s still exists", pod.Name)
		})
	}
}

// AwaitMessage waits until a Model's status.message holds every one of the parts.
func (r *Rig) AwaitMessage(t testing.TB, name string, parts ...string) {
	t.Helper()
	testkit.Eventually(t, func() error {
		for _, part := range parts {
			if status := r.Model(t, name).Status; !strings.Contains(status.Message, part) {
				return fmt.Errorf("model %s is %s, with no %q in: %s", name, status.Phase, part, status.Message)
			}
		}
		return nil
	})
}

// AwaitStatus repeats a chat request until it gets a status. Each gateway of a cluster learns of a change in its own time.
func (r *Rig) AwaitStatus(t testing.TB, path, model string, status int) (reply Reply) {
	t.Helper()
	testkit.Eventually(t, func() (err error) {
		if reply, err = r.Do(context.Background(), "POST", path+"/chat/completions", ChatBody(model, 8, false)); err == nil && reply.Status != status {
			return fmt.Errorf("status %d, not %d: %s", reply.Status, status, reply.Body)
		}
		return err
	})
	return reply
}

// At returns the rig with another address for its gateway.
func (r *Rig) At(url string) *Rig {
	other := *r
	other.URL = url
	return &other
}

// GatewayLogs returns what a cluster's gateways have logged.
func (r *Rig) GatewayLogs(t testing.TB) string {
	t.Helper()
	var logs string
	for _, pod := range r.GatewayPods(t) {
		logs += logOf(Kubernetes(t), &pod)
	}
	return logs
}
