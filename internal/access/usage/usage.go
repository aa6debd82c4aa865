// Package usage records who used which Model on which day.
package usage

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// Retention is how long a day's records are kept in memory and in Valkey. On disk they are kept for good.
const Retention = 400 * 24 * time.Hour

// Subject is what a record is about. A field that was summed over is empty.
type Subject struct {
	// Day is the date in UTC, as 2006-01-02.
	Day       string `json:"day,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Model     string `json:"model,omitempty"`
	// User is empty for a caller with no credential, and Key for one with a token.
	User string `json:"user,omitempty"`
	Key  string `json:"key,omitempty"`
}

// Totals are counts of use. CachedTokens is a part of InputTokens.
type Totals struct {
	Requests     int64 `json:"requests"`
	InputTokens  int64 `json:"inputTokens"`
	CachedTokens int64 `json:"cachedTokens"`
	OutputTokens int64 `json:"outputTokens"`
}

// Plus returns the sum.
func (t Totals) Plus(o Totals) Totals {
	return Totals{t.Requests + o.Requests, t.InputTokens + o.InputTokens, t.CachedTokens + o.CachedTokens, t.OutputTokens + o.OutputTokens}
}

// Record is the use of one subject.
type Record struct {
	Subject
	Totals
}

// Day returns the day that t falls on.
func Day(t time.Time) string { return t.UTC().Format(time.DateOnly) }

// Query selects records. From and To are days, both included; an empty Namespace is all of them.
type Query struct {
	Namespace string
	From, To  string
}

// Matches reports whether the query selects the subject.
func (q Query) Matches(s Subject) bool {
	return (q.Namespace == "" || q.Namespace == s.Namespace) && q.From <= s.Day && s.Day <= q.To
}

// Merge adds up the records of equal subjects, and sorts the result.
func Merge(records []Record) []Record {
	sums := map[Subject]Totals{}
	for _, r := range records {
		sums[r.Subject] = sums[r.Subject].Plus(r.Totals)
	}
	merged := make([]Record, 0, len(sums))
	for _, s := range slices.SortedFunc(maps.Keys(sums), Subject.compare) {
		merged = append(merged, Record{s, sums[s]})
	}
	return merged
}

func (s Subject) compare(o Subject) int {
	return cmp.Or(cmp.Compare(s.Day, o.Day), cmp.Compare(s.Namespace, o.Namespace), cmp.Compare(s.User, o.User),
		cmp.Compare(s.Key, o.Key), cmp.Compare(s.Model, o.Model))
}
