package launcher

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/launch"
	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/internal/weights"
)

func adapterFolder(t *testing.T, name, config string) v1alpha1.Adapter {
	t.Helper()
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "adapter_config.json"), []byte(config), 0o644))
	check(t, os.WriteFile(filepath.Join(dir, "adapter_model.safetensors"), []byte("weights"), 0o644))
	return v1alpha1.Adapter{Name: name, Source: "file://" + dir}
}

func TestLiveAdaptersFollowUpdatesAndTheEngine(t *testing.T) {
	t.Parallel()
	s := describe(t, `engine: {type: sim}, lora: true`)
	adapters := []v1alpha1.Adapter{adapterFolder(t, "broken", "not JSON"), {Name: "absent", Source: "file:///no/such/adapter"}}
	for i := range 100 {
		adapters = append(adapters, adapterFolder(t, fmt.Sprint("a", i), "{}"))
	}
	s.spec.Workload.Adapters = adapters
	status := s.start().awaitPhase(v1alpha1.ReplicaReady)
	for i, a := range status.Adapters {
		if good := i >= 2; a.Name != adapters[i].Name || a.Loaded != good || (a.Error == "") != good {
			t.Errorf("once ready, adapter %d is %+v", i, a)
		}
	}
	if len(status.Adapters) != len(adapters) || !strings.Contains(status.Adapters[0].Error, "adapter_config.json") {
		t.Fatalf("the adapters are %+v", status.Adapters)
	}

	client := &engineClient{caller: newCaller("http://"+status.Endpoint.Address, testKey)}
	holds := func(want ...v1alpha1.Adapter) {
		t.Helper()
		testkit.Eventually(t, func() error {
			held, err := client.adapters(t.Context())
			wrong := slices.ContainsFunc(want, func(a v1alpha1.Adapter) bool { return "file://"+held[a.Name] != a.Source })
			if err != nil || wrong || len(held) != len(want) {
				return fmt.Errorf("the engine holds %v: %w", held, err)
			}
			return nil
		})
	}
	holds(adapters[2:]...)

	changed := []v1alpha1.Adapter{adapters[2], adapterFolder(t, "a1", "{}"), adapterFolder(t, "broken", "{}")}
	s.update(launch.Update{Generation: 2, Adapters: changed})
	holds(changed...)

	check(t, client.changeAdapter(t.Context(), "/v1/unload_lora_adapter", "a0", ""))
	holds(changed...)

	// A new source that cannot be had leaves the old one serving.
	s.update(launch.Update{Generation: 3, Adapters: []v1alpha1.Adapter{{Name: "a0", Source: "file:///no/such/adapter"}}})
	s.await(func(s launch.Status) bool {
		return len(s.Adapters) == 1 && s.Adapters[0].Loaded && s.Adapters[0].Error != ""
	})
	holds(adapters[2])
}

func TestAnAdapterThatComesBackDuringItsDownloadHasNotFailed(t *testing.T) {
	k := newKeeper(nil, func(ctx context.Context, _ string) (*weights.Weights, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}, time.Hour)
	wanted := []v1alpha1.Adapter{{Name: "a", Source: "s"}}
	k.fetchMissing(t.Context(), wanted)
	k.forgetUnused(nil)
	(<-k.fetched).record()
	k.fetchMissing(t.Context(), wanted)
	if a := k.versions[version{"a", "s"}]; a.err != "" || a.cancel == nil {
		t.Errorf("it is not being fetched again: %+v", a)
	}
}

func TestAnOldSourceThatCannotBeUnloadedShowsInTheStatus(t *testing.T) {
	stubborn := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			w.WriteHeader(http.StatusBadRequest)
		}
		_, _ = io.WriteString(w, `{"data":[{"id":"a","root":"/old","parent":"m"}],"error_message":"in use"}`)
	}))
	defer stubborn.Close()
	k := newKeeper(newBoard(v1alpha1.ReplicaSpec{}), nil, time.Hour)
	k.client = &engineClient{caller: newCaller(stubborn.URL, testKey)}
	k.loaded["a"], k.versions[version{"a", "new"}] = version{"a", "old"}, &liveAdapter{files: &weights.Weights{Path: "/new"}}
	k.reconcile(t.Context(), []v1alpha1.Adapter{{Name: "a", Source: "new"}})
	if status, _ := k.board.read(); !status.Adapters[0].Loaded || !strings.Contains(status.Adapters[0].Error, "in use") {
		t.Errorf("got %+v", status.Adapters)
	}
}

func TestLlamaCppStartsWithoutTheAdapterThatItRejects(t *testing.T) {
	t.Parallel()
	model, server := "file://"+testkit.TinyGGUF(t), testkit.Tool(t, "llamacpp", "llama-server")
	for name, command := range map[string]string{"named or not": "", "in silence": fmt.Sprintf(`sh, -c, 'exec "$0" "$@" 2>/dev/null', %q`, server)} {
		t.Run(name, func(t *testing.T) {
			s := describe(t, `engine: {type: llamacpp, command: [`+command+`]}, lora: true, source: "`+model+`"`).withLlamaCpp()
			s.spec.Workload.Adapters = []v1alpha1.Adapter{
				{Name: "absent", Source: "file:///no/such.gguf"}, {Name: "first", Source: "file://" + testkit.TinyLoRA(t, 1)},
				{Name: "a whole model", Source: model}, {Name: "second", Source: "file://" + testkit.TinyLoRA(t, 2)},
			}
			status := s.start().awaitPhase(v1alpha1.ReplicaReady)
			for i, a := range status.Adapters {
				if good := i%2 == 1; a.Loaded != good || (a.Error == "") != good || good && int(*a.ID) != i/2 {
					t.Errorf("adapter %d is %+v", i, a)
				}
			}
			if code, answer := send(t, http.MethodPost, chatURL(status.Endpoint), testKey, chatBody("m", `"max_tokens":1,"lora":[{"id":1,"scale":1}]`)); code != http.StatusOK {
				t.Errorf("got %d: %s", code, answer)
			}
		})
	}
}

func TestNoAdapterIsBlamedForAnEngineThatNeverStarts(t *testing.T) {
	t.Parallel()
	s := describe(t, `engine: {type: llamacpp, args: [--no-such-flag]}, lora: true, source: "file://`+testkit.TinyGGUF(t)+`"`).withLlamaCpp()
	s.spec.Workload.Adapters = []v1alpha1.Adapter{{Name: "good", Source: "file://" + testkit.TinyLoRA(t, 1)}}
	s.start().fails("EngineExited", "invalid argument: --no-such-flag")
}
