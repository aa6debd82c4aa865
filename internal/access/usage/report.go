package usage

import (
	"fmt"
	"strings"
)

// Price is the cost of a million tokens of each kind.
type Price struct{ Input, CachedInput, Output float64 }

// Cost returns what the totals cost.
func (p Price) Cost(t Totals) float64 {
	return (float64(t.InputTokens-t.CachedTokens)*p.Input + float64(t.CachedTokens)*p.CachedInput + float64(t.OutputTokens)*p.Output) / 1e6
}

// Grouping says which parts of a subject a report keeps apart. Namespaces always are: names mean nothing across them.
type Grouping struct{ Day, User, Key, Model bool }

// ParseGrouping reads a list of day, user, key and model.
func ParseGrouping(names []string) (Grouping, error) {
	var g Grouping
	parts := map[string]*bool{"day": &g.Day, "user": &g.User, "key": &g.Key, "model": &g.Model}
	for _, name := range names {
		part := parts[strings.ToLower(strings.TrimSpace(name))]
		if part == nil {
			return g, fmt.Errorf("cannot group by %q; use day, user, key or model", name)
		}
		*part = true
	}
	return g, nil
}

func (g Grouping) of(s Subject) Subject {
	keep := func(wanted bool, value string) string {
		if wanted {
			return value
		}
		return ""
	}
	return Subject{keep(g.Day, s.Day), s.Namespace, keep(g.Model, s.Model), keep(g.User, s.User), keep(g.Key, s.Key)}
}

// Line is one line of a report.
type Line struct {
	Record
	// Cost is nil when none of the line's Models has a price.
	Cost *float64 `json:"cost,omitempty"`
}

// Report sums records by a grouping. price returns a Model's price, or nil.
func Report(records []Record, by Grouping, price func(namespace, model string) *Price) []Line {
	grouped := make([]Record, len(records))
	costs := map[Subject]float64{}
	for i, r := range records {
		grouped[i] = Record{by.of(r.Subject), r.Totals}
		if p := price(r.Namespace, r.Model); p != nil {
			costs[grouped[i].Subject] += p.Cost(r.Totals)
		}
	}
	lines := []Line{}
	for _, r := range Merge(grouped) {
		line := Line{Record: r}
		if cost, priced := costs[r.Subject]; priced {
			line.Cost = &cost
		}
		lines = append(lines, line)
	}
	return lines
}
