// Package migration runs the scenarios of KServe's own end-to-end suite, each from a manifest in KServe's form.
//
// It has a cluster to itself, since it installs the Gateway API and KServe's kinds, and turns on TLS for engines.
package migration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/internal/testkit/storetest"
	"recua.dev/recua/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// service returns an LLMInferenceService. The annotations and the fields of its spec are in YAML's flow style.
func service(name, annotations, spec string) string {
	return fmt.Sprintf("---\napiVersion: serving.kserve.io/v1alpha1\nkind: LLMInferenceService\nmetadata: {name: %s, annotations: {%s}}\nspec: {%s}\n", name, annotations, spec)
}

// simulated is a pod that runs llm-d's simulator, which becomes Recua's.
func simulated(args string) string {
	return `{containers: [{name: main, image: "ghcr.io/llm-d/llm-d-inference-sim:v0.8.2", env: [{name: VLLM_ADDITIONAL_ARGS, value: "` + args + `"}],
		livenessProbe: {httpGet: {path: /health, port: 8000, scheme: HTTPS}}, lifecycle: {preStop: {exec: {command: [/bin/sleep, "15"]}}}}]}`
}

var (
	single = "model: {uri: 'hf://org/model'}, template: " + simulated("")
	split  = single + ", prefill: {template: " + simulated("") + "}"
)

func picker(plugins string) string {
	return "{apiVersion: inference.networking.x-k8s.io/v1alpha1, kind: EndpointPickerConfig, plugins: [" + plugins + "]}"
}

// ask sends a prompt of some tokens, which differs for each topic.
func ask(t *testing.T, r *rig.Rig, model string, topic, tokens int) rig.Reply {
	t.Helper()
	reply := r.Post(t, "/v1/completions", fmt.Sprintf(`{"model":%q,"max_tokens":1,"prompt":%q}`, model, strings.Repeat(fmt.Sprintf("%03d.", topic), tokens)))
	if reply.Status != http.StatusOK {
		t.Fatalf("%s answered %d %s", model, reply.Status, reply.Body)
	}
	return reply
}

func replicaOf(reply rig.Reply) string { return reply.Header.Get("X-Recua-Replica") }

// awaitSpread returns once two replicas get requests, and the next topic that no cache holds.
func awaitSpread(t *testing.T, r *rig.Rig, model string) (topic int) {
	t.Helper()
	used := map[string]bool{}
	testkit.Eventually(t, func() error {
		topic++
		if used[replicaOf(ask(t, r, model, topic, 200))] = true; len(used) < 2 {
			return fmt.Errorf("only %v got requests", used)
		}
		return nil
	})
	return topic + 1
}

func expectAffinity(t *testing.T, r *rig.Rig, model string) {
	t.Helper()
	first := awaitSpread(t, r, model)
	for topic := first; topic < first+6; topic++ {
		home := replicaOf(ask(t, r, model, topic, 200))
		if again := ask(t, r, model, topic, 200); replicaOf(again) != home || again.Get("usage.prompt_tokens_details.cached_tokens").Int() < 150 {
			t.Errorf("topic %d went to %s and then to %s: %s", topic, home, replicaOf(again), again.Body)
		}
	}
}

func expectTurns(t *testing.T, r *rig.Rig, model string) {
	t.Helper()
	awaitSpread(t, r, model)
	counts := map[string]int{}
	for range 6 {
		counts[replicaOf(ask(t, r, model, 0, 200))]++
	}
	for replica, count := range counts {
		if count != 3 {
			t.Errorf("%s got %d of 6 equal prompts", replica, count)
		}
	}
}

// transfers counts the requests of a Model whose cache moved from prefill to decode.
func transfers(t *testing.T, r *rig.Rig, model string) (count int) {
	t.Helper()
	metrics, err := r.At(strings.TrimSuffix(r.Up.MetricsURL, "/metrics")).Do(t.Context(), http.MethodGet, "/metrics", "")
	rig.Check(t, err)
	for line := range strings.Lines(metrics.Body) {
		if strings.HasPrefix(line, "recua_splits_total") && strings.Contains(line, `"`+model+`"`) && strings.Contains(line, `"transferred"`) {
			_, err := fmt.Sscan(line[strings.LastIndexByte(line, ' '):], &count)
			rig.Check(t, err)
		}
	}
	return count
}

