// Package install tests installing, upgrading and removing Recua, on a cluster that no other test uses.
package install

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// The steps share one install, and each builds on those before it.
func TestTheLifeOfAnInstall(t *testing.T) {
	rig.OwnKubernetes(t)
	r := rig.Cluster(t)
	r.Serve(t, "old", "{engine: {type: sim}, replicas: 2}")
	for _, step := range []struct {
		name string
		run  func(*testing.T, *rig.Rig)
	}{
		{"an upgrade renews the CRDs, restarts no engine, writes no Model and fails no request", upgrade},
		{"the options of the upgrade work", options},
		{"the gateway serves while the API server is away", outage},
		{"a mistake in an install is named and harms nothing", mistakes},
		{"keys outlast an uninstall", reinstall},
		{"a purge leaves nothing", purge},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(t, r) }) {
			return
		}
	}
}

func modelsDefinition() *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": map[string]any{"name": "models.recua.dev"},
	}}
}

// versions lists the resource versions of a Model, its Replicas and its pods.
func versions(t *testing.T, r *rig.Rig, model string) string {
	all := []string{r.Model(t, model).ResourceVersion}
	for _, replica := range r.Replicas(t, model) {
		all = append(all, replica.ResourceVersion)
	}
	for _, pod := range r.Pods(t, model) {
		all = append(all, string(pod.UID))
	}
	return fmt.Sprint(all)
}

func upgrade(t *testing.T, r *rig.Rig) {
	definition := modelsDefinition()
	rig.Check(t, r.Client.Patch(t.Context(), definition, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"names":{"categories":["older"]}}}`))))
	before, gateways, stop := versions(t, r, "old"), r.GatewayPods(t), r.Load(t, "old")

	r.Recua(t, "install", "--image", loadNewerImages(t), "--set", optionValues(t, r))
	r.AwaitGone(t, gateways...)
	// Once this Model runs, the new controller has looked at the old one too.
	r.Serve(t, "new", "{engine: {type: sim}}")
	stop()
	if after := versions(t, r, "old"); after != before {
		t.Errorf("the versions of the Model, its Replicas and its pods went from %s to %s", before, after)
	}
	rig.Check(t, r.Client.Get(t.Context(), client.ObjectKeyFromObject(definition), definition))
	if categories, _, _ := unstructured.NestedStringSlice(definition.Object, "spec", "names", "categories"); fmt.Sprint(categories) != "[recua]" {
		t.Errorf("the CRD still has the categories %v", categories)
	}
}

func outage(t *testing.T, r *rig.Rig) {
	// A namespace that is deleted across a restart of the API server can go before its Models, which nobody can then delete.
	testkit.Eventually(t, func() error {
		var namespaces corev1.NamespaceList
		err := r.Client.List(t.Context(), &namespaces)
		for _, namespace := range namespaces.Items {
			if namespace.DeletionTimestamp != nil {
				return fmt.Errorf("namespace %s is still being deleted", namespace.Name)
			}
		}
		return err
	})
	restart, err := rig.Kubernetes(t).Kill("kube-apiserver")
	rig.Check(t, err)
	for range 10 {
		if _, err := r.Stream(t.Context(), "old", 20); err != nil {
			t.Error(err)
		}
	}
	rig.Check(t, restart())
	testkit.Eventually(t, func() error { return r.Client.List(t.Context(), &v1alpha1.ModelList{}) })
	r.Recua(t, "scale", "old", "--replicas", "1")
	r.Chat(t, "old")
}

func mistakes(t *testing.T, r *rig.Rig) {
	for want, args := range map[string][]string{
		"gatway":                                 {"install", "--set", "gatway.replicas=3"},
		"cannot pull image localhost:1/absent:1": {"install", "--image", "localhost:1/absent:1"},
		"still has Models":                       {"uninstall"},
	} {
		if result := r.Try(t, "", args...); result.Code != 1 || !strings.Contains(result.Stderr, want) {
			t.Errorf("%v: exit code %d, want 1 with %q in: %s", args, result.Code, want, result.Stderr)
		}
	}
	r.AwaitStatus(t, "/v1", "old", http.StatusOK)
}

func reinstall(t *testing.T, r *rig.Rig) {
	var models v1alpha1.ModelList
	rig.Check(t, r.Client.List(t.Context(), &models))
	for _, model := range models.Items {
		rig.Check(t, client.IgnoreNotFound(r.Client.Delete(t.Context(), &model)))
	}
	r.Recua(t, "uninstall")
	if pods := r.GatewayPods(t); len(pods) > 0 {
		t.Errorf("%s remains", pods[0].Name)
	}
	r.Recua(t, "install")
	r.Serve(t, "again", "{engine: {type: sim}}")
	r.At(rig.Cluster(t).URL).AwaitStatus(t, "/v1", "again", http.StatusOK)
}

func purge(t *testing.T, r *rig.Rig) {
	r.Recua(t, "uninstall", "--purge", "--yes")
	namespace := &corev1.Namespace{}
	namespace.Name = v1alpha1.SystemNamespace
	for _, object := range []client.Object{namespace, modelsDefinition()} {
		if err := r.Client.Get(t.Context(), client.ObjectKeyFromObject(object), object); !apierrors.IsNotFound(err) {
			t.Errorf("%s remains (%v)", object.GetName(), err)
		}
	}
	for kind, apiVersion := range map[string]string{
		"ClusterRole": "rbac.authorization.k8s.io/v1", "ClusterRoleBinding": "rbac.authorization.k8s.io/v1", "Pod": "v1",
		"ValidatingAdmissionPolicy": "admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding": "admissionregistration.k8s.io/v1",
	} {
		list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": apiVersion, "kind": kind + "List"}}
		rig.Check(t, r.Client.List(t.Context(), list))
		for _, item := range list.Items {
			if strings.HasPrefix(item.GetName(), "recua") || item.GetLabels()[v1alpha1.LabelReplica] != "" {
				t.Errorf("%s %s remains", kind, item.GetName())
			}
		}
	}
	r.Recua(t, "uninstall")
}
