// Package plan holds the controller's decisions as pure functions: what a spec means, which Replicas should exist, what
// status says, and how far each Operation has come. Nothing here does I/O or reads the clock.
package plan

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"recua.dev/recua/api/v1alpha1"
)

// Platform is where Models run.
type Platform struct {
	// Kubernetes is false under recua up.
	Kubernetes bool
	// Permit, if set, is given a Model's merged settings and says what in them the installer has not allowed.
	Permit func(namespace string, settings *v1alpha1.Settings) error
}

// Claim is a claim that Recua made for a Model's weights.
type Claim struct {
	Object *corev1.PersistentVolumeClaim
	Role   v1alpha1.Role
	// Expandable is true when its StorageClass allows expansion.
	Expandable bool
	// Mounted is true while a pod uses it.
	Mounted bool
}

func (c *Claim) capacity() *resource.Quantity { return c.Object.Status.Capacity.Storage() }
