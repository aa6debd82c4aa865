package engine

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/weights/source"
)

// LlamaCppBuild is the release of llama.cpp that Recua is tested with.
const LlamaCppBuild = "b9222"

// spareThreads is how many connections llama-server can have beyond one for each slot.
const spareThreads = 128

func llamaCpp() definition {
	const image, build = "ghcr.io/ggml-org/llama.cpp:server-", LlamaCppBuild
	return definition{
		Capabilities: Capabilities{Title: "llama.cpp", Formats: []source.Format{source.GGUF}, Adapters: ByID, Metrics: true},
		// The official images keep the program outside PATH.
		programs: []string{"llama-server", "/app/llama-server"},
		images:   map[accelerator]string{cpu: image + build, nvidia: image + "cuda-" + build, amd: image + "rocm-" + build},
		reserved: []string{"--host", "--port", "--api-key", "--api-key-file", "--model", "-m", "--alias", "--ssl-cert-file", "--ssl-key-file"},
		check:    checkLlamaCpp,
		command:  llamaCppCommand,
	}
}

func checkLlamaCpp(spec v1alpha1.ReplicaSpec) error {
	s := ShapeOf(spec.Workload)
	switch {
	case s.Data > 1 || s.Expert:
		return errors.New("llama.cpp has no data or expert parallelism; use replicas, or vllm or sglang")
	case s.Tensor > 1 && s.Pipeline > 1:
		return errors.New("llama.cpp splits by tensor or by pipeline, not by both; give all the GPUs to one of them")
	case s.Ranks() > 1 && s.GPUs == 0:
		return fmt.Errorf("%v needs %d GPUs; ask for them in resources.limits", s, s.Ranks())
	case WantsAdapters(spec) && hasFlag(spec.Engine.Args, "--lora", "--lora-scaled"):
		return errors.New("adapters in engine.args would be switched off by requests for another; list them all under adapters")
	}
	return checkRanks(s)
}

func llamaCppCommand(s Start) Command {
	c := Command{Args: []string{"--model", s.Weights, "--alias", s.Spec.ServedName, "--host", s.Host, "--metrics", "--no-webui"}}
	c.number("--port", s.Ports.Engine)
	c.set("LLAMA_API_KEY", s.Key)
	if s.Projector != "" {
		c.add("--mmproj", s.Projector)
	}
	// In a container llama.cpp counts the node's cores, and that many threads would spend their time throttled.
	if limit := s.Spec.Resources.Limits.Cpu(); !limit.IsZero() {
		c.Defaults = append(c.Defaults, "LLAMA_ARG_THREADS="+strconv.FormatInt(limit.Value(), 10))
	}
	// Each connection holds a thread, also while idle. With the usual eight, a request may wait 5 s for one to close.
	c.Defaults = append(c.Defaults, "LLAMA_ARG_THREADS_HTTP="+strconv.Itoa(spareThreads+flagNumber(s.Spec.Engine.Args, 0, "--parallel", "-np")))
	if valueOr(s.Spec.Parallelism.Tensor, 1) > 1 {
		c.suggest(s, "--split-mode", "row")
	}
	llamaCppAdapters(&c, s.Adapters)
	return c
}

// llamaCppAdapters loads each adapter at scale 0, so that it acts only on a request that names it. The flag's syntax
// gives commas and colons a meaning, hence the links.
func llamaCppAdapters(c *Command, files []string) {
	if len(files) == 0 {
		return
	}
	c.Links = map[string]string{}
	var scaled []string
	for id, file := range files {
		c.Links[adapterLink(id)] = file
		scaled = append(scaled, adapterLink(id)+":0")
	}
	// The cache in host memory is looked up by tokens alone, and would give one adapter's state to another.
	c.add("--lora-scaled", strings.Join(scaled, ","), "--cache-ram", "0")
}

func adapterLink(id int) string { return "adapters/" + strconv.Itoa(id) + ".gguf" }

// RejectedAdapter reads, from the log of a llama-server that exited as it started with count adapters, the one that it
// could not load and why.
func RejectedAdapter(log []string, count int) (id int, why string, found bool) {
	why = "llama.cpp failed to load it"
	for _, line := range log {
		if _, cause, ok := strings.Cut(line, "failed to apply lora adapter: "); ok {
			why = cause
		}
		for id := range count {
			if strings.Contains(line, "failed to load lora adapter") && strings.Contains(line, adapterLink(id)) {
				return id, why, true
			}
		}
	}
	return 0, "", false
}
