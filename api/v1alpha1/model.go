package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Model is a language model that Recua serves.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.replicas,statuspath=.status.replicas,selectorpath=.status.selector
// +kubebuilder:resource:categories=recua,shortName=rmodel
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=.status.phase
// +kubebuilder:printcolumn:name="Ready",type=integer,JSONPath=.status.readyReplicas
// +kubebuilder:printcolumn:name="Desired",type=integer,JSONPath=.status.desiredReplicas
// +kubebuilder:printcolumn:name="Engine",type=string,JSONPath=.status.engine
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=.metadata.creationTimestamp
// +kubebuilder:printcolumn:name="URL",type=string,JSONPath=.status.url,priority=1
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=.status.message,priority=1
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 63",message="a Model's name has at most 63 characters; put a longer one in spec.servedName"
type Model struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is what to serve, and how.
	Spec ModelSpec `json:"spec"`
	// Status is what Recua last observed.
	// +optional
	Status ModelStatus `json:"status,omitzero"`
}

// ModelList is a list of Models.
//
// +kubebuilder:object:root=true
type ModelList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Model `json:"items"`
}

// ModelSpec says what to serve. Only source is needed.
//
// +kubebuilder:validation:XValidation:rule="has(self.source) || has(self.external) || has(self.presets) || (has(self.engine) && has(self.engine.type) && self.engine.type in ['sim', 'custom', 'none'])",message="set spec.source, such as hf://org/repo; only external Models and the engines sim, custom and none need none"
// +kubebuilder:validation:XValidation:rule="has(self.presets) || !has(self.engine) || !has(self.engine.type) || self.engine.type != 'custom' || has(self.engine.command)",message="a custom engine needs engine.command"
type ModelSpec struct {
	Settings `json:",inline"`

	// Presets are merged in order, and this spec wins over all of them. Each is looked up in the Model's namespace,
	// then in recua-system.
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=253
	Presets []string `json:"presets,omitempty"`
	// Replicas is the number of whole copies of the model; with prefill, of the decode role. With autoscaling it
	// is only the number to start from. Default: 1.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=4096
	Replicas *int32 `json:"replicas,omitempty"`
	// Stopped frees all compute, and keeps the spec, claims and keys. Default: false.
	Stopped bool `json:"stopped,omitempty"`
	// TerminationPolicy says what deleting the Model does. DoNotTerminate refuses it, Halt keeps the claims, Delete
	// removes them, and WipeOut also removes cached weights that no other Model uses. Default: Delete.
	TerminationPolicy TerminationPolicy `json:"terminationPolicy,omitempty"`
}

// Settings is the part of a Model's spec that a Preset can supply.
//
// No field in it has a schema default, which would override every Preset. Defaults apply after the merge.
//
// +kubebuilder:validation:XValidation:rule="!has(self.external) || !(has(self.source) || has(self.engine))",message="external takes the place of source and engine; remove one or the other"
// +kubebuilder:validation:XValidation:rule="!has(self.external) || !(has(self.prefill) || has(self.autoscaling) || has(self.adapters) || has(self.ray) || has(self.storage))",message="Recua does not run an external Model, so it cannot have prefill, autoscaling, adapters, ray or storage"
type Settings struct {
	// Source is where the weights are: hf://org/repo[@revision][/file], s3://bucket/path, oci://registry/image,
	// https://host/file, pvc://claim/path or file:///path. Default: none, which suits only external Models and the
	// engines sim, custom and none.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:XValidation:rule="self.matches('^(hf|s3|oci|https?|pvc|file)://.+')",message="unknown scheme; start the source with hf://, s3://, oci://, https://, pvc:// or file://"
	Source string `json:"source,omitempty"`
	// SourceSecret names a Secret in this namespace whose keys are given to the downloader as variables, such as
	// HF_TOKEN, AWS_ACCESS_KEY_ID and AWS_ENDPOINT_URL. Under recua up it is a folder in $RECUA_HOME/secrets/NAMESPACE.
	// Default: none.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	SourceSecret string `json:"sourceSecret,omitempty"`
	// ServedName is what clients send as "model". It may hold slashes. Default: the Model's name.
	// +kubebuilder:validation:MaxLength=253
	ServedName string `json:"servedName,omitempty"`

	Workload `json:",inline"`

	// Prefill splits prefill from decode. The workload fields above then describe the decode role.
	Prefill *Prefill `json:"prefill,omitempty"`
	// Adapters are LoRA adapters, each served under its own name.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=1024
	Adapters []Adapter `json:"adapters,omitempty"`
	// Autoscaling lets demand set the number of replicas, in place of spec.replicas.
	Autoscaling *Autoscaling `json:"autoscaling,omitempty"`
	// Routing says how requests are spread over replicas.
	Routing Routing `json:"routing,omitzero"`
	// Rollout says how replicas are replaced.
	Rollout Rollout `json:"rollout,omitzero"`
	// Expose attaches the Model to Gateway API gateways. Kubernetes only.
	Expose *Expose `json:"expose,omitempty"`
	// External names servers that Recua routes to but does not run, in place of source and engine.
	External *External `json:"external,omitempty"`
	// Auth set to None lets anyone call this Model, also on a gateway that requires keys. Required leaves it to the
	// gateway, so one that runs with --auth none still asks for no key. Default: Required.
	Auth AuthMode `json:"auth,omitempty"`
	// Price is what recua usage charges for this Model.
	Price *Price `json:"price,omitempty"`
}

