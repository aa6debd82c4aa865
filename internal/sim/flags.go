package sim

import (
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"recua.dev/recua/internal/sim/batch"
)

type options struct {
	host              string
	port              int
	names             []string
	apiKey            string
	certFile, keyFile string
	maxModelLen       int
	engine            batch.Config
	noPrefixCache     bool

	lora     bool
	adapters []string

	group  groupOptions
	split  splitOptions
	events eventOptions
	faults faultOptions

	reply       string
	replyTokens int
	logRequests bool
}

// sglangNames gives vLLM's name for those of SGLang's flags that mean the same.
var sglangNames = map[string]string{
	"context-length":       "max-model-len",
	"max-running-requests": "max-num-seqs",
	"chunked-prefill-size": "max-num-batched-tokens",
	"page-size":            "block-size",
	"disable-radix-cache":  "no-enable-prefix-caching",
	"lora-paths":           "lora-modules",
	"model-path":           "model",
}

func (o *options) vllmFlags(set *flag.FlagSet, model *string) {
	set.StringVar(model, "model", "", "")
	set.StringVar(&o.host, "host", "127.0.0.1", "")
	set.IntVar(&o.port, "port", 8000, "")
	set.Var((*listFlag)(&o.names), "served-model-name", "")
	set.StringVar(&o.apiKey, "api-key", os.Getenv("VLLM_API_KEY"), "")
	set.StringVar(&o.certFile, "ssl-certfile", "", "")
	set.StringVar(&o.keyFile, "ssl-keyfile", "", "")
	o.maxModelLen, o.engine.MaxStepTokens = 1<<18, 8192
	set.Var((*countFlag)(&o.maxModelLen), "max-model-len", "")
	set.Var((*countFlag)(&o.engine.MaxStepTokens), "max-num-batched-tokens", "")
	set.IntVar(&o.engine.MaxSeqs, "max-num-seqs", 256, "")
	set.IntVar(&o.engine.BlockSize, "block-size", 16, "")
	set.IntVar(&o.engine.Blocks, "num-gpu-blocks-override", 1<<15, "")
	set.BoolVar(&o.noPrefixCache, "no-enable-prefix-caching", false, "")
	set.BoolVar(&o.lora, "enable-lora", false, "")
	set.Var((*listFlag)(&o.adapters), "lora-modules", "")
	o.group.flags(set)
	o.split.flags(set)
	set.Func("kv-events-config", "", func(text string) error { return json.Unmarshal([]byte(text), &o.events) })
}

func (o *options) simFlags(set *flag.FlagSet) {
	set.DurationVar(&o.engine.Step, "sim-step", 5*time.Millisecond, "time of a step, and so between two tokens")
	set.DurationVar(&o.engine.PerToken, "sim-per-token", 20*time.Microsecond, "time added to a step for each token computed")
	set.DurationVar(&o.engine.PerContext, "sim-per-context", 0, "time added to a step for each token of context")
	set.StringVar(&o.reply, "sim-reply", defaultReply, "the words of every reply, repeated as needed")
	set.IntVar(&o.replyTokens, "sim-reply-tokens", 0, "end replies after this many tokens (default: max_tokens, or the reply once)")
	set.BoolVar(&o.logRequests, "sim-log-requests", false, "print each request's path, id and body")
	set.StringVar(&o.events.encoding, "sim-kv-encoding", "array", "form of KV events: array, map or sglang")
	set.IntVar(&o.events.dropEvery, "sim-kv-drop-every", 0, "leave every Nth batch of KV events to replay alone")
	o.faults.flags(set)
}

