package gateway

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"recua.dev/recua/internal/access"
	"recua.dev/recua/internal/routing"
)

// modelHeader is how KServe's clients name a model without a path.
const modelHeader = "X-Gateway-Model-Name"

// authenticate finds the caller. OpenAI's clients always send some key, so a bad one counts as none for an open Model.
func (c *call) authenticate() *failure {
	gate := c.options.Gate
	if gate == nil {
		return nil
	}
	credential := access.Credential(c.r.Header)
	caller, denial := gate.Authenticate(c.r.Context(), credential)
	if caller != nil && denial == nil {
		c.caller, c.home = caller, caller.Namespace
		c.record.User, c.record.Key = caller.User, caller.Key
		return nil
	}
	// A lapsed key must not send its prompts on to an open Model of the same name in another namespace.
	c.home = access.KeyNamespace(credential)
	if required := gate.Allowed(c.r.Context(), nil, access.Target{}); required != nil {
		c.stranger = denied(cmp.Or(denial, required))
	}
	if c.view.open.Load() == 0 {
		return c.stranger // No body need be read to know that.
	}
	return nil
}

// notFound does not let a stranger learn which Models exist.
func (c *call) notFound(name string) *failure {
	if c.stranger != nil {
		return c.stranger
	}
	return fail(http.StatusNotFound, "model_not_found", "there is no model %q; GET /v1/models lists those that you can use", clip(name))
}

// locate finds the Model that the path or the header names. The name is empty when neither does.
func (c *call) locate(to address) (b binding, name string) {
	switch {
	case to.name != "":
		return binding{model: c.view.model(to.namespace, to.name)}, to.namespace + "/" + to.name
	case to.served != "":
		return c.view.served(to.namespace, to.served), fullName(to.namespace, to.served)
	}
	if name = first(c.r.Header[modelHeader]); name != "" {
		b = c.view.resolve(c.home, name)
	}
	return b, name
}

// resolve settles which Model and adapter the request is for. Engines are sent a name derived from that alone.
func (c *call) resolve(to address) *failure {
	b, name := c.locate(to)
	byBody := name == ""
	if byBody {
		if name = c.modelName; name == "" {
			return invalid("missing_model", `the request names no model; set "model" to one that GET /v1/models lists`)
		}
		b = c.view.resolve(c.home, name)
	}
	if b.model == nil {
		return c.notFound(name)
	}
	c.binding, c.settings = b, b.model.settings.Load()
	if c.stranger != nil && !c.settings.open {
		return c.stranger
	}
	if !byBody && c.modelName != "" {
		return c.resolveWithin(name)
	}
	return nil
}

// resolveWithin lets the body choose between the located Model and its adapters, and never another Model.
func (c *call) resolveWithin(located string) *failure {
	name := c.modelName
	if namespace, served, ok := parseFullName(name); ok && namespace == c.model.namespace {
		name = served
	}
	offer, ok := c.settings.names[name]
	if ok || name == c.model.name {
		c.adapter = offer.adapter
		return nil
	}
	if f := c.allowed(c.model); f != nil {
		return f
	}
	return fail(http.StatusNotFound, "model_not_found", "the request is addressed to %s, which does not serve %q; send %q or leave \"model\" out",
		clip(located), clip(c.modelName), c.settings.Name)
}

func accessTarget(m *model, s *settings) access.Target {
	return access.Target{Namespace: m.namespace, Name: m.name, Open: s.open}
}

func (c *call) allowed(m *model) *failure {
	if c.options.Gate == nil {
		return nil
	}
	return denied(c.options.Gate.Allowed(c.r.Context(), c.caller, accessTarget(m, m.settings.Load())))
}

// admit reserves the caller's quota and the Model's share of memory. Only then does the request count as demand.
func (c *call) admit() *failure {
	m, name := c.model, cmp.Or(c.adapter, c.settings.Name)
	c.record.ServedName, c.record.MaxOutput = name, c.maxOutput
	c.placement = routing.Request{
		Prompt: &c.prompt, Adapter: c.adapter, Caller: c.fairName(),
		Priority: c.settings.names[name].priority, Streamed: c.stream, MaxOutput: int(c.maxOutput),
	}
	if gate := c.options.Gate; gate != nil {
		ticket, denial := gate.Admit(c.r.Context(), c.caller, accessTarget(m, c.settings), c.estimate)
		if denial != nil {
			return denied(denial)
		}
		if c.ticket = ticket; ticket != nil {
			ticket.SetHeaders(c.w.Header())
			c.placement.Priority, c.salt = cmp.Or(ticket.Priority, c.placement.Priority), ticket.CacheSalt
		}
	}
	if f := c.followResponse(); f != nil {
		return f
	}
	c.counted = int64(cap(c.body.data))
	if held := m.buffered.Add(c.counted); held > c.memory.limit/2 && held > c.counted {
		return fail(http.StatusTooManyRequests, "queue_full", "model %q has too many bytes of requests waiting; try again later", m.name).
			retryAfter(m.main.RetryAfter())
	}
	c.admitted = true
	m.active.Add(1)
	m.total.Add(1)
	c.setDeadline()
	c.describePrompt()
	return nil
}

func (c *call) setDeadline() {
	if c.settings.timeout > 0 {
		c.deadline = c.record.Start.Add(c.settings.timeout)
	}
}

// callerID is empty for all who have no credential.
func (c *call) callerID() string {
	if c.caller == nil {
		return ""
	}
	return c.caller.ID
}

// fairName is who shares a queue fairly with others: the caller, or failing that the client's address.
func (c *call) fairName() string {
	if c.caller != nil {
		return c.caller.ID
	}
	return c.r.RemoteAddr[:max(strings.LastIndexByte(c.r.RemoteAddr, ':'), 0)]
}

// maxHold bounds the wait for a replica of a Model that has no timeout.
const maxHold = time.Hour

func (c *call) holdDeadline() time.Time {
	if c.deadline.IsZero() {
		return c.record.Start.Add(maxHold)
	}
	return c.deadline
}
