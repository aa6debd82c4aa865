package convert

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
)

// flag is one flag of a command line, with its values.
type flag struct {
	// name has dashes for underscores, as the engines read it.
	name   string
	values []string
	// words are the flag as it was written.
	words []string
}

var flagStart = regexp.MustCompile(`^--?[A-Za-z]`)

func parseFlags(args []string) []flag {
	var flags []flag
	for _, arg := range args {
		if flagStart.MatchString(arg) || len(flags) == 0 {
			name, value, inline := strings.Cut(arg, "=")
			flags = append(flags, flag{name: strings.ReplaceAll(name, "_", "-"), words: []string{arg}})
			if inline {
				flags[len(flags)-1].values = []string{value}
			}
			continue
		}
		last := &flags[len(flags)-1]
		last.values, last.words = append(last.values, arg), append(last.words, arg)
	}
	return flags
}

func (f flag) is(names ...string) bool { return slices.Contains(names, f.name) }

func (f flag) value() string {
	if len(f.values) == 0 {
		return ""
	}
	return f.values[0]
}

// count sets a field from a flag whose value is a positive number.
func (f flag) count(field **int32) bool {
	n, err := strconv.ParseInt(f.value(), 10, 32)
	if err == nil && n > 0 {
		*field = new(int32(n))
	}
	return err == nil && n > 0
}

// hasFlag reports whether args hold a flag.
func hasFlag(args []string, name string) bool {
	return slices.ContainsFunc(parseFlags(args), func(f flag) bool { return f.name == name })
}

// sorted is what a command line says that Recua has fields for, and the arguments that remain.
type sorted struct {
	args        []string
	model       string
	names       []string
	nodes       *int32
	parallelism v1alpha1.Parallelism
}

// placement matches the flags for addresses, certificates and ranks, and those that later versions of vLLM refuse.
var placement = regexp.MustCompile(`^--(ssl-.*|enable-ssl-refresh|kv-events-config|master-port|shutdown-timeout|disable-log-requests|data-parallel-(address|rpc-port|start-rank|size-local|rank|hybrid-lb|external-lb))$`)

var launcherVariables = []string{"HOST", "PORT", "MODEL_NAME", "MODEL_PATH", "NODE_ADDRESS", "NODE_RANK", "NODE_COUNT", "LEADER_ADDRESS"}

// sortArgs takes from a command line what Recua sets itself. split says that the engine is one role of two.
func (in input) sortArgs(at string, v invocation, split bool) sorted {
	s := sorted{model: v.model}
	var dropped []string
	for _, f := range parseFlags(v.args) {
		switch {
		case s.lift(f):
		case f.is("--api-key", "--api-key-file", "--admin-api-key"):
			in.warn(at, "%s is left out: the gateway checks callers' keys; make them with recua keys create", f.name)
		case placement.MatchString(f.name), f.is(engine.ReservedFlags(v.engine)...),
			v.ray && f.is("--distributed-executor-backend"),
			split && f.is("--kv-transfer-config") && plainNIXL(f.value()),
			v.engine == v1alpha1.EngineSim && !f.is("--max-num-seqs", "--max-model-len", "--block-size") && !strings.HasPrefix(f.name, "--sim-"):
			dropped = append(dropped, f.name)
		default:
			for _, word := range f.words {
				s.args = append(s.args, strings.ReplaceAll(word, modelMount, "$(MODEL_PATH)"))
			}
		}
	}
	if len(dropped) > 0 {
		in.note(at, "not needed, since Recua sets what the engine needs of these: %s", strings.Join(dropped, ", "))
	}
	for _, match := range reference.FindAllStringSubmatch(strings.Join(s.args, " "), -1) {
		if !slices.Contains(launcherVariables, match[1]) {
			in.warn(at, "an argument holds %s, which Recua does not expand; write its value into engine.args", match[0])
		}
	}
	return s
}

// lift reports whether a flag became a field.
func (s *sorted) lift(f flag) bool {
	switch f.name {
	case "--tensor-parallel-size", "-tp", "--tp-size", "--tp":
		return f.count(&s.parallelism.Tensor)
	case "--pipeline-parallel-size", "-pp", "--pp-size":
		return f.count(&s.parallelism.Pipeline)
	case "--data-parallel-size", "-dp":
		return f.count(&s.parallelism.Data)
	case "--nnodes":
		return f.count(&s.nodes)
	case "--enable-expert-parallel":
		s.parallelism.Expert = new(true)
	case "--model", "--model-path", "-m":
		s.model = f.value()
	case "--served-model-name", "--alias":
		s.names = f.values
	default:
		return false
	}
	return true
}

// plainNIXL is true for the connector that Recua gives each role anyway.
func plainNIXL(config string) bool {
	var fields map[string]string
	if json.Unmarshal([]byte(config), &fields) != nil {
		return false
	}
	delete(fields, "kv_role")
	return len(fields) == 1 && fields["kv_connector"] == "NixlConnector"
}
