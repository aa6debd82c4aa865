// Package trust derives the credentials that Recua's parts show one another.
package trust

import (
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"net/http"
	"strings"
)

// Root is the one secret of an installation. The controller and the gateways hold it; an engine holds only what is
// derived for its own Model, so nothing has to be stored or looked up for each Model.
type Root []byte

// EngineKey is the bearer token that a Model's engines demand, so that they cannot be used around the gateway.
func (r Root) EngineKey(namespace, model string) string { return r.derive("engine", namespace, model) }

// LauncherToken is the bearer token that a Model's launchers demand.
func (r Root) LauncherToken(namespace, model string) string {
	return r.derive("launcher", namespace, model)
}

// PeerToken is the bearer token that a gateway's peer port demands.
func (r Root) PeerToken() string { return r.derive("peer") }

// Key returns a secret for one other purpose, such as signing cookies.
func (r Root) Key(purpose string) string { return r.derive("key", purpose) }

func (r Root) derive(parts ...string) string {
	mac := hmac.New(sha256.New, r)
	mac.Write([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(mac.Sum(nil))
}

// Require lets through only the requests that carry token as their bearer.
func Require(token string, next http.Handler) http.Handler {
	want := []byte("Bearer " + token)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if token == "" || subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), want) != 1 {
			http.Error(w, "this port is for Recua's own parts and needs their credential", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}
