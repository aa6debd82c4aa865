package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ModelPhase sums up a Model's state in a word.
type ModelPhase string

// The phases of a Model.
const (
	ModelPending  ModelPhase = "Pending"
	ModelCreating ModelPhase = "Creating"
	ModelRunning  ModelPhase = "Running"
	ModelUpdating ModelPhase = "Updating"
	ModelIdle     ModelPhase = "Idle"
	ModelStopping ModelPhase = "Stopping"
	ModelStopped  ModelPhase = "Stopped"
	ModelDegraded ModelPhase = "Degraded"
	ModelFailed   ModelPhase = "Failed"
	ModelDeleting ModelPhase = "Deleting"
)

// ModelStatus is what Recua last observed of a Model.
type ModelStatus struct {
	// ObservedGeneration is the generation of the spec that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Phase is Pending, Creating, Running, Updating, Idle, Stopping, Stopped, Degraded, Failed or Deleting.
	Phase ModelPhase `json:"phase,omitempty"`
	// Message says what the Model is waiting for, or why it failed.
	Message string `json:"message,omitempty"`

	ReplicaCounts `json:",inline"`

	// Prefill counts the prefill replicas.
	Prefill *ReplicaCounts `json:"prefill,omitempty"`
	// Selector matches the leader pods, for a HorizontalPodAutoscaler.
	Selector string `json:"selector,omitempty"`
	// Engine is the engine in use.
	Engine EngineType `json:"engine,omitempty"`
	// Revision is the hash of the wanted revision.
	Revision string `json:"revision,omitempty"`
	// StableRevision is the hash of the last revision that was rolled out in full.
	StableRevision string `json:"stableRevision,omitempty"`
	// Download is the progress of the weights, while they are being fetched.
	Download *Progress `json:"download,omitempty"`
	// LastFailure is that of a replica that is not ready, with the engine's exit code and last log lines.
	LastFailure *Failure `json:"lastFailure,omitempty"`
	// URL is the base address for an OpenAI client.
	URL string `json:"url,omitempty"`
	// URLs are all the addresses that reach the Model.
	URLs []string `json:"urls,omitempty"`
	// Serving is what gateways act on. It stays as it was while the spec is not accepted.
	Serving *Serving `json:"serving,omitempty"`
	// Conditions are Ready, Accepted, UpToDate and NameUnique; and AdaptersReady, Exposed, PreciseRouting and
	// StorageSized while the Model uses that feature.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Events are the latest transitions, oldest first.
	Events []Event `json:"events,omitempty"`
}

// ReplicaCounts counts the replicas of one role.
type ReplicaCounts struct {
	// Replicas is how many exist and are not draining.
	// +optional
	Replicas int32 `json:"replicas"`
	// DesiredReplicas is how many are wanted, by the spec or by the autoscaler.
	// +optional
	DesiredReplicas int32 `json:"desiredReplicas"`
	// ReadyReplicas is how many answer.
	// +optional
	ReadyReplicas int32 `json:"readyReplicas"`
	// UpdatedReplicas is how many of those that answer are of the wanted revision.
	// +optional
	UpdatedReplicas int32 `json:"updatedReplicas"`
}

// Serving is the part of the merged spec that gateways need, with defaults applied.
type Serving struct {
	// Name is the served name.
	Name string `json:"name"`
	// Routing has every default filled in.
	Routing Routing `json:"routing,omitzero"`
	// Adapters are the LoRA adapters.
	Adapters []Adapter `json:"adapters,omitempty"`
	// External are the servers of an external Model.
	External *External `json:"external,omitempty"`
	// Auth is None when the Model is open to all.
	Auth AuthMode `json:"auth,omitempty"`
	// Price is the Model's price.
	Price *Price `json:"price,omitempty"`
	// Expose says which gateways the Model attaches to.
	Expose *Expose `json:"expose,omitempty"`
	// Wakes is true when a request starts a Model that has no replica.
	Wakes bool `json:"wakes,omitempty"`
	// Canary is set while a new revision is held at a share of the traffic.
	Canary *Canary `json:"canary,omitempty"`
}

// Canary is the share of traffic that a new revision gets.
type Canary struct {
	// Revision is the hash of the new revision.
	Revision string `json:"revision"`
	// Percent of requests that it gets.
	Percent int32 `json:"percent"`
}

// Progress counts the bytes of a download.
type Progress struct {
	// Done is the number of bytes fetched.
	Done int64 `json:"done"`
	// Total is the number of bytes in all, or 0 when unknown.
	Total int64 `json:"total"`
}

// Event records one transition. On Kubernetes it is also sent as a core Event.
type Event struct {
	// Time is when it happened.
	Time metav1.Time `json:"time"`
	// Type is Normal or Warning.
	Type string `json:"type"`
	// Reason is one word in CamelCase.
	Reason string `json:"reason"`
	// Message is for people.
	Message string `json:"message"`
}
