package lane

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

const start = "POST /lane?a=b HTTP/1.1\r\nHost: x\r\n"

// heads says of each whether the lane takes it.
var heads = map[string]bool{
	start + "Content-Length: 0\r\n\r\n":                                                   true,
	start + "content-length:0\r\nx-a: 1 \r\nx-b:\r\nX-A:\té\r\nConnection: Close\r\n\r\n": true,

	start + "\r\n":                  false,
	start + "Content-Length: 0\r\n": false,
	start + "Content-Length: 0\r\nContent-Length: 5\r\n\r\n":          false,
	start + "Content-Length: +5\r\n\r\n":                              false,
	start + "Content-Length : 5\r\n\r\n":                              false,
	start + "Content-Length: 0\r\nTransfer-Encoding: chunked\r\n\r\n": false,
	start + "Content-Length: 0\r\nX: a\nContent-Length: 5\r\n\r\n":    false,
	start + "Content-Length: 0\r\n X: folded\r\n\r\n":                 false,
	start + "Content-Length: 0\r\nHost: y\r\n\r\n":                    false,
	start + "Content-Length: 5\r\nExpect: 100-continue\r\n\r\n":       false,
	"POST /%6cane HTTP/1.1\r\nHost: x\r\nContent-Length: 0\r\n\r\n":   false,
	"POST /lane HTTP/1.0\r\nHost: x\r\nContent-Length: 0\r\n\r\n":     false,
	"PRI * HTTP/2.0\r\n\r\n":                                          false,
}

func TestOnlyPlainHeadsAreTaken(t *testing.T) {
	for text, want := range heads {
		h := head{header: http.Header{}}
		if got := h.parse([]byte(text)) == len(text); got != want {
			t.Errorf("%q: taken is %v", text, got)
		}
	}
}

// FuzzHead checks that net/http reads whatever the lane takes in the same way.
func FuzzHead(f *testing.F) {
	for text := range heads {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		h := head{header: http.Header{}}
		size := h.parse(data)
		if size == 0 {
			return
		}
		reader := bufio.NewReader(bytes.NewReader(data[:size]))
		r, err := http.ReadRequest(reader)
		if err != nil || reader.Buffered() > 0 {
			t.Fatalf("%q: %v, with %d bytes left", data, err, reader.Buffered())
		}
		got := []any{h.url.Path, h.url.RawQuery, h.host, h.length, h.close, h.header}
		if diff := cmp.Diff([]any{r.URL.Path, r.URL.RawQuery, r.Host, r.ContentLength, r.Close, r.Header}, got); diff != "" {
			t.Fatalf("%q: %s", data, diff)
		}
	})
}

// client is one connection to a server with a lane for the path /lane.
type client struct {
	net.Conn
	t      *testing.T
	reader *bufio.Reader
	lane   *Listener
}

func connect(t *testing.T, readTimeout time.Duration, handler http.HandlerFunc) *client {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has the lane")
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute, ReadTimeout: readTimeout, IdleTimeout: time.Hour}
	lane := Listen(listener, server, func(path string) bool { return path == "/lane" })
	go func() { _ = server.Serve(lane) }()
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = conn.Close()
		lane.Drain()
		_ = server.Close()
	})
	return &client{conn, t, bufio.NewReader(conn), lane}
}

func post(body string) string {
	return fmt.Sprintf("%sContent-Length: %d\r\n\r\n%s", start, len(body), body)
}

func (c *client) send(text string) { go func() { _, _ = io.WriteString(c, text) }() }

func (c *client) expect(want string) *http.Response {
	c.t.Helper()
	response, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		c.t.Fatal(err)
	}
	if body, err := io.ReadAll(response.Body); err != nil || string(body) != want {
		c.t.Fatalf("got %.60q, %v; want %.60q", body, err, want)
	}
	return response
}

func echo(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	_, inLane := w.(*response)
	fmt.Fprint(w, inLane, " ")
	_, _ = w.Write(body)
}

func TestAConnectionMovesToNetHTTPWithNoByteLost(t *testing.T) {
	c, large := connect(t, time.Minute, echo), strings.Repeat("larger than any socket's buffer", 500_000)
	c.send(post(large))
	c.expect("true " + large)
	c.send(post("one") + post("two") + start + "Transfer-Encoding: chunked\r\n\r\n5\r\nthree\r\n0\r\n\r\n" + post("four"))
	for _, want := range []string{"true one", "true two", "false three", "false four"} {
		c.expect(want)
	}
}

func TestALineEndAfterABodyIsSkippedAsNetHTTPDoes(t *testing.T) {
	c := connect(t, time.Minute, echo)
	c.send(post("one") + "\r\n")
	c.expect("true one")
	c.send(post("two"))
	c.expect("true two")
	c.send("\r\n" + start + "Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n")
	c.expect("false ")
}

func TestAnUnreadBodyIsNeverTakenForARequest(t *testing.T) {
	c := connect(t, time.Minute, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.ContentLength) })
	inner := post("smuggled")
	c.send(post(inner) + post(""))
	c.expect(fmt.Sprint(len(inner)))
	c.expect("0")
	c.send(post(strings.Repeat("x", maxDiscarded+1)))
	if !c.expect(fmt.Sprint(maxDiscarded + 1)).Close {
		t.Error("the connection is kept with a large body unread")
	}
}

func TestAClientThatSendsOrReadsTooSlowlyIsGivenUp(t *testing.T) {
	errs := make(chan error, 1)
	connect(t, 10*time.Millisecond, func(_ http.ResponseWriter, r *http.Request) {
		_, err := io.ReadAll(r.Body)
		errs <- err
	}).send(start + "Content-Length: 5\r\n\r\nx")
	connect(t, time.Minute, func(w http.ResponseWriter, _ *http.Request) {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(10 * time.Millisecond))
		_, err := w.Write(make([]byte, 64<<20))
		errs <- err
	}).send(post(""))
	for range 2 {
		if err := <-errs; !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	}
}

func TestAClientThatLeavesEndsItsRequestsContext(t *testing.T) {
	running, ended := make(chan struct{}), make(chan struct{})
	c := connect(t, time.Minute, func(_ http.ResponseWriter, r *http.Request) {
		close(running)
		<-r.Context().Done()
		close(ended)
	})
	c.send(post("unread"))
	<-running
	_ = c.Close()
	<-ended
}

func TestDrainClosesAnIdleConnection(t *testing.T) {
	c := connect(t, time.Minute, echo)
	c.send(post("x"))
	c.expect("true x")
	c.lane.Drain()
	if _, err := c.reader.ReadByte(); !errors.Is(err, io.EOF) {
		t.Errorf("got %v", err)
	}
}
