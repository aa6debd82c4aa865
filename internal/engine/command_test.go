package engine_test

import (
	"runtime"
	"slices"
	"strings"
	"testing"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
)

const key = "the-engine-key"

func start(t *testing.T, fields string, rank int) engine.Start {
	t.Helper()
	s := spec(t, fields)
	if err := engine.Validate(s); err != nil {
		t.Fatal(err)
	}
	return engine.Start{
		Spec: s, Rank: rank, Host: "0.0.0.0", Address: "10.0.0.2", Leader: "10.0.0.1",
		Ports: engine.PodPorts(s), LeaderPorts: engine.PodPorts(s), Weights: "/weights", WorkDir: "/work", Key: key,
	}
}

// expect checks a command's arguments and variables for each text, and against each that starts with "!".
func expect(t *testing.T, c engine.Command, texts ...string) {
	t.Helper()
	line := " " + strings.Join(slices.Concat(c.Args, c.Env, c.Defaults), " ") + " "
	for _, text := range texts {
		text, unwanted := strings.CutPrefix(text, "!")
		if strings.Contains(line, " "+text+" ") == unwanted {
			t.Errorf("%q should be there: %v, in%s", text, !unwanted, line)
		}
	}
}

func TestCommands(t *testing.T) {
	for name, c := range map[string]struct {
		fields string
		rank   int
		want   []string
	}{
		"vLLM takes all of a node's GPUs": {`engine: {type: vllm}, ` + gpus("4"), 0, []string{
			"serve /weights --served-model-name m --host 0.0.0.0 --port 8000", "--tensor-parallel-size 4", "!--nnodes", "!--enable-lora",
		}},
		"vLLM's leader": {`engine: {type: vllm}, nodes: 2, kvEvents: true, parallelism: {pipeline: 2}, ` + gpus("8"), 0, []string{
			"--tensor-parallel-size 8 --pipeline-parallel-size 2 --nnodes 2 --node-rank 0 --master-addr 10.0.0.1 --master-port 29501", "!--headless",
			`{"enable_kv_cache_events":true,"publisher":"zmq","endpoint":"tcp://*:5557","replay_endpoint":"tcp://*:5558","topic":"kv@10.0.0.2:8000@m"}`,
		}},
		"vLLM's data-parallel worker": {`engine: {type: vllm}, nodes: 2, parallelism: {data: 16, expert: true}, ` + gpus("8"), 1, []string{
			"--data-parallel-size 16 --enable-expert-parallel --nnodes 2 --node-rank 1", "!--tensor-parallel-size",
			"--data-parallel-address 10.0.0.1 --data-parallel-rpc-port 13345 --headless", "VLLM_HOST_IP=10.0.0.2",
		}},
		"vLLM on Ray": {`engine: {type: vllm}, nodes: 2, ray: {}, parallelism: {data: 4}, ` + gpus("2"), 0, []string{
			"--distributed-executor-backend ray --data-parallel-backend ray --data-parallel-size-local 2", "!--nnodes",
		}},
		"vLLM's ranks share one server of adapters": {`engine: {type: vllm}, lora: true, parallelism: {data: 2}`, 0, []string{"--api-server-count 1"}},
		"LoRA is declared ahead":                    {`engine: {type: sglang, lora: true}`, 0, []string{"--enable-lora --max-lora-rank 64"}},
		"vLLM's prefill": {`engine: {type: vllm}, role: prefill`, 0, []string{
			`{"kv_connector":"NixlConnector","kv_role":"kv_producer","kv_load_failure_policy":"fail"}`,
			"VLLM_NIXL_SIDE_CHANNEL_HOST=10.0.0.2", "VLLM_NIXL_SIDE_CHANNEL_PORT=5600",
		}},
		"a user's flag replaces a suggestion": {`engine: {type: vllm, args: [--max-lora-rank=8]}, lora: true`, 0, []string{
			"--enable-lora --max-loras 8 --max-lora-rank=8", "VLLM_ALLOW_RUNTIME_LORA_UPDATING=True",
		}},
		"SGLang's copies on one node": {`engine: {type: sglang}, parallelism: {data: 2}, ` + gpus("4"), 0, []string{"--dp-size 2 --tp-size 2", "!--attn-dp-size"}},
		"SGLang's attention groups over nodes": {`engine: {type: sglang}, nodes: 2, parallelism: {data: 4, expert: true}, ` + gpus("8"), 1, []string{
			"--attn-dp-size 4", "--tp-size 16 --ep-size 16 --nnodes 2 --node-rank 1 --dist-init-addr 10.0.0.1:29501", "!--dp-size",
		}},
		"SGLang's attention groups on one node": {`engine: {type: sglang}, parallelism: {data: 2, expert: true}`, 0, []string{
			"--attn-dp-size 2", "--dist-init-addr 10.0.0.1:29501", "!--nnodes",
		}},
		"SGLang's prefill":      {`engine: {type: sglang}, role: prefill`, 0, []string{"--disaggregation-mode prefill --disaggregation-bootstrap-port 8998"}},
		"SGLang as a module":    {`engine: {type: sglang, command: [python3, -m, sglang.launch_server]}`, 0, []string{"!serve", "--model-path /weights"}},
		"sim plays SGLang":      {`engine: {type: sim, args: [--split-protocol, sglang]}, role: decode`, 0, []string{"--disaggregation-mode decode", "!--kv-transfer-config"}},
		"llama.cpp under limit": {`engine: {type: llamacpp}, resources: {limits: {cpu: 1500m}}`, 0, []string{"--model /weights --alias m", "LLAMA_ARG_THREADS=2", "LLAMA_ARG_THREADS_HTTP=128"}},
		"a custom worker": {`engine: {type: custom, command: [x], args: ["$(LEADER_ADDRESS):$(LEADER_PORT)", $(NODE_RANK)/$(NODE_COUNT), $$(PORT), $(HOME)]}, nodes: 3`, 2, []string{
			"10.0.0.1:29501 2/3 $(PORT) $(HOME)", "NODE_RANK=2", "PORT=8000",
		}},
	} {
		t.Run(name, func(t *testing.T) { expect(t, engine.CommandFor(start(t, c.fields, c.rank)), c.want...) })
	}
}

