package convert

import (
	"fmt"
	"strings"
	"testing"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/manifest"
)

const hub = "model: {uri: 'hf://org/m'}, "

func llmService(spec string) string {
	return document("serving.kserve.io/v1alpha2", kindService, "name: m", spec)
}

func llmConfig(name, spec string) string {
	return document("serving.kserve.io/v1alpha2", kindConfig, "name: "+name, spec)
}

func container(fields string) string { return "template: {containers: [{name: main, " + fields + "}]}" }

func bash(script string, args ...string) string {
	return container("command: " + string(encode(append([]string{"/bin/bash", "-c", script}, args...))))
}

func TestReplacedCommandsBecomeFields(t *testing.T) {
	for name, c := range map[string]struct {
		spec string
		want []string
	}{
		"vllm with its own flags": {
			container("command: [vllm, serve, /mnt/models], args: [--port, 8000, --served-model-name, chat, alias, --tensor_parallel_size=2, --api-key, x, --seed, -1]"),
			[]string{"serve vllm gpus=[0] tp=2 pp=1 dp=1 args=[--seed -1]", "servedName:chat", "send chat in place of alias", "--api-key is left out"},
		},
		"the Python module and a hub name": {
			container("command: [python3, -m, vllm.entrypoints.openai.api_server, --model, other/model, --dtype, $(TYPE)], env: [{name: TYPE, value: half}]"),
			[]string{"source:hf://other/model", "args=[--dtype half]"},
		},
		"SGLang": {
			container("image: sglang, command: [python, -m, sglang.launch_server, --model-path, /mnt/models/fp8, --tp, 2, --host, 0.0.0.0]"),
			[]string{"serve sglang gpus=[0] tp=2 pp=1 dp=1 args=[]", "source:hf://org/m/fp8"},
		},
		"a script that sets variables": {
			bash("set -e\nexport A=1\nN=$((2*4))\necho start && exec vllm serve /mnt/models \\\n --served-model-name {{ .Spec.Model.Name }} --max-num-seqs $N \"$@\"", "--", "--x", "a b"),
			[]string{"args=[--max-num-seqs 8 --x a b]", "env:[{name:A,value:1}]", "!command:[", "!warning"},
		},
		"a script that prepares": {
			bash("pip install extra\nvllm serve /mnt/models --enforce-eager"),
			[]string{`command:[/bin/bash,-c,pip install extra\nexec vllm \$@\,--]`, "serve vllm", "args=[--enforce-eager]"},
		},
		"a script like KServe's own": {
			"parallelism: {data: 4, dataLocal: 2}, worker: {}, " + bash(`if [ "$KSERVE_INFER_ROCE" = true ]; then export NCCL_IB_HCA=$(ls /sys); fi
				ADDRESS=$(getent hosts ${LWS_LEADER_ADDRESS} | cut -d' ' -f1)
				eval "exec vllm serve /mnt/models --data-parallel-size {{ or .Spec.Parallelism.Data 1 }} --data-parallel-address ${ADDRESS} \
				{{ if .GlobalConfig.EnableTLS }}--enable-ssl-refresh{{ end }} --shutdown-timeout {{ shutdownTimeout .Spec.Template 15 }} $@"`, "--", "--config", `{"a":1,"b":2}`),
			[]string{`serve vllm gpus=[0 0] tp=1 pp=1 dp=4 args=[--config {"a":1,"b":2}]`, "!command:[", "!warning"},
		},
		"a script that starts Ray": {
			"parallelism: {pipeline: 2}, worker: {containers: [{name: main, command: [sh, -c, ray start --block], resources: {limits: {nvidia.com/gpu: 1}}}]}, " +
				container("resources: {limits: {nvidia.com/gpu: 1}}, command: [/bin/bash, -c, ray start --head; vllm serve /mnt/models --distributed-executor-backend ray]"),
			[]string{"ray:{}", "gpus=[1 1] tp=1 pp=2 dp=1 args=[]"},
		},
		"a script that computes its flags": {
			bash("vllm serve /mnt/models --port 8000 --max-num-seqs $(nproc)"),
			[]string{"serve custom", "vllm serve $(MODEL_PATH) --port $(PORT) --max-num-seqs $(nproc)"},
		},
		"another server": {
			container("image: own, command: [serve, --dir=/mnt/models, --port=8000, --ssl-keyfile, /var/run/kserve/tls/tls.key], readinessProbe: {httpGet: {path: /ready, port: 8000}}"),
			[]string{"command:[serve,--dir=$(MODEL_PATH),--port=$(PORT)],healthPath:/ready"},
		},
		"a value from a Secret": {
			container("args: [--token, $(T)], env: [{name: T, valueFrom: {secretKeyRef: {name: s, key: k}}}]"),
			[]string{"holds $(T), which Recua does not expand"},
		},
		"weights on the pod's own claim": {
			"storageInitializer: {enabled: false}, template: {volumes: [{name: w, persistentVolumeClaim: {claimName: big}}], containers: [{name: main, volumeMounts: [{name: w, mountPath: /mnt/models, subPath: a}]}]}",
			[]string{"source:pvc://big/a"},
		},
		"GPUs that stood idle":     {"parallelism: {tensor: 1}, " + container("resources: {limits: {nvidia.com/gpu: 2}}"), []string{"gpus=[1] tp=1", "the rest are left out"}},
		"degrees without a worker": {"parallelism: {data: 16, dataLocal: 8}, " + container("resources: {limits: {nvidia.com/gpu: 1}}"), []string{"gpus=[1] tp=1 pp=1 dp=1", "KServe ignores them too"}},
	} {
		t.Run(name, func(t *testing.T) { expect(t, run(t, llmService(hub+c.spec)), c.want...) })
	}
}

