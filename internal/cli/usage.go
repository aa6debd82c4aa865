package cli

import (
	"context"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/access"
	"recua.dev/recua/internal/access/usage"
)

type usageOptions struct {
	gateway          gatewayFlags
	by               []string
	from, to         string
	user, key, model string
	output           format
	price            []float64
	allNamespaces    bool
}

func newUsage(a *app) *cobra.Command {
	var o usageOptions
	cmd := &cobra.Command{
		Use:   "usage",
		Short: "Show requests, tokens and cost by user, key, model and day",
		Long:  "Shows use summed over all gateways. Days are in UTC. Cost comes from each Model's spec.price as it is now, or from --price.",
		Example: `  recua usage
  recua usage --by day,user --from 2026-03-01 --to 2026-03-31 -o csv
  recua usage --price 0.15,0.60`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context(), a) },
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&o.by, "by", []string{"user", "model"}, "what to keep apart: any of day, user, key and model")
	flags.StringVar(&o.from, "from", "", "the first day, as YYYY-MM-DD (default 29 days ago)")
	flags.StringVar(&o.to, "to", "", "the last day (default today)")
	flags.StringVar(&o.user, "user", "", "only this user")
	flags.StringVar(&o.key, "key", "", "only the key of this name")
	flags.StringVar(&o.model, "model", "", "only this Model")
	flags.Float64SliceVar(&o.price, "price", nil, "the price of a million tokens, for all Models: PRICE, INPUT,OUTPUT or INPUT,OUTPUT,CACHED")
	o.output.addReportFlag(cmd, "csv")
	flags.BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "look in every namespace")
	o.gateway.addFlags(cmd)
	return cmd
}

func (o usageOptions) run(ctx context.Context, a *app) error {
	by, err := usage.ParseGrouping(o.by)
	switch {
	case err != nil:
		return usageError{err}
	case len(o.price) > 3 || slices.ContainsFunc(o.price, func(p float64) bool { return !(p >= 0) || math.IsInf(p, 0) }):
		return usagef("--price takes one to three amounts that are not negative, such as 0.15,0.60")
	}
	for _, day := range []string{o.from, o.to} {
		if _, err := time.Parse(time.DateOnly, day); day != "" && err != nil {
			return usagef("%q is not a day; write --from and --to as YYYY-MM-DD", day)
		}
	}
	t, err := a.connect()
	if err != nil {
		return err
	}
	namespace := t.Namespace
	if o.allNamespaces {
		namespace = ""
	}
	records, err := o.fetch(ctx, a, t, namespace)
	if err != nil {
		return err
	}
	price, err := o.prices(ctx, t, namespace)
	if err != nil {
		return err
	}
	lines := usage.Report(records, by, price)
	switch o.output {
	case "json", "yaml":
		return o.output.print(a.Out, lines)
	case "csv":
		return writeUsageCSV(a.Out, usageRows(lines, by, true))
	}
	if len(lines) == 0 {
		a.notef("No use was recorded on these days.")
		return nil
	}
	rows := usageRows(lines, by, o.allNamespaces)
	for i, heading := range rows[0] {
		rows[0][i] = strings.ToUpper(strings.TrimSuffix(heading, "_tokens"))
	}
	table := newTable(a.Out, rows[0]...)
	for _, row := range rows[1:] {
		table.row(row...)
	}
	return table.flush()
}

func (o usageOptions) fetch(ctx context.Context, a *app, t *target, namespace string) ([]usage.Record, error) {
	g, err := a.gateway(ctx, t, o.gateway)
	if err != nil {
		return nil, err
	}
	defer g.Close()
	response, err := g.do(ctx, http.MethodGet, "/v1/usage?"+url.Values{"namespace": {namespace}, "from": {o.from}, "to": {o.to}}.Encode(), nil)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var list access.List[usage.Record]
	if err := json.NewDecoder(response.Body).Decode(&list); err != nil {
		return nil, fmt.Errorf("reading usage: %w", err)
	}
	differs := func(wanted, value string) bool { return wanted != "" && wanted != value }
	return slices.DeleteFunc(list.Data, func(r usage.Record) bool {
		return differs(o.user, r.User) || differs(o.key, r.Key) || differs(o.model, r.Model)
	}), nil
}

func (o usageOptions) prices(ctx context.Context, t *target, namespace string) (func(namespace, model string) *usage.Price, error) {
	if n := len(o.price); n > 0 {
		price := &usage.Price{Input: o.price[0], Output: o.price[min(1, n-1)], CachedInput: o.price[0]}
		if n == 3 {
			price.CachedInput = o.price[2]
		}
		return func(string, string) *usage.Price { return price }, nil
	}
	var models v1alpha1.ModelList
	if err := t.List(ctx, &models, client.InNamespace(namespace)); err != nil {
		return nil, fmt.Errorf("reading prices: %w; or give them with --price", err)
	}
	amount := func(q *resource.Quantity, fallback float64) float64 {
		if q == nil {
			return fallback
		}
		return q.AsApproximateFloat64()
	}
	prices := map[client.ObjectKey]*usage.Price{}
	for _, model := range models.Items {
		if serving := model.Status.Serving; serving != nil && serving.Price != nil {
			input := amount(serving.Price.Input, 0)
			prices[client.ObjectKeyFromObject(&model)] = &usage.Price{Input: input, CachedInput: amount(serving.Price.CachedInput, input), Output: amount(serving.Price.Output, 0)}
		}
	}
	return func(namespace, model string) *usage.Price {
		return prices[client.ObjectKey{Namespace: namespace, Name: model}]
	}, nil
}

// usageRows returns the headings and then the lines.
func usageRows(lines []usage.Line, by usage.Grouping, namespaces bool) [][]string {
	priced := slices.ContainsFunc(lines, func(l usage.Line) bool { return l.Cost != nil })
	row := func(s usage.Subject, cost string, totals ...string) []string {
		return slices.Concat(when(by.Day, s.Day), when(namespaces, s.Namespace), when(by.User, s.User), when(by.Key, s.Key), when(by.Model, s.Model), totals, when(priced, cost))
	}
	rows := [][]string{row(usage.Subject{Day: "day", Namespace: "namespace", User: "user", Key: "key", Model: "model"},
		"cost", "requests", "input_tokens", "cached_tokens", "output_tokens")}
	number := func(n int64) string { return strconv.FormatInt(n, 10) }
	for _, l := range lines {
		cost := ""
		if l.Cost != nil {
			cost = strconv.FormatFloat(*l.Cost, 'f', 6, 64)
		}
		rows = append(rows, row(l.Subject, cost, number(l.Requests), number(l.InputTokens), number(l.CachedTokens), number(l.OutputTokens)))
	}
	return rows
}

// writeUsageCSV puts an apostrophe before each cell that a spreadsheet would run as a formula.
func writeUsageCSV(out io.Writer, rows [][]string) error {
	for _, row := range rows {
		for i, cell := range row {
			row[i] = plain(cell)
			if strings.IndexAny(strings.TrimSpace(row[i]), "=+-@＝＋－＠") == 0 {
				row[i] = "'" + row[i]
			}
		}
	}
	return csv.NewWriter(out).WriteAll(rows)
}
