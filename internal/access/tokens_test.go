package access

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"
	"github.com/tidwall/gjson"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/embedded/embeddedtest"
	"recua.dev/recua/internal/testkit"
)

type testIssuer struct {
	*httptest.Server

	key *ecdsa.PrivateKey
}

func startIssuer(t *testing.T) testIssuer {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	handler := &oidctest.Server{PublicKeys: []oidctest.PublicKey{{PublicKey: key.Public(), KeyID: "one", Algorithm: oidc.ES256}}, Algorithms: []string{oidc.ES256}}
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	handler.SetIssuer(server.URL)
	return testIssuer{server, key}
}

func (i testIssuer) token(audience string, lifetime time.Duration, claims string) string {
	return oidctest.SignIDToken(i.key, "one", oidc.ES256, fmt.Sprintf(`{"iss":%q,"aud":%q,"exp":%d,%s}`, i.URL, audience, epoch.Add(lifetime).Unix(), claims))
}

func TestOIDCTokensIdentifyCallers(t *testing.T) {
	issuer := startIssuer(t)
	s, clock := newService(t, Options{OIDC: OIDC{Issuer: issuer.URL, Audience: "recua", GroupsClaim: "realm.roles"}})
	s.policies.set(nil, groupPolicy("free", "students"))
	s.policies.set(nil, groupPolicy("pods", "system:serviceaccounts"))
	const student = `"sub":"ada","realm":{"roles":["students"]}`
	forger := startIssuer(t)
	forger.Server = issuer.Server
	for name, c := range map[string]struct {
		token string
		want  int
	}{
		"valid":            {issuer.token("recua", time.Hour, student), 200},
		"no grant":         {issuer.token("recua", time.Hour, `"sub":"bob"`), 403},
		"reserved group":   {issuer.token("recua", time.Hour, `"sub":"bob","realm":{"roles":["system:serviceaccounts"]}`), 403},
		"reserved user":    {issuer.token("recua", time.Hour, `"sub":"system:serviceaccount:team:app"`), 401},
		"another audience": {issuer.token("mail", time.Hour, student), 401},
		"expired":          {issuer.token("recua", -time.Hour, student), 401},
		"forged":           {forger.token("recua", time.Hour, student), 401},
		"another issuer":   {startIssuer(t).token("recua", time.Hour, student), 401},
	} {
		expect(t, name, s.call(c.token, qwen, small), c.want)
	}
	brief := issuer.token("recua", 10*time.Second, student)
	expect(t, "about to expire", s.call(brief, qwen, small), 200)
	clock.advance(10 * time.Second)
	expect(t, "expired while its verdict is remembered", s.call(brief, qwen, small), 401)

	forger.key = startIssuer(t).key
	issuer.Close()
	expect(t, "an unknown signer while the issuer is down", s.call(forger.token("recua", time.Hour, student), qwen, small), 503)
}

// reviewer plays the API server, to count calls and to go away. The end-to-end tests use a real one.
type reviewer struct {
	client.Client

	calls int
	down  bool
}

func (r *reviewer) Create(_ context.Context, object client.Object, _ ...client.CreateOption) error {
	if r.calls++; r.down {
		return errors.New("connection refused")
	}
	switch review := object.(type) {
	case *authenticationv1.TokenReview:
		review.Status.Authenticated, review.Status.User.Username = true, "system:serviceaccount:team:app"
	case *authorizationv1.SubjectAccessReview:
		review.Status.Allowed = true
	}
	return nil
}

func TestReviewsAreRememberedAndOutlastAnOutage(t *testing.T) {
	api := &reviewer{}
	s, clock := newService(t, Options{Client: api, Reviews: true})
	const token = "a-service-account-token"
	for range 5 {
		expect(t, "status", s.call(token, qwen, small), 200)
	}
	key, _ := s.addKey("team", "sly", "system:serviceaccount:team:app")
	expect(t, "a key is never put to RBAC", s.call(key, qwen, small), 403)
	expect(t, "reviews", api.calls, 2)

	api.down = true
	clock.advance(5 * time.Minute)
	expect(t, "a known token", s.call(token, qwen, small), 200)
	expect(t, "a new token", s.call(token+"2", qwen, small), 503)
	clock.advance(11 * time.Minute)
	expect(t, "a known token, too long after", s.call(token, qwen, small), 503)
}

// watching returns a service that follows a real API server.
func watching(t *testing.T, o Options) (*Service, client.Client) {
	config := embeddedtest.Start(t)
	o.Client, o.Now = embeddedtest.Client(t, config), time.Now
	s, _ := newService(t, o)
	informers, err := cache.New(config, cache.Options{Scheme: o.Client.Scheme()})
	check(t, err)
	go func() { _ = informers.Start(t.Context()) }()
	check(t, s.Watch(t.Context(), informers))
	return s, o.Client
}

func (s *Service) await(t *testing.T, credential string, want int) {
	t.Helper()
	testkit.Eventually(t, func() error {
		if got := s.call(credential, qwen, Tokens{}); got != want {
			return fmt.Errorf("status %d, not %d", got, want)
		}
		return nil
	})
}

