package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Preset holds settings that Models share. One in recua-system serves every namespace.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=recua,shortName=rpreset
// +kubebuilder:printcolumn:name="Engine",type=string,JSONPath=.spec.engine.type
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=.metadata.creationTimestamp
type Preset struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is any part of a Model's spec but replicas, presets, stopped and terminationPolicy.
	Spec Settings `json:"spec"`
}

// PresetList is a list of Presets.
//
// +kubebuilder:object:root=true
type PresetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Preset `json:"items"`
}
