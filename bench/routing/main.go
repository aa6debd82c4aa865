// Command routing compares Recua's picker with other routers' rules on simulated engines, in virtual time. Its figures
// depend on its flags alone, not on the machine.
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
)

// The targets: never this far behind the best baseline, and on a trace near saturation this far ahead in total time.
const (
	mostBehind = 1.05
	leastAhead = 0.90
)

type load struct {
	name  string
	share float64
}

var loads = []load{{"moderate", 0.6}, {"near saturation", 0.9}}

type settings struct {
	fleet
	trace, only string
	seed        uint64
	count       int
	all         bool
}

func main() {
	var s settings
	flag.StringVar(&s.trace, "trace", "", "a trace in Mooncake's format, to run beside the synthetic workloads")
	flag.StringVar(&s.only, "only", "", "names of the workloads to run, with commas between")
	flag.Uint64Var(&s.seed, "seed", 1, "seed of the synthetic workloads")
	flag.IntVar(&s.count, "requests", 8000, "requests in each synthetic workload")
	flag.IntVar(&s.replicas, "replicas", 8, "number of engines")
	flag.IntVar(&s.cacheTokens, "cache-tokens", 307_328, "size of each engine's cache")
	s.speeds = hardware["32b"]
	flag.Func("hardware", "the engines' speeds: 8b, 32b (the default), 70b or desktop", func(name string) error {
		if s.speeds = hardware[name]; s.speeds == (speeds{}) {
			return errors.New("use 8b, 32b, 70b or desktop")
		}
		return nil
	})
	flag.BoolVar(&s.all, "all", false, "print every baseline, not only the best")
	flag.Parse()
	if err := s.run(); err != nil {
		fmt.Fprintln(os.Stderr, "routing:", err)
		os.Exit(1)
	}
}

func (s settings) workloads() ([]workload, error) {
	if s.count < 100 || s.replicas < 1 {
		return nil, errors.New("-requests must be at least 100, and -replicas at least 1")
	}
	all := synthetic(s.seed, s.count)
	if s.trace != "" {
		trace, err := readTrace(s.trace)
		if err != nil {
			return nil, err
		}
		all = slices.Insert(all, 0, trace)
	}
	var names []string
	for _, w := range all {
		names = append(names, w.name)
	}
	all = slices.DeleteFunc(all, func(w workload) bool { return s.only != "" && !slices.Contains(strings.Split(s.only, ","), w.name) })
	for _, w := range all {
		if slices.ContainsFunc(w.requests, func(r *request) bool { return r.prompt+r.output+blockTokens > s.cacheTokens }) {
			return nil, fmt.Errorf("a request of %s does not fit in an engine; raise -cache-tokens", w.name)
		}
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("-only names none of %s", strings.Join(names, ", "))
	}
	return all, nil
}

// capacity is what the stronger of the two load-aware baselines can serve. Recua has no part in setting the load.
func (s settings) capacity(w workload) float64 {
	return max(saturation(s.fleet, w, tokenPolicy), saturation(s.fleet, w, dynamoPolicy))
}

func (s settings) run() error {
	workloads, err := s.workloads()
	if err != nil {
		return err
	}
	fmt.Printf("Simulated: %d engines with %d tokens of cache each. Times are in seconds.\n\n", s.replicas, s.cacheTokens)
	fmt.Println("| workload | req/s | gateways | first token | best baseline | ratio | total | best baseline | ratio | first token p99 | cached |")
	fmt.Println(strings.Repeat("|---", 11) + "|")
	missed := 0
	for _, w := range workloads {
		capacity := s.capacity(w)
		for _, l := range loads {
			for _, gateways := range []int{1, 3} {
				if !s.compare(w, l, l.share*capacity, gateways) {
					missed++
				}
			}
		}
	}
	if missed > 0 {
		return fmt.Errorf("%d runs missed a target", missed)
	}
	return nil
}

type entry struct {
	name string
	outcome
}

// compare prints one run, and says whether it met the targets.
func (s settings) compare(w workload, l load, rate float64, gateways int) bool {
	var others []entry
	for _, p := range baselines {
		others = append(others, entry{p.name, replay(s.fleet, w, rate, gateways, p)})
	}
	ours := replay(s.fleet, w, rate, gateways, recuaPolicy)
	first := slices.MinFunc(others, func(a, b entry) int { return cmp.Compare(a.First, b.First) })
	total := slices.MinFunc(others, func(a, b entry) int { return cmp.Compare(a.Total, b.Total) })
	totalTarget := mostBehind
	if w.name == "trace" && l == loads[1] {
		totalTarget = leastAhead
	}
	met := true
	ratio := func(value, target float64) string {
		if value > target {
			met = false
			return fmt.Sprintf("**%.2f missed**", value)
		}
		return fmt.Sprintf("%.2f", value)
	}
	fmt.Printf("| %s, %s | %.1f | %d | %.3f | %.3f %s | %s | %.2f | %.2f %s | %s | %.2f (%.2f) | %.0f%% (%.0f%%) |\n", w.name, l.name, rate, gateways,
		ours.First, first.First, first.name, ratio(ours.First/first.First, mostBehind),
		ours.Total, total.Total, total.name, ratio(ours.Total/total.Total, totalTarget),
		ours.FirstP99, first.FirstP99, 100*ours.Hits, 100*first.Hits)
	if s.all {
		for _, e := range others {
			fmt.Printf("| · %s | | | %.3f | | | %.2f | | | %.2f | %.0f%% |\n", e.name, e.First, e.Total, e.FirstP99, 100*e.Hits)
		}
	}
	return met
}
