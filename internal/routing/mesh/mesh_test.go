package mesh

import (
	"bytes"
	"context"
	"errors"
	"net/http/httptest"
	"sync"
	"testing"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/routing"
	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/internal/trust"
)

type onePool struct{ pool *routing.Pool }

func (o onePool) AllPools(yield func(Name, *routing.Pool) bool) { yield(Name{Model: "m"}, o.pool) }
func (o onePool) Pool(Name) *routing.Pool                       { return o.pool }

func TestAGatewayLearnsWhereAnotherSentAPromptAndNeverHearsItself(t *testing.T) {
	urls := []string{}
	list := func(context.Context) ([]string, error) { return urls, nil }
	var pools []*routing.Pool
	var meshes []*Mesh
	for range 2 {
		pool := routing.NewPool(v1alpha1.RoleServe, nil)
		pool.Set(routing.Endpoint{Name: "a"})
		m := New(onePool{pool}, list, "token")
		server := httptest.NewServer(trust.Require("token", m))
		t.Cleanup(server.Close)
		urls, pools, meshes = append(urls, server.URL), append(pools, pool), append(meshes, m)
	}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	for _, m := range meshes {
		running.Go(func() { m.Run(t.Context()) })
	}

	var prompt routing.Prompt
	prompt.Add(bytes.Repeat([]byte("a word. "), 512))
	testkit.Eventually(t, func() error {
		var lease routing.Lease
		if err := pools[0].Acquire(t.Context(), &routing.Request{Prompt: &prompt}, &lease); err != nil {
			t.Fatal(err)
		}
		lease.Release(routing.Result{})
		if pools[1].Load().Replicas[0].CachedTokens != 1024 {
			return errors.New("the other gateway does not know the prompt")
		}
		return nil
	})
	if err := meshes[0].post(t.Context(), urls[0], encode(letter{})); !errors.Is(err, errSelf) {
		t.Errorf("a letter to itself gave %v", err)
	}
}
