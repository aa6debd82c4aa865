package main

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"

	"recua.dev/recua/internal/routing"
)

const blockTokens = 64

// request is one row of a workload. Routers see its prompt, and never the length of its output.
type request struct {
	// at is its arrival, in requests since the start: the load turns that into a time.
	at             float64
	prompt, output int
	// hashes name the whole blocks of the prompt and then of the output.
	hashes []uint64
	// opening stands for the first 100 characters of the first user message.
	opening uint64
	text    routing.Prompt
}

func (r *request) promptHashes() []uint64 { return r.hashes[:r.prompt/blockTokens] }

type workload struct {
	name     string
	requests []*request
	// unequal makes the replicas differ in speed.
	unequal bool
}

// segment is a run of tokens that is the same wherever its id appears.
type segment struct {
	id     uint64
	tokens int
}

func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// newRequest writes the prompt out as text for Recua, at 3 to 5 bytes a token, and as hashes of tokens for all others.
func newRequest(at float64, opening uint64, prompt []segment, output segment) *request {
	r := &request{at: at, opening: mix(opening + 1), output: output.tokens}
	r.text.Reset("", "")
	var text []byte
	chain, tokens := uint64(0), 0
	for i, s := range append(slices.Clip(prompt), output) {
		for tokens += s.tokens; len(r.hashes) < tokens/blockTokens; {
			chain = mix(chain + s.id + 1)
			r.hashes = append(r.hashes, chain)
		}
		if i == len(prompt) {
			break
		}
		size, word := s.tokens*int(300+mix(s.id)%200)/100, mix(s.id+1)
		for text = text[:0]; len(text) < size; word += 0x9e3779b97f4a7c15 {
			text = binary.LittleEndian.AppendUint64(text, word<<8|' ')
		}
		r.text.Add(text[:size])
		r.prompt = tokens
	}
	return r
}

// readTrace reads a trace in Mooncake's format.
func readTrace(path string) (workload, error) {
	const traceBlock = 512
	data, err := os.ReadFile(path)
	if err != nil {
		return workload{}, err
	}
	w := workload{name: "trace"}
	for rows := json.NewDecoder(bytes.NewReader(data)); rows.More(); {
		var row struct {
			Timestamp float64  `json:"timestamp"`
			Input     int      `json:"input_length"`
			Output    int      `json:"output_length"`
			IDs       []uint64 `json:"hash_ids"`
		}
		if err := rows.Decode(&row); err != nil || row.Input < 1 || len(row.IDs) != (row.Input+traceBlock-1)/traceBlock {
			return w, fmt.Errorf("%s: row %d needs timestamp, input_length, output_length and one of hash_ids for each %d tokens", path, len(w.requests)+1, traceBlock)
		}
		var prompt []segment
		for i, id := range row.IDs {
			prompt = append(prompt, segment{id, min(traceBlock, row.Input-i*traceBlock)})
		}
		// The first block is a system prompt that all share.
		opening := row.IDs[min(1, len(row.IDs)-1)]
		w.requests = append(w.requests, newRequest(row.Timestamp, opening, prompt, segment{1<<40 + uint64(len(w.requests)), max(row.Output, 1)}))
	}
	if len(w.requests) < 100 {
		return w, fmt.Errorf("%s has %d rows, and a trace needs at least 100", path, len(w.requests))
	}
	return w.inOrder(), nil
}

// inOrder sorts the requests, and scales their arrivals to one a unit of time.
func (w workload) inOrder() workload {
	slices.SortStableFunc(w.requests, func(a, b *request) int { return cmp.Compare(a.at, b.at) })
	first, last := w.requests[0].at, w.requests[len(w.requests)-1].at
	for _, r := range w.requests {
		r.at = (r.at - first) / max(last-first, 1) * float64(len(w.requests))
	}
	return w
}

// generator makes the synthetic workloads.
type generator struct {
	*rand.Rand
	count int
}

func (g generator) fresh(tokens int) segment { return segment{g.Uint64(), tokens} }

// around draws a log-normal length in whole blocks.
func (g generator) around(median, sigma float64) segment {
	return g.fresh(blockTokens * int(min(1+median*math.Exp(sigma*g.NormFloat64())/blockTokens, 256)))
}

// poisson makes requests with exponential gaps.
func (g generator) poisson(name string, next func() (prompt []segment, output segment)) workload {
	w, at := workload{name: name}, 0.0
	for range g.count {
		at += g.ExpFloat64()
		prompt, output := next()
		w.requests = append(w.requests, newRequest(at, prompt[0].id, prompt, output))
	}
	return w.inOrder()
}

