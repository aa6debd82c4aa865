package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/test/rig"
)

func officialClient(r *rig.Rig) openai.Client {
	return openai.NewClient(option.WithBaseURL(r.URL+"/v1"), option.WithAPIKey("unused"), option.WithMaxRetries(0))
}

func greedyChat(model string, tokens int64) openai.ChatCompletionNewParams {
	return openai.ChatCompletionNewParams{
		Model: model, Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("hi")},
		MaxCompletionTokens: openai.Int(tokens), Temperature: openai.Float(0),
	}
}

func TestTheOfficialClientDrivesARealLlamaServer(t *testing.T) {
	t.Parallel()
	testkit.Tool(t, "llamacpp", "llama-server")
	r, ctx := rig.Host(t), t.Context()
	r.Serve(t, "tiny", fmt.Sprintf(`{source: "file://%s", engine: {args: [--threads, 1, --embeddings, --pooling, mean]}}`, testkit.TinyGGUF(t)))
	if got := r.Model(t, "tiny").Status.Engine; got != v1alpha1.EngineLlamaCpp {
		t.Fatalf("the engine is %q", got)
	}
	client, twelveLetters := officialClient(r), regexp.MustCompile(`^[a-z]{12}$`)
	answers := func(what, text string, outputTokens int64) {
		t.Helper()
		if !twelveLetters.MatchString(text) || outputTokens != 12 {
			t.Errorf("%s: got %q and a count of %d", what, text, outputTokens)
		}
	}

	chat, err := client.Chat.Completions.New(ctx, greedyChat("tiny", 12))
	rig.Check(t, err)
	answers("chat", chat.Choices[0].Message.Content, chat.Usage.CompletionTokens)

	streamed := greedyChat("tiny", 12)
	streamed.StreamOptions.IncludeUsage = openai.Bool(true)
	var whole openai.ChatCompletionAccumulator
	chunks := client.Chat.Completions.NewStreaming(ctx, streamed)
	for chunks.Next() {
		whole.AddChunk(chunks.Current())
	}
	rig.Check(t, chunks.Err())
	answers("streamed chat", whole.Choices[0].Message.Content, whole.Usage.CompletionTokens)

	completion, err := client.Completions.New(ctx, openai.CompletionNewParams{
		Model: "tiny", Prompt: openai.CompletionNewParamsPromptUnion{OfString: openai.String("once")}, MaxTokens: openai.Int(12),
	})
	rig.Check(t, err)
	answers("completion", completion.Choices[0].Text, completion.Usage.CompletionTokens)

	ask := responses.ResponseNewParams{Model: "tiny", Input: responses.ResponseNewParamsInputUnion{OfString: openai.String("hi")}, MaxOutputTokens: openai.Int(12)}
	response, err := client.Responses.New(ctx, ask)
	rig.Check(t, err)
	answers("response", response.OutputText(), response.Usage.OutputTokens)

	var text strings.Builder
	var last responses.ResponseStreamEventUnion
	events := client.Responses.NewStreaming(ctx, ask)
	for events.Next() {
		last = events.Current()
		text.WriteString(last.Delta)
	}
	rig.Check(t, events.Err())
	answers("streamed response", text.String(), last.Response.Usage.OutputTokens)

	vectors, err := client.Embeddings.New(ctx, openai.EmbeddingNewParams{Model: "tiny", Input: openai.EmbeddingNewParamsInputUnion{OfArrayOfStrings: []string{"a", "b"}}})
	rig.Check(t, err)
	if len(vectors.Data) != 2 || len(vectors.Data[1].Embedding) != 64 {
		t.Errorf("the embeddings are %s", vectors.RawJSON())
	}
	models, err := client.Models.List(ctx)
	rig.Check(t, err)
	if len(models.Data) != 1 || models.Data[0].ID != "tiny" {
		t.Errorf("the models are %s", models.RawJSON())
	}
}

