package plan

import (
	"encoding/json"
	"reflect"
)

// firstSet is cmp.Or for types that are not comparable.
func firstSet[T any](value, fallback T) T {
	if reflect.ValueOf(&value).Elem().IsZero() {
		return fallback
	}
	return value
}

// encode returns the JSON of an API value. Those were decoded from JSON, so it cannot fail.
func encode(value any) []byte {
	raw, _ := json.Marshal(value)
	return raw
}
