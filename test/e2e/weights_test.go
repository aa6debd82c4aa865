package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/internal/testkit/storetest"
	"recua.dev/recua/test/rig"
)

func TestWeightsAreFetchedOnceKeptWhileNeededAndStartOffline(t *testing.T) {
	t.Parallel()
	const source = "hf://org/tiny-GGUF"
	weights := testkit.TinyGGUFBytes()
	hub, release := storetest.NewHub(t, "127.0.0.1"), make(chan struct{})
	hub.Commit("org/tiny-GGUF", storetest.Files{"tiny-Q4_K_M.gguf": weights, "tiny-F16.gguf": []byte("not wanted")})
	hub.HandleFiles(func(w http.ResponseWriter, request *http.Request, contents []byte) {
		select {
		case <-release:
			storetest.ServeFile(w, request, contents)
		case <-request.Context().Done():
		}
	})
	r := rig.NewHost(t, []string{"HF_ENDPOINT=" + hub.URL, "HF_HOME=" + t.TempDir()})
	r.Up.Start(t)
	expectCache := func(state string) {
		t.Helper()
		testkit.Eventually(t, func() error {
			if list := r.Recua(t, "cache", "list"); !strings.Contains(list, state) || state == "" && list != "" {
				return fmt.Errorf("the cache has %q, not %q", list, state)
			}
			return nil
		})
	}

	r.Apply(t, rig.Manifest("m", "{source: '"+source+"', engine: {type: sim}, replicas: 2, terminationPolicy: WipeOut}"))
	r.AwaitReplicas(t, "m", 2, func(s v1alpha1.ReplicaStatus) bool {
		return s.Download != nil && s.Download.Total == int64(len(weights))
	})
	expectCache("downloading")
	close(release)
	r.AwaitReplicas(t, "m", 2, rig.Ready)
	if hub.Served() != int64(len(weights)) {
		t.Errorf("two replicas took %d bytes of a file of %d", hub.Served(), len(weights))
	}
	hub.Close()

	r.Recua(t, "cache", "prune", "--all")
	expectCache("in-use")
	r.Recua(t, "stop", "m")
	expectCache("cached")
	r.Recua(t, "cache", "prune")
	if out := r.Recua(t, "cache", "prune", source, "--dry-run"); out != source+" removed (dry run)\n" {
		t.Errorf("a dry run printed %q", out)
	}
	r.Recua(t, "start", "m")
	r.Chat(t, "m")

	r.Recua(t, "delete", "m", "--yes")
	expectCache("")
}
