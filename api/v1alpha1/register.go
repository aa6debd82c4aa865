// Package v1alpha1 holds Recua's kinds. It is the only public Go package.
//
// +kubebuilder:object:generate=true
// +groupName=recua.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version of every kind in this package.
var GroupVersion = schema.GroupVersion{Group: "recua.dev", Version: "v1alpha1"}

// AddToScheme registers the kinds with a scheme.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion,
		&Model{}, &ModelList{},
		&Preset{}, &PresetList{},
		&Revision{}, &RevisionList{},
		&Replica{}, &ReplicaList{},
		&Operation{}, &OperationList{},
		&AccessPolicy{}, &AccessPolicyList{},
		&APIKey{}, &APIKeyList{},
	)
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}

// SystemNamespace holds Recua's own pods and the Presets that every namespace may use.
const SystemNamespace = "recua-system"
