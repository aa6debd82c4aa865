package access

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/access/usage"
)

// Options configure a Service.
type Options struct {
	// Required is false when anyone may call any Model. A caller who does show a key is still counted and limited.
	Required bool
	// OwnerTokens are the installation's own credentials.
	OwnerTokens []string
	// SaltKey is the secret that cache salts derive from. Gateways must agree on it.
	SaltKey string
	// Client writes the keys that users mint, and asks for reviews.
	Client client.Client
	// Reviews has Kubernetes check tokens, and its RBAC grant access.
	Reviews bool
	OIDC    OIDC

	// Ping checks that the API server can be reached. Nil means that it always can.
	Ping func(ctx context.Context) error
	// StaleAfter is how long known credentials work without the API server. Default: 15 minutes.
	StaleAfter time.Duration

	// ValkeyURL, or else Dir, is where counters and usage are kept. With neither they are in the memory of each of
	// the Gateways, which PeerToken opens.
	ValkeyURL, ValkeyPassword string
	Outage                    OutagePolicy
	Dir                       string
	Gateways                  func(ctx context.Context) ([]string, error)
	PeerToken                 string

	// Now is the clock. Default: time.Now.
	Now func() time.Time
}

// Service is the Gate of a gateway.
type Service struct {
	options  Options
	keys     keyring
	policies policies
	tokens   *tokens
	contact  contact
	counts   *counts
	// minting keeps parallel requests from each finding room for one more key.
	minting sync.Mutex
}

// New returns a service that knows no key or policy until Watch is called. It must be closed.
func New(o Options) (*Service, error) {
	if o.Now == nil {
		o.Now = time.Now
	}
	o.StaleAfter = cmp.Or(o.StaleAfter, 15*time.Minute)
	o.Outage = cmp.Or(o.Outage, OutageLocal)
	if o.Outage != OutageLocal && o.Outage != OutageAllow && o.Outage != OutageDeny {
		return nil, fmt.Errorf("%q is no policy for a Valkey outage; use local, allow or deny", o.Outage)
	}
	if o.OIDC.Issuer != "" && o.OIDC.Audience == "" {
		return nil, errors.New("an OIDC issuer needs an audience, or tokens meant for any other service would work here")
	}
	counts, err := openCounts(o)
	if err != nil {
		return nil, err
	}
	s := &Service{options: o, counts: counts}
	s.tokens = newTokens(o, &s.contact)
	return s, nil
}

var (
	errNoCredential = unauthorised("missing_api_key", "This model needs an API key. Send it as 'Authorization: Bearer KEY' or as 'x-api-key: KEY'.")
	errBadKey       = unauthorised("invalid_api_key", "The API key is not valid. It may have been revoked, or not copied whole.")
	errBadToken     = unauthorised("invalid_api_key", "The credential is neither a Recua API key nor a valid token.")
	errCannotCheck  = &Denial{Status: http.StatusServiceUnavailable, Code: "authentication_unavailable", Header: retryAfter(5 * time.Second),
		Message: "The credential cannot be checked at present. Try again shortly."}
)

func unauthorised(code, message string) *Denial {
	return &Denial{Status: http.StatusUnauthorized, Code: code, Message: message, Header: http.Header{"Www-Authenticate": {"Bearer"}}}
}

var owner = &Caller{User: "recua:owner", ID: "owner", Owner: true}

// Authenticate implements Gate.
func (s *Service) Authenticate(ctx context.Context, credential string) (*Caller, *Denial) {
	switch {
	case credential == "":
		return nil, nil
	case strings.HasPrefix(credential, keyPrefix):
		return s.checkKey(credential)
	}
	for _, token := range s.options.OwnerTokens {
		if subtle.ConstantTimeCompare([]byte(credential), []byte(token)) == 1 {
			return owner, nil
		}
	}
	return s.tokens.check(ctx, credential)
}

func (s *Service) checkKey(text string) (*Caller, *Denial) {
	now := s.options.Now()
	caller, expired := s.keys.find(text, now)
	switch away := s.contact.awayFor(now); {
	case !expired.IsZero():
		return nil, unauthorised("expired_api_key", "The API key expired at "+expired.UTC().Format(time.RFC3339)+". Ask for a new one.")
	case away > s.options.StaleAfter, away > 0 && caller == nil:
		return nil, errCannotCheck
	case caller == nil:
		return nil, errBadKey
	}
	return caller, nil
}

// Allowed implements Gate.
func (s *Service) Allowed(ctx context.Context, caller *Caller, model Target) *Denial {
	_, denial := s.grant(ctx, caller, model)
	return denial
}

// grant returns the policy that counts, which is nil when the caller is let in on other grounds.
func (s *Service) grant(ctx context.Context, caller *Caller, model Target) (*policy, *Denial) {
	if caller != nil && caller.Owner {
		return nil, nil
	}
	open := model.Open || !s.options.Required
	if p := s.policies.match(caller, model.Namespace, model.Name); p != nil {
		if s.contact.awayFor(s.options.Now()) > s.options.StaleAfter && !open {
			return nil, errCannotCheck
		}
		return p, nil
	}
	if open {
		return nil, nil
	}
	if caller == nil {
		return nil, errNoCredential
	}
	// "post" is the verb in the Roles that KServe's users already have.
	allowed, denial := s.tokens.may(ctx, caller, model.Namespace, "models", model.Name, "use", "post")
	if denial != nil || allowed {
		return nil, denial
	}
	return nil, &Denial{Status: http.StatusForbidden, Code: "model_access_denied", Message: fmt.Sprintf(
		"The user %q may not use the model %q. An AccessPolicy in the model's namespace must grant it.", caller.User, model.Name)}
}

// Admit implements Gate.
func (s *Service) Admit(ctx context.Context, caller *Caller, model Target, estimate Tokens) (*Ticket, *Denial) {
	p, denial := s.grant(ctx, caller, model)
	if denial != nil {
		return nil, denial
	}
	t := &Ticket{service: s, subject: usage.Subject{Namespace: model.Namespace, Model: model.Name}}
	// A key means nothing outside its namespace, so it cannot put a user's name on another tenant's bill.
	if caller != nil && (caller.Namespace == "" || caller.Namespace == model.Namespace) {
		t.subject.User, t.subject.Key = caller.User, caller.Key
	}
	if p == nil {
		return t, nil
	}
	t.Priority, t.CacheSalt = p.spec.Priority, s.salt(p, caller)
	if len(p.limits) > 0 {
		t.admitted, t.claims = s.options.Now(), p.claims(caller, estimate)
		if t.store, denial = s.counts.reserve(ctx, t.claims, t.admitted); denial != nil {
			return nil, denial
		}
	}
	return t, nil
}

// salt is keyed, so that nobody can send another tenant's.
func (s *Service) salt(p *policy, caller *Caller) string {
	var scope string
	switch p.spec.IsolateCache {
	case v1alpha1.IsolateUser:
		scope = caller.asUser
	case v1alpha1.IsolatePolicy:
		scope = "policy:" + p.name
	default:
		return ""
	}
	mac := hmac.New(sha256.New, []byte(s.options.SaltKey))
	mac.Write([]byte(p.namespace + "/" + scope))
	return hex.EncodeToString(mac.Sum(nil)[:16])
}
