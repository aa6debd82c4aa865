package gateway

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"recua.dev/recua/internal/gateway/upstream"
)

// maxLookups bounds the requests about one Model's stored responses, which take no place in its queue.
const maxLookups = 64

// passedParameters are the only parts of a query that reach an engine, and only in a request about a stored response.
var passedParameters = []string{"include", "include[]", "include_obfuscation", "stream", "starting_after", "after", "limit", "order"}

// serveStored takes a request about a stored response to the replica that holds it. No model runs for it, so it waits for
// no free place, wakes nothing and costs no quota.
func (c *call) serveStored(to address) *failure {
	c.stored = parseResponseID(to.id)
	m := c.storingModel(to)
	if m == nil {
		return cmp.Or(c.stranger, unknownResponse(to.id))
	}
	c.model, c.settings = m, m.settings.Load()
	c.record.ServedName = c.settings.Name
	if f := c.allowed(m); f != nil {
		return cmp.Or(c.stranger, f)
	}
	if c.settings.closed != nil {
		return c.settings.closed
	}
	// When the holder is gone, another replica may share its store, or will say that it does not.
	t := cmp.Or(m.holder(c.stored), m.find(func(*target) bool { return true }))
	if t == nil {
		return unknownResponse(to.id)
	}
	defer m.lookups.Add(-1)
	if m.lookups.Add(1) > maxLookups {
		return fail(http.StatusTooManyRequests, "queue_full", "model %q has too many requests about stored responses; try again later", m.name).
			retryAfter(time.Second)
	}
	c.setDeadline()
	c.noteReplica(t)
	return c.forward(c.r.Context(), t, nil)
}

// storingModel returns the Model that gave this caller the id, and that the path or the header names if one does.
func (c *call) storingModel(to address) *model {
	if b, name := c.locate(to); name != "" {
		if b.model == nil || !c.owns(b.model, c.stored) {
			return nil
		}
		return b.model
	}
	for m := range c.view.all {
		if c.owns(m, c.stored) {
			return m
		}
	}
	return nil
}

func unknownResponse(id string) *failure {
	return fail(http.StatusNotFound, "response_not_found", "you have no stored response %q; one lasts only as long as its replica", clip(id))
}

func (c *call) storedRequest() upstream.Request {
	path := strings.Replace(c.route.path, idPart, url.PathEscape(c.stored.raw), 1)
	query := c.r.URL.Query()
	if maps.DeleteFunc(query, func(name string, _ []string) bool { return !slices.Contains(passedParameters, name) }); len(query) > 0 {
		path += "?" + query.Encode()
	}
	return upstream.Request{Method: c.route.method, Path: path, Header: c.header, Deadline: c.deadline}
}
