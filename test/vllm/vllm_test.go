//go:build vllm

// Package vllm runs Recua with a real vLLM, on the CPU and with a tiny model. See plain/plain_vllm.py for what stands
// in for the GPU. make test-vllm installs it and runs these tests.
package vllm

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// tiny returns the source of something that tiny_model.py writes.
func tiny(name string) string {
	return fmt.Sprintf("%q", "file://"+filepath.Join(testkit.ToolsDir(), "vllm", "tiny", name))
}

func plainVLLM() []string {
	return []string{"PYTHONPATH=" + filepath.Join(rig.Repo(), "test", "vllm", "plain"), "PYTHONDONTWRITEBYTECODE=1", "HF_HUB_OFFLINE=1"}
}

// host starts recua up with vLLM on its PATH, and the names of two GPUs to hand out.
func host(t *testing.T) *rig.Rig {
	path := filepath.Dir(testkit.Tool(t, "vllm", "vllm")) + string(filepath.ListSeparator) + os.Getenv("PATH")
	r := rig.NewHost(t, append(plainVLLM(), "PATH="+path, "CUDA_VISIBLE_DEVICES=0,1"))
	r.Up.Start(t)
	return r
}

// startPatience is far above what several Python processes need to start on a busy machine.
const startPatience = 10 * time.Minute

// serve runs the Model v. A test that fails shows the engines' logs.
func serve(t *testing.T, r *rig.Rig, spec string) {
	t.Cleanup(func() {
		logs, _ := filepath.Glob(filepath.Join(r.Up.Home.Logs("default", "v"), "*", "*"))
		for _, file := range logs {
			if text, err := os.ReadFile(file); err == nil && t.Failed() {
				t.Logf("%s:\n%s", file, text[max(0, len(text)-16<<10):])
			}
		}
	})
	r.Apply(t, rig.Manifest("v", spec))
	for began := time.Now(); ; time.Sleep(time.Second) {
		switch status := r.Model(t, "v").Status; {
		case status.Phase == v1alpha1.ModelRunning:
			return
		case status.LastFailure != nil || status.Phase == v1alpha1.ModelFailed || time.Since(began) > startPatience:
			t.Fatalf("the Model is %s: %s", status.Phase, status.Message)
		}
	}
}

const chatPath = "/v1/chat/completions"

// question has a prompt of several cache blocks.
func question(model, more string) string {
	return fmt.Sprintf(`{"model":%q,"messages":[{"role":"user","content":%q}],"max_tokens":16%s}`, model, strings.Repeat("tell me a tale ", 20), more)
}

// answer is what transformers, by itself, says to the question.
func answer(t *testing.T, model string) string {
	text, err := os.ReadFile(filepath.Join(testkit.ToolsDir(), "vllm", "tiny", model, "answer.txt"))
	if err != nil {
		t.Error(err)
	}
	return string(text)
}

func ask(t *testing.T, r *rig.Rig, model, more string) rig.Reply {
	t.Helper()
	reply := r.Post(t, chatPath, question(model, more))
	if reply.Status != http.StatusOK || len(reply.Text()) != 16 {
		t.Fatalf("%s answered %d: %s", model, reply.Status, reply.Body)
	}
	return reply
}

// cacheTokens is how many tokens of the tiny model fit in plain_worker's cache.
const cacheTokens = 32768

