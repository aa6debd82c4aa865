package gateway

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"

	"recua.dev/recua/internal/access"
	"recua.dev/recua/internal/gateway/meter"
	"recua.dev/recua/internal/gateway/rawjson"
	"recua.dev/recua/internal/routing"
	"recua.dev/recua/internal/telemetry"
)

// call is one request on its way through the gateway. Calls are pooled, and keep their buffers from use to use.
type call struct {
	callState

	object             rawjson.Object
	prompt             routing.Prompt
	lease, prefillSlot routing.Lease
	streamMeter        meter.Stream
	bodyMeter          meter.Body
	// edits apply to every attempt. The other three are overwritten by each call of an engine.
	edits, legEdits []rawjson.Edit
	pieces          [][]byte
	header          []byte
}

// callState is the part of a call that starts from zero.
type callState struct {
	*Gateway
	w      http.ResponseWriter
	r      *http.Request
	route  *route
	record telemetry.Request
	trace  *telemetry.Trace
	// engineID is the request's id as engines get it. They key their work by it, so it is never the client's alone.
	engineID string

	caller *access.Caller
	// home is the namespace of the caller's key.
	home string
	// stranger is set when a credential is required and there is no valid one. It answers for all but open Models.
	stranger *failure
	ticket   *access.Ticket

	binding
	settings *settings
	admitted bool
	// deadline is the zero time when the Model has no timeout.
	deadline time.Time

	body, formCopy, reply buffer
	// upload is set for a body that has taken memory beyond the calm share.
	upload *upload
	// counted is how much of body is counted against the Model.
	counted int64
	asked
	placement routing.Request
	retries   retries
	pair      *concurrentPrefill

	// started is true once the client has been sent a status, after which nothing can be retried.
	started    bool
	firstToken time.Time
	rewrites   []rewrite
	// sealed is true once the id of a response has a rewrite.
	sealed bool
	// stored is the id in the path of a request about a stored response.
	stored responseID
	usage  meter.Usage
	// charged is true when an engine did work for the request.
	charged bool
}

var calls = sync.Pool{New: func() any { return new(call) }}

// serveCall serves one request of the API, or answers it with a refusal that has been decided already.
func (g *Gateway) serveCall(w http.ResponseWriter, r *http.Request, to address, f *failure) {
	c := calls.Get().(*call)
	c.begin(g, w, r, to.route)
	defer c.end()
	if f == nil {
		f = c.serve(to)
	}
	if f != nil {
		c.report(f)
	}
}

var unknownRoute = &route{operation: "other"}

func (c *call) begin(g *Gateway, w http.ResponseWriter, r *http.Request, to *route) {
	c.Gateway, c.w, c.r, c.route = g, w, r, cmp.Or(to, unknownRoute)
	g.traffic.active.Add(1)
	id, engineID := requestIDs(r)
	c.engineID = engineID
	w.Header()["X-Request-Id"] = []string{id}
	c.record = telemetry.Request{
		ID: id, Method: r.Method, Path: loggedPath(c.route, r.URL.Path), Remote: r.RemoteAddr,
		Operation: c.route.operation, Status: http.StatusOK, Start: time.Now(),
	}
	c.trace = g.options.Telemetry.StartTrace(r.Header, c.record.Start)
}

// requestIDs returns the id that the client is told, and the one for engines.
func requestIDs(r *http.Request) (id, engineID string) {
	own := newRequestID()
	if given := first(r.Header["X-Request-Id"]); usableID(given) {
		return given, given + "-" + own
	}
	return own, own
}

func newRequestID() string {
	var random [12]byte
	binary.LittleEndian.PutUint64(random[:], rand.Uint64())
	binary.LittleEndian.PutUint32(random[8:], rand.Uint32())
	var text [2 * len(random)]byte
	hex.Encode(text[:], random[:])
	return string(text[:])
}

func usableID(id string) bool {
	return id != "" && len(id) <= 128 && !strings.ContainsFunc(id, func(r rune) bool { return r <= ' ' || r > '~' })
}

func first(values []string) string {
	if len(values) == 0 {
		return ""
	}
	return values[0]
}

