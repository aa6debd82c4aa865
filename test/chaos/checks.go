package chaos

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/test/rig"
)

// spareGoroutines allows for pooled connections, whose number varies from one moment of rest to the next.
const spareGoroutines = 40

// awaitWhole waits until every replica is ready and in every gateway's routing, and nothing else runs.
func (r *run) awaitWhole(t *testing.T) {
	t.Helper()
	members := 0
	for _, model := range models {
		r.AwaitReplicas(t, model, replicas, rig.Ready)
		r.AwaitPhase(t, model, v1alpha1.ModelRunning)
		members += replicas * nodes[model]
	}
	r.awaitMembers(t, members)
	r.awaitMetrics(t, func(page string) error {
		if !strings.Contains(page, "\nrecua_connections ") {
			return nil
		}
		if healthy := r.sum(page, "recua_endpoints") - r.sum(page, "recua_endpoints_ejected"); healthy != replicas*len(models) {
			return fmt.Errorf("a gateway has %d healthy endpoints", healthy)
		}
		return nil
	})
}

func (r *run) awaitMembers(t *testing.T, want int) {
	t.Helper()
	testkit.Eventually(t, func() error {
		if got := r.platform.members(t); got != want {
			return fmt.Errorf("%d launchers or pods exist, not %d", got, want)
		}
		return nil
	})
}

// awaitRest waits until no request is counted and no process has more goroutines than a limit, if one is given. It
// returns the most goroutines that any has.
func (r *run) awaitRest(t *testing.T, limit int) (most int) {
	t.Helper()
	r.awaitMetrics(t, func(page string) error {
		for _, gauge := range []string{"recua_requests_running", "recua_requests_queued", "recua_buffered_bytes"} {
			if left := r.sum(page, gauge); left != 0 {
				return fmt.Errorf("%s is %d at rest", gauge, left)
			}
		}
		goroutines := r.sum(page, "go_goroutines")
		if goroutines == 0 || limit > 0 && goroutines > limit {
			return fmt.Errorf("a process reports %d goroutines, with %d allowed", goroutines, limit)
		}
		most = max(most, goroutines)
		return nil
	})
	return most
}

func (r *run) awaitMetrics(t *testing.T, check func(page string) error) {
	t.Helper()
	testkit.Eventually(t, func() error {
		pages, err := r.platform.metrics(t)
		for i := 0; err == nil && i < len(pages); i++ {
			err = check(pages[i])
		}
		return err
	})
}

// sum adds up the series of a metric, but for those of other namespaces' Models.
func (r *run) sum(page, metric string) (total int) {
	for line := range strings.Lines(page) {
		ours := strings.HasPrefix(line, metric+"{") && strings.Contains(line, fmt.Sprintf("model_namespace=%q", r.Namespace))
		if fields := strings.Fields(line); ours || strings.HasPrefix(line, metric+" ") {
			value, _ := strconv.ParseFloat(fields[len(fields)-1], 64)
			total += int(value)
		}
	}
	return total
}

func get(ctx context.Context, url string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, outage)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	page, err := io.ReadAll(response.Body)
	return string(page), err
}
