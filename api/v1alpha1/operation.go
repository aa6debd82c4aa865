package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Operation is one tracked change to a Model. Operations on one Model run in turn, and every one ends.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=recua,shortName=rop
// +kubebuilder:printcolumn:name="Model",type=string,JSONPath=.spec.model
// +kubebuilder:printcolumn:name="Type",type=string,JSONPath=.spec.type
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=.status.phase
// +kubebuilder:printcolumn:name="Progress",type=string,JSONPath=.status.progress
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=.metadata.creationTimestamp
// +kubebuilder:printcolumn:name="Waiting for",type=string,JSONPath=.status.waitingFor,priority=1
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=.status.message,priority=1
type Operation struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is the change. It is immutable but for cancel.
	Spec OperationSpec `json:"spec"`
	// Status is how far it has come.
	// +optional
	Status OperationStatus `json:"status,omitzero"`
}

// OperationList is a list of Operations.
//
// +kubebuilder:object:root=true
type OperationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Operation `json:"items"`
}

// OperationType is a kind of change.
// +kubebuilder:validation:Enum=Restart;Stop;Start;Scale;Resize;ExpandVolume;Upgrade;Reconfigure;Rollback;Promote;ReplaceReplica
type OperationType string

// The kinds of change.
const (
	OperationRestart        OperationType = "Restart"
	OperationStop           OperationType = "Stop"
	OperationStart          OperationType = "Start"
	OperationScale          OperationType = "Scale"
	OperationResize         OperationType = "Resize"
	OperationExpandVolume   OperationType = "ExpandVolume"
	OperationUpgrade        OperationType = "Upgrade"
	OperationReconfigure    OperationType = "Reconfigure"
	OperationRollback       OperationType = "Rollback"
	OperationPromote        OperationType = "Promote"
	OperationReplaceReplica OperationType = "ReplaceReplica"
)

