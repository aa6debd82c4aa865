package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Replica is one complete copy of a model, in one role and one revision. Only the controller writes it. Deleting one
// takes it out of routing, drains it and stops it.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=recua,shortName=rreplica
// +kubebuilder:printcolumn:name="Model",type=string,JSONPath=.spec.model
// +kubebuilder:printcolumn:name="Role",type=string,JSONPath=.spec.role
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=.status.phase
// +kubebuilder:printcolumn:name="Restarts",type=integer,JSONPath=.status.restarts
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=.metadata.creationTimestamp
// +kubebuilder:printcolumn:name="Revision",type=string,JSONPath=.spec.revision,priority=1
// +kubebuilder:printcolumn:name="Node",type=string,JSONPath=.status.members[0].node,priority=1
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=.status.message,priority=1
type Replica struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is what to run.
	Spec ReplicaSpec `json:"spec"`
	// Status is what the runtime last observed.
	// +optional
	Status ReplicaStatus `json:"status,omitzero"`
}

// ReplicaList is a list of Replicas.
//
// +kubebuilder:object:root=true
type ReplicaList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Replica `json:"items"`
}

// Role is the part that a Replica plays.
// +kubebuilder:validation:Enum=serve;prefill;decode
type Role string

// The roles.
const (
	RoleServe   Role = "serve"
	RolePrefill Role = "prefill"
	RoleDecode  Role = "decode"
)

// ReplicaSpec is all that a runtime needs. Only adapters, drainTimeout, storage.size and weightsDigest change in place.
type ReplicaSpec struct {
	// Model is the Model's name.
	Model string `json:"model"`
	// Role is serve, prefill or decode.
	Role Role `json:"role"`
	// Revision is the hash of the revision.
	Revision string `json:"revision"`
	// Slot is the lowest number that no other Replica of the role held when this one was made. Claims belong to slots.
	Slot int32 `json:"slot"`
	// Source is where the weights are.
	Source string `json:"source,omitempty"`
	// SourceSecret names the downloader's credentials.
	SourceSecret string `json:"sourceSecret,omitempty"`
	// WeightsDigest pins the version of the weights.
	WeightsDigest string `json:"weightsDigest,omitempty"`
	// ServedName is the name that the engine answers to.
	ServedName string `json:"servedName"`

	Workload `json:",inline"`

	// LoRA starts the engine able to load adapters.
	LoRA bool `json:"lora,omitempty"`
	// Adapters are the LoRA adapters to hold.
	Adapters []Adapter `json:"adapters,omitempty"`
	// KVEvents has the engine publish changes to its cache.
	KVEvents bool `json:"kvEvents,omitempty"`
	// DrainTimeout is how long requests may take to finish once the Replica is deleted.
	DrainTimeout *Duration `json:"drainTimeout,omitempty"`
}

// ReplicaPhase sums up a Replica's state in a word.
type ReplicaPhase string

// The phases of a Replica.
const (
	// ReplicaPending has no place to run yet.
	ReplicaPending     ReplicaPhase = "Pending"
	ReplicaDownloading ReplicaPhase = "Downloading"
	ReplicaStarting    ReplicaPhase = "Starting"
	ReplicaReady       ReplicaPhase = "Ready"
	ReplicaDraining    ReplicaPhase = "Draining"
	// ReplicaFailed is tried again after a back-off.
	ReplicaFailed ReplicaPhase = "Failed"
)

// Reasons for which a Replica is Pending until others make way. Runtimes and launchers give many more, for people.
const (
	// ReasonNoRoom means that the machine's GPUs or memory budget are taken.
	ReasonNoRoom = "NoRoom"
	// ReasonUnschedulable means that no node fits.
	ReasonUnschedulable = "Unschedulable"
)