func TestOnOneMachineKVEventsAreBoundToLoopback(t *testing.T) {
	vllm := `"endpoint":"tcp://*:5557","replay_endpoint":"tcp://127.0.0.1:5558"`
	if runtime.GOOS == "linux" {
		vllm = strings.Replace(vllm, "*", "[::ffff:127.0.0.1]", 1)
	}
	for name, want := range map[string]string{
		"vllm": vllm, "sglang": `"endpoint":"tcp://127.0.0.1:5557","bind":true,"replay_endpoint":"tcp://127.0.0.1:5558"`,
	} {
		s := start(t, "kvEvents: true, engine: {type: "+name+"}", 0)
		s.Host = "127.0.0.1"
		if line := strings.Join(engine.CommandFor(s).Args, " "); !strings.Contains(line, want) {
			t.Errorf("%s lacks %s", line, want)
		}
	}
}

func TestRanksAreKeptToLoopbackOnlyOnOneMachine(t *testing.T) {
	s := start(t, `engine: {type: vllm}, role: prefill`, 0)
	expect(t, engine.CommandFor(s), "!UCX_NET_DEVICES=lo", "!GLOO_SOCKET_IFNAME=lo")
	if s.Address = "127.0.0.1"; runtime.GOOS == "linux" {
		expect(t, engine.CommandFor(s), "UCX_NET_DEVICES=lo", "GLOO_SOCKET_IFNAME=lo", "VLLM_NIXL_SIDE_CHANNEL_HOST=127.0.0.1")
	}
}

func TestTheKeyIsGivenButNeverOnTheCommandLine(t *testing.T) {
	for _, name := range []v1alpha1.EngineType{"vllm", "sglang", "llamacpp", "sim", "custom"} {
		c := engine.CommandFor(start(t, "engine: {command: [x], type: "+string(name)+"}", 0))
		if strings.Contains(strings.Join(c.Args, " "), key) || !strings.Contains(strings.Join(c.Env, " "), "="+key) {
			t.Errorf("%s: %+v", name, c)
		}
	}
}