// OperationSpec is one change. It has the payload field of its type and no other.
//
// +kubebuilder:validation:XValidation:rule="has(self.scale) == (self.type == 'Scale')",message="type Scale needs spec.scale, and no other type may have it"
// +kubebuilder:validation:XValidation:rule="has(self.resize) == (self.type == 'Resize')",message="type Resize needs spec.resize, and no other type may have it"
// +kubebuilder:validation:XValidation:rule="has(self.expandVolume) == (self.type == 'ExpandVolume')",message="type ExpandVolume needs spec.expandVolume, and no other type may have it"
// +kubebuilder:validation:XValidation:rule="has(self.upgrade) == (self.type == 'Upgrade')",message="type Upgrade needs spec.upgrade, and no other type may have it"
// +kubebuilder:validation:XValidation:rule="has(self.reconfigure) == (self.type == 'Reconfigure')",message="type Reconfigure needs spec.reconfigure, and no other type may have it"
// +kubebuilder:validation:XValidation:rule="has(self.replaceReplica) == (self.type == 'ReplaceReplica')",message="type ReplaceReplica needs spec.replaceReplica, and no other type may have it"
// +kubebuilder:validation:XValidation:rule="!has(self.rollback) || self.type == 'Rollback'",message="only type Rollback may have spec.rollback"
// +kubebuilder:validation:XValidation:rule="!has(self.role) || self.type in ['Scale', 'Resize', 'ExpandVolume', 'Reconfigure']",message="only Scale, Resize, ExpandVolume and Reconfigure take a role"
// +kubebuilder:validation:XValidation:rule="!has(self.scale) || !(has(self.scale.nodes) && has(self.scale.addNodes))",message="give scale.nodes or scale.addNodes, not both"
// +kubebuilder:validation:XValidation:rule="!has(self.scale) || !has(self.scale.replicas) || !(has(self.scale.min) || has(self.scale.max))",message="give scale.replicas for a fixed number, or min and max for the autoscaler; not both"
// +kubebuilder:validation:XValidation:rule="self.model == oldSelf.model && self.type == oldSelf.type && (has(self.role) ? has(oldSelf.role) && self.role == oldSelf.role : !has(oldSelf.role)) && (has(self.deadline) ? has(oldSelf.deadline) && self.deadline == oldSelf.deadline : !has(oldSelf.deadline)) && (has(self.ttl) ? has(oldSelf.ttl) && self.ttl == oldSelf.ttl : !has(oldSelf.ttl)) && self.?force.orValue(false) == oldSelf.?force.orValue(false)",message="an Operation is immutable but for cancel; create another"
// +kubebuilder:validation:XValidation:rule="(has(self.scale) ? has(oldSelf.scale) && self.scale == oldSelf.scale : !has(oldSelf.scale)) && (has(self.upgrade) ? has(oldSelf.upgrade) && self.upgrade == oldSelf.upgrade : !has(oldSelf.upgrade)) && (has(self.rollback) ? has(oldSelf.rollback) && self.rollback == oldSelf.rollback : !has(oldSelf.rollback)) && (has(self.replaceReplica) ? has(oldSelf.replaceReplica) && self.replaceReplica == oldSelf.replaceReplica : !has(oldSelf.replaceReplica))",message="an Operation is immutable but for cancel; create another"
// +kubebuilder:validation:XValidation:rule="(has(self.resize) ? has(oldSelf.resize) && self.resize == oldSelf.resize : !has(oldSelf.resize)) && (has(self.expandVolume) ? has(oldSelf.expandVolume) && self.expandVolume == oldSelf.expandVolume : !has(oldSelf.expandVolume)) && (has(self.reconfigure) ? has(oldSelf.reconfigure) && self.reconfigure == oldSelf.reconfigure : !has(oldSelf.reconfigure))",message="an Operation is immutable but for cancel; create another"
// +kubebuilder:validation:XValidation:rule="!oldSelf.?cancel.orValue(false) || self.?cancel.orValue(false)",message="cancel cannot be unset"
type OperationSpec struct {
	// Model is the name of a Model in this namespace.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Model string `json:"model"`
	// Type is the kind of change. Restart, Stop, Start and Promote take no payload; each other type takes the field of
	// its own name.
	Type OperationType `json:"type"`
	// Role set to prefill aims a Scale, Resize, ExpandVolume or Reconfigure at the prefill role. Default: the role
	// that spec.replicas counts.
	Role Role `json:"role,omitempty"`

	OperationPayload `json:",inline"`

	// Deadline is how long the operation may run before it fails, counted from when it leaves the queue. Default: 30m.
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1s')",message="deadline must be at least 1s; every operation has one"
	Deadline *Duration `json:"deadline,omitempty"`
	// TTL is how long the operation is kept once it has ended. Default: 168h.
	TTL *Duration `json:"ttl,omitempty"`
	// Force ends the Model's earlier operations, without undoing them, and runs at once. Default: false.
	Force bool `json:"force,omitempty"`
	// Cancel ends the operation and undoes its change to the spec. It cannot be unset. Default: false.
	Cancel bool `json:"cancel,omitempty"`
}

// OperationPayload holds the values of a change.
type OperationPayload struct {
	// Scale is the payload of a Scale.
	Scale *Scale `json:"scale,omitempty"`
	// Resize is the payload of a Resize: the resources to change. Others keep their values.
	Resize *corev1.ResourceRequirements `json:"resize,omitempty"`
	// ExpandVolume is the payload of an ExpandVolume.
	ExpandVolume *ExpandVolume `json:"expandVolume,omitempty"`
	// Upgrade is the payload of an Upgrade.
	Upgrade *Upgrade `json:"upgrade,omitempty"`
	// Reconfigure is the payload of a Reconfigure.
	Reconfigure *Reconfigure `json:"reconfigure,omitempty"`
	// Rollback is the optional payload of a Rollback.
	Rollback *Rollback `json:"rollback,omitempty"`
	// ReplaceReplica is the payload of a ReplaceReplica.
	ReplaceReplica *ReplaceReplica `json:"replaceReplica,omitempty"`
}

// Scale changes the number of copies, the size of each, or the autoscaler's bounds.
// +kubebuilder:validation:MinProperties=1
// +kubebuilder:validation:XValidation:rule="!has(self.min) || !has(self.max) || self.min <= self.max",message="min must not exceed max"
type Scale struct {
	// Replicas is the new number of copies. Default: unchanged.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=4096
	Replicas *int32 `json:"replicas,omitempty"`
	// Nodes is the new number of nodes in each copy. Default: unchanged.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1024
	Nodes *int32 `json:"nodes,omitempty"`
	// AddNodes changes the number of nodes in each copy by this much; negative removes. Default: 0.
	// +kubebuilder:validation:Minimum=-1023
	// +kubebuilder:validation:Maximum=1023
	AddNodes *int32 `json:"addNodes,omitempty"`
	// Min is the autoscaler's new lower bound. Default: unchanged.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=4096
	Min *int32 `json:"min,omitempty"`
	// Max is the autoscaler's new upper bound. Default: unchanged.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=4096
	Max *int32 `json:"max,omitempty"`
}

