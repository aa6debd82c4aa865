package layout

import (
	"path/filepath"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/embedded/embeddedtest"
	"recua.dev/recua/internal/manifest"
	"recua.dev/recua/internal/plan"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Each example is applied to a real API server, in a namespace of its own, and its Models must be accepted on a cluster
// or on one machine. Kubernetes' own kinds, which that server lacks, are checked against their types.
func TestEveryExampleApplies(t *testing.T) {
	c := embeddedtest.Client(t, embeddedtest.Start(t))
	files, _ := filepath.Glob(root + "/examples/*.yaml")
	if len(files) == 0 {
		t.Fatal("there are no examples")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			namespace := filepath.Base(file[:len(file)-len(".yaml")])
			documents, err := manifest.Read([]string{file}, nil)
			check(t, err)
			for _, document := range documents {
				object, err := document.Object()
				check(t, err)
				if document.Ours() {
					object.SetNamespace(namespace)
					check(t, c.Create(t.Context(), object, client.FieldValidation("Strict")))
				} else if typed, err := c.Scheme().New(object.GroupVersionKind()); err == nil {
					check(t, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(object.Object, typed, true))
				}
			}
			acceptModels(t, c, namespace)
		})
	}
}

func acceptModels(t *testing.T, c client.Client, namespace string) {
	var models v1alpha1.ModelList
	check(t, c.List(t.Context(), &models, client.InNamespace(namespace)))
	for _, model := range models.Items {
		presets := make([]v1alpha1.Preset, len(model.Spec.Presets))
		for i, name := range model.Spec.Presets {
			check(t, c.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: name}, &presets[i]))
		}
		_, onCluster := plan.Resolve(&model, presets, plan.Platform{Kubernetes: true})
		if _, onMachine := plan.Resolve(&model, presets, plan.Platform{}); onCluster != nil && onMachine != nil {
			t.Errorf("%s is refused on a cluster (%v) and on one machine (%v)", model.Name, onCluster, onMachine)
		}
	}
}
