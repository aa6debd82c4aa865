package e2e

import (
	"encoding/csv"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/test/rig"
)

const accessTiers = `
apiVersion: recua.dev/v1alpha1
kind: AccessPolicy
metadata: {name: free}
spec: {subjects: {groups: [students]}, models: [small], limits: [{tokens: 100, window: 1h}]}
---
apiVersion: recua.dev/v1alpha1
kind: AccessPolicy
metadata: {name: premium}
spec: {subjects: {groups: [staff]}, models: ["*"], precedence: 1, limits: [{tokens: 100000, window: 1h}]}
`

func askAs(t *testing.T, r *rig.Rig, key, model string) rig.Reply {
	t.Helper()
	return r.WithKey(key).Post(t, "/"+r.Namespace+"/"+model+"/v1/chat/completions", rig.ChatBody(model, 40, true))
}

func awaitStatusAs(t *testing.T, r *rig.Rig, key, model string, want int) (reply rig.Reply) {
	t.Helper()
	testkit.Eventually(t, func() error {
		if reply = askAs(t, r, key, model); reply.Status != want {
			return fmt.Errorf("%s answered %d, not %d: %s", model, reply.Status, want, reply.Body)
		}
		return nil
	})
	return reply
}

func createKey(t *testing.T, r *rig.Rig, args ...string) string {
	t.Helper()
	return strings.TrimSuffix(r.Recua(t, append([]string{"keys", "create"}, args...)...), "\n")
}

func TestKeysTiersAndUsage(t *testing.T) {
	test := func(t *testing.T, r *rig.Rig) {
		const formula = `=HYPERLINK("x"),ada`
		r.Apply(t, accessTiers)
		free := createKey(t, r, "free", "--user", formula, "--group", "students")
		premium := createKey(t, r, "premium", "--user", "grace", "--group", "students", "--group", "staff")
		r.Apply(t, rig.Manifest("small", `{engine: {type: sim}, price: {input: "1", output: "2"}}`)+rig.Manifest("demo", "{engine: {type: sim}, auth: None}"), "--wait")

		awaitStatusAs(t, r, "", "demo", http.StatusOK)
		awaitStatusAs(t, r, "a placeholder", "demo", http.StatusOK)
		for _, key := range []string{"", "junk", free + "X"} {
			if reply := awaitStatusAs(t, r, key, "small", http.StatusUnauthorized); reply.Get("error.message").Str == "" {
				t.Errorf("not an OpenAI error: %s", reply.Body)
			}
		}
		awaitStatusAs(t, r, createKey(t, r, "stranger", "--user", "bob"), "small", http.StatusForbidden)

		served := 0
		var reply rig.Reply
		for reply = askAs(t, r, free, "small"); reply.Status == http.StatusOK && served < 20; reply = askAs(t, r, free, "small") {
			served++
		}
		if served < 2 || reply.Status != http.StatusTooManyRequests || reply.Header.Get("Retry-After") == "" || reply.Header.Get("X-Ratelimit-Limit-Tokens") != "100" {
			t.Fatalf("after %d requests of the free tier: %d %v %s", served, reply.Status, reply.Header, reply.Body)
		}
		for range 8 {
			reply = r.WithKey("").Post(t, "/v1/chat/completions", rig.ChatBody("small", 40, false), "X-Api-Key", premium)
			if reply.Status != http.StatusOK {
				t.Fatalf("premium: %d %s", reply.Status, reply.Body)
			}
		}

		input := int(reply.Get("usage.prompt_tokens").Int())
		line := func(user string, requests int) []string {
			return []string{r.Namespace, user, fmt.Sprint(requests), fmt.Sprint(requests * input), "0", fmt.Sprint(requests * 40), fmt.Sprintf("%.6f", float64(requests*(input+80))/1e6)}
		}
		want := [][]string{{"namespace", "user", "requests", "input_tokens", "cached_tokens", "output_tokens", "cost"}, line("'"+formula, served), line("grace", 8)}
		testkit.Eventually(t, func() error {
			got, err := csv.NewReader(strings.NewReader(r.Recua(t, "usage", "--by", "user", "--model", "small", "-o", "csv"))).ReadAll()
			if diff := cmp.Diff(want, got); err != nil || diff != "" {
				return fmt.Errorf("usage (%w): %s", err, diff)
			}
			return nil
		})

		if r.Up != nil {
			r.Up.Stop()
			r.Up.Start(t)
			awaitStatusAs(t, r, free, "small", http.StatusTooManyRequests)
			if strings.Contains(r.Up.Log(), premium[len(premium)-20:]) {
				t.Error("a key is in the log")
			}
		}
		if stored := r.Recua(t, "keys", "list", "-o", "yaml"); strings.Contains(stored, premium[len(premium)-20:]) || !strings.Contains(stored, "sha256:") {
			t.Errorf("stored: %s", stored)
		}
		rotated := strings.TrimSpace(r.Recua(t, "keys", "rotate", "premium"))
		awaitStatusAs(t, r, premium, "small", http.StatusUnauthorized)
		awaitStatusAs(t, r, rotated, "small", http.StatusOK)
		r.Recua(t, "keys", "revoke", "premium")
		awaitStatusAs(t, r, rotated, "small", http.StatusUnauthorized)
	}
	t.Run("host", func(t *testing.T) { test(t, rig.Host(t, "--auth", "required")) })
	t.Run("cluster", func(t *testing.T) { test(t, rig.Cluster(t)) })
}
