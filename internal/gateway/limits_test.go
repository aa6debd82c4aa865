package gateway

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/net/http2"

	"recua.dev/recua/internal/gateway/rawjson"
)

// send opens a connection and writes the start of a request.
func (h *harness) send(format string, args ...any) net.Conn {
	conn, err := net.Dial("tcp", strings.TrimPrefix(h.url, "http://"))
	check(h.t, err)
	h.t.Cleanup(func() { _ = conn.Close() })
	_, err = fmt.Fprintf(conn, format, args...)
	check(h.t, err)
	return conn
}

// stall sends a request's head and the first byte of its body.
func (h *harness) stall(length int) net.Conn {
	return h.send("POST %s HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n{", chatPath, length)
}

func (h *harness) answerOn(conn net.Conn) reply {
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	check(h.t, err)
	return reply{response.StatusCode, response.Header, h.rest(response)}
}

func (h *harness) useHTTP2() {
	protocols := new(http.Protocols)
	protocols.SetUnencryptedHTTP2(true)
	h.client = &http.Client{Transport: &http.Transport{Protocols: protocols, HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 1024}}}
}

func TestLimitsThatCouldServeNoLargeBodyAreRefused(t *testing.T) {
	for limits, want := range map[Limits]bool{
		{}: true, {Body: 1 << 30}: true, {Body: 1 << 20, Buffered: 4 << 20}: true, {Buffered: 128 << 20}: false, {Connections: -1}: false,
	} {
		if err := limits.Check(); (err == nil) != want {
			t.Errorf("%+v: %v", limits, err)
		}
	}
}

func TestABodyThatIsTooLargeIsRefusedBeforeItIsSent(t *testing.T) {
	h := start(t, Options{})
	h.wantError(h.answerOn(h.stall(64<<20+1)), http.StatusRequestEntityTooLarge, "request_too_large")
}

func TestABodyOfUnknownLengthHasTheSameLimit(t *testing.T) {
	const limit = 100_000
	h := start(t, Options{Limits: Limits{Body: limit}})
	h.serve("m", answers)
	for size, want := range map[int]int{limit: http.StatusOK, limit + 1: http.StatusRequestEntityTooLarge} {
		body := chat("m") + strings.Repeat(" ", size-len(chat("m")))
		response, err := h.client.Post(h.url+chatPath, "application/json", iotest.HalfReader(strings.NewReader(body)))
		check(t, err)
		h.rest(response)
		equal(t, response.StatusCode, want)
	}
}

func TestJSONIsBoundedInDepthAndFields(t *testing.T) {
	h := start(t, Options{})
	h.serve("m", answers)
	deep := func(levels int) string {
		return `{"model":"m","a":` + strings.Repeat("[", levels-1) + strings.Repeat("]", levels-1) + "}"
	}
	wide := func(fields int) string { return `{"model":"m"` + strings.Repeat(`,"a":1`, fields-1) + "}" }
	h.wantFrom(h.post(chatPath, deep(rawjson.MaxDepth)), "m")
	h.wantFrom(h.post(chatPath, wide(rawjson.MaxMembers)), "m")
	for body, limit := range map[string]string{deep(rawjson.MaxDepth + 1): "128 levels", wide(rawjson.MaxMembers + 1): "512 fields"} {
		got := h.post(chatPath, body)
		h.wantError(got, http.StatusBadRequest, "invalid_json")
		contains(t, got.body, limit)
	}
}

func TestHeadersAreBoundedInSize(t *testing.T) {
	h := start(t, Options{})
	h.serve("m", answers)
	h.wantFrom(h.post(chatPath, chat("m"), "X-Large", strings.Repeat("x", maxHeaderBytes-1024)), "m")
	endless := h.send("POST %s HTTP/1.1\r\nX-Large: %s", chatPath, strings.Repeat("x", maxHeaderBytes+8192))
	equal(t, h.answerOn(endless).status, http.StatusRequestHeaderFieldsTooLarge)
}

func TestConnectionsAboveTheLimitAreClosed(t *testing.T) {
	h := start(t, Options{Limits: Limits{Connections: 1}})
	first := h.stall(10)
	h.await("the first connection", func() bool { return h.traffic.active.Load() == 1 })
	equal(t, h.do(http.MethodGet, "/healthz", "").status, 0)
	check(t, first.Close())
	h.await("room", func() bool { return h.do(http.MethodGet, "/healthz", "").status == http.StatusOK })
}

func TestAnHTTP2ClientIsToldHowManyStreamsItMayOpen(t *testing.T) {
	conn := start(t, Options{}).send(http2.ClientPreface)
	frame, err := http2.NewFramer(nil, conn).ReadFrame()
	check(t, err)
	streams, _ := frame.(*http2.SettingsFrame).Value(http2.SettingMaxConcurrentStreams)
	equal(t, streams, 250)
}

