package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Check returns a Fault for each field that the type of schema lacks, and for each value that does not fit it.
func (d Document) Check(schema any) error {
	w := walker{file: d.File, strict: true}
	w.value(d.root, reflect.TypeOf(schema), "")
	return errors.Join(w.faults...)
}

// YAML returns the document with its fields in the order in which they were written.
func (d Document) YAML() ([]byte, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(d.root), encoder.Close())
	return text.Bytes(), err
}

// Find reports whether a field was written. Its path may pick an item of a list by name, as in containers[main].image;
// the path that it returns has the item's number, as Fault expects.
func (d Document) Find(field string) (string, bool) {
	done := ""
	for node, rest := d.root, field; rest != ""; {
		if name, after, closed := strings.Cut(strings.TrimPrefix(rest, "["), "]"); closed && node.Kind == yaml.SequenceNode {
			if i := slices.IndexFunc(node.Content, func(item *yaml.Node) bool { return text(item, "name") == name }); i >= 0 {
				rest = fmt.Sprintf("[%d]%s", i, after)
			}
		}
		_, next, after := step(node, rest)
		if next == nil {
			return done + rest, false
		}
		done, node, rest = done+strings.TrimSuffix(rest, after), next, after
	}
	return done, true
}
