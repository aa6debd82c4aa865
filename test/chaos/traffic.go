package chaos

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"recua.dev/recua/test/rig"
)

// harm is what befell a request.
type harm int

const (
	// broken is a stream that ended with an error event. A fault that ends an engine excuses it.
	broken harm = 1 << iota
	// disconnected is a connection that failed. A fault that ends a gateway excuses it.
	disconnected
	// Nothing excuses the others: an error status, and a stream that ended in good order with neither end nor error.
	refused
	cutSilently
)

func (h harm) String() string {
	return map[harm]string{broken: "ended with an error event", disconnected: "lost its connection", refused: "was refused", cutSilently: "was cut silently"}[h]
}

// judge returns 0 for a whole stream.
func judge(reply rig.Reply, err error) harm {
	switch {
	case err != nil:
		return disconnected
	case reply.Status != http.StatusOK:
		return refused
	case strings.Contains(reply.Body, `data: {"error"`):
		return broken
	case !strings.HasSuffix(strings.TrimSpace(reply.Body), "data: [DONE]"):
		return cutSilently
	}
	return 0
}

// traffic streams from every Model, with no retry, for the length of one fault.
type traffic struct {
	workers  sync.WaitGroup
	stopping chan struct{}

	mu      sync.Mutex
	whole   int
	harmed  map[harm]int
	example map[harm]string
}

// startTraffic returns once every stream has been through one request. ctx bounds it.
func startTraffic(ctx context.Context, r *rig.Rig, models []string) *traffic {
	t := &traffic{stopping: make(chan struct{}), harmed: map[harm]int{}, example: map[harm]string{}}
	var flowing sync.WaitGroup
	for _, model := range models {
		for _, tokens := range []int{5, 30, 90} {
			flowing.Add(1)
			t.workers.Go(func() {
				t.send(ctx, r, model, tokens)
				flowing.Done()
				for ctx.Err() == nil && !t.stopped() {
					t.send(ctx, r, model, tokens)
				}
			})
		}
	}
	flowing.Wait()
	return t
}

func (t *traffic) send(ctx context.Context, r *rig.Rig, model string, tokens int) {
	reply, err := r.Do(ctx, http.MethodPost, "/v1/chat/completions", rig.ChatBody(model, tokens, true))
	h := judge(reply, err)
	if h != 0 {
		defer time.Sleep(50 * time.Millisecond)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if h == 0 {
		t.whole++
		return
	}
	t.harmed[h]++
	t.example[h] = fmt.Sprintf("%s at %s: status %d, error %v, ending in %q",
		model, time.Now().Format("15:04:05.000"), reply.Status, err, reply.Body[max(0, len(reply.Body)-300):])
}

func (t *traffic) stopped() bool {
	select {
	case <-t.stopping:
		return true
	default:
		return false
	}
}

// stop waits for the requests in flight, and describes each kind of harm that is not excused.
func (t *traffic) stop(excused harm) (violations []string) {
	close(t.stopping)
	t.workers.Wait()
	for h, count := range t.harmed {
		if h&excused == 0 {
			violations = append(violations, fmt.Sprintf("%d times a request %s, such as %s", count, h, t.example[h]))
		}
	}
	return violations
}
