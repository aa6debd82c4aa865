package convert

import (
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"recua.dev/recua/api/v1alpha1"
)

const (
	modelMount     = "/mnt/models"
	additionalArgs = "VLLM_ADDITIONAL_ARGS"
	simulator      = "llm-d-inference-sim"
)

// invocation is how a container starts its server.
type invocation struct {
	engine v1alpha1.EngineType
	// program is engine.command. For a custom engine it is the whole command line.
	program []string
	// model is where the server is told to find the weights.
	model string
	args  []string
	env   []corev1.EnvVar
	ray   bool
}

var (
	shellFlag = regexp.MustCompile(`^-[a-z]*c[a-z]*$`)
	// kserveScript matches the start script that KServe ships, which only probes the machine before it starts vLLM.
	kserveScript = regexp.MustCompile(`KSERVE_INFER_ROCE|VLLM_VERSION|START_RANK`)
	rayScript    = regexp.MustCompile(`ray (start|status)|multi-node-serving|ray_init`)
)

// invocationOf works out how the engine's container starts. Without a command it starts the given engine.
func (in input) invocationOf(at string, c corev1.Container, engine v1alpha1.EngineType) invocation {
	sh := newShell(c.Env)
	if len(c.Command) == 0 && len(c.Args) > 0 && strings.Contains(c.Args[0], "vllm serve") {
		c.Command = []string{"/bin/sh", "-c"}
	}
	if len(c.Command) == 0 {
		return in.defaultInvocation(at, c, engine)
	}
	words := slices.Concat(c.Command, c.Args)
	for i := range words {
		words[i] = sh.substitute(words[i])
	}
	v, known := recognise(words)
	if flag := slices.IndexFunc(words, shellFlag.MatchString); strings.HasSuffix(words[0], "sh") && flag > 0 && flag+1 < len(words) {
		v, known = in.readScript(at, c, words[:flag+1], words[flag+1], words[min(flag+3, len(words)):])
	}
	if !known {
		return in.customInvocation(at, c)
	}
	if sh.variables[additionalArgs] != "" && !strings.Contains(strings.Join(slices.Concat(c.Command, c.Args), " "), additionalArgs) {
		in.warn(item(at+".env", additionalArgs), "left out: the container's own command never reads it; add what you need to engine.args")
	}
	in.note(at+".command", "became engine.type %s and engine.args", v.engine)
	return v
}

func (in input) defaultInvocation(at string, c corev1.Container, engine v1alpha1.EngineType) invocation {
	sh := newShell(c.Env)
	extra, err := sh.split(sh.variables[additionalArgs])
	if err != nil {
		in.fail(item(at+".env", additionalArgs), "a shell cannot read it (%v); close each quote, and put JSON in single quotes", err)
	}
	if strings.Contains(c.Image, simulator) {
		engine = v1alpha1.EngineSim
	}
	args := sh.resplit(c.Args)
	v := invocation{engine: engine}
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") && strings.Contains(args[0], "/") {
		v.model, args = args[0], args[1:]
	}
	v.args = append(extra, args...)
	return v
}

// recognise knows the usual ways to start each engine.
func recognise(words []string) (invocation, bool) {
	if len(words) == 0 {
		return invocation{}, false
	}
	program, rest := path.Base(words[0]), words[1:]
	if module := slices.Index(rest, "-m"); strings.HasPrefix(program, "python") && module >= 0 && module+1 < len(rest) {
		program, rest = rest[module+1], rest[module+2:]
	}
	var v invocation
	switch serve := len(rest) > 0 && rest[0] == "serve"; {
	case serve && (program == "vllm" || program == "sglang"):
		v.engine, rest = v1alpha1.EngineType(program), rest[1:]
		if program == "vllm" && path.IsAbs(words[0]) {
			v.program = words[:1]
		}
	case strings.HasPrefix(program, "vllm.entrypoints.") && strings.HasSuffix(program, "api_server"):
		v.engine = v1alpha1.EngineVLLM
	case program == "sglang.launch_server":
		v.engine = v1alpha1.EngineSGLang
	case program == "llama-server":
		v.engine = v1alpha1.EngineLlamaCpp
	case program == simulator:
		v.engine = v1alpha1.EngineSim
	default:
		return v, false
	}
	if len(rest) > 0 && !strings.HasPrefix(rest[0], "-") {
		v.model, rest = rest[0], rest[1:]
	}
	v.args = rest
	return v, true
}

// readScript finds the engine at the end of a script. What the script does before is kept as a wrapper.
func (in input) readScript(at string, c corev1.Container, interpreter []string, text string, params []string) (invocation, bool) {
	sh, trusted := newShell(c.Env), kserveScript.MatchString(text)
	if !trusted {
		sh.params = params
	}
	s, err := sh.run(text, trusted)
	v, known := recognise(s.words)
	if err != nil || !known {
		return v, false
	}
	if trusted {
		v.args = append(v.args, sh.resplit(params)...)
	}
	if len(c.EnvFrom) > 0 {
		in.warn(at+".envFrom", "variables from here that the command reads count as empty; write their values into engine.args")
	}
	switch {
	case rayScript.MatchString(s.prelude):
		v.ray = true
		in.warn(at+".command", "Recua starts Ray itself, so all that the script does before the engine is left out; check that it did nothing else")
	case slices.ContainsFunc(s.words, func(word string) bool { return strings.Contains(word, computed) }) && !trusted:
		return v, false
	case s.prelude != "":
		program := s.words[:len(s.words)-len(v.args)]
		if v.engine != v1alpha1.EngineVLLM {
			return v, false
		}
		if !slices.Contains(program, "serve") {
			program = []string{"vllm"}
		}
		wrapper := strings.ReplaceAll(s.prelude, modelMount, "$(MODEL_PATH)") + "exec " + program[0] + ` "$@"`
		v.program = slices.Concat(interpreter, []string{wrapper, "--"})
		in.warn(at+".command", "the steps before the engine stay as a wrapper in engine.command, and run without root; check them")
	}
	v.env = envOf(s.exports)
	return v, true
}

var (
	fixedPort = regexp.MustCompile(`(--port[=\s\x00]+)"?800[01]\b"?`)
	kserveTLS = regexp.MustCompile(`[ \x00](--enable-ssl-refresh|--ssl-(cert|key)-?file[=\s\x00]+/(var/run/kserve/tls|etc/ssl/certs)/[\w.]+)`)
)

// customInvocation keeps a command that is not understood, and points it at Recua's port and weights.
func (in input) customInvocation(at string, c corev1.Container) invocation {
	line := newShell(c.Env).substitute(strings.Join(slices.Concat(c.Command, c.Args), "\x00"))
	line = kserveTLS.ReplaceAllString(fixedPort.ReplaceAllString(line, "${1}$$(PORT)"), "")
	in.warn(at+".command", "kept as a custom engine, since it does not plainly start vLLM, SGLang or llama.cpp; check that it serves HTTP on $(PORT) and reads $(MODEL_PATH)")
	return invocation{engine: v1alpha1.EngineCustom, program: strings.Split(strings.ReplaceAll(line, modelMount, "$(MODEL_PATH)"), "\x00")}
}