// parseOptions reads a command line as argparse would, but passes over the flags that it does not know: manifests
// written for a real engine carry many. Only a misspelt --sim- flag is an error.
func parseOptions(args []string) (*options, error) {
	o, model, set := &options{}, "", flag.NewFlagSet("sim", flag.ContinueOnError)
	o.vllmFlags(set, &model)
	o.simFlags(set)
	positional, args := leadingValues(args)
	for len(args) > 0 {
		name, value, inline := strings.Cut(strings.TrimLeft(args[0], "-"), "=")
		var values []string
		if values, args = leadingValues(args[1:]); inline {
			values = []string{value}
		}
		if err := setFlag(set, strings.ReplaceAll(name, "_", "-"), values); err != nil {
			return nil, err
		}
	}
	if last := len(positional) - 1; last >= 0 && positional[last] != "serve" {
		model = cmp.Or(model, positional[last])
	}
	if len(o.names) == 0 {
		o.names = []string{cmp.Or(model, "sim")}
	}
	if err := o.check(); err != nil {
		return nil, err
	}
	o.maxModelLen = min(o.maxModelLen, o.engine.Blocks*o.engine.BlockSize)
	return o, nil
}

func leadingValues(args []string) (values, rest []string) {
	for i, arg := range args {
		if len(arg) > 1 && arg[0] == '-' && (arg[1] < '0' || arg[1] > '9') {
			return args[:i], args[i:]
		}
	}
	return args, nil
}

func setFlag(set *flag.FlagSet, name string, values []string) error {
	f := set.Lookup(cmp.Or(sglangNames[name], name))
	switch {
	case name == "help" || name == "h":
		return flag.ErrHelp
	case f == nil && strings.HasPrefix(name, "sim-"):
		return fmt.Errorf("unknown flag --%s; recua sim --help lists the flags", name)
	case f == nil:
		return nil
	}
	if list, ok := f.Value.(*listFlag); ok {
		*list = values
		return nil
	}
	if _, isSwitch := f.Value.(interface{ IsBoolFlag() bool }); len(values) == 0 {
		if !isSwitch {
			return fmt.Errorf("--%s needs a value", name)
		}
		values = []string{"true"}
	}
	if err := f.Value.Set(values[0]); err != nil {
		return fmt.Errorf("--%s %q: %w", name, values[0], err)
	}
	return nil
}

func (o *options) check() error {
	switch e := o.engine; {
	case min(e.MaxSeqs, e.BlockSize, e.Blocks) < 1:
		return errors.New("--max-num-seqs, --block-size and --num-gpu-blocks-override must be at least 1")
	case len(strings.Fields(o.reply)) == 0:
		return errors.New("--sim-reply needs at least one word")
	case !slices.Contains([]string{"array", "map", "sglang"}, o.events.encoding):
		return fmt.Errorf("--sim-kv-encoding %q: use array, map or sglang", o.events.encoding)
	}
	return nil
}

func (o *options) address(port int) string { return net.JoinHostPort(o.host, strconv.Itoa(port)) }

func printUsage(w io.Writer) {
	_, _ = fmt.Fprintln(w, "recua sim is a simulated engine. It takes vLLM's flags, ignores those that it has no use for, and adds:")
	set := flag.NewFlagSet("sim", flag.ContinueOnError)
	new(options).simFlags(set)
	set.VisitAll(func(f *flag.Flag) {
		_, _ = fmt.Fprintf(w, "  --%-22s %s", f.Name, f.Usage)
		if !slices.Contains([]string{"", "0", "0s", "false"}, f.DefValue) {
			_, _ = fmt.Fprintf(w, " (default: %s)", f.DefValue)
		}
		_, _ = fmt.Fprintln(w)
	})
}

// listFlag takes all the values that follow its name.
type listFlag []string

func (l *listFlag) String() string { return strings.Join(*l, " ") }
func (l *listFlag) Set(value string) error {
	*l = append(*l, value)
	return nil
}

// countFlag reads vLLM's sizes, where 32k is 32000 and 32K is 32768. "auto" and -1 leave the default.
type countFlag int

func (c *countFlag) String() string { return strconv.Itoa(int(*c)) }
func (c *countFlag) Set(value string) error {
	if value == "auto" || value == "-1" {
		return nil
	}
	digits := strings.TrimRight(value, "kKmM")
	unit := map[string]float64{"": 1, "k": 1e3, "K": 1 << 10, "m": 1e6, "M": 1 << 20}[value[len(digits):]]
	n, err := strconv.ParseFloat(digits, 64)
	if err != nil || !(n*unit >= 1 && n*unit < 1<<31) {
		return errors.New("use a positive count such as 8192 or 32k")
	}
	*c = countFlag(n * unit)
	return nil
}
