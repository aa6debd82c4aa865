package engine

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/weights/source"
)

const transferFlag = "--kv-transfer-config"

func vllm() definition {
	const version = "v0.35.0"
	return definition{
		Capabilities: Capabilities{
			Title:     "vLLM",
			Formats:   []source.Format{source.Safetensors, source.PyTorch},
			MultiNode: true, Ray: true, Split: SplitVLLM, KVEvents: true,
			Adapters: ByName, LoadAdapter: "/v1/load_lora_adapter", UnloadAdapter: "/v1/unload_lora_adapter",
			ContinuousUsage: true, CacheSalt: true, Metrics: true, ReloadsTLS: true,
		},
		programs: []string{"vllm"},
		images: map[accelerator]string{
			cpu:    "docker.io/vllm/vllm-openai-cpu:" + version,
			nvidia: "docker.io/vllm/vllm-openai:" + version,
			amd:    "docker.io/vllm/vllm-openai-rocm:" + version,
		},
		reserved:   serverFlags("--model", "--master-addr", "--headless"),
		shapeFlags: [3][]string{{"--tensor-parallel-size", "-tp"}, {"--pipeline-parallel-size", "-pp"}, {"--data-parallel-size", "-dp"}},
		check:      checkVLLM,
		command:    vllmCommand,
	}
}

func checkVLLM(spec v1alpha1.ReplicaSpec) error {
	s := ShapeOf(spec.Workload)
	if spec.Role == v1alpha1.RoleDecode && s.Pipeline > 1 && !hasFlag(spec.Engine.Args, transferFlag) {
		return errors.New("vLLM cannot pull a cache into a pipeline; give decode its GPUs as tensor or data, and set pipeline only in prefill.parallelism")
	}
	if spec.Ray != nil {
		return checkVLLMOnRay(spec, s)
	}
	return checkVLLMRanks(s)
}

func checkVLLMRanks(s Shape) error {
	if err := checkRanks(s); err != nil {
		return err
	}
	if node, group := s.Ranks()/s.Nodes, s.Tensor*s.Pipeline; node%group != 0 && group%node != 0 {
		return fmt.Errorf("a data-parallel rank of %d GPUs fits neither in nor over whole nodes of %d; change parallelism or nodes", group, node)
	}
	return nil
}

func checkVLLMOnRay(spec v1alpha1.ReplicaSpec, s Shape) error {
	fixed, elastic := s.Nodes*s.GPUs, 0
	for _, group := range spec.Ray.WorkerGroups {
		elastic += int(group.Max) * GPUs(group.Resources)
	}
	cpus, local := asked(spec.Resources)[corev1.ResourceCPU], s.Data/s.Nodes
	switch {
	case s.Data > 1 && !cpus.IsZero() && cpus.Value() < int64(local):
		return fmt.Errorf("over Ray each data-parallel rank takes a CPU, so a node needs %d; raise the cpu in resources", local)
	case s.GPUs == 0 && (elastic > 0 || spec.Engine.Type == v1alpha1.EngineVLLM && !mayHaveDevices(spec.Workload)):
		return errors.New("vLLM needs a GPU on Ray's head; ask for one in resources.limits, or remove ray")
	case elastic == 0:
		return checkVLLMRanks(s)
	case s.Ranks() > fixed+elastic:
		return fmt.Errorf("%v needs %d GPUs, but the Ray cluster has at most %d; change parallelism, nodes or a group's max", s, s.Ranks(), fixed+elastic)
	case s.Data > 1 && s.Ranks() > fixed:
		return errors.New("vLLM places data-parallel ranks only on nodes that already run; raise nodes in place of ray.workerGroups")
	case s.Data > 1:
		return checkVLLMRanks(s)
	}
	return nil
}

// mayHaveDevices reports whether a Ray head with no GPU in its resources could still offer an accelerator.
func mayHaveDevices(w v1alpha1.Workload) bool {
	for name := range asked(w.Resources) {
		if strings.Contains(string(name), "/") {
			return true
		}
	}
	return w.Ray.StartParams["num-gpus"] != ""
}

func vllmCommand(s Start) Command {
	c := Command{Args: []string{"serve", s.Weights}}
	vllmServer(&c, s)
	return c
}

// vllmServer adds all but the weights, which is what sim takes too.
func vllmServer(c *Command, s Start) {
	c.add("--served-model-name", s.Spec.ServedName)
	c.pythonServer(s, s.Spec.ServedName)
	c.add("--enable-prompt-tokens-details")
	c.set("VLLM_API_KEY", s.Key)
	c.Defaults = append(c.Defaults, "VLLM_HOST_IP="+s.Address, "VLLM_HTTP_TIMEOUT_KEEP_ALIVE="+keepAlive, "VLLM_NO_USAGE_STATS=1")
	vllmTopology(c, s)
	if WantsAdapters(s.Spec) {
		c.add("--enable-lora")
		c.suggest(s, "--max-loras", "8")
		c.suggest(s, "--max-lora-rank", maxAdapterRank)
		c.set("VLLM_ALLOW_RUNTIME_LORA_UPDATING", "True")
		// vLLM starts a server for each data-parallel rank, and then refuses to load adapters.
		if s.Rank == 0 && ShapeOf(s.Spec.Workload).Data > 1 {
			c.suggest(s, "--api-server-count", "1")
		}
	}
	if isSplit(s.Spec) && SplitOf(s.Spec.Engine.Type, s.Spec.Engine.Args) == SplitVLLM {
		vllmTransfer(c, s)
	}
}

func vllmTopology(c *Command, s Start) {
	shape := ShapeOf(s.Spec.Workload)
	c.degree("--tensor-parallel-size", shape.Tensor)
	c.degree("--pipeline-parallel-size", shape.Pipeline)
	c.degree("--data-parallel-size", shape.Data)
	if shape.Expert {
		c.add("--enable-expert-parallel")
	}
	if s.Spec.Ray != nil {
		vllmOnRay(c, s, shape)
		return
	}
	if shape.Nodes == 1 {
		return
	}
	// vLLM works out each node's data-parallel ranks from these.
	c.number("--nnodes", shape.Nodes)
	c.number("--node-rank", s.Rank)
	c.add("--master-addr", s.Leader)
	c.number("--master-port", s.LeaderPorts.Group)
	if shape.Data > 1 {
		c.add("--data-parallel-address", s.Leader)
		c.number("--data-parallel-rpc-port", s.LeaderPorts.DataRPC)
	}
	if s.Rank > 0 {
		c.add("--headless")
	}
}

func vllmOnRay(c *Command, s Start, shape Shape) {
	c.add("--distributed-executor-backend", "ray")
	if shape.Data == 1 {
		return
	}
	c.add("--data-parallel-backend", "ray")
	c.number("--data-parallel-size-local", max(1, shape.Data/shape.Nodes))
	if shape.Data < shape.Nodes {
		c.Defaults = append(c.Defaults, "VLLM_RAY_DP_PACK_STRATEGY=span")
	}
}

func vllmTransfer(c *Command, s Start) {
	role := "kv_consumer"
	if s.Spec.Role == v1alpha1.RolePrefill {
		role = "kv_producer"
	}
	// A transfer that fails must fail the request: were it recomputed, a broken fabric would look healthy.
	c.suggest(s, transferFlag, `{"kv_connector":"NixlConnector","kv_role":"`+role+`","kv_load_failure_policy":"fail"}`)
	c.set("VLLM_NIXL_SIDE_CHANNEL_HOST", s.Address)
	c.set("VLLM_NIXL_SIDE_CHANNEL_PORT", strconv.Itoa(s.Ports.Transfer))
}
