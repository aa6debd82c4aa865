// Package quota counts use against limits, in memory or in Valkey.
//
// A window opens with the first request and lasts for the limit's time. A request is admitted while anything is left,
// and reserves an estimate until it is settled, so parallel requests overrun a limit by about one request at most.
package quota

import (
	"context"
	"time"
)

// Unit is what a counter counts.
type Unit string

// The units.
const (
	Tokens       Unit = "tokens"
	InputTokens  Unit = "inputTokens"
	OutputTokens Unit = "outputTokens"
	Requests     Unit = "requests"
)

// Counter names one count. It leaves out the limit's amount, so that changing a limit keeps what was used.
type Counter struct {
	Namespace string        `json:"namespace"`
	Policy    string        `json:"policy"`
	Unit      Unit          `json:"unit"`
	Window    time.Duration `json:"window"`
	// Subject is "user:NAME", "key:NAME", or empty for all the policy's subjects together.
	Subject string `json:"subject,omitempty"`
}

// State is a counter's present window.
type State struct {
	// Ends, in Unix milliseconds, also tells one window from the next.
	Ends     int64 `json:"ends"`
	Used     int64 `json:"used"`
	Reserved int64 `json:"reserved,omitempty"`
}

// Claim is one request's share of one counter. All the claims of a request belong to one policy.
type Claim struct {
	Counter
	Limit int64
	// Estimate is reserved at admission, and Actual takes its place when the request ends.
	Estimate, Actual int64
	// State is filled in by Reserve.
	State State

	// account is where Memory keeps the counter.
	account *account
}

// Left is what remains of the limit.
func (c *Claim) Left() int64 { return max(0, c.Limit-c.State.Used-c.State.Reserved) }

// Reading is a counter with its state.
type Reading struct {
	Counter
	State
}

// Store holds counters.
type Store interface {
	// Reserve takes every claim's estimate, or none when one has nothing left.
	Reserve(ctx context.Context, claims []Claim, now time.Time) (admitted bool, err error)
	// Settle ends claims that Reserve admitted. A request that outlasts its window is charged to the next.
	Settle(ctx context.Context, claims []Claim, now time.Time) error
	// Read returns the open windows of a namespace.
	Read(ctx context.Context, namespace string, now time.Time) ([]Reading, error)
}

// at returns the window that is open at now, which is a new one when the last has ended.
func (s State) at(now time.Time, window time.Duration) State {
	if s.Ends > now.UnixMilli() {
		return s
	}
	return State{Ends: now.Add(window).UnixMilli()}
}