// awaitTransfer asks until a prompt of this many tokens is split, and returns the count.
func awaitTransfer(t *testing.T, r *rig.Rig, model string, tokens int) (count int) {
	t.Helper()
	before, topic := transfers(t, r, model), 100
	testkit.Eventually(t, func() error {
		topic++
		ask(t, r, model, topic, tokens)
		if count = transfers(t, r, model); count == before {
			return fmt.Errorf("no prompt of %d tokens was split", tokens)
		}
		return nil
	})
	return count
}

func TestKServesScenariosOnOneMachine(t *testing.T) {
	hub := storetest.NewHub(t, "127.0.0.1")
	hub.Commit("org/lora", storetest.Files{"adapter_config.json": []byte("{}"), "adapter_model.safetensors": []byte("weights")})
	r := rig.NewHost(t, []string{"HF_ENDPOINT=" + hub.URL, "HF_HOME=" + t.TempDir()})
	r.Up.Start(t)
	for name, scenario := range map[string]func(*testing.T, *rig.Rig){
		"clients keep their paths, header and model name": clients,
		"both versions and their configs give one Model":  versions,
		"criticality orders the queue":                    criticality,
		"a route's timeout fires":                         timeouts,
		"the scheduler's configuration decides routing":   schedulers,
		"an old split configuration keeps its threshold":  thresholds,
		"precise routing follows the engines' events":     precise,
		"the stop annotation stops and starts":            stop,
		"a rolling update fails no request":               rollingUpdate,
		"each adapter answers under its own name":         adapters,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario(t, r)
		})
	}
}

func clients(t *testing.T, r *rig.Rig) {
	const full = "publishers/default/models/org/chat"
	r.Apply(t, service("chat", "", "model: {uri: 'hf://org/model', name: org/chat}, router: {route: {}, scheduler: {}}, template: "+simulated("--sim-reply mine")), "--wait")
	for how, reply := range map[string]rig.Reply{
		"by its path":      r.Post(t, "/default/chat/v1/chat/completions", rig.ChatBody("org/chat", 4, false)),
		"by its publisher": r.Post(t, "/"+full+"/v1/chat/completions", rig.ChatBody("org/chat", 4, false)),
		"by the header":    r.Post(t, "/v1/chat/completions", rig.ChatBody("org/chat", 4, false), "X-Gateway-Model-Name", full),
		"by its full name": r.Post(t, "/v1/chat/completions", rig.ChatBody(full, 4, false)),
	} {
		if !strings.HasPrefix(reply.Text(), "mine") {
			t.Errorf("%s: %d %s", how, reply.Status, reply.Body)
		}
	}
}

func versions(t *testing.T, r *rig.Rig) {
	old := "apiVersion: serving.kserve.io/v1alpha1\nkind: LLMInferenceServiceConfig\nmetadata: {name: base}\nspec: {replicas: 2, template: " + simulated("--sim-reply shared") + "}\n" +
		strings.Replace(service("versioned", "owner: search", "baseRefs: [{name: base}], model: {uri: 'hf://org/model', name: org/versioned}"), "metadata: {", "metadata: {labels: {team: a}, ", 1)
	r.Apply(t, old, "--wait")
	if out := r.Try(t, strings.ReplaceAll(old, "v1alpha1", "v1alpha2"), "apply", "-f", "-").Stdout; strings.Count(out, "unchanged") != 2 {
		t.Errorf("applying the other version printed %q", out)
	}
	m := r.Model(t, "versioned")
	if m.Labels["team"] != "a" || m.Annotations["owner"] != "search" || m.Status.ReadyReplicas != 2 || fmt.Sprint(m.Spec.Presets) != "[base]" {
		t.Errorf("the Model is %+v", m)
	}
	if text := r.Chat(t, "org/versioned").Text(); !strings.HasPrefix(text, "shared") {
		t.Errorf("the config's arguments did not reach the engine: %q", text)
	}
}