func TestAClientThatSendsNothingMoreLosesItsConnection(t *testing.T) {
	const soon, never = 100 * time.Millisecond, time.Hour
	const post = "POST " + chatPath + " HTTP/1.1\r\nHost: x\r\n"
	for name, test := range map[string]struct {
		times      times
		sent, want string
	}{
		"no head":             {times{header: soon, request: never}, "", ""},
		"half a head":         {times{header: soon, request: never}, post, ""},
		"half a body":         {times{header: never, request: soon}, post + "Content-Length: 9\r\n\r\n{", "request_timeout"},
		"half a chunked body": {times{header: never, request: soon}, post + "Transfer-Encoding: chunked\r\n\r\n9\r\n{", "request_timeout"},
		"idle after a POST":   {times{header: never, idle: soon}, post + "Content-Length: 0\r\n\r\n", "invalid_json"},
		"idle after a GET":    {times{header: never, idle: soon}, "GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n", "200 OK"},
	} {
		t.Run(name, func(t *testing.T) {
			conn := start(t, Options{Limits: Limits{times: test.times}}).send("%s", test.sent)
			check(t, conn.SetReadDeadline(time.Now().Add(time.Minute)))
			answer, err := io.ReadAll(conn)
			equal(t, errors.Is(err, os.ErrDeadlineExceeded), false)
			contains(t, string(answer), test.want)
		})
	}
}

func TestAClientThatTakesNoneOfItsAnswerIsGivenUp(t *testing.T) {
	writes := func(size int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, size)) }
	}
	for name, test := range map[string]struct {
		http2 bool
		path  string
		size  int
	}{
		"an answer":                        {false, chatPath, 32 << 20},
		"a page":                           {false, "/ui/", 32 << 20},
		"an answer over HTTP/2":            {true, chatPath, 32 << 10},
		"the end of an answer over HTTP/2": {true, chatPath, 2 << 10},
	} {
		t.Run(name, func(t *testing.T) {
			h := start(t, Options{Limits: Limits{times: times{stall: 250 * time.Millisecond}}, Handlers: map[string]http.Handler{"/ui/": writes(test.size)}})
			if h.serve("m", writes(test.size)); test.http2 {
				h.useHTTP2()
			}
			// On a busy machine even the head may be too late.
			if response, err := h.open(t.Context(), http.MethodPost, test.path, chat("m")); err == nil {
				defer response.Body.Close()
			}
			h.shutDown()
			h.await("the gateway's end", func() bool { return closed(h.served) })
		})
	}
}

func TestMemoryIsGivenOnlyForBytesThatArriveAndOnlyUpToTheLimit(t *testing.T) {
	h := start(t, Options{Limits: Limits{Buffered: 4 * firstBuffer}})
	h.serve("m", answers)
	slow := h.stall(60 << 20)
	h.await("the slow body", func() bool { return h.memory.used.Load() == firstBuffer })
	h.wantFrom(h.post(chatPath, chat("m")), "m")
	large := chat("m") + strings.Repeat(" ", 2*firstBuffer)
	over := h.post(chatPath, large)
	h.wantError(over, http.StatusServiceUnavailable, "gateway_overloaded")
	equal(t, over.header.Get("Retry-After"), "1")
	check(t, slow.Close())
}

func TestTheCopyOfAFormCountsAgainstTheMemory(t *testing.T) {
	const path = "/default/m/v1/audio/transcriptions"
	h := start(t, Options{Limits: Limits{Buffered: 1 << smallestClass}})
	h.serve("m", answers)
	named, contentType := audioForm("model", "m")
	h.wantFrom(h.post(path, named, "Content-Type", contentType), "m")
	h.awaitIdle()
	unnamed, contentType := audioForm()
	h.wantError(h.post(path, unnamed, "Content-Type", contentType), http.StatusServiceUnavailable, "gateway_overloaded")
}

func TestAnAnswerThatFindsNoMemoryStillGetsItsNames(t *testing.T) {
	h := start(t, Options{Limits: Limits{Buffered: 1 << smallestClass}})
	h.serve("m", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"id":"resp_1","output":%q}`, strings.Repeat("x", 1<<20))
	})
	got := h.post("/v1/responses", `{"model":"m"}`)
	equal(t, parseResponseID(got.get("id")).raw, "resp_1")
	equal(t, len(got.get("output")), 1<<20)
}

func TestAClientThatDoesNotReadKeepsNoMoreThanTheCalmShare(t *testing.T) {
	const size = 3 << 20
	h := start(t, Options{Limits: Limits{Buffered: 8 << 20}})
	h.useHTTP2()
	h.serve("m", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, size)) })
	response, err := h.open(t.Context(), http.MethodPost, chatPath, chat("m"))
	check(t, err)
	if held := h.memory.used.Load(); held > h.memory.calm() {
		t.Errorf("it keeps %d bytes", held)
	}
	equal(t, len(h.rest(response)), size)
}