func TestConfigsGiveKServesMergedResult(t *testing.T) {
	const extra = "env: [{name: VLLM_ADDITIONAL_ARGS, value: --enforce-eager}, {name: A, value: low}, {name: B, value: kept}]"
	for name, c := range map[string]struct {
		configs, spec string
		want          []string
	}{
		"a config's variable and the service's args both count": {
			llmConfig("a", "replicas: 3, "+container("image: one, "+extra)), hub + container("args: [--seed, 1], env: [{name: A, value: high}]"),
			[]string{"args=[--enforce-eager --seed 1]", "presets:[a],replicas:3", "env:[{name:A,value:high}],type:vllm}", "!warning"},
		},
		"the later config wins, and a config's model name beats the service's": {
			llmConfig("a", "model: {name: shared}, "+container("image: one, args: [--a]")) + llmConfig("b", container("image: two, args: [--b]")),
			"model: {uri: 'hf://org/m', name: own}", []string{"presets:[a,b]", "args=[--b]", "--served-model-name shared"},
		},
		"a template is filled in for each service": {
			llmConfig("a", container("env: [{name: WHO, value: '{{ .Name }}'}, {name: B, value: kept}]")), hub,
			[]string{"kind:Preset,metadata:{name:a},spec:{engine:{env:[{name:B,value:kept}]}}", "env:[{name:WHO,value:m}]", "!" + unknown},
		},
		"adapters are replaced, which no Preset can do": {
			llmConfig("a", "model: {lora: {adapters: [{name: old, uri: 'hf://org/old'}]}}"),
			"model: {uri: 'hf://org/m', lora: {adapters: [{name: new, uri: 'hf://org/new'}]}}", []string{"!presets:", "spec:{adapters:[{name:new,source:hf://org/new}],engine"},
		},
		"the worker and the degrees come from different layers": {
			llmConfig("a", "worker: {}"), hub + "parallelism: {data: 4, dataLocal: 2}", []string{"presets:[a]", "gpus=[0 0] tp=1 pp=1 dp=4"},
		},
		"a config in KServe's namespace serves all": {
			llmConfig("a, namespace: kserve", container("image: one")), hub, []string{"presets:[a]", "namespace:recua-system"},
		},
		"an overridden default config applies unasked": {
			llmConfig("a", "") + llmConfig("kserve-config-llm-template", container("image: patched")), hub, []string{"presets:[kserve-config-llm-template,a]"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			refs := "baseRefs: [{name: a}], "
			if strings.Contains(c.configs, "name: b}") {
				refs = "baseRefs: [{name: a}, {name: b}], "
			}
			expect(t, run(t, c.configs+llmService(refs+c.spec)), c.want...)
		})
	}
}

