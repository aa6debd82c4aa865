// Day replays a bursty day in virtual time against simulated engines, once for each way to size a fleet.
package main

import (
	"flag"
	"fmt"
	"slices"
	"time"
)

const (
	day    = 24 * time.Hour
	most   = 12
	target = 16
)

func main() {
	seed := flag.Uint64("seed", 1, "seed of the day's traffic")
	start := flag.Duration("start", time.Minute, "how long a replica takes to start")
	flag.Parse()

	requests := traffic(*seed)
	fmt.Printf("%d simulated requests; a replica starts in %v\n\n", len(requests), *start)
	fmt.Println("| fleet | replica-hours | first token: mean | median | p95 | p99 | over 5 s | scale changes |")
	fmt.Println("|---|--:|--:|--:|--:|--:|--:|--:|")
	for _, contestant := range []struct {
		name   string
		policy policy
	}{
		{"Recua, min 0", newRecua(0)},
		{"Recua, min 1", newRecua(1)},
		{"HPA's defaults, min 1", &hpa{replicas: 1}},
		{"fixed at 3", fixed(3)},
		{"fixed at 8", fixed(8)},
	} {
		report(contestant.name, replay(requests, contestant.policy, *start))
	}
}

func report(name string, r result) {
	slices.Sort(r.firstTokens)
	var sum float64
	for _, d := range r.firstTokens {
		sum += d.Seconds()
	}
	n := len(r.firstTokens)
	quantile := func(q float64) float64 { return r.firstTokens[int(q*float64(n))].Seconds() }
	quick, _ := slices.BinarySearch(r.firstTokens, 5*time.Second)
	fmt.Printf("| %s | %.1f | %.2f s | %.2f s | %.2f s | %.1f s | %.1f%% | %d |\n", name, r.replicaHours,
		sum/float64(n), quantile(0.5), quantile(0.95), quantile(0.99), 100*float64(n-quick)/float64(n), r.changes)
}