// TerminationPolicy says what deleting a Model does.
// +kubebuilder:validation:Enum=DoNotTerminate;Halt;Delete;WipeOut
type TerminationPolicy string

// The termination policies.
const (
	// TerminationDoNotTerminate refuses the delete.
	TerminationDoNotTerminate TerminationPolicy = "DoNotTerminate"
	// TerminationHalt keeps the claims for a later Model of the same name.
	TerminationHalt TerminationPolicy = "Halt"
	// TerminationDelete removes replicas and claims.
	TerminationDelete TerminationPolicy = "Delete"
	// TerminationWipeOut also removes cached weights that no other Model uses.
	TerminationWipeOut TerminationPolicy = "WipeOut"
)

// AuthMode says whether callers need a credential.
// +kubebuilder:validation:Enum=Required;None
type AuthMode string

// The modes of authentication.
const (
	AuthRequired AuthMode = "Required"
	AuthNone     AuthMode = "None"
)

// Prefill describes the prefill role. A workload field left out is taken from the decode role; engine merges field by
// field, as over a Preset.
type Prefill struct {
	// Replicas is the number of prefill copies. Default: 1.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=4096
	Replicas *int32 `json:"replicas,omitempty"`

	Workload `json:",inline"`

	// Autoscaling lets prefill pressure set the number of prefill replicas. One stays while decode has any, whatever
	// min and idleAfter say.
	Autoscaling *Autoscaling `json:"autoscaling,omitempty"`
}

// Adapter is a LoRA adapter.
type Adapter struct {
	// Name is what clients send as "model" to use the adapter.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
	// Source is where the adapter's weights are, in any form that a Model's source takes.
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:Pattern=`^(hf|s3|oci|https?|pvc|file)://.+`
	Source string `json:"source"`
	// Priority of requests for this adapter. Default: the Model's.
	Priority Priority `json:"priority,omitempty"`
}

// Autoscaling bounds the number of replicas that demand may ask for.
// +kubebuilder:validation:XValidation:rule="!has(self.min) || !has(self.max) || self.min <= self.max",message="min must not exceed max"
type Autoscaling struct {
	// Min is the fewest replicas. With 0 the Model goes idle, and the next request wakes it. Default: 1.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=4096
	Min *int32 `json:"min,omitempty"`
	// Max is the most replicas. Default: min, and at least 1.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=4096
	Max *int32 `json:"max,omitempty"`
	// TargetConcurrency is the number of running and queued requests to aim at for each replica. Default: 16,
	// and 4 for prefill.
	// +kubebuilder:validation:Minimum=1
	TargetConcurrency *int32 `json:"targetConcurrency,omitempty"`
	// IdleAfter is how long a Model with min 0 keeps its last replica without a request. Default: 5m.
	IdleAfter *Duration `json:"idleAfter,omitempty"`
	// ScaleDownAfter is how long demand must stay low before a replica is removed. Default: 5m, or idleAfter if shorter.
	ScaleDownAfter *Duration `json:"scaleDownAfter,omitempty"`
}

// RoutingPolicy is a rule for picking a replica.
// +kubebuilder:validation:Enum=CacheAware;LeastLoad;RoundRobin
type RoutingPolicy string

// The routing policies.
const (
	RoutingCacheAware RoutingPolicy = "CacheAware"
	RoutingLeastLoad  RoutingPolicy = "LeastLoad"
	RoutingRoundRobin RoutingPolicy = "RoundRobin"
)

// Priority orders requests that wait at the gateway.
// +kubebuilder:validation:Enum=Critical;Standard;Sheddable
type Priority string

// The priorities, highest first.
const (
	PriorityCritical  Priority = "Critical"
	PriorityStandard  Priority = "Standard"
	PrioritySheddable Priority = "Sheddable"
)

