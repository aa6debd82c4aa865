package v1alpha1

// The conditions of a Model.
const (
	// ConditionReady is true while the Model answers requests, or will wake for one.
	ConditionReady = "Ready"
	// ConditionAccepted is true when the spec, merged with its Presets, can be run.
	ConditionAccepted = "Accepted"
	// ConditionUpToDate is true when exactly the wanted replicas exist, all ready and of the wanted revision.
	ConditionUpToDate = "UpToDate"
	// ConditionNameUnique is false while another Model of the namespace has the same served name.
	ConditionNameUnique = "NameUnique"
	// ConditionAdaptersReady is true when every ready replica holds every adapter.
	ConditionAdaptersReady = "AdaptersReady"
	// ConditionExposed is true when the gateways have accepted the Model's routes.
	ConditionExposed = "Exposed"
	// ConditionPreciseRouting is false while routing has fallen back from KV events to the estimate.
	ConditionPreciseRouting = "PreciseRouting"
	// ConditionStorageSized is true when every claim in use has the size that the spec gives.
	ConditionStorageSized = "StorageSized"
)

// Reasons for which Ready is true. While it is false, its reason is the Model's phase.
const (
	ReasonServing  = "Serving"
	ReasonExternal = "External"
	// ReasonIdle means that the next request wakes the Model, and ReasonWaking that one has.
	ReasonIdle   = "Idle"
	ReasonWaking = "Waking"
)

// The reasons of Accepted.
const (
	ReasonAccepted       = "Accepted"
	ReasonInvalidSpec    = "InvalidSpec"
	ReasonPresetNotFound = "PresetNotFound"
)

// The reasons of UpToDate. It is true with the first two.
const (
	ReasonUpToDate = "UpToDate"
	// ReasonCanary means that the new revision is up, and held at its share of the traffic.
	ReasonCanary      = "Canary"
	ReasonProgressing = "Progressing"
	// ReasonRolloutFailed means that a new replica does not start. Those that it should replace keep serving.
	ReasonRolloutFailed = "RolloutFailed"
	// ReasonReplicaFailed means that a replica has failed and is being started again.
	ReasonReplicaFailed = "ReplicaFailed"
	// ReasonNotAccepted means that the last accepted spec is still in force.
	ReasonNotAccepted = "NotAccepted"
)

// The reasons of NameUnique.
const (
	ReasonUnique            = "Unique"
	ReasonModelNameConflict = "ModelNameConflict"
)

// The reasons of AdaptersReady.
const (
	ReasonLoaded        = "Loaded"
	ReasonLoading       = "Loading"
	ReasonRolling       = "Rolling"
	ReasonAdapterFailed = "AdapterFailed"
)

// The reasons of PreciseRouting.
const (
	ReasonKVEvents   = "KVEvents"
	ReasonEstimating = "Estimating"
)

// The reasons of StorageSized. With the last two, waiting does not help.
const (
	ReasonSized           = "Sized"
	ReasonExpanding       = "Expanding"
	ReasonNotExpandable   = "NotExpandable"
	ReasonExpansionFailed = "ExpansionFailed"
)

// Reasons of Exposed. Any other names what is wrong with a route, and may be a gateway's own.
const (
	ReasonRouteAccepted = "RouteAccepted"
	ReasonRoutePending  = "RoutePending"
)
