package kubeclient

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
)

// LabelManagedBy has the value ManagedBy on the core objects that Recua makes.
const (
	LabelManagedBy = "app.kubernetes.io/managed-by"
	ManagedBy      = "recua"

	annotationDigest = "recua.dev/digest"
)

// Ours reports whether Recua made an object.
func Ours(object client.Object) bool { return object.GetLabels()[LabelManagedBy] == ManagedBy }

// OwnedBy makes an object go with one of Recua's kinds. It does not block the owner's deletion, which would take the
// right to update the owner's finalizers.
func OwnedBy(kind string, owner metav1.Object) []metav1.OwnerReference {
	return []metav1.OwnerReference{{
		APIVersion: v1alpha1.GroupVersion.String(), Kind: kind, Name: owner.GetName(), UID: owner.GetUID(), Controller: new(true),
	}}
}

// NameTaken returns the error for an object that has a name which Recua needs.
func NameTaken(kind string, object client.Object) error {
	return fmt.Errorf("%s %q exists and is not Recua's; rename it or the Model", kind, object.GetName())
}

// Keep makes an object exist as given if it is wanted, and else not exist. It writes nothing when that is so already,
// and never touches an object of the same name that Recua did not make. c may read from a cache of Recua's own objects,
// and all must see the others too.
func Keep(ctx context.Context, c client.Client, all client.Reader, object client.Object, wanted bool) error {
	kind := reflect.TypeOf(object).Elem()
	have := reflect.New(kind).Interface().(client.Object)
	err := c.Get(ctx, client.ObjectKeyFromObject(object), have)
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	exists := err == nil && Ours(have)
	if !wanted {
		if !exists {
			return nil
		}
		return client.IgnoreNotFound(c.Delete(ctx, have))
	}

	// The digest shows a field that was dropped, which the comparison below cannot tell from a default.
	encoded, err := json.Marshal(object)
	if err != nil {
		return err
	}
	object.SetAnnotations(map[string]string{annotationDigest: fmt.Sprintf("%.8x", sha256.Sum256(encoded))})
	if exists {
		return patchIfDifferent(ctx, c, have, object)
	}
	if err = c.Create(ctx, object); !apierrors.IsAlreadyExists(err) {
		return err
	}
	if err = all.Get(ctx, client.ObjectKeyFromObject(object), have); err == nil && !Ours(have) {
		return NameTaken(kind.Name(), have)
	}
	// The cache is behind, and catching up brings the next call.
	return client.IgnoreNotFound(err)
}

func patchIfDifferent(ctx context.Context, c client.Client, have, want client.Object) error {
	haveFields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(have)
	if err != nil {
		return err
	}
	wantFields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(want)
	if err != nil {
		return err
	}
	delete(wantFields, "status")
	if equality.Semantic.DeepDerivative(wantFields, haveFields) {
		return nil
	}
	patch, err := json.Marshal(wantFields)
	if err != nil {
		return err
	}
	return c.Patch(ctx, have, client.RawPatch(types.MergePatchType, patch))
}
