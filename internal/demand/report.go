// Package demand carries each gateway's load to the controller.
//
// A gateway serves a stream of reports on its peer port, and the controller follows every gateway. The follower
// thus knows which gateways it has not heard from, and one that restarts has the whole state at once.
package demand

import "context"

// Report is the whole present load of one gateway. A Model that is not in it has none there.
type Report struct {
	Gateway string  `json:"gateway"`
	Models  []Model `json:"models,omitempty"`
}

// Model is the load on one Model at one gateway.
type Model struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Running counts requests at an engine, and Queued those that wait at the gateway, held ones included.
	Running int `json:"running,omitempty"`
	Queued  int `json:"queued,omitempty"`
	// Prefilling counts requests that are at, or wait for, a prefill replica.
	Prefilling int `json:"prefilling,omitempty"`
	// Total counts authorised requests since the gateway started, so that one between two reports is not missed.
	Total uint64 `json:"total,omitempty"`
	// PreciseError says why precise routing has fallen back to the estimate.
	PreciseError string    `json:"preciseError,omitempty"`
	Replicas     []Replica `json:"replicas,omitempty"`
}

// Replica is the load that one gateway has put on one Replica.
type Replica struct {
	Name    string `json:"name"`
	Running int    `json:"running,omitempty"`
	// PrefillTokens are uncached prompt tokens of requests that have had no first token yet.
	PrefillTokens int `json:"prefillTokens,omitempty"`
	// CachedTokens is how much of the replica's cache the gateway believes to be warm.
	CachedTokens int `json:"cachedTokens,omitempty"`
	// KVUsage is the engine's own figure, from 0 to 1.
	KVUsage float64 `json:"kvUsage,omitempty"`
}

// Source is a gateway, as the reporter sees it.
type Source interface {
	// Demand returns the present load.
	Demand() Report
	// Urgent receives when a report should not wait for the next tick, as when a request is held for a sleeping Model.
	Urgent() <-chan struct{}
}

// Gateways lists the base URLs of the peer ports of all gateways, those that are draining included.
type Gateways func(ctx context.Context) ([]string, error)
