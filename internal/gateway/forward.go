package gateway

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/gateway/meter"
	"recua.dev/recua/internal/gateway/rawjson"
	"recua.dev/recua/internal/gateway/upstream"
	"recua.dev/recua/internal/telemetry"
	"recua.dev/recua/internal/version"
)

const maxErrorBody = 64 << 10

// passedHeaders are the only headers of a client that reach an engine. Credentials, cookies and other routers' hints
// are not among them.
var passedHeaders = []string{"Anthropic-Version", "Anthropic-Beta", "Openai-Beta", "Tracestate"}

// forward sends the request to a target, with some more edits, and relays the answer.
func (c *call) forward(ctx context.Context, t *target, edits []rawjson.Edit) (f *failure) {
	name := "generate"
	if c.record.PrefillReplica != "" {
		name = "decode"
	} else if c.route.stored {
		name = "lookup"
	}
	leg := c.trace.StartLeg(name, t.name)
	if leg != nil {
		defer func() { c.endLeg(leg, f) }()
	}
	request, f := c.request(t, leg, edits)
	if f != nil {
		return f
	}
	response, err := t.conns.Do(ctx, &request)
	if err != nil {
		return c.lost(ctx, t, err)
	}
	defer response.Close()
	if response.Status >= http.StatusMultipleChoices {
		return refusedBy(t, response)
	}
	return c.relay(ctx, t, response)
}

func (c *call) endLeg(leg *telemetry.Leg, f *failure) {
	firstToken := c.firstToken
	if c.record.PrefillReplica != "" { // Each phase has a leg of its own.
		firstToken = time.Time{}
	}
	leg.End(firstToken, f.spanError())
}

// spanError leaves out the message, where an engine may quote the prompt.
func (f *failure) spanError() error {
	if f == nil {
		return nil
	}
	return cmp.Or(f.cause, errors.New(f.code))
}

// request makes the request for one target. It is valid until the next one is made.
func (c *call) request(t *target, leg *telemetry.Leg, edits []rawjson.Edit) (upstream.Request, *failure) {
	request := upstream.Request{Method: http.MethodPost, Path: c.route.path, Deadline: c.deadline}
	if f := c.makeHeader(t, leg); f != nil {
		return request, f
	}
	if c.route.stored {
		return c.storedRequest(), nil
	}
	name := t.nameFor(c.adapter)
	switch {
	case c.form == nil:
		c.pieces = c.object.Splice(c.pieces[:0], c.editsFor(t, name, edits))
	case name == c.modelName && t.provider == nil:
		c.pieces = append(c.pieces[:0], c.body.data)
	default:
		body, f := c.renameForm(name)
		if f != nil {
			return request, f
		}
		c.pieces = append(c.pieces[:0], body)
	}
	request.Header, request.Body = c.header, c.pieces
	return request, nil
}

func (c *call) editsFor(t *target, name string, more []rawjson.Edit) []rawjson.Edit {
	c.legEdits = append(c.legEdits[:0], c.edits...)
	if name != c.modelName {
		c.edit(fieldModel, rawjson.Quote(name))
	}
	if lora := t.loraFor(c.adapter); lora != nil {
		c.edit(fieldLoRA, lora)
	}
	switch {
	case c.salt == "":
	case t.takesSalt:
		c.edit(fieldCacheSalt, rawjson.Quote(c.salt))
	case t.engine == v1alpha1.EngineLlamaCpp: // It has no salt, so it can keep callers apart only by reusing nothing.
		c.edit(fieldCachePrompt, jsonFalse)
	}
	for _, edit := range more {
		c.edit(edit.Field, edit.Value)
	}
	return c.legEdits
}

// edit replaces any earlier edit of the field.
func (c *call) edit(field *rawjson.Field, value []byte) {
	c.legEdits = slices.DeleteFunc(c.legEdits, func(e rawjson.Edit) bool { return e.Field == field })
	c.legEdits = append(c.legEdits, rawjson.Edit{Field: field, Value: value})
}

