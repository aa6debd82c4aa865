// Package launch is the protocol between a runtime and a launcher.
//
// A runtime starts `recua launch` with a Spec and then asks it, over HTTP with the Model's launcher token, how it is
// doing. A launcher makes one attempt: when that fails it reports why until it is stopped, and the runtime decides when
// to start another. SIGTERM makes it drain, stop the engine and exit.
//
// A launcher outlives the Recua that started it, so fields may be added here but never changed.
package launch

import (
	"time"

	"recua.dev/recua/api/v1alpha1"
)

// DefaultDrainTimeout is how long a launcher drains when the Replica does not say.
const DefaultDrainTimeout = 10 * time.Minute

// Version is the version of this protocol.
const Version = 1

// How a launcher gets its Spec and credentials. None of these reaches the engine under these names.
const (
	// EnvSpec holds the Spec as JSON.
	EnvSpec = "RECUA_LAUNCH"
	// EnvToken holds the token that the launcher demands.
	EnvToken = "RECUA_LAUNCH_TOKEN"
	// EnvEngineKey holds the key that the engine must demand.
	EnvEngineKey = "RECUA_ENGINE_KEY"
	// EnvAddress holds the address at which other members reach this one: the pod's IP, or loopback.
	EnvAddress = "RECUA_ADDRESS"
	// EnvSourcePrefix starts the name of each variable from the Model's sourceSecret, which is for the downloader alone.
	EnvSourcePrefix = "RECUA_SOURCE_"
)

// The launcher's routes.
const (
	// PathStatus answers GET with a Status. With ?after=SERIAL it waits, for at most 30 s, until Serial differs.
	PathStatus = "/status"
	// PathUpdate takes an Update by PUT.
	PathUpdate = "/update"
	// PathLive answers 200 while the launcher runs, and PathReady while the member is ready. They need no token.
	PathLive  = "/livez"
	PathReady = "/readyz"
)

// Spec is all that one member of a Replica needs to start.
type Spec struct {
	Version   int    `json:"version"`
	Namespace string `json:"namespace"`
	Replica   string `json:"replica"`
	// Workload is the Replica's spec. The runtime has put engine.env into the launcher's own environment.
	Workload v1alpha1.ReplicaSpec `json:"workload"`

	// Member is the member's name, Rank its place among the fixed nodes (0 leads), and Group the Ray worker group of an
	// elastic member.
	Member string `json:"member"`
	Rank   int    `json:"rank,omitempty"`
	Group  string `json:"group,omitempty"`
	// Leader is the leader's host name or address, and LeaderPorts its ports. On the leader it is empty.
	Leader      string `json:"leader,omitempty"`
	LeaderPorts Ports  `json:"leaderPorts,omitzero"`

	// Bind is the address to listen on: loopback on one machine, every address in a pod.
	Bind  string `json:"bind"`
	Ports Ports  `json:"ports"`

	// CacheDir holds downloaded weights, and ClaimsDir the claim of each pvc:// source in a folder of its name.
	CacheDir  string `json:"cacheDir"`
	ClaimsDir string `json:"claimsDir,omitempty"`
	// EnginesDir is searched for engines before PATH.
	EnginesDir string `json:"enginesDir,omitempty"`
	// WorkDir is a writable folder of this member alone.
	WorkDir string `json:"workDir"`
	// RayDir is where a Ray head keeps its sockets and logs: a short path, which the launcher makes and the runtime
	// removes. Without it the launcher picks one in /tmp.
	RayDir string `json:"rayDir,omitempty"`
	// LogFile takes the engine's output, and is rotated. Without it the output goes to the launcher's own.
	LogFile string `json:"logFile,omitempty"`
	// TLSDir holds tls.crt, tls.key and ca.crt for the engine. The files are replaced before they expire.
	TLSDir string `json:"tlsDir,omitempty"`
}

// Ports are the ports of one member. Those that its workload does not need are 0.
type Ports struct {
	Launcher int `json:"launcher"`
	Engine   int `json:"engine,omitempty"`
	// Front is where the launcher stands before an engine that cannot demand a key or renew a certificate.
	Front int `json:"front,omitempty"`
	// Group is where the ranks of a multi-node engine meet, and DataRPC where its data-parallel ranks do.
	Group   int `json:"group,omitempty"`
	DataRPC int `json:"dataRPC,omitempty"`
	// Transfer (the side channel or bootstrap port) starts a range of one port for each data-parallel rank.
	KVEvents int `json:"kvEvents,omitempty"`
	KVReplay int `json:"kvReplay,omitempty"`
	Transfer int `json:"transfer,omitempty"`

	RayGCS       int `json:"rayGCS,omitempty"`
	RayDashboard int `json:"rayDashboard,omitempty"`
	RayClient    int `json:"rayClient,omitempty"`
	RayMetrics   int `json:"rayMetrics,omitempty"`
}

// Update is the part of a Spec that changes while the member runs.
type Update struct {
	// Generation is the Replica's, and comes back in Status.
	Generation   int64              `json:"generation"`
	Adapters     []v1alpha1.Adapter `json:"adapters,omitempty"`
	DrainTimeout *v1alpha1.Duration `json:"drainTimeout,omitempty"`
}

// Status is how one member is doing.
type Status struct {
	Version int `json:"version"`
	// Serial grows with every change.
	Serial uint64 `json:"serial"`
	// Generation is that of the last Update.
	Generation int64 `json:"generation,omitempty"`
	// Phase is Downloading, Starting, Ready, Draining or Failed. Failed is final. A worker is Ready once it runs.
	Phase   v1alpha1.ReplicaPhase `json:"phase"`
	Reason  string                `json:"reason,omitempty"`
	Message string                `json:"message,omitempty"`

	Download      *v1alpha1.Progress  `json:"download,omitempty"`
	WeightsDigest string              `json:"weightsDigest,omitempty"`
	Engine        v1alpha1.EngineType `json:"engine,omitempty"`
	// Endpoint is set on a leader with an engine.
	Endpoint *v1alpha1.Endpoint       `json:"endpoint,omitempty"`
	Adapters []v1alpha1.AdapterStatus `json:"adapters,omitempty"`
	Failure  *v1alpha1.Failure        `json:"failure,omitempty"`
}
