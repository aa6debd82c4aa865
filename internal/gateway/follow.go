package gateway

import (
	"context"
	"net"
	"net/http"
	"slices"
	"strconv"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
	"recua.dev/recua/internal/gateway/upstream"
	"recua.dev/recua/internal/kvevents"
	"recua.dev/recua/internal/routing"
	"recua.dev/recua/internal/routing/follow"
	"recua.dev/recua/internal/routing/mesh"
)

// maxFetched bounds an engine's metrics, and the tokens of one prompt.
const maxFetched = 16 << 20

// followed describes a replica to the part of routing that reads its metrics and events.
func (m *model) followed(t *target) follow.Engine {
	host, _, _ := net.SplitHostPort(t.listens.Address)
	at := func(port int32) string {
		if port == 0 {
			return ""
		}
		return net.JoinHostPort(host, strconv.Itoa(int(port)))
	}
	return follow.Engine{
		Pool: m.poolOf(t.role), Name: t.name, Instance: t.listens.Instance, ModelName: t.modelName, Fetch: t.fetch,
		Metrics: engine.Of(t.engine).Metrics,
		Events:  kvevents.Source{Events: at(t.listens.KVEventsPort), Replay: at(t.listens.KVReplayPort)},
	}
}

func (m *model) poolOf(role v1alpha1.Role) *routing.Pool {
	if role == v1alpha1.RolePrefill {
		return m.prefill
	}
	return m.main
}

func (t *target) fetch(ctx context.Context, method, path string, body []byte) (int, []byte, error) {
	request := upstream.Request{Method: method, Path: path, Header: t.authorization}
	if method == http.MethodPost {
		request.Header, request.Body = upstream.AppendHeader(slices.Clip(t.authorization), "Content-Type", "application/json"), [][]byte{body}
	}
	response, err := t.conns.Do(ctx, &request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Close()
	reply, err := response.ReadAll(nil, maxFetched)
	return response.Status, reply, err
}

// AllPools implements mesh.Pools.
func (g *Gateway) AllPools(yield func(mesh.Name, *routing.Pool) bool) {
	for m := range g.view.all {
		name := mesh.Name{Namespace: m.namespace, Model: m.name}
		if !yield(name, m.main) {
			return
		}
		if name.Role = v1alpha1.RolePrefill; !yield(name, m.prefill) {
			return
		}
	}
}

// Pool implements mesh.Pools.
func (g *Gateway) Pool(name mesh.Name) *routing.Pool {
	if m := g.view.model(name.Namespace, name.Model); m != nil {
		return m.poolOf(name.Role)
	}
	return nil
}