func (c *call) makeHeader(t *target, leg *telemetry.Leg) *failure {
	contentType := "application/json"
	if c.form != nil {
		contentType = c.form.contentType
	}
	header := upstream.AppendHeader(append(c.header[:0], t.authorization...), "Content-Type", contentType)
	header = upstream.AppendHeader(header, "X-Request-Id", c.engineID)
	if parent := cmp.Or(leg.Parent(), first(c.r.Header["Traceparent"])); parent != "" {
		header = upstream.AppendHeader(header, "Traceparent", parent)
	}
	for _, name := range passedHeaders {
		for _, value := range c.r.Header[name] {
			header = upstream.AppendHeader(header, name, value)
		}
	}
	if c.header = header; t.provider != nil {
		return c.addProviderHeader(t.provider)
	}
	return nil
}

func (c *call) addProviderHeader(p *provider) *failure {
	p.use()
	key, err := p.key()
	if err != nil {
		return fail(http.StatusServiceUnavailable, "credential_missing", "model %q cannot read its provider's key from the secret %q", c.model.name, p.secret.Name).because(err)
	}
	c.header = upstream.AppendHeader(c.header, "User-Agent", "recua/"+version.Version)
	if key == "" {
		return nil
	}
	c.header = upstream.AppendHeader(c.header, "Authorization", "Bearer "+key)
	if c.route.dialect == meter.Messages {
		c.header = upstream.AppendHeader(c.header, "X-Api-Key", key)
	}
	return nil
}

// lost explains an exchange that broke off. An engine has worked for a client that left or ran out of time, so those
// are charged.
func (c *call) lost(ctx context.Context, t *target, err error) *failure {
	f := explainLoss(ctx, t, c.deadline, err)
	if (f.code == codeClientLeft || f.code == codeTimeout) && !errors.Is(err, upstream.ErrUnreachable) {
		c.charged = true
	}
	return f
}

func explainLoss(ctx context.Context, t *target, deadline time.Time, err error) *failure {
	if f, ok := errors.AsType[*failure](context.Cause(ctx)); ok {
		return f
	}
	switch {
	case ctx.Err() != nil:
		return clientLeft()
	case !deadline.IsZero() && !time.Now().Before(deadline):
		return fail(http.StatusGatewayTimeout, codeTimeout, "the request ran longer than the Model's routing.timeout")
	case errors.Is(err, upstream.ErrUnreachable):
		return fail(http.StatusBadGateway, "engine_unreachable", "replica %s cannot be reached", t.name).because(err).blame(t, unreachable)
	}
	return fail(http.StatusBadGateway, "engine_failed", "replica %s stopped before it had answered in full", t.name).because(err).blame(t, broken)
}

func (f *failure) blame(t *target, fault fault) *failure {
	f.replica, f.fault = t.name, fault
	return f
}

// refusedBy turns an engine's error into one for the client: as it is when it has OpenAI's form, or else put in that.
func refusedBy(t *target, response *upstream.Response) *failure {
	status := response.Status
	body, _ := response.ReadAll(nil, maxErrorBody) // The part that came is still the best explanation.
	if status < http.StatusBadRequest || status == http.StatusUnauthorized || status > 599 {
		// The client's own key is not at fault, and the text may quote the gateway's.
		return fail(http.StatusBadGateway, "engine_refused_gateway", "replica %s answered the gateway with status %d; check the Model's URL and credential",
			t.name, status).blame(t, erring)
	}
	f := fail(status, "engine_error", "%s", cmp.Or(errorText(body), http.StatusText(status)))
	if object := new(rawjson.Object); object.Scan(body) == nil && bytes.HasPrefix(object.Get("error"), []byte("{")) {
		f.body = body
	}
	if wait := response.Header("Retry-After"); wait != nil {
		f.header = http.Header{"Retry-After": {string(wait)}}
	}
	switch {
	case status == http.StatusTooManyRequests:
		return f.blame(t, busy)
	case status >= http.StatusInternalServerError && status != http.StatusNotImplemented:
		return f.blame(t, erring)
	}
	return f
}

func errorText(body []byte) string {
	var object rawjson.Object
	if object.Scan(body) == nil {
		for _, key := range []string{"message", "detail", "error"} {
			if text, ok := rawjson.String(object.Get(key)); ok {
				return string(text)
			}
		}
	}
	return strings.TrimSpace(string(body[:min(len(body), 2048)]))
}