func (c *call) serve(to address) *failure {
	if f := c.checkRoute(); f != nil {
		return f
	}
	if f := c.authenticate(); f != nil {
		return f
	}
	if c.route == listModels {
		return c.list(to)
	}
	if c.route.stored {
		return c.serveStored(to)
	}
	if f := c.read(); f != nil {
		return f
	}
	if f := c.resolve(to); f != nil {
		return f
	}
	if f := c.admit(); f != nil {
		return f
	}
	return c.dispatch()
}

func (c *call) checkRoute() *failure {
	switch {
	case c.route == unknownRoute:
		return fail(http.StatusNotFound, "unknown_url", "there is no route %s; a client's base URL ends in /v1, as in /v1/chat/completions", clip(c.r.URL.Path))
	case c.r.Method != cmp.Or(c.route.method, http.MethodPost):
		methods := c.route.methods()
		f := fail(http.StatusMethodNotAllowed, "method_not_allowed", "%s takes %s", c.route.path, methods)
		f.header = http.Header{"Allow": {methods}}
		return f
	case !closed(c.synced):
		return c.awaitView()
	}
	return nil
}

// awaitView holds the requests that reach a gateway in the moments before it knows the Models.
func (c *call) awaitView() *failure {
	const patience = 10 * time.Second
	select {
	case <-c.synced:
		return nil
	case <-c.r.Context().Done():
		return clientLeft()
	case <-time.After(patience):
		return fail(http.StatusServiceUnavailable, "gateway_starting", "this gateway has not reached the API server yet").retryAfter(time.Second)
	}
}

// report tells the client of a failure in whichever way is still open.
func (c *call) report(f *failure) {
	c.record.Status, c.record.Error, c.record.Cause = f.status, f.code, f.cause
	switch {
	case !c.started:
		c.armWrite()
		f.write(c.w, c.route.dialect)
	case f.status != telemetry.StatusClientLeft && c.record.Streamed:
		_ = c.send(f.event(c.route.dialect), true)
	default:
		panic(http.ErrAbortHandler) // Only a broken connection tells a client that a body is incomplete.
	}
}

// end gives back all that the call holds, however it went.
func (c *call) end() {
	if c.r.ProtoMajor > 1 { // The end of the answer is sent after the handler returns, and send has lifted the deadline.
		c.armWrite()
	}
	c.endAttempt(nil)
	c.releaseBody()
	c.memory.release(&c.reply)
	used := c.tokens()
	if c.ticket != nil {
		c.ticket.Settle(used)
	}
	if c.admitted {
		c.model.active.Add(-1)
	}
	record := &c.record
	if c.model != nil && c.model.exists() {
		record.Namespace, record.Model = c.model.namespace, c.model.name
	}
	record.Input, record.Cached, record.Output = used.Input, used.Cached, used.Output
	record.Duration = time.Since(record.Start)
	c.options.Telemetry.Record(record, c.trace)
	c.traffic.end(record.Start.Add(record.Duration))

	c.streamMeter.Reset(meter.OpenAI, false)
	c.callState = callState{}
	calls.Put(c)
}

// tokens is what the request is charged: the engine's counts, and an estimate of any that it did not give.
func (c *call) tokens() access.Tokens {
	if !c.charged || c.route.free {
		return access.Tokens{}
	}
	used := access.Tokens{Input: c.usage.Input, Cached: c.usage.Cached, Output: c.usage.Output}
	if !c.usage.HasInput {
		used.Input = c.estimate.Input
	}
	c.record.Estimated = !c.usage.HasInput || c.route.generates && !c.usage.HasOutput
	return used
}

// releaseBody drops the request's body and all that refers to it, so that a long stream does not keep its prompt.
func (c *call) releaseBody() {
	if c.counted > 0 {
		c.model.buffered.Add(-c.counted)
	}
	c.counted, c.fields, c.form = 0, fields{}, nil
	c.object.Reset()
	c.edits, c.legEdits, c.pieces = emptied(c.edits), emptied(c.legEdits), emptied(c.pieces)
	c.memory.release(&c.body)
	c.memory.release(&c.formCopy)
}

func emptied[T any](items []T) []T {
	clear(items[:cap(items)])
	return items[:0]
}
