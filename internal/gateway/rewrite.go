package gateway

import (
	"bytes"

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
	if text, ok := rawjson.String(c.previousResponse); ok && c.route.dialect == meter.Responses {
		c.rewriteField(fieldPreviousResponse.Name(), parseResponseID(string(text)).raw, string(text))
	}
}