func TestANameThatAnEngineCannotTakeIsReplaced(t *testing.T) {
	for fields, want := range map[string]string{
		`engine: {type: sglang}, servedName: "qwen:7b"`:     "qwen-7b",
		`engine: {type: sglang}, servedName: org/qwen`:      "",
		`engine: {type: transformers}, servedName: org/q`:   "",
		`engine: {type: transformers}, servedName: ../q`:    "model",
		`engine: {type: transformers}, servedName: --help`:  "model",
		`engine: {type: transformers}, servedName: "q@two"`: "model",
	} {
		if got := engine.CommandFor(start(t, fields, 0)).ModelName; got != want {
			t.Errorf("%s: got %q, want %q", fields, got, want)
		}
	}
}

func TestRayGetsItsResourcesFromTheLimits(t *testing.T) {
	const cluster = `engine: {type: none}, nodes: 2, resources: {limits: {cpu: 500m, memory: 1Gi, nvidia.com/gpu: 2}}, ray: {
		customResources: {disk: 3}, startParams: {include-dashboard: "false", disable-usage-stats: "false"},
		workerGroups: [{name: big, max: 1, resources: {requests: {cpu: "4"}}, startParams: {num-gpus: "7"}}]}`
	fields := strings.ReplaceAll(cluster, "\n\t\t", " ")
	expect(t, engine.RayCommand(start(t, fields, 0), engine.RayNode{Member: "0"}),
		"--head", "--no-monitor", "--port=6379", "--num-cpus=1", "--num-gpus=2", "--memory=1073741824", `--resources={"disk":3}`,
		"--include-dashboard=false", "!--disable-usage-stats", "--dashboard-host=127.0.0.1", "--metrics-export-port=8080")
	expect(t, engine.RayCommand(start(t, fields, 1), engine.RayNode{Member: "1"}),
		"!--head", "--address=10.0.0.1:6379", `--resources={"disk":3}`, "!--include-dashboard=false", "RAY_CLOUD_INSTANCE_ID=1")
	expect(t, engine.RayCommand(start(t, fields, 0), engine.RayNode{Member: "big-0", Group: "big"}),
		"!--head", "--num-cpus=4", "--num-gpus=7", `!--resources={"disk":3}`, "RAY_NODE_TYPE_NAME=big")
}

func TestOnlyARayClusterForOutsideClientsGoesWithoutAToken(t *testing.T) {
	head := func(fields string) engine.Command {
		return engine.RayCommand(start(t, fields, 0), engine.RayNode{Member: "0"})
	}
	expect(t, head(`engine: {type: vllm}, ray: {}, `+gpus("1")), "RAY_AUTH_TOKEN="+key, "!RAY_AUTH_MODE=disabled")
	expect(t, head(`engine: {type: vllm}, ray: {service: true}, `+gpus("1")), "RAY_AUTH_MODE=disabled", "--dashboard-host=10.0.0.2")
	expect(t, head(`engine: {type: none}, ray: {}`), "RAY_AUTH_MODE=disabled", "!RAY_AUTH_TOKEN="+key)
}

func TestRangesOfPortsDoNotOverlap(t *testing.T) {
	next := 1000
	ports, err := engine.Ports(spec(t, `engine: {type: sglang}, role: prefill, nodes: 2, parallelism: {data: 4}`), func(count int) (int, error) {
		next += count
		return next - count, nil
	})
	if err != nil || ports.DataRPC-ports.Group != 14 || next-ports.Transfer != 4 || ports.Front != 0 || ports.RayGCS != 0 {
		t.Errorf("got %+v, %v", ports, err)
	}
}

func TestTheAdapterThatLlamaCppRejectsIsReadFromItsLog(t *testing.T) {
	log := []string{
		"E llama_adapter_lora_init: failed to apply lora adapter: model arch and LoRA arch mismatch",
		"E common_init_result: failed to load lora adapter 'adapters/11.gguf'",
	}
	if id, why, found := engine.RejectedAdapter(log, 12); !found || id != 11 || why != "model arch and LoRA arch mismatch" {
		t.Errorf("got %d, %q, %v", id, why, found)
	}
}