// sharedPrefixes is llm-d's: 150 prefixes of 6,000 tokens, each with 5 questions of 1,200, and 1,000 tokens out.
func (g generator) sharedPrefixes() workload {
	return g.poisson("prefixes", func() ([]segment, segment) {
		group := g.Uint64N(150)
		return []segment{{group, 6000}, {1000 + 5*group + g.Uint64N(5), 1200}}, g.fresh(1000)
	})
}

func (g generator) hotPrefix() workload {
	return g.poisson("hot", func() ([]segment, segment) { return []segment{{1, 8192}, g.around(300, 0.8)}, g.around(200, 0.7) })
}

func (g generator) noSharing() workload {
	return g.poisson("unshared", func() ([]segment, segment) { return []segment{g.around(2000, 1)}, g.around(200, 0.7) })
}

// sessions makes conversations in which each turn repeats all before it, about gap requests later.
func (g generator) sessions(name string, turns, gap float64, system func() segment, say, answer func() segment) workload {
	w := workload{name: name}
	// Starting before 0 has sessions of every age under way from the first request on.
	for start := -4 * turns * gap; start < float64(g.count); start += turns * g.ExpFloat64() {
		history, at := []segment{system(), say()}, start
		for turn := 0; turn < 40 && at < float64(g.count); turn++ {
			output := answer()
			if at >= 0 {
				w.requests = append(w.requests, newRequest(at, history[1].id, history, output))
			}
			if g.Float64() < 1/turns {
				break
			}
			history, at = append(history, output, say()), at+gap*(0.5+g.ExpFloat64()/2)
		}
	}
	return w.inOrder()
}

func (g generator) chat(name string) workload {
	return g.sessions(name, 6, 500, func() segment { return segment{g.Uint64N(4), 1024} },
		func() segment { return g.around(250, 1.1) }, func() segment { return g.around(250, 0.6) })
}

// agents have a few long sets of tools, long results and short answers.
func (g generator) agents() workload {
	return g.sessions("agents", 8, 150, func() segment { return segment{uint64(g.ExpFloat64() * 3), 4096} },
		func() segment { return g.around(700, 1.2) }, func() segment { return g.around(50, 0.9) })
}

// documents are long texts of unequal popularity, each asked a few short questions.
func (g generator) documents() workload {
	var open []segment
	return g.poisson("documents", func() ([]segment, segment) {
		if len(open) == 0 || g.Float64() < 0.3 {
			open = append(open, g.fresh(blockTokens*int(min(40+150*math.Exp(0.8*g.NormFloat64()), 900))))
			return []segment{open[len(open)-1], g.around(100, 0.6)}, g.around(120, 0.8)
		}
		return []segment{open[max(len(open)-1-int(40*g.ExpFloat64()), 0)], g.around(100, 0.6)}, g.around(120, 0.8)
	})
}

// mixed is half conversations and half calls of a few tools, with long shared prompts and answers of a few tokens, all
// arriving in bursts.
func (g generator) mixed() workload {
	half := generator{g.Rand, g.count / 2}
	w := half.sessions("mixed", 3, 300, func() segment { return segment{100, 512} },
		func() segment { return g.around(2500, 1.1) }, func() segment { return g.around(300, 0.6) })
	w.requests = append(w.requests, half.poisson("", func() ([]segment, segment) {
		tool := uint64(g.ExpFloat64() * 2)
		return []segment{{tool, 2048 * int(1+tool%3)}, g.around(400, 1)}, g.fresh(1 + g.IntN(40))
	}).requests...)
	for _, r := range w.requests {
		r.at = 6 * math.Floor(r.at/6)
	}
	return w.inOrder()
}

// reasoning is short questions with very long answers, so that memory and not prefill is the limit.
func (g generator) reasoning() workload {
	return generator{g.Rand, g.count / 2}.poisson("reasoning", func() ([]segment, segment) {
		return []segment{{g.Uint64N(8), 512}, g.around(300, 0.9)}, g.around(1500, 0.8)
	})
}

func synthetic(seed uint64, count int) []workload {
	g := generator{rand.New(rand.NewPCG(seed, 0)), count}
	unequal := g.chat("unequal")
	unequal.unequal = true
	return []workload{g.sharedPrefixes(), g.chat("chat"), g.agents(), g.hotPrefix(), g.noSharing(), unequal, g.documents(), g.mixed(), g.reasoning()}
}
