package manifest

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

// advise says what to do about an unknown field: spell it right, move it under another, or pick a known one.
func advise(name string, fields map[string]reflect.Type) string {
	known := sortedKeys(fields)
	for _, parent := range known {
		inner := fields[parent]
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		if parent != "status" && inner.Kind() == reflect.Struct && fieldsOf(inner)[name] != nil && nearest(name, known) == "" {
			return fmt.Sprintf("did you mean %s.%s? Indent it under %s", parent, name, parent)
		}
	}
	return suggest(name, known)
}

func suggest(name string, known []string) string {
	if near := nearest(name, known); near != "" {
		return fmt.Sprintf("did you mean %q?", near)
	}
	return "use one of " + strings.Join(known, ", ")
}

// nearest returns the candidate that name is most likely a misspelling of, or "".
func nearest(name string, candidates []string) string {
	fold := strings.NewReplacer("_", "", "-", "", " ", "")
	name = fold.Replace(strings.ToLower(name))
	best, least := "", min(len(name)/3, 2)+1
	for _, candidate := range candidates {
		if len(name) > len(candidate)+2 {
			continue
		}
		if d := distance(name, fold.Replace(strings.ToLower(candidate))); d < least {
			best, least = candidate, d
		}
	}
	return best
}

// distance counts the insertions, deletions, replacements and swaps of neighbours that turn a into b.
func distance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				d[i][j] = 1 + min(d[i-2][j-2], d[i-1][j], d[i][j-1])
			default:
				d[i][j] = 1 + min(d[i-1][j-1], d[i-1][j], d[i][j-1])
			}
		}
	}
	return d[len(a)][len(b)]
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
