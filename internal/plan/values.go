package plan

import (
	"encoding/json"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
)

// firstSet is cmp.Or for types that are not comparable. An empty list is not set, since it is not stored.
func firstSet[T any](value, fallback T) T {
	var zero T
	if same(value, zero) {
		return fallback
	}
	return value
}

// encode returns the JSON of an API value. Those were decoded from JSON, so it cannot fail.
func encode(value any) []byte {
	raw, _ := json.Marshal(value)
	return raw
}

// same compares API values: 1Gi is 1024Mi, and an empty list is none.
func same[T any](a, b T) bool { return equality.Semantic.DeepEqual(a, b) }

func negative(q *resource.Quantity) bool { return q != nil && q.Sign() < 0 }

func find[T any](items []T, match func(*T) bool) *T {
	for i := range items {
		if match(&items[i]) {
			return &items[i]
		}
	}
	return nil
}

func count[T any](items []T, match func(*T) bool) int {
	n := 0
	for i := range items {
		if match(&items[i]) {
			n++
		}
	}
	return n
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// listed names the first few of many.
func listed(names []string) string {
	const most = 4
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// clipped bounds a message that holds an engine's or a user's text.
func clipped(message string) string {
	const most = 2048
	if len(message) > most {
		return strings.ToValidUTF8(message[:most], "") + "…"
	}
	return message
}
