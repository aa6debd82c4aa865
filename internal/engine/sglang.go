package engine

import (
	"errors"
	"path/filepath"
	"strconv"
	"strings"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/weights/source"
)

func sglang() definition {
	return definition{
		Capabilities: Capabilities{
			Title:     "SGLang",
			Formats:   []source.Format{source.Safetensors, source.PyTorch},
			MultiNode: true, Split: SplitSGLang, KVEvents: true,
			Adapters: BySuffix, LoadAdapter: "/load_lora_adapter", UnloadAdapter: "/unload_lora_adapter",
			ContinuousUsage: true, CacheSalt: true, Metrics: true, ReloadsTLS: true,
		},
		programs: []string{"sglang"},
		images:   map[accelerator]string{nvidia: "docker.io/lmsysorg/sglang:v1.0.1"},
		reserved: serverFlags("--model", "--model-path", "--admin-api-key", "--dist-init-addr", "--disaggregation-mode", "--disaggregation-bootstrap-port"),
		shapeFlags: [3][]string{
			{"--tp-size", "--tensor-parallel-size", "--tp"}, {"--pp-size", "--pipeline-parallel-size"}, {"--dp-size", "--data-parallel-size", "--dp"},
		},
		check:   checkSGLang,
		command: sglangCommand,
	}
}

// attentionDP reports whether data parallelism takes SGLang's second form: groups of attention inside one large tensor
// group. Its first form, whole copies, cannot span nodes or share experts.
func attentionDP(s Shape) bool { return s.Data > 1 && (s.Nodes > 1 || s.Expert) }

func checkSGLang(spec v1alpha1.ReplicaSpec) error {
	s, flags := ShapeOf(spec.Workload), sglang().shapeFlags
	switch {
	case s.Data > 1 && WantsAdapters(spec):
		return errors.New("SGLang cannot load adapters with parallelism.data above 1; use replicas in its place")
	case attentionDP(s) && (hasFlag(spec.Engine.Args, flags[0]...) || hasFlag(spec.Engine.Args, flags[2]...)):
		return errors.New("with several nodes or expert parallelism, give SGLang's tensor and data sizes in parallelism, not in engine.args")
	}
	return checkRanks(s)
}

func sglangCommand(s Start) Command {
	// SGLang reads what follows a colon as an adapter.
	name := strings.ReplaceAll(s.Spec.ServedName, ":", "-")
	c := Command{Args: []string{"serve", "--model-path", s.Weights, "--served-model-name", name, "--enable-metrics", "--enable-cache-report"}}
	if name != s.Spec.ServedName {
		c.ModelName = name
	}
	c.pythonServer(s, name)
	// A health check that generates a token would wait behind real requests.
	c.Defaults = append(c.Defaults, "SGLANG_HOST_IP="+s.Address, "SGLANG_TIMEOUT_KEEP_ALIVE="+keepAlive, "SGLANG_ENABLE_HEALTH_ENDPOINT_GENERATION=false")
	sglangKey(&c, s)
	sglangTopology(&c, s)
	if s.Spec.KVEvents {
		c.suggest(s, "--page-size", "64")
	}
	if WantsAdapters(s.Spec) {
		c.add("--enable-lora")
		c.suggest(s, "--max-lora-rank", maxAdapterRank)
		c.suggest(s, "--lora-target-modules", "all")
	}
	sglangTransfer(&c, s)
	return c
}

// sglangKey keeps the key off the command line, which every user of the machine can read. SGLang has no variable for
// it and reads one configuration file, so a user's own file forces it back.
func sglangKey(c *Command, s Start) {
	c.set("SGLANG_ADMIN_API_KEY", s.Key)
	if hasFlag(s.Spec.Engine.Args, "--config") {
		c.add("--api-key", s.Key)
		return
	}
	c.Files = map[string]string{"sglang.yaml": "api-key: " + strconv.Quote(s.Key) + "\n"}
	c.add("--config", filepath.Join(s.WorkDir, "sglang.yaml"))
}

func sglangTopology(c *Command, s Start) {
	shape := ShapeOf(s.Spec.Workload)
	tensor := shape.Tensor
	if attentionDP(shape) {
		tensor *= shape.Data
		c.number("--attn-dp-size", shape.Data)
		c.add("--enable-metrics-for-all-schedulers")
	} else {
		c.degree("--dp-size", shape.Data)
	}
	c.degree("--tp-size", tensor)
	c.degree("--pp-size", shape.Pipeline)
	if shape.Expert {
		c.degree("--ep-size", tensor)
	}
	if shape.Nodes > 1 {
		c.number("--nnodes", shape.Nodes)
		c.number("--node-rank", s.Rank)
	}
	// Without this address, attention groups on one node take ports that nobody has kept free for them.
	if shape.Nodes > 1 || attentionDP(shape) {
		c.add("--dist-init-addr", hostPort(s.Leader, s.LeaderPorts.Group))
	}
}

func sglangTransfer(c *Command, s Start) {
	if isSplit(s.Spec) {
		c.add("--disaggregation-mode", string(s.Spec.Role))
	}
	// Every rank registers with the one bootstrap server, which is the leader's.
	if s.Spec.Role == v1alpha1.RolePrefill {
		c.number("--disaggregation-bootstrap-port", s.LeaderPorts.Transfer)
	}
}
