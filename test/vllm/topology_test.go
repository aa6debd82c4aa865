//go:build vllm

package vllm

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/test/rig"
)

func TestSeveralNodes(t *testing.T) {
	const (
		two = `nodes: 2, resources: {limits: {nvidia.com/gpu: 1}}, `
		ray = `ray: {startParams: {include-dashboard: "false", object-store-memory: "80000000"}}`
	)
	for _, c := range []struct{ name, model, topology string }{
		{"tensor", "model", two + `parallelism: {tensor: 2}`},
		{"pipeline", "model", two + `parallelism: {pipeline: 2}`},
		{"data", "model", two + `parallelism: {data: 2}, adapters: [{name: lora, source: ` + tiny("lora") + `}]`},
		{"expert", "experts", two + `parallelism: {data: 2, expert: true}`},
		{"ray-tensor", "model", two + ray},
		{"ray-pipeline", "model", two + ray + `, parallelism: {pipeline: 2}`},
		// Over Ray, vLLM refuses data-parallel nodes that share an address.
		{"ray-data", "model", ray + `, resources: {limits: {nvidia.com/gpu: 2}}, parallelism: {data: 2}`},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := host(t)
			serve(t, r, "{source: "+tiny(c.model)+", "+c.topology+"}")
			askTogether(t, r, c.model)
			if strings.Contains(c.topology, "data: 2") && !counted(t, r, v1alpha1.RoleServe, secondRank) {
				t.Error("the second rank made no token")
			}
			if strings.Contains(c.topology, "adapters") && ask(t, r, "lora", "").Text() == answer(t, c.model) {
				t.Error("the adapter changes nothing")
			}
			drains(t, r)
		})
	}
}

// The decode engine knows the prompt only through its cache, so a right answer shows that the right blocks arrived.
func TestSplitPrefillAndDecode(t *testing.T) {
	r := host(t)
	serve(t, r, "{source: "+tiny("model")+", prefill: {}, routing: {splitThreshold: 0}}")
	for _, more := range []string{"", `,"stream":true,"cache_salt":"another"`} {
		if reply := ask(t, r, "v", more); reply.Text() != answer(t, "model") {
			t.Errorf("got %s", reply.Body)
		}
	}
	otherDialects(t, r)
	if !counted(t, r, v1alpha1.RoleDecode, pulledBytes) {
		t.Error("the decode engine pulled no byte")
	}
	metrics, err := r.At(r.Up.MetricsURL).Do(t.Context(), http.MethodGet, "", "")
	rig.Check(t, err)
	if splits := regexp.MustCompile(`(?m)^recua_splits_total.* [1-9].*`).FindAllString(metrics.Body, -1); len(splits) != 1 ||
		!regexp.MustCompile(`outcome="transferred"\} 5$`).MatchString(splits[0]) {
		t.Errorf("five requests were counted as %q", splits)
	}
	drains(t, r)
}

func TestSplitWithDataParallelPrefillAndAnAdapter(t *testing.T) {
	r := host(t)
	serve(t, r, "{source: "+tiny("model")+", prefill: {nodes: 2, parallelism: {data: 2}}, routing: {splitThreshold: 0}, adapters: [{name: lora, source: "+tiny("lora")+"}]}")
	askTogether(t, r, "model")
	if !counted(t, r, v1alpha1.RolePrefill, secondRank) || !counted(t, r, v1alpha1.RoleDecode, pulledBytes) {
		t.Error("the second rank computed nothing, or the decode engine pulled no byte")
	}
	if ask(t, r, "lora", "").Text() == answer(t, "model") {
		t.Error("the adapter changes nothing")
	}
}

// askTogether sends several requests at once, which then reach every data-parallel rank. They share no cache.
func askTogether(t *testing.T, r *rig.Rig, weights string) {
	var all sync.WaitGroup
	for i := range 6 {
		all.Go(func() {
			reply, err := r.Do(t.Context(), http.MethodPost, chatPath, question("v", fmt.Sprintf(`,"cache_salt":"%d"`, i)))
			if reply.Text() != answer(t, weights) {
				t.Errorf("got %d %s %v", reply.Status, reply.Body, err)
			}
		})
	}
	all.Wait()
}

// The starts of two of vLLM's series.
const (
	secondRank  = `vllm:generation_tokens_total\{engine="1"`
	pulledBytes = `vllm:nixl_bytes_transferred_sum\{`
)

// counted reports whether the engine of a role has a series, given as a pattern of its start, that is above 0.
func counted(t *testing.T, r *rig.Rig, role v1alpha1.Role, series string) bool {
	for _, replica := range r.Replicas(t, "v") {
		if replica.Spec.Role == role {
			reply, err := r.At("http://"+replica.Status.Endpoint.Address).Do(t.Context(), http.MethodGet, "/metrics", "")
			rig.Check(t, err)
			return regexp.MustCompile(`(?m)^` + series + `.*\} [1-9]`).MatchString(reply.Body)
		}
	}
	return false
}
