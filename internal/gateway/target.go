package gateway

import (
	"cmp"
	"fmt"
	"net"
	"strconv"
	"strings"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
	"recua.dev/recua/internal/gateway/rawjson"
	"recua.dev/recua/internal/gateway/upstream"
	"recua.dev/recua/internal/routing"
)

// target is one engine or external server, and how to talk to it. It is replaced, never changed.
type target struct {
	name     string
	endpoint routing.Endpoint
	conns    *upstream.Pool
	// replicaHeader is the value of X-Recua-Replica.
	replicaHeader []string
	// modelName is what the server knows the base model by.
	modelName string
	takesSalt bool

	// provider is set for an external server, and all that follows for a Replica.
	provider *provider

	listens v1alpha1.Endpoint
	role    v1alpha1.Role
	engine  v1alpha1.EngineType
	// authorization is the header line with the engine's key.
	authorization []byte
	split         engine.Split
	selector      engine.Selector
	adapters      map[string]v1alpha1.AdapterStatus
}

func newTarget(name, modelName string) *target {
	t := &target{name: name, modelName: modelName, replicaHeader: []string{name}}
	t.endpoint = routing.Endpoint{Name: name, Target: t}
	return t
}

func replicaTarget(replica *v1alpha1.Replica, key string) *target {
	spec, status := &replica.Spec, &replica.Status
	t := newTarget(replica.Name, cmp.Or(status.Endpoint.ModelName, spec.ServedName))
	t.listens, t.role, t.engine = *status.Endpoint, spec.Role, cmp.Or(status.Engine, spec.Engine.Type)
	t.authorization = upstream.AppendHeader(nil, "Authorization", "Bearer "+key)
	capabilities := engine.Of(t.engine)
	t.selector, t.takesSalt = capabilities.Adapters, capabilities.CacheSalt
	if t.endpoint.Decodes = spec.Role == v1alpha1.RoleDecode; t.endpoint.Decodes {
		t.split = engine.SplitOf(t.engine, spec.Engine.Args)
	}
	t.endpoint.Instance, t.endpoint.Revision = t.listens.Instance, spec.Revision
	t.endpoint.Concurrency, t.endpoint.CacheTokens = int(t.listens.Concurrency), t.listens.CacheTokens
	t.adapters = make(map[string]v1alpha1.AdapterStatus, len(status.Adapters))
	for _, adapter := range status.Adapters {
		if t.adapters[adapter.Name] = adapter; t.holds(adapter.Name) {
			t.endpoint.Adapters = append(t.endpoint.Adapters, adapter.Name)
		}
	}
	return t
}

func targetOf(lease *routing.Lease) *target { return lease.Endpoint().Target.(*target) }

func (t *target) sameEngine(other *target) bool {
	a, b := &t.listens, &other.listens
	return a.Address == b.Address && a.Instance == b.Instance && a.TLS == b.TLS &&
		t.role == other.role && t.endpoint.Revision == other.endpoint.Revision
}

// holds says whether the target can serve an adapter. The empty name is the base model.
func (t *target) holds(adapter string) bool {
	if adapter == "" {
		return true
	}
	status := t.adapters[adapter]
	return status.Loaded && (t.selector != engine.ByID || status.ID != nil)
}

// nameFor is what the target must be sent as "model".
func (t *target) nameFor(adapter string) string {
	switch {
	case adapter == "" || t.selector == engine.ByID:
		return t.modelName
	case t.selector == engine.BySuffix:
		return t.modelName + ":" + adapter
	}
	return adapter
}

var noAdapter = []byte(`[{"id":0,"scale":0}]`)

// loraFor is what the target must be sent as "lora", or nil.
func (t *target) loraFor(adapter string) []byte {
	switch {
	case t.selector != engine.ByID || len(t.endpoint.Adapters) == 0:
		return nil
	case adapter == "":
		return noAdapter
	}
	return fmt.Appendf(nil, `[{"id":%d,"scale":1}]`, *t.adapters[adapter].ID)
}

// bootstrap gives the edits that tell an SGLang pair where to meet this prefill replica.
func (t *target) bootstrap(room int64) []rawjson.Edit {
	host, _, _ := net.SplitHostPort(t.listens.Address)
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	return []rawjson.Edit{
		{Field: fieldBootstrapHost, Value: rawjson.Quote(host)},
		{Field: fieldBootstrapPort, Value: strconv.AppendInt(nil, int64(t.listens.BootstrapPort), 10)},
		{Field: fieldBootstrapRoom, Value: strconv.AppendInt(nil, room, 10)},
	}
}
