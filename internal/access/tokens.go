package access

import (
	"context"
	"crypto/sha256"
	"errors"
	"log/slog"
	"strings"
	"time"

	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/utils/lru"

	"recua.dev/recua/api/v1alpha1"
)

const (
	// A verdict is used for this long before it is asked for again.
	acceptedFor = 30 * time.Second
	refusedFor  = 5 * time.Second

	maxVerdicts = 10_000
	// checksASecond keeps a flood of made-up tokens from reaching the API server or the issuer.
	checksASecond = 200
	checkTimeout  = 10 * time.Second
	// minTokenLength turns away, unasked, the placeholders that OpenAI's clients insist on sending.
	minTokenLength = 16
)

// verdict is the answer about a token, or about a right. An accepted token has a caller.
type verdict struct {
	accepted bool
	caller   *Caller
	at       time.Time
	// expires is the token's own end, when known.
	expires time.Time
}

// tokens checks credentials that are not keys, and remembers the answers briefly.
type tokens struct {
	options Options
	contact *contact
	oidc    *issuer
	// Refusals have a cache of their own, so that they cannot push out the tokens in use.
	accepted, refused *lru.Cache
	flights           singleflight.Group
	limiter           *rate.Limiter
}

func newTokens(o Options, contact *contact) *tokens {
	return &tokens{options: o, contact: contact, oidc: &issuer{config: o.OIDC, now: o.Now},
		accepted: lru.New(maxVerdicts), refused: lru.New(maxVerdicts), limiter: rate.NewLimiter(checksASecond, 5*checksASecond)}
}

func (t *tokens) check(ctx context.Context, token string) (*Caller, *Denial) {
	claims := peekClaims(token)
	var ask func(context.Context, string) (verdict, error)
	switch {
	case claims.Issuer != "" && claims.Issuer == t.options.OIDC.Issuer:
		ask = t.oidc.verify
	case t.options.Reviews && len(token) >= minTokenLength:
		ask = t.review
	default:
		return nil, errBadToken
	}
	v, denial := t.ask(ctx, "token\x00"+token, func(ctx context.Context) (verdict, error) {
		v, err := ask(ctx, token)
		v.expires = claims.expires()
		return v, err
	})
	if denial == nil && !v.accepted {
		denial = errBadToken
	}
	return v.caller, denial
}

// ask returns the remembered verdict while it is fresh, and also, up to StaleAfter, while no new one can be had.
func (t *tokens) ask(ctx context.Context, question string, answer func(context.Context) (verdict, error)) (verdict, *Denial) {
	key, now := sha256.Sum256([]byte(question)), t.options.Now()
	if v, ok := t.refused.Get(key); ok && now.Sub(v.(verdict).at) < refusedFor {
		return verdict{}, nil
	}
	value, _ := t.accepted.Get(key)
	last, _ := value.(verdict)
	if last.accepted && !last.expires.IsZero() && !now.Before(last.expires) {
		return verdict{}, nil
	}
	if last.accepted && now.Sub(last.at) < acceptedFor {
		return last, nil
	}
	fresh, err, _ := t.flights.Do(string(key[:]), func() (any, error) {
		if !last.accepted && !t.limiter.Allow() {
			return nil, errors.New("too many new tokens at once")
		}
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), checkTimeout)
		defer cancel()
		v, err := answer(ctx)
		if v.at = now; err == nil && v.accepted {
			t.accepted.Add(key, v)
		} else if err == nil {
			t.accepted.Remove(key)
			t.refused.Add(key, v)
		}
		return v, err
	})
	switch {
	case err == nil:
		return fresh.(verdict), nil
	case last.accepted && now.Sub(last.at) < t.options.StaleAfter:
		return last, nil
	}
	slog.Debug("checking a token", "error", err)
	return verdict{}, errCannotCheck
}

var errAway = errors.New("the API server cannot be reached")

func (t *tokens) review(ctx context.Context, token string) (verdict, error) {
	if t.contact.awayFor(t.options.Now()) > 0 {
		return verdict{}, errAway
	}
	review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}
	if err := t.options.Client.Create(ctx, review); err != nil || !review.Status.Authenticated {
		return verdict{}, err
	}
	caller := newCaller("", review.Status.User.Username, review.Status.User.Groups)
	caller.reviewed = &review.Status.User
	return verdict{accepted: true, caller: caller}, nil
}

// may reports whether Kubernetes RBAC gives the caller one of the verbs on one of Recua's resources.
func (t *tokens) may(ctx context.Context, caller *Caller, namespace, resource, name string, verbs ...string) (bool, *Denial) {
	user := caller.reviewed
	if user == nil {
		return false, nil
	}
	spec := authorizationv1.SubjectAccessReviewSpec{User: user.Username, UID: user.UID, Groups: user.Groups, Extra: map[string]authorizationv1.ExtraValue{}}
	for key, values := range user.Extra {
		spec.Extra[key] = authorizationv1.ExtraValue(values)
	}
	question := strings.Join(append([]string{"right", spec.String(), namespace, resource, name}, verbs...), "\x00")
	v, denial := t.ask(ctx, question, func(ctx context.Context) (verdict, error) {
		if t.contact.awayFor(t.options.Now()) > 0 {
			return verdict{}, errAway
		}
		for _, verb := range verbs {
			review := &authorizationv1.SubjectAccessReview{Spec: spec}
			review.Spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
				Group: v1alpha1.GroupVersion.Group, Resource: resource, Namespace: namespace, Name: name, Verb: verb}
			if err := t.options.Client.Create(ctx, review); err != nil || review.Status.Allowed {
				return verdict{accepted: err == nil}, err
			}
		}
		return verdict{}, nil
	})
	return v.accepted, denial
}
