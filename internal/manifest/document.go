package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"recua.dev/recua/api/v1alpha1"
)

// Document is one object of a manifest, of any kind.
type Document struct {
	File string
	Line int

	APIVersion, Kind, Name, Namespace string

	root *yaml.Node
}

// Fault is something wrong at one place of a manifest.
type Fault struct {
	File string
	Line int
	// Field is a path such as spec.engine.args[1], or empty.
	Field   string
	Message string
}

func (f *Fault) Error() string {
	if f.Field == "" {
		return fmt.Sprintf("%s:%d: %s", f.File, f.Line, f.Message)
	}
	return fmt.Sprintf("%s:%d: %s: %s", f.File, f.Line, f.Field, f.Message)
}

// kinds are those of Recua that users write.
var kinds = map[string]reflect.Type{
	"Model":        reflect.TypeFor[v1alpha1.Model](),
	"Preset":       reflect.TypeFor[v1alpha1.Preset](),
	"Operation":    reflect.TypeFor[v1alpha1.Operation](),
	"AccessPolicy": reflect.TypeFor[v1alpha1.AccessPolicy](),
	"APIKey":       reflect.TypeFor[v1alpha1.APIKey](),
}

// serverFields are the metadata that an exported object has and that would stop it from being applied again.
var serverFields = []string{"resourceVersion", "uid", "generation", "creationTimestamp", "managedFields", "selfLink"}

func documentsOf(file string, root *yaml.Node) ([]Document, error) {
	if isNull(root) {
		return nil, nil
	}
	metadata := child(root, "metadata")
	d := Document{
		File: file, Line: root.Line, root: root,
		APIVersion: text(root, "apiVersion"), Kind: text(root, "kind"),
		Name: text(metadata, "name"), Namespace: text(metadata, "namespace"),
	}
	switch items := child(root, "items"); {
	case root.Kind == yaml.SequenceNode:
		return itemsOf(file, root)
	case root.Kind != yaml.MappingNode:
		return nil, d.Fault("", "this is not a manifest; one starts with apiVersion: "+v1alpha1.GroupVersion.String())
	case strings.HasSuffix(d.Kind, "List") && (items == nil || items.Kind == yaml.SequenceNode):
		return itemsOf(file, items)
	case d.APIVersion == "":
		return nil, d.missing("apiVersion", v1alpha1.GroupVersion.String())
	case d.Kind == "":
		return nil, d.missing("kind", "Model")
	}
	return []Document{d}, nil
}

func itemsOf(file string, list *yaml.Node) (documents []Document, err error) {
	if list == nil {
		return nil, nil
	}
	for _, item := range list.Content {
		found, err := documentsOf(file, item)
		if err != nil {
			return nil, err
		}
		documents = append(documents, found...)
	}
	return documents, nil
}

func (d Document) missing(field, example string) error {
	for key := range pairs(d.root) {
		if key.Value != field && nearest(key.Value, []string{field}) != "" {
			return d.Fault(key.Value, fmt.Sprintf("unknown field; did you mean %q?", field))
		}
	}
	return d.Fault("", fmt.Sprintf("%s is missing; add a line such as %s: %s", field, field, example))
}

// Ours reports whether the document is meant for Recua's API group, even if that is misspelt.
func (d Document) Ours() bool {
	group, _, found := strings.Cut(d.APIVersion, "/")
	return strings.HasPrefix(strings.ToLower(group), "recua") || nearest(group, []string{v1alpha1.GroupVersion.Group}) != "" ||
		!found && kinds[d.Kind] != nil
}

// Object returns what to send to the API server: the fields that were written, less those that the server sets. A
// document of ours is checked against its type, and the error then joins every Fault.
func (d Document) Object() (*unstructured.Unstructured, error) {
	target, err := d.goType()
	if err != nil {
		return nil, err
	}
	w := walker{file: d.File, strict: true}
	fields, _ := w.value(without(d.root, "status"), target, "").(map[string]any)
	if len(w.faults) > 0 {
		return nil, errors.Join(w.faults...)
	}
	object := &unstructured.Unstructured{Object: fields}
	if object.GetName() == "" && object.GetGenerateName() == "" {
		return nil, d.Fault("metadata", fmt.Sprintf("the %s has no name; add metadata: {name: NAME}", d.Kind))
	}
	if err := d.checkAddress(); err != nil {
		return nil, err
	}
	for _, field := range serverFields {
		unstructured.RemoveNestedField(fields, "metadata", field)
	}
	return object, nil
}