// criticality fills a queue of one with a sheddable request, which a critical one must push out.
func criticality(t *testing.T, r *rig.Rig) {
	const adapter = "lora: {adapters: [{name: urgent, uri: 'hf://org/lora'%s}]}"
	template := "}, template: " + simulated("")
	fields := service("ranked", "", "model: {uri: 'hf://org/model', criticality: Sheddable, "+fmt.Sprintf(adapter, ", criticality: Critical")+template)
	parked := service("ranked", `internal.serving.kserve.io/model-criticality: Sheddable, internal.serving.kserve.io/lora-criticalities: '{"0":"Critical"}'`,
		"model: {uri: 'hf://org/model', "+fmt.Sprintf(adapter, "")+template)
	converted := r.Try(t, fields, "convert", "-f", "-").Stdout
	if other := r.Try(t, strings.Replace(parked, "v1alpha1", "v1alpha2", 1), "convert", "-f", "-").Stdout; other != converted {
		t.Errorf("the fields give\n%s\nand the annotations\n%s", converted, other)
	}
	r.Apply(t, strings.Replace(converted, "  routing:\n", "  routing:\n    maxConcurrency: 1\n    maxQueue: 1\n", 1), "--wait")
	r.AwaitStatus(t, "/v1", "urgent", http.StatusOK)

	statuses := make(chan int, 4)
	hang := func(model string) {
		reply, _ := r.Do(t.Context(), http.MethodPost, "/v1/completions", `{"model":"`+model+`","prompt":"Hello","sim_fault":"hang"}`)
		statuses <- reply.Status
	}
	for range 3 {
		go hang("ranked")
	}
	if status := <-statuses; status != http.StatusTooManyRequests {
		t.Fatalf("with one request running and one waiting, the third got %d", status)
	}
	go func() {
		_, _ = r.Do(t.Context(), http.MethodPost, "/v1/completions", `{"model":"urgent","prompt":"Hello"}`)
		statuses <- 0
	}()
	if status := <-statuses; status != http.StatusTooManyRequests {
		t.Errorf("the waiting sheddable request was not pushed out: %d", status)
	}
}

func timeouts(t *testing.T, r *rig.Rig) {
	for name, workload := range map[string]string{"timed": single, "timed-pd": split} {
		r.Apply(t, service(name, "", workload+`, router: {route: {http: {spec: {rules: [
			{matches: [{path: {value: /default/`+name+`/v1/completions}}], timeouts: {request: 2s, backendRequest: 2s}},
			{matches: [{path: {value: /default/`+name+`}}], timeouts: {request: 2s, backendRequest: 2s}}]}}}}`), "--wait")
		r.AwaitStatus(t, "/v1", name, http.StatusOK)
		if reply := r.Post(t, "/default/"+name+"/v1/completions", `{"model":"`+name+`","prompt":"Hello","sim_fault":"hang"}`); reply.Status != http.StatusGatewayTimeout {
			t.Errorf("%s answered %d %s", name, reply.Status, reply.Body)
		}
	}
}

func schedulers(t *testing.T, r *rig.Rig) {
	const pair = ", replicas: 2, router: {scheduler: "
	turns := picker("{type: random-picker}")
	r.Apply(t, service("inline", "", single+pair+"{config: {inline: "+picker("{type: prefix-cache-scorer}, {type: queue-scorer}")+"}}}")+
		service("mapped", "", single+pair+"{config: {ref: {name: picker}}}}")+
		"---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: picker}, data: {epp: '"+turns+"'}}\n"+
		service("templated", "", single+pair+"{template: {containers: [{name: main, env: [{name: POOL, value: '{{ .ObjectMeta.Namespace }}'}], "+
			"args: [--pool-name, '{{ ChildName .ObjectMeta.Name `-inference-pool` }}', --config-text, '"+turns+"']}]}}}"), "--wait")
	expectAffinity(t, r, "inline")
	expectTurns(t, r, "mapped")
	expectTurns(t, r, "templated")
}