// ReplicaStatus is what the runtime last observed of a Replica.
type ReplicaStatus struct {
	// ObservedGeneration is the generation of the spec that this status describes.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Phase is Pending, Downloading, Starting, Ready, Draining or Failed. Only a Ready one gets requests.
	Phase ReplicaPhase `json:"phase,omitempty"`
	// Since is when the phase was entered.
	Since *metav1.Time `json:"since,omitempty"`
	// Reason is one word for the cause of the phase, such as Unschedulable, OOMKilled or EngineExited.
	Reason string `json:"reason,omitempty"`
	// Message says what the Replica is waiting for, or why it failed.
	Message string `json:"message,omitempty"`
	// Endpoint is where the engine listens.
	Endpoint *Endpoint `json:"endpoint,omitempty"`
	// Engine is the engine that was started.
	Engine EngineType `json:"engine,omitempty"`
	// WeightsDigest is the version of the weights in use.
	WeightsDigest string `json:"weightsDigest,omitempty"`
	// Download is the progress of the weights, while they are being fetched.
	Download *Progress `json:"download,omitempty"`
	// Restarts counts how often the copy was started again.
	// +optional
	Restarts int32 `json:"restarts"`
	// Attempt numbers the present start of the copy. Members of earlier attempts are being stopped.
	Attempt int32 `json:"attempt,omitempty"`
	// Failures counts the failures in a row that set the present back-off.
	Failures int32 `json:"failures,omitempty"`
	// RetryAt is when the copy starts again, during a back-off.
	RetryAt *metav1.MicroTime `json:"retryAt,omitempty"`
	// LastFailure is the latest failure. It is cleared once the Replica is ready again.
	LastFailure *Failure `json:"lastFailure,omitempty"`
	// Members are the pods or processes, the leader first.
	Members []Member `json:"members,omitempty"`
	// Adapters is the state of each adapter.
	Adapters []AdapterStatus `json:"adapters,omitempty"`
}

// Endpoint is where an engine listens.
type Endpoint struct {
	// Address is host:port.
	Address string `json:"address"`
	// TLS is true when the engine has a certificate from Recua's CA.
	TLS bool `json:"tls,omitempty"`
	// Instance changes whenever the engine starts anew, and so has an empty cache.
	Instance string `json:"instance,omitempty"`
	// ModelName is what the engine must be sent as "model", when that is not the served name.
	ModelName string `json:"modelName,omitempty"`
	// Concurrency is how many requests the engine runs at once, when known.
	Concurrency int32 `json:"concurrency,omitempty"`
	// CacheTokens is the size of the engine's prefix cache, when known.
	CacheTokens int64 `json:"cacheTokens,omitempty"`
	// KVEventsPort publishes KV events.
	KVEventsPort int32 `json:"kvEventsPort,omitempty"`
	// KVReplayPort replays KV events.
	KVReplayPort int32 `json:"kvReplayPort,omitempty"`
	// BootstrapPort is where an SGLang prefill replica meets its decode peer.
	BootstrapPort int32 `json:"bootstrapPort,omitempty"`
}

// Failure says why a start or a run ended.
type Failure struct {
	// Time is when it happened.
	Time metav1.Time `json:"time"`
	// Reason is one word for the cause.
	Reason string `json:"reason"`
	// Message says what happened and what to do.
	Message string `json:"message"`
	// ExitCode is the engine's, when it exited.
	ExitCode *int32 `json:"exitCode,omitempty"`
	// Log is the engine's last lines.
	Log []string `json:"log,omitempty"`
}

// Member is one pod or process of a Replica.
type Member struct {
	// Name is the rank for a fixed node ("0" is the leader), or GROUP-N for an elastic Ray worker.
	Name string `json:"name"`
	// Group is the Ray worker group.
	Group string `json:"group,omitempty"`
	// Phase is as a Replica's.
	Phase ReplicaPhase `json:"phase,omitempty"`
	// Pod is the pod's name on Kubernetes.
	Pod string `json:"pod,omitempty"`
	// PID is the launcher's process under recua up.
	PID int32 `json:"pid,omitempty"`
	// Node is the machine.
	Node string `json:"node,omitempty"`
	// Zone is the machine's zone.
	Zone string `json:"zone,omitempty"`
}

// AdapterStatus is the state of one adapter on one Replica.
type AdapterStatus struct {
	// Name of the adapter.
	Name string `json:"name"`
	// Loaded is true when the engine reports it.
	Loaded bool `json:"loaded"`
	// ID is llama.cpp's number for it.
	ID *int32 `json:"id,omitempty"`
	// Error is why it could not be loaded.
	Error string `json:"error,omitempty"`
}
