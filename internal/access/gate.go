// Package access decides who may call which Model, and how much.
package access

import (
	"context"
	"net/http"

	authenticationv1 "k8s.io/api/authentication/v1"
)

// Gate is what a gateway asks about each request.
type Gate interface {
	// Authenticate names the holder of a key or token. An empty credential gives a nil Caller and no error.
	Authenticate(ctx context.Context, credential string) (*Caller, *Denial)
	// Allowed says whether the caller, who may be nil, may use the Model. It counts nothing.
	Allowed(ctx context.Context, caller *Caller, model Target) *Denial
	// Admit is Allowed, and also reserves the estimate against the caller's quotas. The Ticket must be settled.
	Admit(ctx context.Context, caller *Caller, model Target, estimate Tokens) (*Ticket, *Denial)
}

// Caller is who sent a request.
type Caller struct {
	// Namespace and Key name the APIKey. Both are empty for a token.
	Namespace, Key string
	User           string
	Groups         []string
	// ID differs between any two callers who must be kept apart.
	ID string
	// Owner is true for the credential of the installation itself, which may use and see everything.
	Owner bool

	// reviewed is set when Kubernetes vouched for the caller. Nobody else is ever put to its RBAC.
	reviewed *authenticationv1.UserInfo
	// asUser and asKey are the subjects of the caller's quota counters.
	asUser, asKey string
}

// Target is the Model that a request is for.
type Target struct {
	Namespace, Name string
	// Open is true when the Model has opted out of authentication.
	Open bool
}

// Tokens counts the tokens of one request. Cached is the part of Input that came from the cache.
type Tokens struct {
	Input, Cached, Output int64
}

// Denial is a refusal, in the terms of an OpenAI error.
type Denial struct {
	Status        int
	Code, Message string
	// Header holds Retry-After and the x-ratelimit headers.
	Header http.Header
}
