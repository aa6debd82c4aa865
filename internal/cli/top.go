package cli

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/demand"
	"recua.dev/recua/internal/telemetry"
)

const (
	topEvery = 2 * time.Second
	// topSpan is what the rates cover, and topWindow the graph.
	topSpan   = 30 * time.Second
	topWindow = 2 * time.Minute
	topStep   = 10 * time.Second
)

type topOptions struct {
	selection
	once bool
}

func newTop(a *app) *cobra.Command {
	var o topOptions
	cmd := &cobra.Command{
		Use:   "top [NAME]",
		Short: "Watch the traffic of Models, or of one Model's replicas",
		Long: `Shows each Model's load, and its rates over the last 30 seconds, summed over all gateways.
TTFT is the median time to the first token. On a terminal it updates until Ctrl-C; otherwise it prints once.`,
		Example:           "  recua top -A\n  recua top qwen",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeModels,
		RunE:              func(cmd *cobra.Command, names []string) error { return o.run(cmd.Context(), a, names) },
	}
	o.addFlags(cmd)
	cmd.Flags().BoolVar(&o.once, "once", false, "print once, also on a terminal")
	return cmd
}

func (o *topOptions) run(ctx context.Context, a *app, names []string) error {
	t, err := a.connect()
	if err != nil {
		return err
	}
	g, err := t.ownGateway(ctx, "")
	if err != nil {
		return err
	}
	defer g.Close()
	if o.once || !isTerminal(a.Out) {
		return o.draw(ctx, a.Out, t, g, names)
	}
	// The alternate screen gives the terminal back as it was.
	_, _ = io.WriteString(a.Out, "\x1b[?1049h\x1b[?25l")
	defer func() { _, _ = io.WriteString(a.Out, "\x1b[?25h\x1b[?1049l") }()
	for first := true; ctx.Err() == nil; first = false {
		frame := bytes.NewBufferString(fmt.Sprintf("recua top: %s, at %s. Ctrl-C ends.\n\n", t, time.Now().Format(time.TimeOnly)))
		if err := o.draw(ctx, frame, t, g, names); err != nil && first {
			return err
		} else if err != nil {
			frame.WriteString(plain(a.explain(err)))
		}
		_, _ = io.WriteString(a.Out, fitScreen(frame.String(), a.Out))
		pause(ctx, topEvery)
	}
	return nil
}

func fitScreen(frame string, terminal io.Writer) string {
	width, height := terminalSize(terminal)
	lines := strings.Split(frame, "\n")
	lines = lines[:min(len(lines), height)]
	for i := range lines {
		lines[i] = clip(lines[i], width-1) + "\x1b[K"
	}
	return "\x1b[H" + strings.Join(lines, "\n") + "\x1b[J"
}

func (o *topOptions) draw(ctx context.Context, w io.Writer, t *target, g *gatewayClient, names []string) error {
	list, err := o.pick(ctx, t, names)
	if err != nil {
		return err
	}
	query := telemetry.Query{Window: topWindow, Step: topStep}
	if !o.allNamespaces {
		query.Namespace = t.Namespace
	}
	stats, err := g.stats(ctx, query)
	if err != nil {
		return err
	}
	out := &table{out: tabwriter.NewWriter(w, 0, 8, 2, ' ', 0)} // Tight, so that the figures fit 80 columns.
	out.row(append(when(o.allNamespaces, "NAMESPACE"),
		"NAME", "PHASE", "READY", "RUN", "QUEUED", "REQ/S", "ERR/S", "TOK/S", "TTFT", "CACHED", "TOKENS(2m)")...)
	for _, model := range list.Items {
		out.row(slices.Concat(when(o.allNamespaces, model.Namespace), []string{model.Name, string(modelPhase(&model)), readiness(&model)}, trafficCells(stats, &model))...)
	}
	if err := out.flush(); err != nil {
		return err
	}
	if stats.Missing > 0 {
		_, _ = fmt.Fprintf(w, "\nThe figures are too low: %d of %d gateways did not answer.\n", stats.Missing, stats.Missing+stats.Gateways)
	}
	if len(names) == 0 {
		return nil
	}
	replicas, err := t.replicasOf(ctx, &list.Items[0])
	if err != nil {
		return err
	}
	return printReplicaLoad(w, replicas.Items, stats.Model(t.Namespace, names[0]).Replicas)
}

func trafficCells(stats telemetry.Stats, model *v1alpha1.Model) []string {
	m := stats.Model(model.Namespace, model.Name)
	recent, span := stats.Recent(m, topSpan)
	rate := func(count int64) string { return fmt.Sprintf("%.1f", float64(count)/span.Seconds()) }
	var firstToken, cached string
	if recent.FirstToken.Count > 0 {
		firstToken = short(recent.FirstToken.Quantile(0.5)).String()
	}
	if recent.Input > 0 {
		cached = fmt.Sprintf("%.0f%%", 100*recent.CacheHitRate())
	}
	var tokens []int64
	for _, point := range stats.Series(m) {
		tokens = append(tokens, point.Output)
	}
	return []string{fmt.Sprint(m.Running), fmt.Sprint(m.Queued), rate(recent.Requests), rate(int64(recent.Errors + recent.Throttled)),
		rate(recent.Output), firstToken, cached, sparkline(tokens)}
}

// sparkline keeps its lowest bar for zero, so that a little traffic differs from none.
func sparkline(values []int64) string {
	bars, top := []rune("▁▂▃▄▅▆▇█"), slices.Max(append(values, 1))
	var line strings.Builder
	for _, value := range values {
		line.WriteRune(bars[(value*int64(len(bars)-1)+top-1)/top])
	}
	return line.String()
}

func printReplicaLoad(w io.Writer, replicas []v1alpha1.Replica, loads []demand.Replica) error {
	byName := map[string]demand.Replica{}
	for _, load := range loads {
		byName[load.Name] = load
	}
	_, _ = fmt.Fprintln(w)
	out := newTable(w, "REPLICA", "ROLE", "STATE", "RUNNING", "PREFILL-TOKENS", "WARM-TOKENS", "KV-CACHE")
	for _, replica := range replicas {
		load := byName[replica.Name]
		out.row(replica.Name, string(replica.Spec.Role), string(replicaPhase(replica)), fmt.Sprint(load.Running),
			fmt.Sprint(load.PrefillTokens), fmt.Sprint(load.CachedTokens), fmt.Sprintf("%.0f%%", 100*load.KVUsage))
	}
	return out.flush()
}
