package access

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/tidwall/gjson"
)

// OIDC says whose tokens identify callers.
type OIDC struct {
	// Issuer is the issuer's URL. Empty turns OIDC off.
	Issuer string
	// Audience must be in each token.
	Audience string
	// UserClaim (default sub) and GroupsClaim (default groups) name claims; a dot reaches into an object.
	UserClaim, GroupsClaim string
}

// issuer verifies tokens. It finds the issuer's keys at the first token, so that a gateway starts while it is down.
type issuer struct {
	config OIDC
	now    func() time.Time

	mu       sync.Mutex
	verifier *oidc.IDTokenVerifier
}

func (i *issuer) discover(ctx context.Context) (*oidc.IDTokenVerifier, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.verifier == nil {
		provider, err := oidc.NewProvider(oidc.ClientContext(ctx, &http.Client{Timeout: checkTimeout}), i.config.Issuer)
		if err != nil {
			return nil, err
		}
		i.verifier = provider.Verifier(&oidc.Config{ClientID: i.config.Audience, Now: i.now})
	}
	return i.verifier, nil
}

func (i *issuer) verify(ctx context.Context, token string) (verdict, error) {
	verifier, err := i.discover(ctx)
	if err != nil {
		return verdict{}, err
	}
	verified, err := verifier.Verify(ctx, token)
	if err != nil {
		// The library flattens the cause to text. An issuer that is down says nothing about the token.
		if strings.Contains(err.Error(), "fetching keys") {
			return verdict{}, err
		}
		return verdict{}, nil
	}
	var claims json.RawMessage
	if err := verified.Claims(&claims); err != nil {
		return verdict{}, errors.Join(errors.New("reading a token's claims"), err)
	}
	caller := i.config.caller(claims)
	return verdict{accepted: caller != nil, caller: caller}, nil
}

// caller returns nil for claims that name nobody who can be trusted.
func (o OIDC) caller(claims []byte) *Caller {
	claim := func(name string) gjson.Result {
		if whole := gjson.GetBytes(claims, gjson.Escape(name)); whole.Exists() {
			return whole
		}
		return gjson.GetBytes(claims, name)
	}
	user := claim(cmp.Or(o.UserClaim, "sub")).Str
	verified := claim("email_verified")
	if user == "" || reserved(user) || o.UserClaim == "email" && verified.Exists() && !verified.Bool() {
		return nil
	}
	var groups []string
	for _, group := range claim(cmp.Or(o.GroupsClaim, "groups")).Array() {
		groups = append(groups, group.String())
	}
	return newCaller("", user, slices.DeleteFunc(groups, reserved))
}

// reserved names belong to Kubernetes and to Recua. An issuer cannot speak for them.
func reserved(name string) bool {
	return strings.HasPrefix(name, "system:") || strings.HasPrefix(name, "recua:")
}

// unverifiedClaims only choose who checks a token, and shorten how long the answer is kept.
type unverifiedClaims struct {
	Issuer string  `json:"iss"`
	Expiry float64 `json:"exp"`
}

func peekClaims(token string) (claims unverifiedClaims) {
	if parts := strings.SplitN(token, ".", 4); len(parts) == 3 {
		payload, _ := base64.RawURLEncoding.DecodeString(parts[1])
		_ = json.Unmarshal(payload, &claims)
	}
	return claims
}

func (c unverifiedClaims) expires() time.Time {
	if c.Expiry <= 0 {
		return time.Time{}
	}
	return time.Unix(int64(c.Expiry), 0)
}
