package gateway

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/access"
	"recua.dev/recua/internal/embedded"
	"recua.dev/recua/internal/embedded/embeddedtest"
	"recua.dev/recua/internal/kubeclient"
)

// cluster is a real API server with a cache of it.
type cluster struct {
	client.Client
	t     *testing.T
	cache cache.Cache
	stop  func()
}

func startCluster(t *testing.T) *cluster {
	server, err := embedded.Start(t.TempDir())
	check(t, err)
	informers, err := cache.New(server.Config, cache.Options{Scheme: kubeclient.Scheme()})
	check(t, err)
	go func() { _ = informers.Start(t.Context()) }()
	c := &cluster{Client: embeddedtest.Client(t, server.Config), t: t, cache: informers, stop: sync.OnceFunc(server.Close)}
	t.Cleanup(c.stop)
	return c
}

// key returns the Authorization header of a new key.
func (c *cluster) key(namespace, user string) []string {
	text, key := access.NewKey(namespace, user, v1alpha1.APIKeySpec{User: user})
	check(c.t, c.Create(c.t.Context(), key))
	return []string{"Authorization", "Bearer " + text}
}

func (c *cluster) grant(namespace, user string, spec v1alpha1.AccessPolicySpec) []string {
	spec.Subjects.Users = []string{user}
	check(c.t, c.Create(c.t.Context(), &v1alpha1.AccessPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: user}, Spec: spec}))
	return c.key(namespace, user)
}

// gate knows the keys and policies that have been made.
func (c *cluster) gate(required bool) access.Gate {
	gate, err := access.New(access.Options{Required: required, SaltKey: "salt"})
	check(c.t, err)
	c.t.Cleanup(func() { check(c.t, gate.Close(context.Background())) })
	check(c.t, gate.Watch(c.t.Context(), c.cache))
	return gate
}