func TestUsersMintAndRevokeOnlyTheirOwnKeys(t *testing.T) {
	issuer := startIssuer(t)
	s, c := watching(t, Options{OIDC: OIDC{Issuer: issuer.URL, Audience: "recua"}})
	check(t, c.Create(t.Context(), groupPolicy("free", "students", v1alpha1.Limit{Requests: 2, Window: "1h", Per: v1alpha1.PerKey})))
	ada, bob := issuer.token("recua", time.Hour, `"sub":"ada","groups":["students"]`), issuer.token("recua", time.Hour, `"sub":"bob"`)
	s.await(t, ada, 200)
	do := func(token, method, path, body string, want int) string {
		t.Helper()
		response := s.serve(token, method, path, body)
		expect(t, method+" "+path+" "+body+" → "+response.Body.String(), response.Code, want)
		return response.Body.String()
	}
	const keys = "/v1/api-keys?namespace=team"
	do("", http.MethodPost, keys, "", 401)
	do(bob, http.MethodPost, keys, "", 403)
	do(ada, http.MethodPost, "/v1/api-keys", `{"namespace":"other"}`, 403)
	do(ada, http.MethodPost, keys, `{"groups":["admins"]}`, 400)
	do(ada, http.MethodPost, keys, `{"expiresIn":"91d"}`, 400)
	first, second := do(ada, http.MethodPost, keys, `{"name":"<laptop>","expiresIn":"7d"}`, 201), do(ada, http.MethodPost, keys, "", 201)
	text, other := gjson.Get(first, "key").Str, gjson.Get(second, "key").Str
	s.await(t, other, 200)
	do(text, http.MethodPost, keys, "", 403)
	for i, want := range []int{200, 200, 429} {
		expect(t, "minting does not multiply a limit", s.call([]string{text, other}[i%2], qwen, small), want)
	}
	if listed := do(ada, http.MethodGet, keys, "", 200); gjson.Get(listed, "data.#").Int() != 2 || strings.Contains(listed, text) {
		t.Errorf("listed %s", listed)
	}
	path := "/v1/api-keys/" + gjson.Get(first, "id").Str + "?namespace=team"
	do(bob, http.MethodDelete, path, "", 404)
	do(ada, http.MethodDelete, path, "", 200)
	s.await(t, text, 401)
}

func TestRotationKeepsTheOldTextOnlyForItsGrace(t *testing.T) {
	s, c := watching(t, Options{})
	first, key := NewKey("team", "ci", v1alpha1.APIKeySpec{User: "ci"})
	check(t, errors.Join(c.Create(t.Context(), key), c.Create(t.Context(), GrantFor(key, []string{"*"}))))
	s.await(t, first, 200)
	rotate := func(grace time.Duration) string {
		check(t, c.Get(t.Context(), client.ObjectKeyFromObject(key), key))
		text, err := Rotate(t.Context(), c, key, grace, time.Now())
		check(t, err)
		s.await(t, text, 200)
		return text
	}
	second := rotate(0)
	expect(t, "without grace", s.call(first, qwen, small), 401)
	third := rotate(time.Hour)
	if caller, _ := s.Authenticate(t.Context(), second); caller == nil || caller.Key != "ci" {
		t.Errorf("within its grace the old text is %+v", caller)
	}
	check(t, Revoke(t.Context(), c, key))
	s.await(t, third, 401)
	expect(t, "revoked with its successor", s.call(second, qwen, small), 401)
	var policies v1alpha1.AccessPolicyList
	check(t, c.List(t.Context(), &policies))
	expect(t, "policies left", len(policies.Items), 0)
}

func TestRevokingAKeyByNameKeepsThePolicyThatItsUsersOtherKeysNeed(t *testing.T) {
	_, c := watching(t, Options{})
	_, first := NewKey("team", "laptop", v1alpha1.APIKeySpec{User: "ada"})
	_, second := NewKey("team", "desktop", v1alpha1.APIKeySpec{User: "ada"})
	grant := GrantFor(first, []string{"*"})
	check(t, errors.Join(c.Create(t.Context(), first), c.Create(t.Context(), second), c.Create(t.Context(), grant)))
	named := &v1alpha1.APIKey{}
	named.Namespace, named.Name = first.Namespace, first.Name
	check(t, Revoke(t.Context(), c, named))
	check(t, c.Get(t.Context(), client.ObjectKeyFromObject(grant), grant))
}

func TestParallelRequestsMintNoMoreKeysThanAUserMayHave(t *testing.T) {
	issuer := startIssuer(t)
	s, c := watching(t, Options{OIDC: OIDC{Issuer: issuer.URL, Audience: "recua"}})
	check(t, c.Create(t.Context(), groupPolicy("free", "students")))
	ada := issuer.token("recua", time.Hour, `"sub":"ada","groups":["students"]`)
	s.await(t, ada, 200)
	var requests sync.WaitGroup
	for range maxMintedKeys + 10 {
		requests.Go(func() { s.serve(ada, http.MethodPost, "/v1/api-keys?namespace=team", "") })
	}
	requests.Wait()
	var keys v1alpha1.APIKeyList
	check(t, c.List(t.Context(), &keys))
	expect(t, "keys", len(keys.Items), maxMintedKeys)
}
