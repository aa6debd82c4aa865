package sim

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"recua.dev/recua/internal/testkit"
)

const chatPath = "/v1/chat/completions"

type client struct {
	t       *testing.T
	address string
	key     string
}

func start(t *testing.T, args ...string) client {
	t.Helper()
	address, stopped, err := Start(t.Context(), append([]string{"--sim-step=0", "--sim-per-token=0"}, args...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { <-stopped })
	return client{t: t, address: address}
}

func (c client) open(ctx context.Context, path, body string) (*http.Response, error) {
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	req, err := http.NewRequestWithContext(ctx, method, "http://"+c.address+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+c.key)
	req.Header.Set("X-Request-Id", "request-1")
	return http.DefaultClient.Do(req)
}

func (c client) try(path, body string) (int, string, error) {
	resp, err := c.open(c.t.Context(), path, body)
	if err != nil {
		return 0, "", err
	}
	defer func() { _ = resp.Body.Close() }()
	text, err := io.ReadAll(resp.Body)
	return resp.StatusCode, string(text), err
}

// want checks the status, and that the reply holds each of the parts.
func (c client) want(status int, path, body string, parts ...string) string {
	c.t.Helper()
	got, text, err := c.try(path, body)
	if err != nil || got != status {
		c.t.Errorf("%s %.200s: got %d, %v, %s; want %d", path, body, got, err, text, status)
	}
	for _, part := range parts {
		if !strings.Contains(text, part) {
			c.t.Errorf("%s %.200s: %s lacks %s", path, body, text, part)
		}
	}
	return text
}

func chat(text, fields string) string {
	return fmt.Sprintf(`{"messages":[{"role":"user","content":%q}]%s}`, text, fields)
}

func TestEveryRouteAnswersAndSaysThatItIsSimulated(t *testing.T) {
	c := start(t)
	for _, test := range []struct{ path, body, part string }{
		{chatPath, chat("hi", ""), `"finish_reason":"stop"`},
		{chatPath, chat("hi", `,"max_tokens":3,"stream":true,"stream_options":{"include_usage":true}`), `"completion_tokens":3,"prompt_tokens_details":{"cached_tokens":0}}}` + "\n\ndata: [DONE]\n\n"},
		{"/v1/completions", `{"prompt":[1,2,3],"max_tokens":2}`, `"text":"This reply","finish_reason":"length"`},
		{"/v1/responses", `{"input":"hi","stream":true}`, "event: response.completed\n"},
		{"/v1/messages", chat("hi", `,"max_tokens":2,"stream":true`), `"usage":{"output_tokens":2}`},
		{"/v1/embeddings", `{"input":["a","b"]}`, `"index":1,"embedding":[`},
		{"/v1/rerank", `{"query":"pack","documents":["else","pack"]}`, `"results":[{"index":1,`},
		{"/v1/models", "", `"id":"sim"`},
		{"/metrics", "", "vllm:num_requests_running"},
	} {
		c.want(http.StatusOK, test.path, test.body, test.part, "simulated")
	}
}

func TestBadRequestsAreRefused(t *testing.T) {
	c := start(t, "--max-model-len", "64", "--api-key", "secret")
	c.want(http.StatusUnauthorized, chatPath, chat("hi", ""))
	c.want(http.StatusOK, "/health", "")
	c.key = "secret"
	c.want(http.StatusNotFound, chatPath, chat("hi", `,"model":"other"`), "does not exist")
	for _, body := range []string{
		"{", "{}", chat("hi", `,"max_tokens":0`), chat("hi", `,"max_tokens":64`), chat("hi", `,"stream_options":{}`),
		chat("hi", `,"kv_transfer_params":{"do_remote_decode":true}`), chat("hi", `,"bootstrap_room":1`),
	} {
		c.want(http.StatusBadRequest, chatPath, body)
	}
}

func TestASharedPrefixIsCachedUnlessTheSaltDiffers(t *testing.T) {
	c, prefix := start(t), strings.Repeat("word", 160)
	for _, test := range []struct {
		body   string
		cached int64
	}{{chat(prefix+"a", ""), 0}, {chat(prefix+"b", ""), 160}, {chat(prefix+"b", `,"cache_salt":"s"`), 0}} {
		if got := gjson.Get(c.want(http.StatusOK, chatPath, test.body), "usage.prompt_tokens_details.cached_tokens").Int(); got != test.cached {
			t.Errorf("cached %d tokens, want %d", got, test.cached)
		}
	}
}

func TestOnlyTheEngineThatGaveAResponseCanFollowItUp(t *testing.T) {
	holder, other := start(t), start(t)
	id := gjson.Get(holder.want(http.StatusOK, "/v1/responses", `{"input":"hi"}`), "id").Raw
	followUp := `{"input":"more","previous_response_id":` + id + `}`
	holder.want(http.StatusOK, "/v1/responses", followUp, id)
	other.want(http.StatusNotFound, "/v1/responses", followUp)
}

func TestAClientThatLeavesStopsItsWork(t *testing.T) {
	c := start(t, "--sim-step=10ms")
	running := func() bool {
		return strings.Contains(c.want(http.StatusOK, "/metrics", ""), `running{engine="0",model_name="sim"} 1`)
	}
	resp, err := c.open(t.Context(), chatPath, chat("hi", `,"stream":true,"max_tokens":200000`))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := bufio.NewReader(resp.Body).ReadString('\n'); err != nil || !running() {
		t.Fatalf("the request is not running: %v", err)
	}
	_ = resp.Body.Close()
	testkit.Eventually(t, func() error {
		if running() {
			return errors.New("the request still runs")
		}
		return nil
	})
}

func TestFaultsAreInjected(t *testing.T) {
	c := start(t, "--sim-fail-every=2", "--sim-fail-status=503")
	c.want(http.StatusOK, chatPath, chat("hi", ""))
	c.want(http.StatusServiceUnavailable, chatPath, chat("hi", ""))
	if _, text, err := c.try(chatPath, chat("hi", `,"stream":true,"sim_fault":"cut"`)); err == nil || !strings.Contains(text, "This") {
		t.Errorf("a cut stream gave %q, %v", text, err)
	}
	if _, _, err := Start(t.Context(), "--sim-fail-start", "no GPU"); err == nil || err.Error() != "no GPU" {
		t.Errorf("a failed start gave %v", err)
	}
}

func TestFlagsOfRealEnginesArePassedOverAndMisspeltOnesOfOursAreNot(t *testing.T) {
	o, err := parseOptions(strings.Fields("serve /w --dtype bfloat16 -tp 2 --enforce-eager --max_model_len=32K --seed -1 --served-model-name a b --max-running-requests 7"))
	if err != nil || o.maxModelLen != 32768 || len(o.names) != 2 || o.engine.MaxSeqs != 7 {
		t.Errorf("got %+v, %v", o, err)
	}
	for _, args := range []string{"--sim-stpe 1ms", "--sim-step", "--port x", "--block-size 0", "--max-model-len lots"} {
		if _, err := parseOptions(strings.Fields(args)); err == nil {
			t.Errorf("%s was accepted", args)
		}
	}
}

func TestAdaptersLoadAndUnload(t *testing.T) {
	c, dir := start(t, "--enable-lora"), t.TempDir()
	load, use := fmt.Sprintf(`{"lora_name":"sql","lora_path":%q}`, dir), chat("hi", `,"model":"sql"`)
	c.want(http.StatusBadRequest, "/v1/load_lora_adapter", load, "adapter_config.json")
	if err := os.WriteFile(filepath.Join(dir, "adapter_config.json"), []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	c.want(http.StatusOK, "/v1/load_lora_adapter", load)
	c.want(http.StatusBadRequest, "/v1/load_lora_adapter", load, "already")
	c.want(http.StatusOK, "/v1/models", "", `"parent":"sim"`)
	c.want(http.StatusOK, chatPath, use, "[sql] This")
	c.want(http.StatusOK, "/v1/unload_lora_adapter", load)
	c.want(http.StatusNotFound, chatPath, use)
}

func TestVLLMsSplitMovesOnePromptOnce(t *testing.T) {
	t.Setenv("VLLM_NIXL_SIDE_CHANNEL_HOST", "127.0.0.1")
	t.Setenv("VLLM_NIXL_SIDE_CHANNEL_PORT", "0")
	prefill := start(t, "--kv-transfer-config", `{"kv_connector":"NixlConnector","kv_role":"kv_producer"}`)
	decode := start(t, "--kv-transfer-config", `{"kv_connector":"NixlConnector","kv_role":"kv_consumer"}`)
	const ask = `,"kv_transfer_params":{"do_remote_decode":true,"do_remote_prefill":false,"remote_host":null}`
	handoff := func() string {
		return `,"kv_transfer_params":` + gjson.Get(prefill.want(http.StatusOK, chatPath, chat("hi", ask+`,"max_tokens":1`)), "kv_transfer_params").Raw
	}
	prefill.want(http.StatusBadRequest, chatPath, chat("hi", ask), "one token")
	second := chat("hi", handoff())
	decode.want(http.StatusOK, chatPath, second)
	decode.want(http.StatusInternalServerError, chatPath, second, "taken already")
	decode.want(http.StatusInternalServerError, chatPath, chat("other", handoff()), "different prompts")
	decode.want(http.StatusOK, "/metrics", "", `sim:kv_transfers_total{engine="0",model_name="sim"} 1`)
}

func TestSGLangsSplitNeedsBothLegsAtOnce(t *testing.T) {
	port := testkit.FreePort(t)
	prefill := start(t, "--disaggregation-mode", "prefill", "--disaggregation-bootstrap-port", port)
	decode := start(t, "--disaggregation-mode", "decode")
	decode.want(http.StatusBadRequest, chatPath, chat("hi", ""), "bootstrap_room")
	body := chat("hi", `,"bootstrap_host":"127.0.0.1","bootstrap_port":`+port+`,"bootstrap_room":9223372036854775807`)
	done := make(chan string)
	go func() { done <- prefill.want(http.StatusOK, chatPath, body) }()
	decode.want(http.StatusOK, chatPath, body, "simulated.")
	if reply := <-done; gjson.Get(reply, "usage.completion_tokens").Int() != 1 {
		t.Errorf("prefill answered %s", reply)
	}
}

func TestAGroupIsReadyWithItsWorkersAndEndsWithoutOne(t *testing.T) {
	port := testkit.FreePort(t)
	member := func(rank int) []string {
		return []string{"--nnodes=3", "--node-rank", strconv.Itoa(rank), "--master-port", port}
	}
	ready, ended := make(chan (<-chan struct{}), 1), make(chan error, 2)
	go func() {
		_, stopped, _ := Start(t.Context(), member(0)...)
		ready <- stopped
	}()
	go func() { ended <- Run(t.Context(), member(1)) }()
	testkit.Eventually(t, func() error {
		conn, err := net.Dial("tcp", "127.0.0.1:"+port)
		if err == nil {
			_ = conn.Close()
		}
		return err
	})
	if len(ready) > 0 {
		t.Fatal("the leader is ready without its last worker")
	}
	last, kill := context.WithCancel(t.Context())
	go func() { _ = Run(last, member(2)) }()
	stopped := <-ready
	kill()
	<-stopped
	if err := <-ended; err == nil || !strings.Contains(err.Error(), "lost the leader") {
		t.Errorf("the other worker ended with %v", err)
	}
}
