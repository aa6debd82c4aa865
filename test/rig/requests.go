package rig

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"recua.dev/recua/internal/testkit"
)

var httpClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64, IdleConnTimeout: 2 * time.Second}, Timeout: testkit.Patience}

// Reply is a whole response.
type Reply struct {
	Status int
	Header http.Header
	Body   string
}

// Get reads a field of a JSON body, by a path such as "error.code".
func (r Reply) Get(path string) gjson.Result { return gjson.Get(r.Body, path) }

// Text returns the assistant's words in a chat completion, streamed or not.
func (r Reply) Text() string {
	text := r.Get("choices.0.message.content").String()
	for line := range strings.Lines(r.Body) {
		if data, ok := strings.CutPrefix(line, "data: "); ok {
			text += gjson.Get(data, "choices.0.delta.content").String()
		}
	}
	return text
}

// WithKey returns the rig with another credential, or with none.
func (r *Rig) WithKey(key string) *Rig {
	other := *r
	other.Key = key
	return &other
}

// Do sends a request to a path of the gateway. headers are names and values in turn.
func (r *Rig) Do(ctx context.Context, method, path, body string, headers ...string) (Reply, error) {
	request, err := http.NewRequestWithContext(ctx, method, r.URL+path, strings.NewReader(body))
	if err != nil {
		return Reply{}, err
	}
	request.Header.Set("Content-Type", "application/json")
	if r.Key != "" {
		request.Header.Set("Authorization", "Bearer "+r.Key)
	}
	for i := 0; i+1 < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return Reply{}, err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	return Reply{response.StatusCode, response.Header, string(data)}, err
}

// Post sends JSON, and returns the response whatever its status.
func (r *Rig) Post(t testing.TB, path, body string, headers ...string) Reply {
	t.Helper()
	reply, err := r.Do(context.Background(), http.MethodPost, path, body, headers...)
	Check(t, err)
	return reply
}

// ChatBody returns a chat request for a number of tokens.
func ChatBody(model string, tokens int, stream bool) string {
	return fmt.Sprintf(`{"model":%q,"messages":[{"role":"user","content":"Hello"}],"max_tokens":%d,"stream":%t}`, model, tokens, stream)
}

// Chat asks a model, by its served name, and fails the test unless it answers.
func (r *Rig) Chat(t testing.TB, model string) Reply {
	t.Helper()
	reply := r.Post(t, "/v1/chat/completions", ChatBody(model, 16, false))
	if reply.Status != http.StatusOK || !reply.Get("choices.0.message").Exists() {
		t.Fatalf("chat with %s: %d %s", model, reply.Status, reply.Body)
	}
	return reply
}

// Stream asks for a streamed chat completion. Anything but a whole stream is an error.
func (r *Rig) Stream(ctx context.Context, model string, tokens int) (Reply, error) {
	reply, err := r.Do(ctx, http.MethodPost, "/v1/chat/completions", ChatBody(model, tokens, true))
	whole := strings.HasSuffix(strings.TrimSpace(reply.Body), "data: [DONE]") && !strings.Contains(reply.Body, `{"error"`)
	if err == nil && (reply.Status != http.StatusOK || !whole) {
		err = fmt.Errorf("status %d from replica %q, ending in: %s", reply.Status, reply.Header.Get("X-Recua-Replica"), reply.Body[max(0, len(reply.Body)-400):])
	}
	return reply, err
}

// maxLoadTime makes a load stop by itself.
const maxLoadTime = 10 * time.Minute

// Load keeps four streams of different lengths going, with no retry. stop waits for those in flight, fails the test if
// any was refused or cut, and returns how many each replica served.
func (r *Rig) Load(t testing.TB, model string) (stop func() map[string]int) {
	t.Helper()
	var (
		wg       sync.WaitGroup
		mu       sync.Mutex
		stopping atomic.Bool
		served   = map[string]int{}
		failures []error
	)
	end := time.Now().Add(maxLoadTime)
	for _, tokens := range []int{20, 50, 100, 200} {
		wg.Go(func() {
			for first := true; first || !stopping.Load() && time.Now().Before(end); first = false {
				reply, err := r.Stream(context.Background(), model, tokens)
				mu.Lock()
				if err != nil {
					failures = append(failures, fmt.Errorf("at %s: %w", time.Now().Format("15:04:05.000"), err))
				} else {
					served[reply.Header.Get("X-Recua-Replica")]++
				}
				mu.Unlock()
				if err != nil {
					time.Sleep(50 * time.Millisecond)
				}
			}
		})
	}
	stop = sync.OnceValue(func() map[string]int {
		stopping.Store(true)
		wg.Wait()
		if len(failures) > 0 {
			t.Errorf("%d requests failed under load; the first %v\nthe last %v", len(failures), failures[0], failures[len(failures)-1])
		}
		return served
	})
	t.Cleanup(func() { stop() })
	return stop
}