func thresholds(t *testing.T, r *rig.Rig) {
	old := func(name, handler string) string {
		plugins := "{type: prefill-header-handler}, {type: prefill-filter}, {type: decode-filter}, {type: prefix-cache-scorer, parameters: {hashBlockSize: 5}}, " + handler
		return service(name, "", split+", router: {scheduler: {config: {inline: "+picker(plugins)+"}}}")
	}
	r.Apply(t, old("always", "{type: always-disagg-pd-decider}, {type: pd-profile-handler, parameters: {deciderPluginName: always-disagg-pd-decider}}")+
		old("long-only", "{type: pd-profile-handler, parameters: {threshold: 100}}"), "--wait")
	awaitTransfer(t, r, "always", 2)
	before := awaitTransfer(t, r, "long-only", 30)
	ask(t, r, "long-only", 1, 20)
	if after := transfers(t, r, "long-only"); after != before {
		t.Errorf("100 characters are 25 tokens, and a prompt of 20 was split")
	}
}

func precise(t *testing.T, r *rig.Rig) {
	plugins := "{type: precise-prefix-cache-scorer, parameters: {tokenProcessorConfig: {blockSize: 16, hashSeed: '42'}}}, {type: queue-scorer}"
	r.Apply(t, service("precise", "", "model: {uri: 'hf://org/model'}, replicas: 2, router: {scheduler: {config: {inline: "+picker(plugins)+"}}}, template: "+
		simulated("--block-size 16 --zmq-endpoint tcp://{{ ChildName .ObjectMeta.Name `-epp-service` }}:5557")), "--wait")
	testkit.Eventually(t, func() error {
		ask(t, r, "precise", 999, 200)
		if conditions := r.Model(t, "precise").Status.Conditions; !meta.IsStatusConditionTrue(conditions, v1alpha1.ConditionPreciseRouting) {
			return fmt.Errorf("the conditions are %v", conditions)
		}
		return nil
	})
	expectAffinity(t, r, "precise")
}

func stop(t *testing.T, r *rig.Rig) {
	r.Apply(t, service("paused", "", single), "--wait")
	r.Chat(t, "paused")
	r.Apply(t, service("paused", "serving.kserve.io/stop: 'True'", single))
	r.AwaitPhase(t, "paused", v1alpha1.ModelStopped)
	if left := r.Replicas(t, "paused"); len(left) > 0 {
		t.Errorf("%d replicas remain", len(left))
	}
	r.AwaitStatus(t, "/v1", "paused", http.StatusServiceUnavailable)
	r.Apply(t, service("paused", "serving.kserve.io/stop: 'false'", single), "--wait")
	r.AwaitStatus(t, "/v1", "paused", http.StatusOK)
}

func rollingUpdate(t *testing.T, r *rig.Rig) {
	saying := func(reply string) string {
		return service("rolled", "", "model: {uri: 'hf://org/model'}, replicas: 2, template: "+simulated("--sim-reply "+reply))
	}
	r.Apply(t, saying("before"), "--wait")
	endLoad := r.Load(t, "rolled")
	r.Apply(t, saying("after"), "--wait")
	endLoad()
	if text := r.Chat(t, "rolled").Text(); !strings.HasPrefix(text, "after") {
		t.Errorf("the answer is %q", text)
	}
}

func adapters(t *testing.T, r *rig.Rig) {
	var list []string
	for _, name := range []string{"sql", "poems"} {
		list = append(list, "{name: "+name+", uri: 'hf://org/lora:main'}")
		r.Apply(t, service("tuned", "", "model: {uri: 'hf://org/model', lora: {maxRank: 64, adapters: ["+strings.Join(list, ", ")+"]}}, template: "+simulated("")), "--wait")
		r.AwaitStatus(t, "/v1", name, http.StatusOK)
	}
	listed, err := r.Do(t.Context(), http.MethodGet, "/default/tuned/v1/models", "")
	rig.Check(t, err)
	for model, start := range map[string]string{"tuned": "This", "sql": "[sql]", "poems": "[poems]", "publishers/default/models/poems": "[poems]"} {
		if reply := r.Chat(t, model); !strings.HasPrefix(reply.Text(), start) || !strings.HasSuffix(model, reply.Get("model").Str) {
			t.Errorf("%s answered %s", model, reply.Body)
		}
		if !strings.Contains(model, "/") && !strings.Contains(listed.Body, `"`+model+`"`) {
			t.Errorf("%s is not in %s", model, listed.Body)
		}
	}
}