func TestAccess(t *testing.T) {
	c, only := startCluster(t), []string{"m"}
	ada := c.grant("default", "ada", v1alpha1.AccessPolicySpec{Models: only})
	bob := c.grant("default", "bob", v1alpha1.AccessPolicySpec{Models: only, IsolateCache: "User"})
	capped := c.grant("default", "capped", v1alpha1.AccessPolicySpec{Models: only, Limits: []v1alpha1.Limit{{Tokens: 60, Window: "999999h"}}})
	once := c.grant("default", "once", v1alpha1.AccessPolicySpec{Models: only, Limits: []v1alpha1.Limit{{Requests: 1, Window: "999999h"}}})
	tenant := c.grant("team", "tenant", v1alpha1.AccessPolicySpec{Models: []string{"*"}})
	gate := c.gate(true)
	open := func(m *v1alpha1.Model) { m.Status.Serving.Auth = v1alpha1.AuthNone }

	t.Run("a request that is not authorised reaches no engine and wakes nothing", func(t *testing.T) {
		h := start(t, Options{Gate: gate})
		h.serve("m", answers)
		h.model("secret", idle)
		h.model("open", open, idle)
		for _, request := range [][]string{
			{chatPath, chat("secret")}, {chatPath, chat("publishers/default/models/secret")}, {chatPath, `{"\u006dodel":"s\u0065cret"}`},
			{"/default/secret" + chatPath, chat("m")}, {"/default/%73ecret" + chatPath, `{}`}, {chatPath, chat("m"), modelHeader, "secret"},
		} {
			h.wantError(h.post(request[0], request[1], request[2:]...), http.StatusUnauthorized, "missing_api_key")
			h.wantError(h.post(request[0], request[1], append(request[2:], ada...)...), http.StatusForbidden, "model_access_denied")
		}
		h.wantError(h.post(chatPath, chat("m"), tenant...), http.StatusForbidden, "model_access_denied")
		h.wantError(h.post(chatPath, chat("m"), "X-Api-Key", "recua_default_ada_wrong"), http.StatusUnauthorized, "invalid_api_key")
		h.wantError(h.post(chatPath, chat("absent")), http.StatusUnauthorized, "missing_api_key")
		h.wantError(h.post("/default/open"+chatPath, chat("secret")), http.StatusNotFound, "model_not_found")
		equal(t, len(h.Demand().Models), 0)
		h.wantFrom(h.post(chatPath, chat("m"), "X-Api-Key", strings.TrimPrefix(ada[1], "Bearer ")), "m")
	})

	t.Run("an open Model takes any key, and the list shows only what the caller may use", func(t *testing.T) {
		h := start(t, Options{Gate: gate})
		h.serve("m", answers)
		h.serve("secret", answers)
		h.wantError(h.do(http.MethodGet, "/v1/models", ""), http.StatusUnauthorized, "missing_api_key")
		h.serve("open", answers, open)
		h.wantFrom(h.post(chatPath, chat("open"), "Authorization", "Bearer EMPTY"), "open")
		equal(t, h.do(http.MethodGet, "/v1/models", "").get("data.#.id"), `["open"]`)
		equal(t, h.do(http.MethodGet, "/v1/models", "", ada...).get("data.#.id"), `["m","open"]`)
		h.wantError(h.do(http.MethodGet, "/default/secret/v1/models", "", ada...), http.StatusForbidden, "model_access_denied")
		h.wantError(h.do(http.MethodGet, "/v1/models/secret", "", ada...), http.StatusNotFound, "model_not_found")
	})

	t.Run("a key finds its own namespace first, also when it has lapsed", func(t *testing.T) {
		h := start(t, Options{Gate: gate})
		h.serve("m", answers, open)
		h.serve("team/m", answers)
		h.wantFrom(h.post(chatPath, chat("m"), tenant...), "team/m")
		h.wantFrom(h.post(chatPath, chat("m"), ada...), "m")
		h.wantError(h.post(chatPath, chat("m"), "X-Api-Key", "recua_team_revoked_secret"), http.StatusUnauthorized, "invalid_api_key")
		equal(t, h.do(http.MethodGet, "/v1/models", "", tenant...).get("data.#.id"), `["m","publishers/default/models/m"]`)
	})

	t.Run("a quota is charged the engine's counts and nothing for a failure", func(t *testing.T) {
		h := start(t, Options{Gate: gate})
		h.serve("m", fails(http.StatusBadRequest, "no"))
		body := streamed(with(chat("m"), `"max_tokens":1`))
		h.wantError(h.post(chatPath, body, capped...), http.StatusBadRequest, "engine_error")
		h.serve("m", streams)
		for _, remaining := range []string{"50", "13"} {
			h.awaitIdle()
			equal(t, h.post(chatPath, body, capped...).header.Get("X-Ratelimit-Remaining-Tokens"), remaining)
		}
		h.awaitIdle()
		over := h.post(chatPath, body, capped...)
		h.wantError(over, http.StatusTooManyRequests, "rate_limit_exceeded")
		equal(t, over.header.Get("Retry-After") != "", true)
	})

	t.Run("a policy's salt replaces the client's", func(t *testing.T) {
		h := start(t, Options{Gate: gate})
		e, body := h.serve("m", answers), with(chat("m"), `"cache_salt":"mine"`)
		h.post(chatPath, body, ada...)
		equal(t, e.last().body, body)
		h.post(chatPath, body, bob...)
		equal(t, len(reply{body: e.last().body}.get("cache_salt")), 32)
		h.replica(h.model("m"), "m", e.address, func(r *v1alpha1.Replica) { r.Status.Engine = v1alpha1.EngineLlamaCpp })
		h.post(chatPath, chat("m"), bob...)
		equal(t, e.last().body, with(chat("m"), `"cache_prompt":false`))
	})

	t.Run("a follow-up reaches the replica that holds the response, through any gateway, for its caller alone", func(t *testing.T) {
		const path = responsesPath
		one, two := start(t, Options{Gate: gate}), start(t, Options{Gate: gate})
		for _, name := range []string{"a", "b", "c"} {
			address := one.sim("--served-model-name=m")
			one.replica(one.model("m"), name, address)
			two.replica(two.model("m"), name, address)
		}
		for _, body := range []string{question, streamed(question)} {
			got := one.post(path, body, ada...)
			id := got.get("id")
			if body != question {
				id = reply{body: got.body[strings.LastIndex(got.body, "data: {")+len("data: "):]}.get("response.id")
			}
			followUp := with(question, `"previous_response_id":"`+id+`"`)
			for range 4 {
				two.wantFrom(two.post(path, followUp, ada...), got.replica())
			}
			two.wantError(two.post(path, followUp, bob...), http.StatusNotFound, "previous_response_not_found")
			unsealed := with(question, `"previous_response_id":"`+id[:len(id)-sealLength]+`"`)
			two.wantError(two.post(path, unsealed, ada...), http.StatusNotFound, "previous_response_not_found")
		}
	})

	t.Run("a stored response needs its caller's credential and grant, and no quota", func(t *testing.T) {
		h := start(t, Options{Gate: gate})
		h.serve("m", answers)
		h.serve("lent", answers, open)
		path := responsesPath + "/" + h.post(responsesPath, question, once...).get("id")
		h.wantError(h.post(responsesPath, question, once...), http.StatusTooManyRequests, "rate_limit_exceeded")
		h.wantFrom(h.do(http.MethodGet, path, "", once...), "m")
		h.wantError(h.do(http.MethodGet, path, "", bob...), http.StatusNotFound, "response_not_found")
		h.wantError(h.do(http.MethodGet, path, ""), http.StatusUnauthorized, "missing_api_key")

		const lent = `{"model":"lent"}`
		adas, nobodys := h.post(responsesPath, lent, ada...).get("id"), h.post(responsesPath, lent).get("id")
		h.wantFrom(h.do(http.MethodGet, responsesPath+"/"+nobodys, ""), "lent")
		h.model("lent")
		h.serve("still-open", answers, open)
		h.wantError(h.do(http.MethodGet, responsesPath+"/"+adas, "", ada...), http.StatusForbidden, "model_access_denied")
		h.wantError(h.do(http.MethodGet, responsesPath+"/"+nobodys, ""), http.StatusUnauthorized, "missing_api_key")
	})

	t.Run("without required keys a placeholder is as good as none", func(t *testing.T) {
		h := start(t, Options{Gate: c.gate(false)})
		h.serve("m", answers)
		h.wantFrom(h.post(chatPath, chat("m"), "Authorization", "Bearer EMPTY"), "m")
		h.wantError(h.post(chatPath, chat("absent"), "Authorization", "Bearer EMPTY"), http.StatusNotFound, "model_not_found")
	})
}

