package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AccessPolicy grants subjects the use of Models in its namespace, within limits.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=recua,shortName=rpolicy
// +kubebuilder:printcolumn:name="Models",type=string,JSONPath=.spec.models
// +kubebuilder:printcolumn:name="Users",type=string,JSONPath=.spec.subjects.users
// +kubebuilder:printcolumn:name="Groups",type=string,JSONPath=.spec.subjects.groups
// +kubebuilder:printcolumn:name="Precedence",type=integer,JSONPath=.spec.precedence,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=.metadata.creationTimestamp
type AccessPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is the grant.
	Spec AccessPolicySpec `json:"spec"`
}

// AccessPolicyList is a list of AccessPolicies.
//
// +kubebuilder:object:root=true
type AccessPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []AccessPolicy `json:"items"`
}

// GroupAuthenticated is the group that every caller with a valid credential is in.
const GroupAuthenticated = "system:authenticated"

// AccessPolicySpec is a grant. When several match a request, one counts: that of the highest precedence, then the
// first by name.
type AccessPolicySpec struct {
	// Subjects are who gets the grant.
	Subjects Subjects `json:"subjects"`
	// Models are names of Models in this namespace; "*" is all of them.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=4096
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:XValidation:rule="self.matches('^([*]|[a-z0-9]([-.a-z0-9]*[a-z0-9])?)$')",message="give a Model's metadata.name, or * alone for all; served names and patterns match nothing"
	Models []string `json:"models"`
	// Limits all apply. Each counts over all the policy's Models together.
	// +kubebuilder:validation:MaxItems=16
	Limits []Limit `json:"limits,omitempty"`
	// Precedence decides between policies that match one request; the highest counts. Default: 0.
	Precedence int32 `json:"precedence,omitempty"`
	// Priority of the subjects' requests in the gateway's queue. Default: the Model's.
	Priority Priority `json:"priority,omitempty"`
	// IsolateCache has the gateway set cache_salt, so that users, or the subjects of this policy, share no cached
	// prefix with anyone else. Default: all callers share the cache.
	IsolateCache CacheIsolation `json:"isolateCache,omitempty"`
}

// CacheIsolation says who shares cached prefixes.
// +kubebuilder:validation:Enum=User;Policy
type CacheIsolation string

// The ways to isolate a cache.
const (
	IsolateUser   CacheIsolation = "User"
	IsolatePolicy CacheIsolation = "Policy"
)

// Subjects are users and groups. A caller needs to match one.
type Subjects struct {
	// Users are owners of keys, OIDC users, or system:serviceaccount:NAMESPACE:NAME.
	Users []string `json:"users,omitempty"`
	// Groups are those of keys and tokens. system:authenticated is every caller with a credential.
	Groups []string `json:"groups,omitempty"`
}

// Scope says who shares a counter.
// +kubebuilder:validation:Enum=Key;User;Policy
type Scope string

// The scopes of a counter.
const (
	PerKey    Scope = "Key"
	PerUser   Scope = "User"
	PerPolicy Scope = "Policy"
)

// Limit bounds use within a window of time.
// +kubebuilder:validation:XValidation:rule="has(self.tokens) || has(self.inputTokens) || has(self.outputTokens) || has(self.requests)",message="a limit needs tokens, inputTokens, outputTokens or requests"
// +kubebuilder:validation:XValidation:rule="duration(self.window) >= duration('1s')",message="window must be at least 1s"
type Limit struct {
	// Tokens bounds input and output tokens together. Default: no bound.
	// +kubebuilder:validation:Minimum=1
	Tokens int64 `json:"tokens,omitempty"`
	// InputTokens bounds prompt tokens. Default: no bound.
	// +kubebuilder:validation:Minimum=1
	InputTokens int64 `json:"inputTokens,omitempty"`
	// OutputTokens bounds generated tokens. Default: no bound.
	// +kubebuilder:validation:Minimum=1
	OutputTokens int64 `json:"outputTokens,omitempty"`
	// Requests bounds requests. Default: no bound.
	// +kubebuilder:validation:Minimum=1
	Requests int64 `json:"requests,omitempty"`
	// Window is the time after which the count starts again, such as 1m or 24h.
	Window Duration `json:"window"`
	// Per says who shares a counter: each key, each user, or all the policy's subjects. Default: User.
	Per Scope `json:"per,omitempty"`
}

// APIKey is a caller's credential. Only a hash of the key is stored; deleting the object revokes the key.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=recua,shortName=rkey
// +kubebuilder:printcolumn:name="User",type=string,JSONPath=.spec.user
// +kubebuilder:printcolumn:name="Groups",type=string,JSONPath=.spec.groups
// +kubebuilder:printcolumn:name="Expires",type=string,JSONPath=.spec.expires
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=.metadata.creationTimestamp
type APIKey struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is who the key stands for. It is immutable.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="a key cannot be changed; make a new one with recua keys rotate"
	Spec APIKeySpec `json:"spec"`
}

// APIKeyList is a list of APIKeys.
//
// +kubebuilder:object:root=true
type APIKeyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []APIKey `json:"items"`
}

// APIKeySpec is who a key stands for, in this namespace alone.
type APIKeySpec struct {
	// User owns the key.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=512
	User string `json:"user"`
	// Groups are the owner's groups.
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=512
	Groups []string `json:"groups,omitempty"`
	// Hash is sha256: and the hash of the key's text in hexadecimal.
	// +kubebuilder:validation:Pattern=`^sha256:[0-9a-f]{64}$`
	Hash string `json:"hash"`
	// Expires is when the key stops working. Default: never.
	Expires *metav1.Time `json:"expires,omitempty"`
}