func TestOneNode(t *testing.T) {
	r := host(t)
	const base = `routing: {precise: true}, engine: {lora: true, args: [--max-num-seqs, 8]}, source: `
	serve(t, r, "{"+base+tiny("model")+"}")
	status := r.AwaitReplicas(t, "v", 1, rig.Ready)[0].Status
	if e := status.Endpoint; status.Engine != v1alpha1.EngineVLLM || e.Concurrency != 8 || e.CacheTokens != cacheTokens {
		t.Errorf("%s has the endpoint %+v", status.Engine, e)
	}
	plain := ask(t, r, "v", "").Text()
	if want := answer(t, "model"); plain != want {
		t.Errorf("it says %q, and transformers %q", plain, want)
	}

	t.Run("usage counts cached tokens", func(t *testing.T) {
		if reply := ask(t, r, "v", ""); reply.Get("usage.prompt_tokens_details.cached_tokens").Int() < 256 {
			t.Errorf("got %s", reply.Get("usage"))
		}
	})
	t.Run("KV events feed precise routing", func(t *testing.T) { followsEvents(t, r) })
	t.Run("KV events stay on loopback", func(t *testing.T) {
		for _, port := range []int32{status.Endpoint.KVEventsPort, status.Endpoint.KVReplayPort} {
			// This address is this machine's too, so it reaches a port that is bound on every address.
			if conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.2:", port)); err == nil {
				t.Errorf("port %d is open on every address (%v)", port, conn.Close())
			}
		}
	})
	t.Run("a stream shows no usage that was not asked for", func(t *testing.T) {
		if reply := ask(t, r, "v", `,"stream":true`); reply.Text() != plain || strings.Contains(reply.Body, `"choices":[]`) {
			t.Errorf("got %s", reply.Body)
		}
	})
	t.Run("the other dialects answer", func(t *testing.T) { otherDialects(t, r) })
	t.Run("the engine demands its key", func(t *testing.T) {
		if reply := r.At("http://"+status.Endpoint.Address).Post(t, chatPath, rig.ChatBody("v", 1, false)); reply.Status != http.StatusUnauthorized {
			t.Errorf("got %d", reply.Status)
		}
	})
	t.Run("adapters change while it runs", func(t *testing.T) {
		r.Serve(t, "v", "{"+base+tiny("model")+", adapters: [{name: lora, source: "+tiny("lora")+"}]}")
		r.AwaitReplicas(t, "v", 1, func(s v1alpha1.ReplicaStatus) bool { return len(s.Adapters) == 1 && s.Adapters[0].Loaded })
		adapted := ask(t, r, "lora", "").Text()
		r.Apply(t, rig.Manifest("v", "{"+base+tiny("model")+", adapters: [{name: later, source: "+tiny("lora")+"}, {name: wide, source: "+tiny("too-wide")+"}]}"))
		now := r.AwaitReplicas(t, "v", 1, func(s v1alpha1.ReplicaStatus) bool {
			return len(s.Adapters) == 2 && s.Adapters[0].Loaded && strings.Contains(s.Adapters[1].Error, "greater than max_lora_rank")
		})[0].Status
		if adapted == plain || ask(t, r, "later", "").Text() != adapted || now.Endpoint.Instance != status.Endpoint.Instance {
			t.Errorf("the base says %q and the adapter %q; the instance was %s and is %s", plain, adapted, status.Endpoint.Instance, now.Endpoint.Instance)
		}
	})
	t.Run("a drain finishes a stream", func(t *testing.T) { drains(t, r) })
}

func followsEvents(t *testing.T, r *rig.Rig) {
	known := regexp.MustCompile(`(?m)^recua_kv_event_tokens\{.*\} [1-9]`)
	testkit.Eventually(t, func() error {
		reply, err := r.At(r.Up.MetricsURL).Do(t.Context(), http.MethodGet, "", "")
		if err == nil && !known.MatchString(reply.Body) {
			return errors.New("the gateway knows of no cached token")
		}
		return err
	})
	if c := meta.FindStatusCondition(r.Model(t, "v").Status.Conditions, v1alpha1.ConditionPreciseRouting); c == nil || c.Status != metav1.ConditionTrue {
		t.Errorf("the condition is %+v", c)
	}
}

func otherDialects(t *testing.T, r *rig.Rig) {
	for _, c := range []struct{ path, body, count string }{
		{"/v1/completions", `"prompt":"hi","max_tokens":4`, "usage.completion_tokens"},
		{"/v1/responses", `"input":"hi","max_output_tokens":4`, "usage.output_tokens"},
		{"/v1/messages", `"messages":[{"role":"user","content":"hi"}],"max_tokens":4`, "usage.output_tokens"},
	} {
		if reply := r.Post(t, c.path, `{"model":"v",`+c.body+`}`); reply.Get(c.count).Int() != 4 {
			t.Errorf("%s answered %d: %s", c.path, reply.Status, reply.Body)
		}
	}
}

// drains stops the Model v during a long stream.
func drains(t *testing.T, r *rig.Rig) {
	response, err := http.Post(r.URL+chatPath, "application/json", strings.NewReader(rig.ChatBody("v", 400, true)))
	rig.Check(t, err)
	defer func() { _ = response.Body.Close() }()
	r.Recua(t, "stop", "v", "--no-wait")
	stream, err := io.ReadAll(response.Body)
	if text := (rig.Reply{Header: response.Header, Body: string(stream)}).Text(); err != nil || len(text) != 400 {
		t.Errorf("the stream ended after %d tokens: %v", len(text), err)
	}
	r.Up.AwaitProcesses(t, 0)
}

func TestTransformersServesTheSameWeights(t *testing.T) {
	r := host(t)
	r.Serve(t, "t", "{servedName: org/tiny, engine: {type: transformers}, source: "+tiny("model")+"}")
	if whole, streamed := ask(t, r, "org/tiny", `,"temperature":0`), ask(t, r, "org/tiny", `,"temperature":0,"stream":true`); whole.Text() != streamed.Text() {
		t.Errorf("got %q, and streamed %q", whole.Text(), streamed.Text())
	}
}
