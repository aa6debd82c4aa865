package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/test/rig"
)

// askAbout sends a question about a topic, whose long prefix is its own. It returns who answered and the tokens cached.
func askAbout(t *testing.T, r *rig.Rig, topic int, question string) (replica string, cached int64) {
	t.Helper()
	reply := r.Post(t, "/v1/chat/completions", fmt.Sprintf(
		`{"model":"m","max_tokens":1,"messages":[{"role":"system","content":%q},{"role":"user","content":%q}]}`,
		strings.Repeat(fmt.Sprintf("topic-%03d.", topic), 80), question))
	if reply.Status != http.StatusOK {
		t.Fatalf("%d %s", reply.Status, reply.Body)
	}
	return reply.Header.Get("X-Recua-Replica"), reply.Get("usage.prompt_tokens_details.cached_tokens").Int()
}

// expectAffinity checks that topics use both replicas, and that a second question about each finds it cached.
func expectAffinity(t *testing.T, r *rig.Rig) {
	t.Helper()
	used := map[string]bool{}
	topics := 0
	for ; topics < 4 || len(used) < 2 && topics < 20; topics++ {
		replica, _ := askAbout(t, r, topics, "first")
		used[replica] = true
	}
	if len(used) != 2 {
		t.Errorf("only %v got requests", used)
	}
	for topic := topics - 1; topic >= 0; topic-- {
		if replica, cached := askAbout(t, r, topic, "second"); cached < 190 {
			t.Errorf("topic %d came to %s, which had %d tokens of it", topic, replica, cached)
		}
	}
}

func TestRequestsFollowTheirPrefixAcrossRealEngines(t *testing.T) {
	t.Parallel()
	testkit.Tool(t, "llamacpp", "llama-server")
	r := rig.Host(t)
	r.Serve(t, "m", fmt.Sprintf(`{source: "file://%s", replicas: 2, engine: {args: [--threads, "1"]}}`, testkit.TinyGGUF(t)))
	expectAffinity(t, r)
}

func awaitPrecise(t *testing.T, r *rig.Rig, status metav1.ConditionStatus, cause string) {
	t.Helper()
	testkit.Eventually(t, func() error {
		askAbout(t, r, 999, "anything")
		c := meta.FindStatusCondition(r.Model(t, "m").Status.Conditions, v1alpha1.ConditionPreciseRouting)
		if c == nil || c.Status != status || !strings.Contains(c.Message, cause) {
			return fmt.Errorf("the condition is %+v", c)
		}
		return nil
	})
}

func expectEventTokens(t *testing.T, r *rig.Rig) {
	t.Helper()
	testkit.Eventually(t, func() error {
		reply, err := r.At(r.Up.MetricsURL).Do(t.Context(), http.MethodGet, "", "")
		if err == nil && !regexp.MustCompile(`recua_kv_event_tokens\{.*\} [1-9]`).MatchString(reply.Body) {
			return errors.New("no KV event has been counted")
		}
		return err
	})
}

func TestPreciseRoutingFollowsEventsAndSaysWhenItFallsBack(t *testing.T) {
	t.Parallel()
	rig.Both(t, func(t *testing.T, r *rig.Rig) {
		r.Serve(t, "m", `{replicas: 2, routing: {precise: true}, engine: {type: sim, args: [--sim-kv-encoding, map]}}`)
		awaitPrecise(t, r, metav1.ConditionTrue, "")
		if r.Up != nil {
			expectAffinity(t, r)
			expectEventTokens(t, r)
		}
		r.Serve(t, "m", `{replicas: 1, routing: {precise: true}, engine: {type: sim, args: [--sim-no-tokenize]}}`)
		awaitPrecise(t, r, metav1.ConditionFalse, "/tokenize answered 404")
	})
}

func TestAFullQueueAnswers429WithRetryAfter(t *testing.T) {
	t.Parallel()
	r := rig.Host(t)
	r.Serve(t, "m", `{engine: {type: sim}, routing: {maxConcurrency: 1, maxQueue: 2}}`)
	ctx, leave := context.WithCancel(t.Context())
	replies := make(chan rig.Reply, 4)
	var clients sync.WaitGroup
	for range cap(replies) {
		clients.Go(func() {
			reply, _ := r.Do(ctx, http.MethodPost, "/v1/chat/completions", rig.ChatBody("m", 200_000, false))
			replies <- reply
		})
	}
	refused := <-replies
	leave()
	clients.Wait()
	if seconds, _ := strconv.Atoi(refused.Header.Get("Retry-After")); refused.Status != http.StatusTooManyRequests || seconds < 1 {
		t.Errorf("the fourth request got %d, %v, %s", refused.Status, refused.Header, refused.Body)
	}
	for range 3 {
		if other := <-replies; other.Status != 0 {
			t.Errorf("a request with a place got %d", other.Status)
		}
	}
	r.AwaitStatus(t, "/v1", "m", http.StatusOK)
}

func TestAFollowUpReachesTheReplicaThatHoldsTheResponse(t *testing.T) {
	t.Parallel()
	rig.Both(t, func(t *testing.T, r *rig.Rig) {
		r.Serve(t, "m", `{engine: {type: sim}, replicas: 2, routing: {policy: RoundRobin}}`)
		r.AwaitStatus(t, "/v1", "m", http.StatusOK)
		reply := r.Post(t, "/v1/responses", `{"model":"m","input":"hello"}`)
		holder := reply.Header.Get("X-Recua-Replica")
		for range 4 {
			reply = r.Post(t, "/v1/responses", `{"model":"m","input":"more","previous_response_id":`+reply.Get("id").Raw+`}`)
			if got := reply.Header.Get("X-Recua-Replica"); reply.Status != http.StatusOK || got != holder {
				t.Fatalf("%s answered %d, and %s holds the response: %s", got, reply.Status, holder, reply.Body)
			}
		}
	})
}

func TestGatewaysSeeEachOthersLoad(t *testing.T) {
	t.Parallel()
	r := rig.Cluster(t)
	gateways := eachGateway(t, r)
	r.Serve(t, "m", `{engine: {type: sim}, replicas: 2, routing: {policy: LeastLoad}}`)
	for _, gateway := range gateways {
		testkit.Eventually(t, func() error { return takesTurns(t, gateway, 2) })
	}
	ctx, leave := context.WithCancel(t.Context())
	var client sync.WaitGroup
	defer client.Wait()
	defer leave()
	client.Go(func() { _, _ = gateways[0].Stream(ctx, "m", 200_000) })
	testkit.Eventually(t, func() error { return takesTurns(t, gateways[1], 1) })
}

// takesTurns checks over how many replicas a few requests in a row are spread.
func takesTurns(t *testing.T, r *rig.Rig, replicas int) error {
	used := map[string]bool{}
	for range 4 {
		reply, err := r.Stream(t.Context(), "m", 1)
		if err != nil {
			return err
		}
		used[reply.Header.Get("X-Recua-Replica")] = true
	}
	if len(used) != replicas {
		return fmt.Errorf("requests went to %v", used)
	}
	return nil
}
