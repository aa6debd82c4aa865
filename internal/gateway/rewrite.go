package gateway

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"strings"

	"github.com/zeebo/xxh3"

	"recua.dev/recua/internal/gateway/meter"
	"recua.dev/recua/internal/gateway/rawjson"
)

// rewrite replaces one run of bytes in an answer. Its text has bare quotes, so it never matches inside a JSON string.
type rewrite struct{ from, to []byte }

func (c *call) rewrite(data []byte) []byte {
	for _, r := range c.rewrites {
		if bytes.Contains(data, r.from) {
			data = bytes.ReplaceAll(data, r.from, r.to)
		}
	}
	return data
}

// rewriteField has the answer say to where the engine gave a field the value from.
func (c *call) rewriteField(field, from, to string) {
	for _, lead := range []string{`"` + field + `":`, `"` + field + `": `} {
		c.rewrites = append(c.rewrites, rewrite{append([]byte(lead), rawjson.Quote(from)...), append([]byte(lead), rawjson.Quote(to)...)})
	}
}

// planRewrites has the answer use the names that the client knows.
func (c *call) planRewrites(t *target) {
	if name := t.nameFor(c.adapter); name != c.record.ServedName {
		c.rewriteField("model", name, c.record.ServedName)
	}
	if c.route.dialect != meter.Responses {
		return
	}
	if sealed, ok := rawjson.String(c.previousResponse); ok && len(sealed) > sealLength {
		c.rewriteField(fieldPreviousResponse.Name(), string(sealed[:len(sealed)-sealLength]), string(sealed))
	}
}

// A client gets a response's id with a seal appended: a mark of the replica that stores it, and a signature over
// both and the caller. So any gateway can route a follow-up with no shared state, and only its caller can make one.
const (
	markLength = 8
	sealLength = len("_") + markLength + 24
)

func markOf(replica string) string { return fmt.Sprintf("%08x", uint32(xxh3.HashString(replica))) }

func (c *call) seal(id, mark string) string {
	caller := ""
	if c.caller != nil {
		caller = c.caller.ID
	}
	mac := hmac.New(sha256.New, c.responseKey)
	mac.Write(fmt.Appendf(nil, "%q%q%q%q%q", c.model.namespace, c.model.name, caller, mark, id))
	return id + ("_" + mark + hex.EncodeToString(mac.Sum(nil)))[:sealLength]
}

// sealResponse takes the raw id of the response being relayed, or nil while that is unknown.
func (c *call) sealResponse(t *target, rawID []byte) {
	if id, ok := rawjson.String(rawID); ok {
		c.sealed = true
		c.rewriteField("id", string(id), c.seal(string(id), markOf(t.name)))
	}
}

// followResponse checks a previous_response_id, and sends the request where that response is.
func (c *call) followResponse() *failure {
	if rawjson.Absent(c.previousResponse) {
		return nil
	}
	given, _ := rawjson.String(c.previousResponse)
	cut := len(given) - sealLength
	if cut <= 0 {
		return unknownResponse(given)
	}
	id, mark := string(given[:cut]), strings.TrimPrefix(string(given[cut:cut+1+markLength]), "_")
	if !hmac.Equal([]byte(c.seal(id, mark)), given) {
		return unknownResponse(given)
	}
	c.edits = append(c.edits, rawjson.Edit{Field: fieldPreviousResponse, Value: rawjson.Quote(id)})
	if t := c.model.find(func(t *target) bool { return markOf(t.name) == mark }); t != nil {
		c.placement.Endpoint = t.name
	}
	return nil
}

func unknownResponse(id []byte) *failure {
	return fail(http.StatusNotFound, "previous_response_not_found", "you have no previous response %q from this model", clip(string(id)))
}

func idInBody(body []byte) []byte {
	var finder rawjson.Finder
	finder.Reset(`"id"`)
	finder.Feed(body)
	return finder.Value()
}

func idInEvents(events []byte) []byte {
	var object rawjson.Object
	for line := range bytes.Lines(events) {
		if object.Scan(meter.Data(line)) == nil && object.Scan(object.Get("response")) == nil {
			return object.Get("id")
		}
	}
	return nil
}