// Routing says how requests are spread over replicas.
type Routing struct {
	// Policy picks the replica. CacheAware weighs cached prefixes against load, LeastLoad looks at load alone, and
	// RoundRobin takes turns. Default: CacheAware.
	Policy RoutingPolicy `json:"policy,omitempty"`
	// Precise follows the engines' KV events in place of estimating their caches. Changing it rolls the replicas.
	// Default: false.
	Precise *bool `json:"precise,omitempty"`
	// Timeout bounds a whole request, its stream included; 0s means no bound. Default: 10m.
	Timeout *Duration `json:"timeout,omitempty"`
	// Priority of requests whose AccessPolicy sets none. Default: Standard.
	Priority Priority `json:"priority,omitempty"`
	// MaxConcurrency is how many requests a replica runs at once before the gateway queues. Default: what the engine can run.
	// +kubebuilder:validation:Minimum=1
	MaxConcurrency *int32 `json:"maxConcurrency,omitempty"`
	// MaxQueue is how many requests may wait at each gateway; more get 429. Default: 1024.
	// +kubebuilder:validation:Minimum=0
	MaxQueue *int32 `json:"maxQueue,omitempty"`
	// SplitThreshold is the fewest uncached prompt tokens for which a prefill replica is used; 0 always splits. Default: 256.
	// +kubebuilder:validation:Minimum=0
	SplitThreshold *int32 `json:"splitThreshold,omitempty"`
}

// Rollout says how replicas are replaced.
//
// +kubebuilder:validation:XValidation:rule="!has(self.maxSurge) || !has(self.maxUnavailable) || !(string(self.maxSurge) in ['0', '0%'] && string(self.maxUnavailable) in ['0', '0%'])",message="with maxSurge and maxUnavailable both 0 no replica could ever be replaced; raise one"
type Rollout struct {
	// MaxSurge is how many replicas may exist above the wanted number, as a count or a percentage rounded up. With 0 a
	// rollout needs no spare GPU. Default: 1.
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 0 && self <= 4096 : self.matches('^(100|[0-9]{1,2})%$')",message="give a count from 0 to 4096, or a percentage such as 25%"
	MaxSurge *intstr.IntOrString `json:"maxSurge,omitempty"`
	// MaxUnavailable is how many replicas may be missing from the wanted number, as a count or a percentage rounded
	// down. Default: 0, or 1 when maxSurge is 0.
	// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 0 && self <= 4096 : self.matches('^(100|[0-9]{1,2})%$')",message="give a count from 0 to 4096, or a percentage such as 25%"
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`
	// DrainTimeout is how long a replica may take to finish its requests before it is stopped. Default: 10m.
	DrainTimeout *Duration `json:"drainTimeout,omitempty"`
	// CanaryPercent holds each new revision at this share of the traffic until recua promote or a rollback. With 0
	// it runs and gets no request. Default: revisions are not held.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	CanaryPercent *int32 `json:"canaryPercent,omitempty"`
}

// Expose attaches a Model to Gateway API gateways.
// +kubebuilder:validation:XValidation:rule="!(has(self.gateways) && has(self.routes))",message="give gateways, for a route that Recua makes, or routes, for your own; not both"
type Expose struct {
	// Gateways get an HTTPRoute that Recua makes.
	// +kubebuilder:validation:MaxItems=32
	Gateways []GatewayRef `json:"gateways,omitempty"`
	// Routes names your own HTTPRoutes in this namespace, whose state and URLs status then shows.
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=253
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	Routes []string `json:"routes,omitempty"`
}

// GatewayRef names a Gateway, or one of its listeners.
type GatewayRef struct {
	// Name of the Gateway.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`
	// Namespace of the Gateway. Default: the Model's.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Namespace string `json:"namespace,omitempty"`
	// SectionName is the listener. Default: all that accept the route.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	SectionName string `json:"sectionName,omitempty"`
}

// External names OpenAI-compatible servers that Recua does not run.
type External struct {
	// URLs are the servers' base addresses, such as http://host:8000.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=1024
	// +kubebuilder:validation:items:MaxLength=2048
	// +kubebuilder:validation:items:Pattern=`^https?://[^/]+`
	URLs []string `json:"urls"`
	// Model is the name that the servers know the model by. Default: the served name.
	// +kubebuilder:validation:MaxLength=2048
	Model string `json:"model,omitempty"`
	// Credential is the provider's API key.
	Credential *SecretKey `json:"credential,omitempty"`
}

// SecretKey names one value of a Secret in the Model's namespace.
type SecretKey struct {
	// Name of the Secret.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`
	// Key within the Secret. Default: api-key.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[-._a-zA-Z0-9]+$`
	Key string `json:"key,omitempty"`
}

// Price is the cost of a million tokens, in any one currency.
type Price struct {
	// Input is the price of a million prompt tokens, such as "0.15". Default: 0.
	Input *resource.Quantity `json:"input,omitempty"`
	// CachedInput is the price of a million prompt tokens read from the cache. Default: input.
	CachedInput *resource.Quantity `json:"cachedInput,omitempty"`
	// Output is the price of a million generated tokens. Default: 0.
	Output *resource.Quantity `json:"output,omitempty"`
}