func TestAPresetThatExistsStandsInForItsConfig(t *testing.T) {
	preset := v1alpha1.Preset{Spec: v1alpha1.Settings{Source: "hf://org/m"}}
	preset.Name, preset.Namespace = "a", "default"
	documents, err := manifest.Parse("in.yaml", []byte(llmService("baseRefs: [{name: a}], replicas: 2")))
	check(t, err)
	r, err := Convert(documents, Options{Presets: []v1alpha1.Preset{preset}})
	check(t, err)
	if model := objects[v1alpha1.Model](t, r, "Model")[0]; !same(model.Spec, v1alpha1.ModelSpec{Presets: []string{"a"}, Replicas: new(int32(2))}) || r.Warnings() != 1 {
		t.Errorf("got %s with %v", encode(model.Spec), r.Notes)
	}
}

func TestSchedulerConfigurations(t *testing.T) {
	for config, want := range map[string]string{
		"plugins: [{type: prefix-cache-scorer, parameters: {mode: cache_tracking}}]":                                               "policy:CacheAware,precise:true,splitThreshold:0",
		"plugins: [{type: prefix-cache-scorer}, {type: queue-scorer, name: q}], schedulingProfiles: [{plugins: [{pluginRef: q}]}]": "policy:LeastLoad",
		"plugins: [{type: random-picker}]":                                          "policy:RoundRobin",
		"plugins: [{type: pd-profile-handler, parameters: {threshold: 101}}]":       "splitThreshold:26",
		"plugins: [{type: load-aware-scorer, parameters: {threshold: 128}}]":        "splitThreshold:0",
		"plugins: [{type: concurrency-detector, parameters: {maxConcurrency: 40}}]": "maxConcurrency:40",
		"plugins: [{type: by-label}]":                                               "the plugin by-label is left out",
	} {
		expect(t, run(t, llmService(hub+"prefill: {}, router: {scheduler: {config: {inline: {"+config+"}}}}")), want)
	}
}

func TestCredentialsComeFromTheServiceAccount(t *testing.T) {
	expect(t, run(t, llmService("model: {uri: 's3://bucket/m'}, template: {serviceAccountName: reader}")+`---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: reader}, secrets: [{name: reader-dockercfg-x}, {name: keys}]}
---
{apiVersion: v1, kind: Secret, metadata: {name: keys, annotations: {serving.kserve.io/s3-endpoint: "minio:9000", serving.kserve.io/s3-usehttps: "0"}}}`),
		"sourceSecret:keys", "env:[{name:S3_ENDPOINT,value:minio:9000},{name:S3_USE_HTTPS,value:0}]", "permissions.serviceAccounts")
}

func TestAScriptThatExpandsWithoutEndStaysACustomEngine(t *testing.T) {
	for _, script := range []string{`A="eval \$A"; eval $A`, "A=xx; " + strings.Repeat("A=$A$A; ", 64) + "vllm serve $A"} {
		expect(t, run(t, llmService(hub+container("command: [sh, -c, '"+script+"']"))), "type:custom")
	}
	env := "{name: V0, value: xx}"
	for i := range 64 {
		env += fmt.Sprintf(", {name: V%d, value: '$(V%d)$(V%[2]d)'}", i+1, i)
	}
	expect(t, run(t, llmService(hub+container("env: ["+env+"]"))), "name:V64")
}
