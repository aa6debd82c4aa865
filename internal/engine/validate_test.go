package engine_test

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
	"recua.dev/recua/internal/weights/source"
)

// spec reads the fields of a Replica's spec, in YAML's flow style.
func spec(t testing.TB, fields string) v1alpha1.ReplicaSpec {
	t.Helper()
	s := v1alpha1.ReplicaSpec{Source: "hf://org/repo", ServedName: "m", Role: v1alpha1.RoleServe}
	if err := yaml.UnmarshalStrict([]byte("{"+fields+"}"), &s); err != nil {
		t.Fatal(err)
	}
	return s
}

func gpus(n string) string { return "resources: {limits: {nvidia.com/gpu: " + n + "}}" }

func TestValidateAccepts(t *testing.T) {
	for _, fields := range []string{
		``,
		`nodes: 2, lora: true`,
		`engine: {type: sim}, source: "", nodes: 3`,
		`engine: {type: vllm}, nodes: 2, parallelism: {pipeline: 2}, ` + gpus("8"),
		`engine: {type: vllm}, nodes: 4, parallelism: {tensor: 1, data: 32, expert: true}, ` + gpus("8"),
		`engine: {type: vllm}, nodes: 4, parallelism: {tensor: 16, data: 2}, ` + gpus("8"),
		`engine: {type: vllm, args: [--data-parallel-size=2]}, ` + gpus("2"),
		`engine: {type: vllm}, parallelism: {tensor: 4}, resources: {claims: [{name: gpus}]}`,
		`engine: {type: vllm}, parallelism: {pipeline: 3}, ray: {workerGroups: [{name: g, max: 2, ` + gpus("1") + `}]}, ` + gpus("1"),
		`engine: {type: vllm}, role: prefill, parallelism: {pipeline: 2}`,
		`engine: {type: vllm}, ray: {}, resources: {limits: {google.com/tpu: 4}}`,
		`engine: {type: sglang}, role: prefill, kvEvents: true, lora: true, ` + gpus("2"),
		`engine: {type: llamacpp}, lora: true, parallelism: {pipeline: 2}, ` + gpus("2"),
		`engine: {type: transformers}, ` + gpus("2"),
		`engine: {type: custom, command: [server], args: [--port, $(PORT)]}, source: "", nodes: 2`,
		`engine: {type: none}, source: "", ray: {customResources: {disk: 2}}`,
	} {
		if err := engine.Validate(spec(t, fields)); err != nil {
			t.Errorf("%s: %v", fields, err)
		}
	}
}

func TestValidateRefusesWithTheReason(t *testing.T) {
	for fields, want := range map[string]string{
		`source: ""`:                           "source is missing",
		`engine: {command: [server]}`:          "needs engine.type",
		`engine: {type: tgi}`:                  `unknown engine "tgi"`,
		`engine: {type: vllm}, source: ""`:     "vLLM needs weights",
		`parallelism: {data: 3}, ` + gpus("2"): "needs 3 GPUs",

		`engine: {type: vllm}, source: "hf://org/repo/m.gguf"`:                                                    "set engine.type to llamacpp",
		`engine: {type: vllm, args: [--port=1]}`:                                                                  "holds --port",
		`engine: {type: vllm, args: [--api_key, k]}`:                                                              "holds --api-key",
		`engine: {type: vllm}, nodes: 2, parallelism: {tensor: 4}, ` + gpus("8"):                                  "needs 4 GPUs, but 2 nodes × 8 GPUs make 16",
		`engine: {type: vllm, args: [-tp, "4"]}, ` + gpus("2"):                                                    "needs 4 GPUs",
		`engine: {type: vllm}, nodes: 3, parallelism: {tensor: 6, data: 2}, ` + gpus("4"):                         "fits neither in nor over whole nodes",
		`engine: {type: vllm}, kvEvents: true, parallelism: {data: 2}`:                                            "one cache a replica",
		`engine: {type: vllm}, ray: {workerGroups: [{name: g, max: 1, ` + gpus("1") + `}]}`:                       "GPU on Ray's head",
		`engine: {type: vllm}, ray: {}, parallelism: {data: 4}, resources: {limits: {cpu: 2, nvidia.com/gpu: 4}}`: "a node needs 4",
		`engine: {type: vllm}, ray: {}`:                                                                           "GPU on Ray's head",
		`engine: {type: vllm}, ray: {}, nodes: 3, parallelism: {tensor: 6, data: 2}, ` + gpus("4"):                "fits neither in nor over whole nodes",
		`engine: {type: vllm}, role: decode, parallelism: {pipeline: 2}`:                                          "cannot pull a cache into a pipeline",
		`engine: {type: sim}, nodes: 2, parallelism: {tensor: 3}`:                                                 "do not divide among 2 nodes",
		`engine: {type: sglang}, ray: {}`:                                                                         "does not run on Ray",
		`engine: {type: sglang}, lora: true, parallelism: {data: 2}`:                                              "cannot load adapters",
		`engine: {type: sglang, args: [--tp, "1"]}, nodes: 2, parallelism: {data: 2}`:                             "not in engine.args",
		`engine: {type: llamacpp}, nodes: 2`:                                                                      "cannot span nodes",
		`engine: {type: llamacpp}, role: decode`:                                                                  "cannot split",
		`engine: {type: llamacpp}, kvEvents: true`:                                                                "no KV events",
		`engine: {type: llamacpp}, parallelism: {data: 2}`:                                                        "no data or expert",
		`engine: {type: llamacpp}, parallelism: {tensor: 2}`:                                                      "needs 2 GPUs",
		`engine: {type: llamacpp, args: [--lora, a.gguf]}, lora: true`:                                            "list them all under adapters",
		`engine: {type: llamacpp, lora: true}`:                                                                    "remove engine.lora",
		`engine: {type: transformers}, lora: true`:                                                                "takes no adapters",
		`engine: {type: transformers}, parallelism: {tensor: 2}`:                                                  "no parallelism",
		`engine: {type: custom}`:                                                                                  "needs engine.command",
		`engine: {type: none}`:                                                                                    "add ray: {}",
		`engine: {type: none}, ray: {startParams: {port: "1"}}`:                                                   "holds port",
		`engine: {type: none}, ray: {startParams: {--num-cpus: "1"}}`:                                             "without dashes",
		`engine: {type: none}, ray: {workerGroups: [{name: g, max: 1, customResources: {GPU: 1}}]}`:               "group g: GPU is no custom resource",
		`engine: {type: none}, ray: {customResources: {disk: 500m}}`:                                              "only whole amounts",
		`engine: {type: vllm}, parallelism: {tensor: 2147483647, pipeline: 2147483647, data: 8}, ` + gpus("1"):    "GPUs",
	} {
		if err := engine.Validate(spec(t, fields)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", fields, err, want)
		}
	}
}

