package cli

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/chat"
)

// The bounds of a run of recua bench.
const (
	maxBenchConcurrency = 4096
	maxBenchSize        = 1_000_000
)

type benchOptions struct {
	gatewayFlags
	load   chat.Load
	output format
}

// benchReport is a report with what is needed to repeat and to judge it.
type benchReport struct {
	Model       string `json:"model"`
	Simulated   bool   `json:"simulated"`
	Concurrency int    `json:"concurrency"`
	Seed        uint64 `json:"seed"`
	chat.Report
}

func newBench(a *app) *cobra.Command {
	var o benchOptions
	cmd := &cobra.Command{
		Use:   "bench NAME",
		Short: "Load a Model, and report first-token time, inter-token time and throughput",
		Long: `Sends streamed chat requests of random words through the gateway, after one that is not counted and that wakes
an idle Model. Each client sends its next request when its last has ended. Ctrl-C reports on those that have ended.

On a cluster, give --gateway: a port-forward adds delay and limits throughput.`,
		Example:           "  recua bench qwen --concurrency 32 --requests 500 --prompt-words 2000 --shared-words 1500",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeModels,
		RunE:              func(cmd *cobra.Command, args []string) error { return o.run(cmd.Context(), a, args[0]) },
	}
	flags := cmd.Flags()
	flags.IntVar(&o.load.Requests, "requests", 32, "how many requests to send")
	flags.IntVarP(&o.load.Concurrency, "concurrency", "c", 4, "how many to keep running at once")
	flags.IntVar(&o.load.PromptWords, "prompt-words", 128, "the length of each prompt; a word is about a token")
	flags.IntVar(&o.load.SharedWords, "shared-words", 0, "how many of those all prompts start with, to use the prefix cache")
	flags.IntVar(&o.load.MaxTokens, "max-tokens", 64, "the length of each answer")
	flags.Uint64Var(&o.load.Seed, "seed", 0, "repeat the prompts of an earlier run (default new ones, which no cache holds)")
	o.addFlags(cmd)
	o.output.addReportFlag(cmd)
	return cmd
}

func (o *benchOptions) check() error {
	switch l := o.load; {
	case l.Concurrency < 1 || l.Concurrency > maxBenchConcurrency:
		return usagef("--concurrency must be from 1 to %d", maxBenchConcurrency)
	case min(l.Requests, l.PromptWords, l.MaxTokens) < 1 || max(l.Requests, l.PromptWords, l.MaxTokens) > maxBenchSize:
		return usagef("--requests, --prompt-words and --max-tokens must each be from 1 to %d", maxBenchSize)
	case l.SharedWords < 0 || l.SharedWords > l.PromptWords:
		return usagef("--shared-words must be from 0 to --prompt-words (%d)", l.PromptWords)
	}
	return nil
}

func (o *benchOptions) run(ctx context.Context, a *app, name string) error {
	if err := o.check(); err != nil {
		return err
	}
	t, model, err := a.connectTo(ctx, name)
	if err != nil {
		return err
	}
	g, err := a.gateway(ctx, t, o.gatewayFlags)
	if err != nil {
		return err
	}
	defer g.Close()
	engine := model.Status.Engine
	o.load.Model = servedName(model)
	// Other servers may refuse a field that they do not know.
	o.load.IgnoreEOS = slices.Contains([]v1alpha1.EngineType{v1alpha1.EngineVLLM, v1alpha1.EngineSGLang, v1alpha1.EngineLlamaCpp, v1alpha1.EngineSim}, engine)
	if o.load.Seed == 0 {
		o.load.Seed = uint64(rand.Uint32())
	}
	report, err := o.measure(ctx, newProgress(a.Err), g.chat(model))
	if err != nil {
		return withKeyHint(err)
	}
	result := benchReport{Model: name, Simulated: engine == v1alpha1.EngineSim, Concurrency: o.load.Concurrency, Seed: o.load.Seed, Report: report}
	if o.output.structured() {
		err = o.output.print(a.Out, result)
	} else {
		err = result.print(a.Streams)
	}
	if err == nil && report.Failed > 0 {
		return fmt.Errorf("%d of %d requests failed, the first with: %s", report.Failed, report.Failed+report.Succeeded, report.FirstError)
	}
	if err == nil {
		err = ctx.Err()
	}
	return err
}

func (o *benchOptions) measure(ctx context.Context, p *progress, client chat.Client) (chat.Report, error) {
	defer p.clear()
	p.show("warming up", nil)
	if _, err := client.Stream(ctx, o.load.Request(-1), func(chat.Delta) {}); err != nil {
		return chat.Report{}, err
	}
	return o.load.Run(ctx, client, func(ended, failed int) {
		if p.terminal || ended%max(o.load.Requests/10, 1) == 0 {
			p.show(fmt.Sprintf("%d/%d requests, %d failed", ended, o.load.Requests, failed), nil)
		}
	}), nil
}

func (r benchReport) print(s Streams) error {
	var replicas []string
	for _, name := range slices.Sorted(maps.Keys(r.Replicas)) {
		replicas = append(replicas, fmt.Sprintf("%s %d", name, r.Replicas[name]))
	}
	if r.Simulated {
		r.Model += " (simulated)"
	}
	err := printFields(s.Out, [][2]string{
		{"Model", r.Model},
		{"Requests", fmt.Sprintf("%d succeeded, %d failed, %d at once, in %s (seed %d)", r.Succeeded, r.Failed, r.Concurrency, seconds(r.Seconds), r.Seed)},
		{"Tokens", fmt.Sprintf("%d in (%d cached), %d out", r.InputTokens, r.CachedTokens, r.OutputTokens)},
		{"Throughput", fmt.Sprintf("%.2f requests/s, %.1f output tokens/s", r.RequestsPerSecond, r.OutputTokensPerSecond)},
		{"Replicas", strings.Join(replicas, ", ")},
	})
	if err != nil {
		return err
	}
	s.printf("")
	out := newTable(s.Out, "TIME", "MEAN", "P50", "P90", "P99")
	for i, spread := range []chat.Spread{r.FirstToken, r.InterToken, r.Total} {
		out.row([]string{"first token", "inter-token", "whole answer"}[i], seconds(spread.Mean), seconds(spread.P50), seconds(spread.P90), seconds(spread.P99))
	}
	return out.flush()
}

func seconds(s float64) string { return short(time.Duration(s * float64(time.Second))).String() }
