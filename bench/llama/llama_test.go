// Package llama compares routers in front of real llama-server replicas.
package llama

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/test/rig"
)

// The workload. The tiny model has a token for each byte.
const (
	replicas               = 2
	prefixes, questions    = 24, 5
	prefixSize, suffixSize = 1500, 150
	outputTokens           = 8
)

// caches are sizes of an engine's prompt cache, in MiB: room for every prompt, and for a little over half the prefixes.
var caches = []string{"8192", "12"}

func TestMain(m *testing.M) { rig.Main(m) }

// BenchmarkSharedPrefixes sends the same requests through each router, to engines that were started for it alone.
func BenchmarkSharedPrefixes(b *testing.B) {
	for _, cache := range caches {
		engineArgs := []string{"--threads", "1", "--parallel", "2", "--ctx-size", "4096", "--cache-ram", cache}
		for _, clients := range []int{2, 4, 8} {
			name := fmt.Sprintf("cache=%sMiB/clients=%d/", cache, clients)
			for _, policy := range []string{"CacheAware", "RoundRobin"} {
				b.Run(name+"recua-"+policy, func(b *testing.B) { measure(b, startRecua(b, policy, engineArgs), clients) })
			}
			for _, router := range []string{"vllm_router", "sglang_router"} {
				b.Run(name+router, func(b *testing.B) { measure(b, startRust(b, router, engineArgs), clients) })
			}
		}
	}
}

func startRecua(b *testing.B, policy string, engineArgs []string) string {
	r := rig.Host(b)
	r.Serve(b, "m", fmt.Sprintf(`{source: "file://%s", replicas: %d, routing: {policy: %s}, engine: {args: ["%s"]}}`,
		testkit.TinyGGUF(b), replicas, policy, strings.Join(engineArgs, `","`)))
	return r.URL
}

func startRust(b *testing.B, router string, engineArgs []string) string {
	llama, weights := testkit.Tool(b, "llamacpp", "llama-server"), testkit.TinyGGUF(b)
	var workers []string
	for range replicas {
		port := testkit.FreePort(b)
		workers = append(workers, start(b, port, llama, slices.Concat(engineArgs, []string{"--model", weights, "--alias", "m", "--port", port})...))
	}
	port := testkit.FreePort(b)
	args := []string{"-m", router + ".launch_router", "--host", "127.0.0.1", "--port", port, "--prometheus-host", "127.0.0.1",
		"--prometheus-port", testkit.FreePort(b), "--policy", "cache_aware", "--log-level", "error", "--worker-urls"}
	url := start(b, port, filepath.Join(testkit.ToolsDir(), "routers", "bin", "python"), append(args, workers...)...)
	// A router answers as soon as it has taken in its first worker.
	time.Sleep(2 * time.Second)
	return url
}

// start runs a server until the benchmark ends, and returns its URL once it answers.
func start(b *testing.B, port, program string, args ...string) string {
	server, url := exec.CommandContext(b.Context(), program, args...), "http://127.0.0.1:"+port
	rig.Check(b, server.Start())
	b.Cleanup(func() { _ = server.Wait() })
	testkit.Eventually(b, func() error {
		_, err := ask(url, "ready?")
		return err
	})
	return url
}

func words(random *rand.Rand, size int) string {
	text := make([]byte, size)
	for i := range text {
		text[i] = "abcdefghijklmnopqrstuvwxyz-----"[random.IntN(31)]
	}
	return string(text)
}

// workload is every question about every prefix, in a shuffled order.
func workload(seed uint64) []string {
	random := rand.New(rand.NewPCG(seed, 0))
	var prompts []string
	for range prefixes {
		prefix := words(random, prefixSize)
		for range questions {
			prompts = append(prompts, prefix+words(random, suffixSize))
		}
	}
	random.Shuffle(len(prompts), func(i, j int) { prompts[i], prompts[j] = prompts[j], prompts[i] })
	return prompts
}

type answer struct {
	first          time.Duration
	prompt, cached int64
}

func ask(url, prompt string) (a answer, err error) {
	body := fmt.Sprintf(`{"model":"m","prompt":%q,"max_tokens":%d,"stream":true,"stream_options":{"include_usage":true}}`, prompt, outputTokens)
	began := time.Now()
	response, err := http.Post(url+"/v1/completions", "application/json", strings.NewReader(body))
	if err != nil {
		return a, err
	}
	defer func() { _ = response.Body.Close() }()
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		data, isEvent := strings.CutPrefix(lines.Text(), "data: ")
		if isEvent && a.first == 0 {
			a.first = time.Since(began)
		}
		if usage := gjson.Get(data, "usage"); usage.IsObject() {
			a.prompt, a.cached = usage.Get("prompt_tokens").Int(), usage.Get("prompt_tokens_details.cached_tokens").Int()
		}
	}
	if a.prompt == 0 {
		return a, fmt.Errorf("%s with no usage", response.Status)
	}
	return a, nil
}

func measure(b *testing.B, url string, clients int) {
	var mu sync.Mutex
	var sum answer
	var firsts []time.Duration
	for seed := uint64(0); b.Loop(); seed++ {
		prompts := make(chan string, prefixes*questions)
		for _, prompt := range workload(seed) {
			prompts <- prompt
		}
		close(prompts)
		var running sync.WaitGroup
		for range clients {
			running.Go(func() {
				for prompt := range prompts {
					a, err := ask(url, prompt)
					if err != nil {
						b.Error(err)
					}
					mu.Lock()
					sum, firsts = answer{sum.first + a.first, sum.prompt + a.prompt, sum.cached + a.cached}, append(firsts, a.first)
					mu.Unlock()
				}
			})
		}
		running.Wait()
	}
	slices.Sort(firsts)
	n := float64(len(firsts))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(100*float64(sum.cached)/float64(sum.prompt), "%-cached")
	b.ReportMetric(1000*sum.first.Seconds()/n, "ms-first-mean")
	b.ReportMetric(1000*firsts[len(firsts)/2].Seconds(), "ms-first-p50")
	b.ReportMetric(1000*firsts[len(firsts)*9/10].Seconds(), "ms-first-p90")
	b.ReportMetric(n/b.Elapsed().Seconds(), "req/s")
}
