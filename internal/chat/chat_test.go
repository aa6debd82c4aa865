package chat

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

const (
	hello = `data: {"choices":[{"delta":{"role":"assistant"}}]}` + "\n\n" + `data: {"choices":[{"delta":{"reasoning_content":"hm "}}]}` + "\r\n\r\n: ping\n\n" +
		`data:{"choices":[{"delta":{"content":"Hello"}}],"usage":null}` + "\n\n"
	end = `data: {"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":3,"prompt_tokens_details":{"cached_tokens":4}}}` + "\n\ndata: [DONE]\n\n"
)

func serve(t *testing.T, answer func() (status int, body string)) Client {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		status, body := answer()
		w.Header().Set("X-Recua-Replica", "r")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}))
	t.Cleanup(server.Close)
	return Client{HTTP: server.Client(), URL: server.URL}
}

func TestAStreamGivesItsTextAndTheEnginesCounts(t *testing.T) {
	var text string
	result, err := serve(t, func() (int, string) { return 200, hello + end }).Stream(t.Context(), Request{}, func(d Delta) { text += d.Reasoning + d.Content })
	if err != nil || text != "hm Hello" || result.Replica != "r" || result.InputTokens != 9 || result.CachedTokens != 4 || result.OutputTokens != 3 {
		t.Errorf("got %q, %+v, %v", text, result, err)
	}
}

func TestAnythingButAWholeAnswerIsAnError(t *testing.T) {
	for _, c := range []struct {
		status     int
		body, want string
	}{
		{200, hello, "the stream has no end"},
		{200, hello + `data: {"error":{"message":"engine died"}}` + "\n\n" + end, "broke off: engine died"},
		{200, "data: <html>\n\n", "not a chat chunk"},
		{503, `{"error":{"message":"it is stopped"}}`, "it is stopped (HTTP 503)"},
		{502, "", "Bad Gateway (HTTP 502)"},
	} {
		_, err := serve(t, func() (int, string) { return c.status, c.body }).Stream(t.Context(), Request{}, func(Delta) {})
		if err == nil || !strings.Contains(err.Error(), c.want) || errors.As(err, new(*Refusal)) != (c.status != http.StatusOK) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

func TestALoadCountsFailuresApart(t *testing.T) {
	var sent atomic.Int32
	client := serve(t, func() (int, string) {
		if sent.Add(1)%5 == 0 {
			return 429, "busy"
		}
		return 200, hello + end
	})
	r := Load{Requests: 10, Concurrency: 3}.Run(t.Context(), client, func(int, int) {})
	if r.Succeeded != 8 || r.Failed != 2 || r.OutputTokens != 24 || r.Replicas["r"] != 8 || r.FirstError != "busy (HTTP 429)" {
		t.Errorf("got %+v", r)
	}
}

func TestPromptsShareOnlyTheirStart(t *testing.T) {
	load := Load{PromptWords: 40, SharedWords: 20, Seed: 1}
	prompt := func(n int) []string { return strings.Fields(load.Request(n).Messages[0].Content) }
	a, b := prompt(0), prompt(1)
	if strings.Join(a[:20], " ") != strings.Join(b[:20], " ") || strings.Join(a[20:23], " ") == strings.Join(b[20:23], " ") {
		t.Errorf("got\n%v\n%v", a, b)
	}
}

func TestPercentilesAreByNearestRank(t *testing.T) {
	var times []time.Duration
	for i := range 10 {
		times = append(times, time.Duration(10-i)*time.Second)
	}
	if got := spreadOf(times); got != (Spread{Mean: 5.5, P50: 5, P90: 9, P99: 10}) {
		t.Errorf("got %+v", got)
	}
}

func FuzzAStreamEndsInAResultOrAnError(f *testing.F) {
	f.Add(hello + end)
	f.Fuzz(func(t *testing.T, body string) {
		if result, _ := readStream(strings.NewReader(body), time.Now(), func(Delta) {}); result.LastToken < result.FirstToken {
			t.Errorf("got %+v", result)
		}
	})
}
