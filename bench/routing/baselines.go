package main

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"time"

	"recua.dev/recua/internal/sim/batch"
)

type policy struct {
	name  string
	start func(*world) router
}

var (
	recuaPolicy  = policy{"Recua", startRecua}
	tokenPolicy  = policy{"llm-d tokens", perProcess(llmdTokens, 1)}
	dynamoPolicy = policy{"Dynamo", startDynamo}

	baselines = []policy{
		{"round robin", perProcess(roundRobin, 0)},
		{"least requests", perProcess(leastRequests, 0)},
		// SGLang's tree never sees an eviction; its own limit is far above any engine's cache.
		{"SGLang", perProcess(sglang, 50)},
		{"llm-d blend", scraping(perProcess(llmdBlend(0), 1))},
		{"llm-d blend+LRU", scraping(perProcess(llmdBlend(2), 1))},
		tokenPolicy,
		dynamoPolicy,
		{"KubeAI", perProcess(kubeAI, 0)},
	}
)

// process is one gateway of a router that shares nothing with its siblings.
type process struct {
	*world
	running, prefill []int
	indexes          []*recency
	scraped          []batch.Stats
	// cold orders the replicas by when each last got a request that hit nowhere.
	cold []int
	turn int
	ring []ringPoint
}

// rule picks a replica, given how many tokens of the prompt the process believes each to hold.
type rule func(p *process, f *flight, cached []int) int

type separate struct {
	processes []*process
	rule      rule
}

// perProcess gives each process an index of so many times each replica's cache.
func perProcess(choose rule, caches int) func(*world) router {
	return func(w *world) router {
		s := &separate{rule: choose}
		for gateway := range w.gateways {
			p := &process{world: w, running: make([]int, w.replicas), prefill: make([]int, w.replicas),
				scraped: make([]batch.Stats, w.replicas), turn: gateway}
			for i := range w.replicas {
				p.cold = append(p.cold, i)
				if caches > 0 {
					p.indexes = append(p.indexes, newRecency(caches*w.cacheTokens/blockTokens))
				}
			}
			s.processes = append(s.processes, p)
		}
		return s
	}
}

// scraping adds llm-d's reading of every engine's metrics, each 50 ms.
func scraping(start func(*world) router) func(*world) router {
	return func(w *world) router {
		s := start(w).(*separate)
		for _, p := range s.processes {
			w.every(50*time.Millisecond, func() {
				for i, n := range w.nodes {
					p.scraped[i] = n.Stats()
				}
			})
		}
		return s
	}
}

func (s *separate) route(f *flight) {
	p := s.processes[f.gateway]
	cached := make([]int, p.replicas)
	for i, index := range p.indexes {
		cached[i] = index.match(f.promptHashes()) * blockTokens
	}
	i := s.rule(p, f, cached)
	if p.indexes != nil {
		p.indexes[i].add(f.promptHashes())
	}
	f.state = f.prompt - cached[i]
	p.running[i]++
	p.prefill[i] += f.prompt - cached[i]
	p.dispatch(f, i)
}

func (s *separate) firstToken(f *flight) { s.processes[f.gateway].prefill[f.replica] -= f.state.(int) }
func (s *separate) done(f *flight)       { s.processes[f.gateway].running[f.replica]-- }

// lowest returns the replica with the lowest cost, and any of them when several tie.
func (w *world) lowest(cost func(i int) float64) int {
	best, least := 0, math.Inf(1)
	for _, i := range w.random.Perm(w.replicas) {
		if c := cost(i); c < least {
			best, least = i, c
		}
	}
	return best
}

func roundRobin(p *process, _ *flight, _ []int) int {
	p.turn++
	return p.turn % p.replicas
}

func leastRequests(p *process, _ *flight, _ []int) int {
	return p.lowest(func(i int) float64 { return float64(p.running[i]) })
}

// sglang follows the longest match of more than 30%, unless the loads are more than 64 and 1.5 times apart.
func sglang(p *process, f *flight, cached []int) int {
	least, most := slices.Min(p.running), slices.Max(p.running)
	if most-least > 64 && 2*most > 3*least || 10*slices.Max(cached) <= 3*f.prompt {
		return leastRequests(p, f, cached)
	}
	return p.lowest(func(i int) float64 { return -float64(cached[i]) })
}

// llmdBlend scores 3 for the prefix, 2 for the queue and 2 for free memory. The guides add 2 for no-hit-lru.
func llmdBlend(lruWeight float64) rule {
	return func(p *process, f *flight, cached []int) int {
		byQueue := func(a, b batch.Stats) int { return cmp.Compare(a.Waiting, b.Waiting) }
		shortest, longest := slices.MinFunc(p.scraped, byQueue).Waiting, slices.MaxFunc(p.scraped, byQueue).Waiting
		cold := slices.Max(cached) == 0
		best := p.lowest(func(i int) float64 {
			queue, lru := 1.0, 0.5
			if longest > shortest {
				queue = float64(longest-p.scraped[i].Waiting) / float64(longest-shortest)
			}
			if cold {
				lru = 1 - float64(slices.Index(p.cold, i))/float64(max(p.replicas-1, 1))
			}
			prefix := float64(cached[i]) / float64(max(len(f.promptHashes()), 1)*blockTokens)
			return -(3*prefix + 2*queue + 2*(1-p.scraped[i].Usage) + lruWeight*lru)
		})
		if cold {
			p.cold = append(slices.DeleteFunc(p.cold, func(i int) bool { return i == best }), best)
		}
		return best
	}
}

// llmdTokens stays with replicas that hold 80% of the prompt unless they are 18 s of prefill behind the others, and
// then takes the fewest uncached tokens in flight.
func llmdTokens(p *process, f *flight, cached []int) int {
	const penalty = 15_928 * 18
	sticky := func(i int) bool { return cached[i] > 0 && 10*cached[i] >= 8*len(f.promptHashes())*blockTokens }
	least := map[bool]float64{true: math.Inf(1), false: math.Inf(1)}
	for i, tokens := range p.prefill {
		least[sticky(i)] = min(least[sticky(i)], float64(tokens))
	}
	stay := least[true] <= least[false]+penalty
	return p.lowest(func(i int) float64 {
		if stay && !sticky(i) {
			return math.Inf(1)
		}
		return float64(p.prefill[i] + f.prompt - cached[i])
	})
}

type ringPoint struct {
	hash    uint64
	replica int
}

// kubeAI hashes the opening onto a ring of 256 points a replica, and passes over those above 1.25 times the mean load.
func kubeAI(p *process, f *flight, _ []int) int {
	if p.ring == nil {
		for point := range 256 * p.replicas {
			p.ring = append(p.ring, ringPoint{mix(uint64(point) + 1<<32), point % p.replicas})
		}
		slices.SortFunc(p.ring, func(a, b ringPoint) int { return cmp.Compare(a.hash, b.hash) })
	}
	total := 1
	for _, running := range p.running {
		total += running
	}
	at := sort.Search(len(p.ring), func(i int) bool { return p.ring[i].hash >= f.opening })
	for ; ; at++ {
		if i := p.ring[at%len(p.ring)].replica; float64(p.running[i]) <= 1.25*float64(total)/float64(p.replicas) {
			return i
		}
	}
}