func TestTheViewFollowsTheAPIServerAndOutlastsIt(t *testing.T) {
	c, h := startCluster(t), listen(t, Options{})
	equal(t, h.do(http.MethodGet, "/readyz", "").status, http.StatusServiceUnavailable)
	go func() { _ = h.Watch(t.Context(), c.cache) }()
	<-h.Synced()

	add := func(name string) *v1alpha1.Model {
		meta := metav1.ObjectMeta{Namespace: "default", Name: name}
		m := &v1alpha1.Model{ObjectMeta: meta}
		m.Spec.Engine.Type = v1alpha1.EngineSim
		r := &v1alpha1.Replica{ObjectMeta: meta, Spec: v1alpha1.ReplicaSpec{Model: name, Role: v1alpha1.RoleServe}}
		check(t, errors.Join(c.Create(t.Context(), m), c.Create(t.Context(), r)))
		r.Status = v1alpha1.ReplicaStatus{Phase: v1alpha1.ReplicaReady, Endpoint: &v1alpha1.Endpoint{Address: h.engine(answers).address}}
		check(t, c.Status().Update(t.Context(), r))
		h.await(name, func() bool { return h.post(chatPath, chat(name)).status == http.StatusOK })
		return m
	}
	add("kept")
	check(t, c.Delete(t.Context(), add("deleted")))
	h.await("the deletion", func() bool { return h.post(chatPath, chat("deleted")).status == http.StatusNotFound })
	c.stop()
	h.wantFrom(h.post(chatPath, chat("kept")), "kept")
}
