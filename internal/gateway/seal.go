package gateway

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"strings"

	"github.com/zeebo/xxh3"

	"recua.dev/recua/internal/engine"
	"recua.dev/recua/internal/gateway/meter"
	"recua.dev/recua/internal/gateway/rawjson"
)

// responseID is the id of a response as a client has it: the engine's, with a seal appended. The seal marks the Model and
// the replica that store the response, and signs these with the caller. So any gateway can find the response with no
// shared state, and only for its caller.
type responseID struct{ raw, modelMark, replicaMark, signature string }

const (
	markLength      = 8
	signatureLength = 24
	sealLength      = len("_") + 2*markLength + signatureLength
)

func markOf(name string) string { return fmt.Sprintf("%08x", uint32(xxh3.HashString(name))) }

func (id responseID) String() string {
	return id.raw + "_" + id.modelMark + id.replicaMark + id.signature
}

// parseResponseID returns the zero value for text that has no seal.
func parseResponseID(text string) responseID {
	cut := len(text) - sealLength
	if cut <= 0 || text[cut] != '_' {
		return responseID{}
	}
	seal := text[cut+1:]
	return responseID{text[:cut], seal[:markLength], seal[markLength : 2*markLength], seal[2*markLength:]}
}

func (c *call) seal(m *model, replicaMark, raw string) responseID {
	mac := hmac.New(sha256.New, c.responseKey)
	mac.Write(fmt.Appendf(nil, "%q%q%q%q%q", m.namespace, m.name, c.callerID(), replicaMark, raw))
	return responseID{raw, m.mark, replicaMark, hex.EncodeToString(mac.Sum(nil))[:signatureLength]}
}

// owns says whether the caller got the id from the Model.
func (c *call) owns(m *model, id responseID) bool {
	return id.modelMark == m.mark && hmac.Equal([]byte(c.seal(m, id.replicaMark, id.raw).signature), []byte(id.signature))
}

// holder returns the endpoint that stores a response, or nil when that has left routing.
func (m *model) holder(id responseID) *target {
	return m.find(func(t *target) bool { return markOf(t.name) == id.replicaMark })
}

// sealResponse has the answer use sealed ids. It takes the start of the response object, or nil while that has not come.
func (c *call) sealResponse(t *target, response []byte) {
	raw, ok := stringIn(response, "id")
	if !ok {
		return
	}
	c.sealed = true
	mark := cmp.Or(c.stored.replicaMark, markOf(t.name))
	c.rewriteField("id", raw, c.seal(c.model, mark, raw).String())
	if !c.route.stored {
		return
	}
	// The request that made the response is gone, and with it what the client called these two.
	if previous, ok := stringIn(response, fieldPreviousResponse.Name()); ok {
		c.rewriteField(fieldPreviousResponse.Name(), previous, c.seal(c.model, mark, previous).String())
	}
	name, _ := stringIn(response, "model")
	if adapter, ok := strings.CutPrefix(name, t.modelName+":"); ok && t.selector == engine.BySuffix {
		c.rewriteField("model", name, adapter)
	}
}

// followResponse checks a previous_response_id, and sends the request where that response is.
func (c *call) followResponse() *failure {
	if rawjson.Absent(c.previousResponse) {
		return nil
	}
	given, _ := rawjson.String(c.previousResponse)
	id := parseResponseID(string(given))
	if !c.owns(c.model, id) {
		return fail(http.StatusNotFound, "previous_response_not_found", "you have no previous response %q from this model", clip(string(given)))
	}
	c.edits = append(c.edits, rawjson.Edit{Field: fieldPreviousResponse, Value: rawjson.Quote(id.raw)})
	if t := c.model.holder(id); t != nil {
		c.placement.Endpoint = t.name
	}
	return nil
}

// stringIn returns a top-level member of an object whose end may be missing.
func stringIn(object []byte, key string) (string, bool) {
	var finder rawjson.Finder
	finder.Reset(`"` + key + `"`)
	finder.Feed(object)
	text, ok := rawjson.String(finder.Value())
	return string(text), ok
}

func responseInEvents(events []byte) []byte {
	var event rawjson.Object
	for line := range bytes.Lines(events) {
		if event.Scan(meter.Data(line)) != nil {
			continue
		}
		if response := event.Get("response"); !rawjson.Absent(response) {
			return response
		}
	}
	return nil
}