// checkAddress refuses a name or namespace that cannot be part of a URL, so that the API server would never see it.
func (d Document) checkAddress() error {
	const advice = "%.80q cannot be a name; use lower-case letters, digits and '-'"
	switch {
	case len(content.IsPathSegmentName(d.Namespace)) > 0:
		return d.Fault("metadata.namespace", fmt.Sprintf(advice, d.Namespace))
	case len(content.IsPathSegmentName(d.Name)) == 0:
		return nil
	case d.Kind == "Model":
		return d.Fault("metadata.name", fmt.Sprintf(advice+", and put it in spec.servedName", d.Name))
	}
	return d.Fault("metadata.name", fmt.Sprintf(advice, d.Name))
}

func (d Document) goType() (reflect.Type, error) {
	if !d.Ours() {
		return anyType, nil
	}
	if want := v1alpha1.GroupVersion.String(); d.APIVersion != want {
		return nil, d.Fault("apiVersion", fmt.Sprintf("%q is not known; use %s", d.APIVersion, want))
	}
	if target := kinds[d.Kind]; target != nil {
		return target, nil
	}
	if d.Kind == "Replica" || d.Kind == "Revision" {
		return nil, d.Fault("kind", "only Recua writes a "+d.Kind+"; change its Model")
	}
	return nil, d.Fault("kind", fmt.Sprintf("%q is not known; %s", d.Kind, suggest(d.Kind, sortedKeys(kinds))))
}

// Decode fills a struct with json tags from the document. It ignores unknown fields, and takes a number or boolean as
// it was typed where the struct has a string.
func (d Document) Decode(into any) error {
	data, err := d.encode(reflect.TypeOf(into))
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return d.Fault("", err.Error())
	}
	return nil
}

// JSON returns the whole document, with the types that YAML gives its values.
func (d Document) JSON() ([]byte, error) { return d.encode(anyType) }

func (d Document) encode(target reflect.Type) ([]byte, error) {
	w := walker{file: d.File}
	value := w.value(d.root, target, "")
	if len(w.faults) > 0 {
		return nil, errors.Join(w.faults...)
	}
	return json.Marshal(value)
}

// Fault places a message at the line of a field such as spec.adapters[0].name, or of its nearest parent that was written.
func (d Document) Fault(field, message string) *Fault {
	fault := &Fault{File: d.File, Line: d.Line, Field: field, Message: message}
	for node, rest := d.root, field; node != nil && rest != ""; {
		var at *yaml.Node
		if at, node, rest = step(node, rest); at != nil {
			fault.Line = at.Line
		}
	}
	return fault
}

// step follows the first part of a path. It matches keys as they are, since they may hold dots.
func step(node *yaml.Node, path string) (at, next *yaml.Node, rest string) {
	path = strings.TrimLeft(path, ".[]")
	if node.Kind == yaml.SequenceNode {
		digits, rest, _ := strings.Cut(path, "]")
		if i, err := strconv.Atoi(digits); err == nil && i >= 0 && i < len(node.Content) {
			return node.Content[i], node.Content[i], rest
		}
	}
	for key, value := range pairs(node) {
		if rest, ok := strings.CutPrefix(path, key.Value); ok && (rest == "" || strings.ContainsAny(rest[:1], ".[]")) {
			return key, value, rest
		}
	}
	return nil, nil, ""
}

// pairs yields the keys and values of a mapping, and nothing for any other node.
func pairs(node *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		if node == nil || node.Kind != yaml.MappingNode {
			return
		}
		for pair := range slices.Chunk(node.Content, 2) {
			if !yield(pair[0], pair[1]) {
				return
			}
		}
	}
}

func child(mapping *yaml.Node, name string) *yaml.Node {
	for key, value := range pairs(mapping) {
		if key.Value == name && !isNull(value) {
			return value
		}
	}
	return nil
}

func text(mapping *yaml.Node, name string) string {
	if value := child(mapping, name); value != nil {
		return value.Value
	}
	return ""
}

func without(mapping *yaml.Node, name string) *yaml.Node {
	rest := &yaml.Node{Kind: yaml.MappingNode, Line: mapping.Line}
	for key, value := range pairs(mapping) {
		if key.Value != name {
			rest.Content = append(rest.Content, key, value)
		}
	}
	return rest
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }
