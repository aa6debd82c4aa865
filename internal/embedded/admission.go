package embedded

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apiserver/pkg/admission"

	"recua.dev/recua/api/v1alpha1"
)

// terminationGuard refuses to delete a Model whose policy is DoNotTerminate, as the chart's admission policy does on a
// cluster. Refusing outright leaves the Model serving, where a finalizer would leave it half deleted.
type terminationGuard struct{}

func (terminationGuard) Handles(operation admission.Operation) bool {
	return operation == admission.Delete
}

func (terminationGuard) Validate(_ context.Context, request admission.Attributes, _ admission.ObjectInterfaces) error {
	model, ok := request.GetOldObject().(*unstructured.Unstructured)
	if !ok || model.GroupVersionKind() != v1alpha1.GroupVersion.WithKind("Model") {
		return nil
	}
	policy, _, _ := unstructured.NestedString(model.Object, "spec", "terminationPolicy")
	if policy != string(v1alpha1.TerminationDoNotTerminate) {
		return nil
	}
	return admission.NewForbidden(request, fmt.Errorf(
		"its terminationPolicy is DoNotTerminate; to delete it, first run recua update %s --termination-policy Delete", model.GetName()))
}