// ExpandVolume grows a Model's claims.
type ExpandVolume struct {
	// Size is the new size of each claim.
	Size resource.Quantity `json:"size"`
}

// Upgrade changes the engine's image, the weights, or both.
// +kubebuilder:validation:MinProperties=1
type Upgrade struct {
	// Image is the new engine image. Default: unchanged.
	Image string `json:"image,omitempty"`
	// Source is the new source of weights. Default: unchanged.
	// +kubebuilder:validation:MaxLength=2048
	Source string `json:"source,omitempty"`
	// CanaryPercent holds the new revision at this share of the traffic until a Promote or a Rollback. Default: the
	// Model's rollout.canaryPercent.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	CanaryPercent *int32 `json:"canaryPercent,omitempty"`
}

// Reconfigure changes the engine's arguments or environment.
// +kubebuilder:validation:MinProperties=1
type Reconfigure struct {
	// Args replace the engine's arguments. An empty list removes them.
	Args *[]string `json:"args,omitempty"`
	// Env sets variables by name.
	Env []corev1.EnvVar `json:"env,omitempty"`
	// UnsetEnv removes variables by name.
	UnsetEnv []string `json:"unsetEnv,omitempty"`
}

// Rollback returns to an earlier revision.
type Rollback struct {
	// To is the revision's number. Default: the last that was rolled out in full or, if that is the present one, the
	// one before.
	// +kubebuilder:validation:Minimum=1
	To *int64 `json:"to,omitempty"`
}

// ReplaceReplica replaces one Replica with a new one.
type ReplaceReplica struct {
	// Name of the Replica.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`
}

// OperationPhase is how far an Operation has come.
type OperationPhase string

// The phases of an Operation.
const (
	OperationPending   OperationPhase = "Pending"
	OperationRunning   OperationPhase = "Running"
	OperationSucceeded OperationPhase = "Succeeded"
	OperationFailed    OperationPhase = "Failed"
	OperationCancelled OperationPhase = "Cancelled"
)

// Ended reports whether the phase is final.
func (p OperationPhase) Ended() bool {
	return p == OperationSucceeded || p == OperationFailed || p == OperationCancelled
}

// OperationStatus is how far an Operation has come.
type OperationStatus struct {
	// Phase is Pending, Running, Succeeded, Failed or Cancelled.
	Phase OperationPhase `json:"phase,omitempty"`
	// Progress is n/m rows done.
	Progress string `json:"progress,omitempty"`
	// WaitingFor says what holds the operation up.
	WaitingFor string `json:"waitingFor,omitempty"`
	// Message says how it ended.
	Message string `json:"message,omitempty"`
	// Rows has one entry for each replica or claim.
	Rows []OperationRow `json:"rows,omitempty"`
	// Previous holds the values from before the change.
	Previous *OperationPayload `json:"previous,omitempty"`
	// StartedAt is when the operation left the queue.
	StartedAt *metav1.Time `json:"startedAt,omitempty"`
	// EndedAt is when it ended.
	EndedAt *metav1.Time `json:"endedAt,omitempty"`
	// Sequence is the operation's place in its Model's queue.
	Sequence int64 `json:"sequence,omitempty"`
	// Change is what the operation does to the Model.
	Change *OperationChange `json:"change,omitempty"`
}

// OperationChange records an Operation's change, so that it is made once and can be undone.
type OperationChange struct {
	// Patch is the change, as a JSON merge patch of the Model.
	Patch string `json:"patch"`
	// Undo is the JSON merge patch that takes it back.
	Undo string `json:"undo"`
	// Applied is true once the Model has been seen with the change.
	Applied bool `json:"applied,omitempty"`
}

// OperationRow is the state of one replica or claim in an Operation.
type OperationRow struct {
	// Name of the replica or claim.
	Name string `json:"name"`
	// Done is true once it is as the operation wants it.
	Done bool `json:"done"`
	// State says where it stands.
	State string `json:"state,omitempty"`
}
