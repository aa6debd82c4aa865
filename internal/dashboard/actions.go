package dashboard

import (
	"cmp"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/weights/source"
)

type serveForm struct {
	Name     string              `json:"name"`
	Source   string              `json:"source"`
	Engine   v1alpha1.EngineType `json:"engine"`
	Replicas int32               `json:"replicas"`
	GPUs     int64               `json:"gpus"`
	Args     []string            `json:"args"`
	// Idle makes Replicas the most that the autoscaler may run, down from which it goes to none.
	Idle bool `json:"idle"`
}

func (f serveForm) model() (*v1alpha1.Model, error) {
	model := &v1alpha1.Model{}
	spec, name := &model.Spec, string(f.Engine)
	spec.Source, spec.Engine = strings.TrimSpace(f.Source), v1alpha1.Engine{Type: f.Engine, Args: f.Args}
	if spec.Source != "" {
		from, err := source.Parse(spec.Source)
		if err != nil {
			return nil, badInput("%v", err)
		}
		name = from.Name()
	} else if f.Engine != v1alpha1.EngineSim {
		return nil, badInput("Name a source, such as hf://org/repo. Only the simulated engine needs none.")
	}
	model.Name = cmp.Or(strings.TrimSpace(f.Name), name)
	if f.Idle {
		spec.Autoscaling = &v1alpha1.Autoscaling{Min: new(int32(0)), Max: &f.Replicas}
	} else {
		spec.Replicas = &f.Replicas
	}
	if f.GPUs != 0 {
		spec.Resources.Limits = corev1.ResourceList{"nvidia.com/gpu": *resource.NewQuantity(f.GPUs, resource.DecimalSI)}
	}
	return model, nil
}

func createModel(r request) (*v1alpha1.Model, error) {
	form, err := decode[serveForm](r.Request)
	if err != nil {
		return nil, err
	}
	model, err := form.model()
	if err != nil {
		return nil, err
	}
	model.Namespace = r.namespace()
	return model, create(r, model)
}

func create(r request, object client.Object) error {
	err := r.kube.Create(r.Context(), object)
	if apierrors.IsAlreadyExists(err) {
		return refusal{http.StatusConflict, "The name " + object.GetName() + " is taken. Choose another."}
	}
	return err
}

func (r request) named() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: r.namespace(), Name: r.key().Name}
}

func deleteModel(r request) (done, error) {
	return done{}, r.kube.Delete(r.Context(), &v1alpha1.Model{ObjectMeta: r.named()})
}

func createOperation(r request) (*v1alpha1.Operation, error) {
	spec, err := decode[v1alpha1.OperationSpec](r.Request)
	if err != nil {
		return nil, err
	}
	op := &v1alpha1.Operation{Spec: spec}
	op.Namespace, op.GenerateName = r.namespace(), spec.Model+"-"+strings.ToLower(string(spec.Type))+"-"
	return op, create(r, op)
}

func cancelOperation(r request) (done, error) {
	cancel := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"cancel":true}}`))
	return done{}, r.kube.Patch(r.Context(), &v1alpha1.Operation{ObjectMeta: r.named()}, cancel)
}
