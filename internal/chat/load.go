package chat

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"
)

// Load is a run of requests from a fixed number of clients, each of which sends its next when its last has ended.
type Load struct {
	Model                 string
	Requests, Concurrency int
	// PromptWords is the length of each prompt, of which all prompts share the first SharedWords.
	PromptWords, SharedWords int
	MaxTokens                int
	IgnoreEOS                bool
	Seed                     uint64
}

// Report is what a Load measured. Times and tokens are those of the requests that succeeded.
type Report struct {
	Succeeded int `json:"succeeded"`
	Failed    int `json:"failed"`
	// FirstError is that of the first request to fail.
	FirstError string  `json:"firstError,omitempty"`
	Seconds    float64 `json:"seconds"`

	InputTokens           int     `json:"inputTokens"`
	CachedTokens          int     `json:"cachedTokens"`
	OutputTokens          int     `json:"outputTokens"`
	RequestsPerSecond     float64 `json:"requestsPerSecond"`
	OutputTokensPerSecond float64 `json:"outputTokensPerSecond"`

	FirstToken Spread `json:"firstTokenSeconds"`
	// InterToken is over each request's mean time between tokens.
	InterToken Spread `json:"interTokenSeconds"`
	Total      Spread `json:"totalSeconds"`
	// Replicas counts the requests that each replica answered.
	Replicas map[string]int `json:"replicas"`
}

// Spread describes a set of times, in seconds.
type Spread struct {
	Mean float64 `json:"mean"`
	P50  float64 `json:"p50"`
	P90  float64 `json:"p90"`
	P99  float64 `json:"p99"`
}

// Run sends the load, and calls progress, never twice at once, as each request ends. When the context ends first, it
// reports on the requests that had ended.
func (l Load) Run(ctx context.Context, client Client, progress func(ended, failed int)) Report {
	var (
		mu      sync.Mutex
		clients sync.WaitGroup
		results []Result
		report  Report
	)
	start := time.Now()
	numbers := make(chan int)
	for range min(l.Concurrency, l.Requests) {
		clients.Go(func() {
			for n := range numbers {
				result, err := client.Stream(ctx, l.Request(n), func(Delta) {})
				mu.Lock()
				if err == nil {
					results = append(results, result)
				} else if ctx.Err() == nil {
					report.Failed, report.FirstError = report.Failed+1, cmp.Or(report.FirstError, err.Error())
				}
				progress(len(results)+report.Failed, report.Failed)
				mu.Unlock()
			}
		})
	}
	for n := 0; n < l.Requests && ctx.Err() == nil; n++ {
		numbers <- n
	}
	close(numbers)
	clients.Wait()
	report.sum(results, time.Since(start))
	return report
}

// words are short and common enough to be one token each in the usual vocabularies.
var words = strings.Fields(`time year people way day man thing life child world school state family group country hand
	part place case week system work number night point home water room mother area money story fact month book eye job
	word side kind head house friend father power hour game line end law car city name team idea body door health art`)

// Request returns the request with the number n, which is the same for the same seed.
func (l Load) Request(n int) Request {
	shared, own := rand.New(rand.NewPCG(l.Seed, math.MaxInt64)), rand.New(rand.NewPCG(l.Seed, uint64(n)))
	var prompt strings.Builder
	for i := range l.PromptWords {
		random := own
		if i < l.SharedWords {
			random = shared
		}
		prompt.WriteString(words[random.IntN(len(words))] + " ")
	}
	prompt.WriteString("\nWrite a long story with these words.")
	return Request{Model: l.Model, Messages: []Message{{Role: "user", Content: prompt.String()}}, MaxTokens: l.MaxTokens, IgnoreEOS: l.IgnoreEOS}
}

func (r *Report) sum(results []Result, elapsed time.Duration) {
	var first, between, total []time.Duration
	r.Replicas = map[string]int{}
	for _, result := range results {
		r.InputTokens += result.InputTokens
		r.CachedTokens += result.CachedTokens
		r.OutputTokens += result.OutputTokens
		r.Replicas[result.Replica]++
		if result.FirstToken > 0 {
			first, total = append(first, result.FirstToken), append(total, result.LastToken)
		}
		if result.OutputTokens > 1 {
			between = append(between, result.PerToken())
		}
	}
	r.Succeeded, r.Seconds = len(results), elapsed.Seconds()
	r.RequestsPerSecond, r.OutputTokensPerSecond = float64(r.Succeeded)/r.Seconds, float64(r.OutputTokens)/r.Seconds
	r.FirstToken, r.InterToken, r.Total = spreadOf(first), spreadOf(between), spreadOf(total)
}

// spreadOf takes percentiles by nearest rank.
func spreadOf(times []time.Duration) Spread {
	if len(times) == 0 {
		return Spread{}
	}
	slices.Sort(times)
	var sum time.Duration
	for _, t := range times {
		sum += t
	}
	percentile := func(p int) float64 { return times[(len(times)*p+99)/100-1].Seconds() }
	return Spread{Mean: sum.Seconds() / float64(len(times)), P50: percentile(50), P90: percentile(90), P99: percentile(99)}
}