func TestEachRequestToARealLlamaServerGetsOnlyItsOwnAdapter(t *testing.T) {
	t.Parallel()
	testkit.Tool(t, "llamacpp", "llama-server")
	r := rig.Host(t)
	client := officialClient(r)
	ask := func(model string) string {
		t.Helper()
		chat, err := client.Chat.Completions.New(t.Context(), greedyChat(model, 40))
		rig.Check(t, err)
		return chat.Choices[0].Message.Content
	}
	// With one slot, every request meets the cache that the one before has left.
	base := fmt.Sprintf(`source: "file://%s", engine: {args: [--threads, 1, --parallel, 1]}`, testkit.TinyGGUF(t))
	one, two := fmt.Sprintf(`{name: one, source: "file://%s"}`, testkit.TinyLoRA(t, 1)), fmt.Sprintf(`{name: two, source: "file://%s"}`, testkit.TinyLoRA(t, 2))
	r.Serve(t, "tiny", "{"+base+"}")
	want := map[string]string{"tiny": ask("tiny")}
	r.Serve(t, "tiny", "{"+base+", adapters: ["+one+"]}")
	want["one"] = ask("one")
	r.Serve(t, "tiny", "{"+base+", adapters: ["+two+", "+one+"]}")
	want["two"] = ask("two")

	if want["tiny"] == want["one"] || want["tiny"] == want["two"] || want["one"] == want["two"] {
		t.Fatalf("the adapters change nothing: %v", want)
	}
	for _, model := range []string{"tiny", "one", "tiny", "two", "one", "two", "tiny"} {
		if got := ask(model); got != want[model] {
			t.Errorf("%s answered %q, and by itself %q", model, got, want[model])
		}
	}
}

// simAdapter returns an entry of spec.adapters. sim refuses an adapter whose configuration is not JSON.
func simAdapter(t *testing.T, name, config string) string {
	dir := t.TempDir()
	rig.Check(t, os.WriteFile(filepath.Join(dir, "adapter_config.json"), []byte(config), 0o644))
	rig.Check(t, os.WriteFile(filepath.Join(dir, "adapter_model.safetensors"), []byte("weights"), 0o644))
	return fmt.Sprintf(`{name: %s, source: "file://%s"}`, name, dir)
}

func TestLiveAdaptersComeAndGoWithoutARestartAndReturnAfterACrash(t *testing.T) {
	t.Parallel()
	r := rig.Host(t)
	spec := func(adapters []string) string {
		return "{engine: {type: sim}, adapters: [" + strings.Join(adapters, ", ") + "]}"
	}
	serves := func(name string) {
		t.Helper()
		testkit.Eventually(t, func() error {
			if reply := r.Post(t, "/v1/chat/completions", rig.ChatBody(name, 8, false)); !strings.HasPrefix(reply.Text(), "["+name+"]") {
				return fmt.Errorf("%s answered %d: %s", name, reply.Status, reply.Body)
			}
			return nil
		})
	}
	r.Serve(t, "base", spec([]string{simAdapter(t, "first", "{}")}))
	serves("first")
	before := r.AwaitReplicas(t, "base", 1, rig.Ready)[0].Status

	adapters := []string{simAdapter(t, "broken", "not JSON")}
	for i := range 100 {
		adapters = append(adapters, simAdapter(t, fmt.Sprint("a", i), "{}"))
	}
	r.Apply(t, rig.Manifest("base", spec(adapters)))
	for i := range 100 {
		serves(fmt.Sprint("a", i))
	}
	testkit.Eventually(t, func() error {
		if description := r.Recua(t, "describe", "base"); !strings.Contains(description, "adapter_config.json") {
			return fmt.Errorf("the engine's error is not in\n%s", description)
		}
		return nil
	})
	if reply := r.Post(t, "/v1/chat/completions", rig.ChatBody("first", 1, false)); reply.Status != http.StatusNotFound {
		t.Errorf("a removed adapter answered %d: %s", reply.Status, reply.Body)
	}
	if after := r.AwaitReplicas(t, "base", 1, rig.Ready)[0].Status; after.Endpoint.Instance != before.Endpoint.Instance {
		t.Error("the engine was restarted")
	}

	r.Up.Signal(t, r.Up.Engine(t, before.Members[0].PID), syscall.SIGKILL)
	r.AwaitReplicas(t, "base", 1, func(s v1alpha1.ReplicaStatus) bool { return rig.Ready(s) && s.Restarts == 1 })
	serves("a99")
}

func TestWithNoEngineInstalledServeNamesTheWayOut(t *testing.T) {
	t.Parallel()
	r := rig.NewHost(t, []string{"PATH=" + t.TempDir()})
	r.Up.Start(t)
	if result := r.Try(t, "", "serve", testkit.TinyGGUF(t)); result.Code != 1 || !strings.Contains(result.Stderr, "recua engine install llamacpp") {
		t.Errorf("exit code %d: %s", result.Code, result.Stderr)
	}
	if list := r.Recua(t, "engine", "list"); strings.Count(list, "not installed") != 4 {
		t.Errorf("the list is\n%s", list)
	}
}
