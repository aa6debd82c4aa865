package sim

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxBody = 128 << 20
	// fingerprint labels every reply.
	fingerprint = "simulated"
)

type server struct {
	*options
	log     *log.Logger
	die     context.CancelCauseFunc
	tasks   sync.WaitGroup
	loop    *loop
	words   []string
	id      string
	readyAt time.Time

	loaded    adapterSet
	responses responseStore
	handoffs  handoffs

	requests, finished, aborted, transfers, failedTransfers atomic.Int64
}

func newServer(o *options, logger *log.Logger, die context.CancelCauseFunc) *server {
	return &server{options: o, log: logger, die: die, loop: newLoop(o.engine), words: strings.Fields(o.reply), id: rand.Text()}
}

type handler func(w http.ResponseWriter, r *http.Request) error

func (s *server) routes() http.Handler {
	routes := map[string]handler{
		"GET /health":                   s.health,
		"GET /metrics":                  s.metrics,
		"GET /v1/models":                s.models,
		"POST /v1/chat/completions":     s.generation(chatAPI{}),
		"POST /v1/completions":          s.generation(completionAPI{}),
		"POST /v1/responses":            s.generation(responsesAPI{}),
		"GET /v1/responses/{id}":        s.storedResponse,
		"POST /v1/messages":             s.generation(messagesAPI{}),
		"POST /v1/embeddings":           s.embeddings,
		"POST /rerank":                  s.rerank,
		"POST /v1/rerank":               s.rerank,
		"POST /v2/rerank":               s.rerank,
		"POST /v1/audio/transcriptions": s.transcription,
		"POST /v1/audio/translations":   s.transcription,
	}
	routes["POST /v1/messages/count_tokens"] = s.countTokens
	if !s.faults.noTokenize {
		routes["POST /tokenize"] = s.tokenize
		routes["POST /v1/chat/completions/render"] = s.render
		routes["POST /v1/completions/render"] = s.render
	}
	for _, prefix := range []string{"POST /v1", "POST "} {
		if s.lora {
			routes[prefix+"/load_lora_adapter"] = s.loadAdapter
			routes[prefix+"/unload_lora_adapter"] = s.unloadAdapter
		}
	}
	mux := http.NewServeMux()
	for pattern, h := range routes {
		mux.Handle(pattern, s.guard(h))
	}
	return mux
}

// guard asks for the key on /v1 alone, as vLLM does.
func (s *server) guard(next handler) handler {
	want := []byte("Bearer " + s.apiKey)
	return func(w http.ResponseWriter, r *http.Request) error {
		got := []byte(r.Header.Get("Authorization"))
		if s.apiKey != "" && strings.HasPrefix(r.URL.Path, "/v1") && subtle.ConstantTimeCompare(got, want) != 1 {
			return refusal(http.StatusUnauthorized, "Unauthorized")
		}
		return next(w, r)
	}
}

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, maxBody)
	err := h(w, r)
	if err == nil {
		return
	}
	var refused *apiError
	if !errors.As(err, &refused) {
		refused = refusal(http.StatusInternalServerError, "%v", err)
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(refused.Code)
	_ = json.NewEncoder(w).Encode(map[string]*apiError{"error": refused})
}

type apiError struct {
	Message string `json:"message"`
	Type    string `json:"type"`
	Code    int    `json:"code"`
}

func (e *apiError) Error() string { return e.Message }

func refusal(status int, format string, args ...any) *apiError {
	kind := strings.TrimSuffix(strings.ReplaceAll(http.StatusText(status), " ", ""), "Error") + "Error"
	return &apiError{Message: fmt.Sprintf(format, args...), Type: kind, Code: status}
}

func badRequest(format string, args ...any) error {
	return refusal(http.StatusBadRequest, format, args...)
}

func (s *server) readJSON(r *http.Request, into any) error {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return badRequest("reading the body: %v", err)
	}
	if s.logRequests {
		s.log.Printf("%s %s %s %.4096s", r.Method, r.URL.Path, cmp.Or(r.Header.Get("X-Request-Id"), "-"), body)
	}
	if err := json.Unmarshal(body, into); err != nil {
		return badRequest("reading the body: %v", err)
	}
	return nil
}

func writeJSON(w http.ResponseWriter, value any) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	_, _ = w.Write(body)
	return nil
}

func (s *server) health(http.ResponseWriter, *http.Request) error {
	if after := s.faults.unhealthyAfter; after > 0 && time.Since(s.readyAt) > after {
		return refusal(http.StatusServiceUnavailable, "simulated engine is dead (--sim-unhealthy-after)")
	}
	return nil
}

func (s *server) metrics(w http.ResponseWriter, _ *http.Request) error {
	stats := s.loop.stats()
	var text strings.Builder
	series := func(name, kind, labels string, value any) {
		fmt.Fprintf(&text, "# TYPE %s %s\n%s{%sengine=\"0\",model_name=%q} %v\n", name, kind, name, labels, s.names[0], value)
	}
	series("sim:simulated", "gauge", "", 1)
	series("vllm:num_requests_running", "gauge", "", stats.Running)
	series("vllm:num_requests_waiting", "gauge", "", stats.Waiting)
	series("vllm:kv_cache_usage_perc", "gauge", "", stats.Usage)
	series("vllm:cache_config_info", "gauge", fmt.Sprintf(`block_size="%d",num_gpu_blocks="%d",`, s.engine.BlockSize, s.engine.Blocks), 1)
	series("vllm:prefix_cache_queries_total", "counter", "", stats.PromptTokens)
	series("vllm:prefix_cache_hits_total", "counter", "", stats.CachedTokens)
	series("vllm:prompt_tokens_total", "counter", "", stats.PromptTokens)
	series("vllm:generation_tokens_total", "counter", "", stats.GeneratedTokens)
	series("vllm:num_preemptions_total", "counter", "", stats.Preemptions)
	series("vllm:request_success_total", "counter", "", s.finished.Load())
	series("sim:requests_total", "counter", "", s.requests.Load())
	series("sim:requests_aborted_total", "counter", "", s.aborted.Load())
	series("sim:kv_transfers_total", "counter", "", s.transfers.Load())
	series("sim:kv_transfers_failed_total", "counter", "", s.failedTransfers.Load())
	w.Header().Set("Content-Type", "text/plain; version=0.0.4")
	_, _ = io.WriteString(w, text.String())
	return nil
}