func TestDataParallelismOverRayNeedsAnAddressForEachNode(t *testing.T) {
	for fields, ok := range map[string]bool{
		`ray: {}, parallelism: {data: 2}, ` + gpus("2"):           true,
		`ray: {}, nodes: 2, ` + gpus("1"):                         true,
		`nodes: 2, parallelism: {data: 2}, ` + gpus("1"):          true,
		`ray: {}, nodes: 2, parallelism: {data: 2}, ` + gpus("1"): false,
	} {
		if err := engine.ValidateOnOneMachine(spec(t, fields)); (err == nil) != ok {
			t.Errorf("%s: %v", fields, err)
		}
	}
}

func TestRolesMustBeAbleToExchangeACache(t *testing.T) {
	for _, c := range []struct {
		prefill, decode string
		ok              bool
	}{
		{`engine: {type: vllm}, ` + gpus("2"), `engine: {type: vllm}, ` + gpus("8"), true},
		{`engine: {type: vllm}, ` + gpus("2"), `engine: {type: vllm}, ` + gpus("3"), false},
		{`engine: {type: vllm}`, `engine: {type: sglang}`, false},
		{`engine: {type: sim}`, `engine: {type: sim, args: [--split-protocol, sglang]}`, false},
	} {
		if err := engine.ValidatePair(spec(t, c.prefill).Workload, spec(t, c.decode).Workload); (err == nil) != c.ok {
			t.Errorf("%s to %s: %v", c.prefill, c.decode, err)
		}
	}
}

func TestAnEngineIsChosenByWeightsFeaturesAndWhatIsInstalled(t *testing.T) {
	all, cpuOnly := engine.Types(), []v1alpha1.EngineType{"transformers", "llamacpp"}
	for _, c := range []struct {
		fields    string
		installed []v1alpha1.EngineType
		format    string
		want      v1alpha1.EngineType
	}{
		{``, all, "gguf", "llamacpp"},
		{``, all, "safetensors", "vllm"},
		{``, cpuOnly, "safetensors", "transformers"},
		{`lora: true`, cpuOnly, "safetensors", ""},
		{`nodes: 2`, all, "gguf", ""},
		{``, nil, "gguf", ""},
	} {
		if got := engine.Choose(engine.Candidates(spec(t, c.fields), c.installed), source.Format(c.format)); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestTheDefaultImageSuitsTheHardware(t *testing.T) {
	for fields, want := range map[string]string{
		`engine: {type: vllm}`:                                                       "vllm-openai-cpu:v",
		`engine: {type: vllm}, ` + gpus("1"):                                         "vllm-openai:v",
		`engine: {type: vllm}, resources: {limits: {amd.com/gpu: 1}}`:                "vllm-openai-rocm:v",
		`engine: {type: llamacpp}, resources: {limits: {nvidia.com/mig-1g.10gb: 1}}`: "server-cuda-b",
		`engine: {type: sglang}`:                                                     "needs an NVIDIA GPU",
		`engine: {type: custom}`:                                                     "set engine.image",
	} {
		got, err := engine.DefaultImage(spec(t, fields).Workload)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", fields, got, want)
		}
	}
	if engine.DefaultType("hf://org/repo-GGUF") != "llamacpp" || engine.DefaultType("hf://org/repo") != "vllm" {
		t.Error("GGUF must go to llama.cpp, and other weights to vLLM")
	}
}
