// Package controller keeps each Model's Revisions, Replicas, Operations and status as package plan decides.
package controller

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/demand"
	"recua.dev/recua/internal/plan"
)

// Options configure the controller.
type Options struct {
	// Platform says what the runtime can run, and what the installer permits.
	Platform plan.Platform
	// Gateways and PeerToken reach the demand streams. Without Gateways there is never any demand.
	Gateways  demand.Gateways
	PeerToken string
	// GatewayURL is the gateway's own address, such as http://127.0.0.1:8080.
	GatewayURL string
	// CleanUp, if set, is called for a deleted Model once its Replicas are gone, and again until it returns nil.
	CleanUp func(context.Context, Removal) error
	// Cluster is nil under recua up.
	Cluster Cluster
}

// Removal is what is left of a deleted Model.
type Removal struct {
	Model *v1alpha1.Model
	// Policy is Halt, Delete or WipeOut.
	Policy v1alpha1.TerminationPolicy
	// Sources are the weights and adapters of all its revisions, and InUse those of every other Model that shares
	// its cache: on Kubernetes those of its namespace, and else all. Both are set only for WipeOut.
	Sources, InUse []string
}

// Cluster is what only Kubernetes has.
type Cluster interface {
	// Sync keeps a Model's disruption budget and route. It is called at every reconcile, with the status that is about
	// to be written, so it reads from a cache and writes nothing at rest. An error is shown in status and
	// retried, and the Exposure counts all the same.
	Sync(ctx context.Context, model *v1alpha1.Model) (Exposure, error)
	// Claims lists the claims that Recua made for a Model. It too is called at every reconcile.
	Claims(ctx context.Context, model *v1alpha1.Model) ([]plan.Claim, error)
	// Record sends a core Event.
	Record(model *v1alpha1.Model, event v1alpha1.Event)
	// Watches yield requests, named for a Model, when Sync may have more to do or to report.
	Watches() []source.Source
}

// Exposure is how a Model is reached from outside the cluster.
type Exposure struct {
	// Condition needs a status, a reason and a message. It is nil when the Model is not exposed.
	Condition *metav1.Condition
	// URLs are base addresses for an OpenAI client, the best first.
	URLs []string
}
