package host

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
	"recua.dev/recua/internal/engine/local"
	"recua.dev/recua/internal/launch"
	"recua.dev/recua/internal/runtime"
	"recua.dev/recua/internal/weights"
	"recua.dev/recua/internal/weights/source"
)

// memory is what a member counts against the budget: the stated bytes, or else its share of the weights.
type memory struct {
	Bytes int64 `json:"bytes,omitempty"`
	// Source is the weights to estimate from, and Nodes the number of members that divide them.
	Source string `json:"source,omitempty"`
	Nodes  int64  `json:"nodes,omitempty"`
	// Announced is the size that the source gave. It counts until the weights are here.
	Announced int64 `json:"announced,omitempty"`
}

func memoryOf(spec launch.Spec, announced int64) memory {
	resources := runtime.Resources(spec)
	for _, list := range []corev1.ResourceList{resources.Limits, resources.Requests} {
		if stated := list.Memory(); stated.Sign() > 0 {
			return memory{Bytes: stated.Value()}
		}
	}
	// Weights that go to a GPU do not stay in the machine's memory, and the simulator loads none.
	if spec.Group != "" || engine.GPUs(resources) > 0 || spec.Workload.Engine.Type == v1alpha1.EngineSim {
		return memory{}
	}
	return memory{Source: spec.Workload.Source, Nodes: int64(runtime.Nodes(&spec.Workload)), Announced: announced}
}

// announcedSize asks the source about weights that will count against the budget and are not here yet. A Replica that
// waits for room asks only once. The caller must not hold mu.
func (h *Host) announcedSize(ctx context.Context, replica *v1alpha1.Replica, launches []runtime.Launch, env []string) int64 {
	spec := &replica.Spec
	estimated := slices.ContainsFunc(launches, func(l runtime.Launch) bool { return memoryOf(l.Spec, 0).Source != "" })
	if !estimated || weights.Cache(h.options.Home.Cache()).Size(spec.Source) > 0 {
		return 0
	}
	h.mu.Lock()
	known := h.waiting[client.ObjectKeyFromObject(replica)].announced
	h.mu.Unlock()
	if known > 0 {
		return known
	}
	engines := []v1alpha1.EngineType{spec.Engine.Type}
	if spec.Engine.Type == "" {
		engines = engine.Candidates(*spec, local.Dir(h.options.Home.Engines()).Installed())
	}
	return weights.RemoteSize(ctx, weights.Request{
		Source: spec.Source, Digest: spec.WeightsDigest, Formats: engine.Formats(engines),
		Getenv: func(name string) string { return cmp.Or(lookUp(env, launch.EnvSourcePrefix+name), lookUp(env, name)) },
	})
}

// lookUp returns a variable's last value, as a process would see it.
func lookUp(env []string, name string) string {
	for _, variable := range slices.Backward(env) {
		if value, found := strings.CutPrefix(variable, name+"="); found {
			return value
		}
	}
	return ""
}

// estimator sizes each source once, for one decision.
type estimator struct {
	cache  weights.Cache
	budget int64
	sizes  map[string]int64
}

// bytes adds a fifth to the weights for the engine's cache and buffers. An estimate never exceeds the budget, so a
// guess keeps no Model from running alone.
func (e estimator) bytes(m memory) int64 {
	if m.Source == "" {
		return m.Bytes
	}
	if _, known := e.sizes[m.Source]; !known {
		e.sizes[m.Source] = e.weightsSize(m.Source)
	}
	size := min(cmp.Or(e.sizes[m.Source], m.Announced), e.budget)
	return min(size+size/5, e.budget) / m.Nodes
}

func (e estimator) weightsSize(uri string) int64 {
	if parsed, err := source.Parse(uri); err != nil || !parsed.Local() {
		return e.cache.Size(uri)
	}
	// Local weights are only looked at. If that fails, the launcher says why.
	found, err := weights.Fetch(context.Background(), weights.Request{Source: uri})
	if err != nil {
		return 0
	}
	defer func() { _ = found.Close() }()
	return found.Size
}
