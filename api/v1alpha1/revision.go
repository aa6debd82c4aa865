package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Revision records one version of a Model's workload, so that it can be run again. Only the controller writes it.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=recua,shortName=rrevision
// +kubebuilder:printcolumn:name="Model",type=string,JSONPath=.spec.model
// +kubebuilder:printcolumn:name="Number",type=integer,JSONPath=.spec.number
// +kubebuilder:printcolumn:name="Change",type=string,JSONPath=.spec.change
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=.metadata.creationTimestamp
type Revision struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is the record.
	Spec RevisionSpec `json:"spec"`
}

// RevisionList is a list of Revisions.
//
// +kubebuilder:object:root=true
type RevisionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Revision `json:"items"`
}

// RevisionSpec is one version of a Model's workload.
type RevisionSpec struct {
	// Model is the Model's name.
	Model string `json:"model"`
	// Hash covers the user's merged workload fields and none of Recua's defaults.
	Hash string `json:"hash"`
	// Number orders the revisions of a Model. One that is used again gets a new number.
	Number int64 `json:"number"`
	// Change says what differs from the revision before.
	Change string `json:"change,omitempty"`
	// Settings are the Model's, merged with its Presets, as last accepted under this hash. They stay in force while a
	// later spec is not accepted.
	Settings Settings `json:"settings"`
	// Presets are those that the Model named.
	Presets []string `json:"presets,omitempty"`
	// Own are the Model's settings before the merge, when it named Presets.
	Own *Settings `json:"own,omitempty"`
	// Engine is the engine as it was resolved. It is empty when the weights decide.
	Engine EngineType `json:"engine,omitempty"`
	// Image is the engine's image as it was resolved.
	Image string `json:"image,omitempty"`
	// PrefillImage is the prefill role's image as it was resolved.
	PrefillImage string `json:"prefillImage,omitempty"`
	// WeightsDigest is the version of the weights that the first replica resolved. Later replicas get the same.
	WeightsDigest string `json:"weightsDigest,omitempty"`
}
