package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/test/rig"
)

// startOnFreePort runs a server until the test ends, and returns its URL once readyPath answers.
func startOnFreePort(t *testing.T, readyPath string, command func(port string) []string) string {
	t.Helper()
	port := testkit.FreePort(t)
	argv := command(port)
	process := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	rig.Check(t, process.Start())
	t.Cleanup(func() { _ = process.Wait() })
	url := "http://127.0.0.1:" + port
	testkit.Eventually(t, func() error {
		_, err := fetchText(url + readyPath)
		return err
	})
	return url
}

func fetchText(url string) (string, error) {
	response, err := http.Get(url)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", url, response.Status, text)
	}
	return string(text), err
}

// metricSum adds up the series of a metric that have all the labels, each given as name="value".
func metricSum(t *testing.T, url, name string, labels ...string) (sum int64) {
	t.Helper()
	text, err := fetchText(strings.TrimSuffix(url, "/metrics") + "/metrics")
	rig.Check(t, err)
	for line := range strings.Lines(text) {
		matches := strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{")
		for _, label := range labels {
			matches = matches && strings.Contains(line, label)
		}
		if matches {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			rig.Check(t, err)
			sum += int64(value)
		}
	}
	return sum
}

func TestMeteredTokensEqualARealLlamaServersOwnOnEachEndpoint(t *testing.T) {
	t.Parallel()
	program, weights := testkit.Tool(t, "llamacpp", "llama-server"), testkit.TinyGGUF(t)
	llama := func(args ...string) string {
		return startOnFreePort(t, "/health", func(port string) []string {
			return append([]string{program, "-m", weights, "--port", port, "--metrics", "--threads", "1", "--offline"}, args...)
		})
	}
	generator, embedder, ranker := llama(), llama("--embeddings", "--pooling", "mean"), llama("--reranking")
	r := rig.Host(t)
	external := func(name, url string) string { return rig.Manifest(name, `{external: {urls: ["`+url+`"]}}`) }
	r.Apply(t, external("text", generator)+external("embeddings", embedder)+external("rerank", ranker), "--wait")
	metered := func(model, kind string) int64 {
		return metricSum(t, r.Up.MetricsURL, "recua_tokens_total", `model="`+model+`"`, `type="`+kind+`"`)
	}

	prompt := strings.Repeat("count these words ", 10)
	messages := `"messages":[{"role":"user","content":"` + prompt + `"}],"max_tokens":20`
	for path, fields := range map[string]string{
		"/v1/chat/completions": messages, "/v1/messages": messages,
		"/v1/completions": `"prompt":"` + prompt + `","max_tokens":20`, "/v1/responses": `"input":"` + prompt + `","max_output_tokens":20`,
	} {
		for _, stream := range []bool{false, true} {
			if reply := r.Post(t, path, fmt.Sprintf(`{"model":"text","stream":%t,%s}`, stream, fields)); reply.Status != http.StatusOK {
				t.Fatalf("%s: %d %s", path, reply.Status, reply.Body)
			}
			testkit.Eventually(t, func() error {
				// The engine counts only the prompt tokens that it had to compute.
				got := [2]int64{metered("text", "input") - metered("text", "cached"), metered("text", "output")}
				want := [2]int64{metricSum(t, generator, "llamacpp:prompt_tokens_total"), metricSum(t, generator, "llamacpp:tokens_predicted_total")}
				if got != want {
					return fmt.Errorf("after %s with stream %t: metered %v, the engine counts %v", path, stream, got, want)
				}
				return nil
			})
		}
	}
	// The engine's metrics leave these out, so its answer is the witness.
	for name, fields := range map[string]string{"embeddings": `"input":["some words","more"]`, "rerank": `"query":"words","documents":["some","more"]`} {
		reply := r.Post(t, "/v1/"+name, `{"model":"`+name+`",`+fields+`}`)
		if reply.Status != http.StatusOK {
			t.Fatalf("%s: %d %s", name, reply.Status, reply.Body)
		}
		testkit.Eventually(t, func() error {
			if got, want := metered(name, "input"), reply.Get("usage.prompt_tokens").Int(); got != want || got == 0 {
				return fmt.Errorf("%s: metered %d, the engine counts %d", name, got, want)
			}
			return nil
		})
	}
	if estimated := metricSum(t, r.Up.MetricsURL, "recua_estimated_requests_total"); estimated != 0 || metered("text", "cached") == 0 {
		t.Errorf("%d requests were estimated, and %d tokens cached", estimated, metered("text", "cached"))
	}
}

func TestASplitModelRollsUnderLoadWithNoFailedRequest(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"vllm", "sglang"} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			spec := func(reply string) string {
				return `{engine: {type: sim, args: [--split-protocol, ` + protocol + `, --sim-reply, ` + reply + `]}, prefill: {replicas: 1}, routing: {splitThreshold: 0}}`
			}
			r := rig.Host(t)
			r.Serve(t, "split", spec("before"))
			stop := r.Load(t, "split")
			r.Serve(t, "split", spec("after"))
			if text := r.Chat(t, "split").Text(); !strings.HasPrefix(text, "after") {
				t.Errorf("the answer is %q", text)
			}
			requests := int64(1)
			for _, count := range stop() {
				requests += int64(count)
			}
			// A vLLM decode replica may be ready before its prefill replica is, and then does without.
			testkit.Eventually(t, func() error {
				transferred := metricSum(t, r.Up.MetricsURL, "recua_splits_total", `outcome="transferred"`)
				if all := metricSum(t, r.Up.MetricsURL, "recua_splits_total"); all != requests || transferred == 0 || protocol == "sglang" && transferred != all {
					return fmt.Errorf("of %d requests %d were counted, and %d transferred", requests, all, transferred)
				}
				return nil
			})
			for path, fields := range map[string]string{"/v1/completions": `"prompt":"Hello"`, "/v1/responses": `"input":"Hello"`} {
				if reply := r.Post(t, path, `{"model":"split","stream":true,`+fields+`}`); reply.Status != http.StatusOK {
					t.Errorf("%s: %d %s", path, reply.Status, reply.Body)
				}
			}
		})
	}
}
