package manifest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// maxFaults is how many faults of one document are reported.
const maxFaults = 20

var (
	anyType         = reflect.TypeFor[any]()
	unmarshalerType = reflect.TypeFor[json.Unmarshaler]()
)

// walker turns YAML nodes into JSON values, led by the Go type that they are meant for. Unlike decoding into that type,
// this keeps exactly the fields that were written, which server-side apply depends on.
type walker struct {
	file string
	// strict refuses unknown fields.
	strict bool
	faults []error
}

func (w *walker) fault(node *yaml.Node, path, format string, args ...any) any {
	if len(w.faults) < maxFaults {
		w.faults = append(w.faults, &Fault{File: w.file, Line: node.Line, Field: path, Message: fmt.Sprintf(format, args...)})
	}
	return nil
}

func (w *walker) value(node *yaml.Node, target reflect.Type, path string) any {
	if len(w.faults) == maxFaults {
		return nil
	}
	target = w.shape(target)
	scalar, want := scalarReader(target)
	switch {
	case scalar != nil && node.Kind == yaml.ScalarNode:
		value, err := scalar(node)
		if err != nil {
			return w.fault(node, path, "%v", err)
		}
		return value
	case scalar != nil:
		return w.fault(node, path, "is %s; it must be %s", describe(node), want)
	case node.Kind == yaml.ScalarNode && (target == anyType || isNull(node)):
		return untyped(node)
	case node.Kind == yaml.SequenceNode && (target == anyType || target.Kind() == reflect.Slice):
		return w.list(node, target, path)
	case target.Kind() == reflect.Slice:
		return w.fault(node, path, "is %s; it must be a list, written [a, b] or with a dash before each item", describe(node))
	case node.Kind == yaml.MappingNode:
		return w.mapping(node, target, path)
	case target.Kind() == reflect.Struct:
		return w.fault(node, path, "is %s; it must have fields (%s)", describe(node), strings.Join(sortedKeys(fieldsOf(target)), ", "))
	}
	return w.fault(node, path, "is %s; it must be a mapping, written {name: value}", describe(node))
}

// shape returns the type whose form a value of the target type has in JSON.
func (w *walker) shape(target reflect.Type) reflect.Type {
	for target.Kind() == reflect.Pointer {
		target = target.Elem()
	}
	switch {
	case special[target].read != nil:
		return target
	case w.strict && target == reflect.TypeFor[runtime.RawExtension]():
		// Every free-form field of our kinds is a pod template.
		return reflect.TypeFor[corev1.PodTemplateSpec]()
	case target.Kind() == reflect.Interface, target == reflect.TypeFor[[]byte](), reflect.PointerTo(target).Implements(unmarshalerType):
		return anyType
	}
	return target
}

func (w *walker) list(node *yaml.Node, target reflect.Type, path string) []any {
	if target != anyType {
		target = target.Elem()
	}
	items := make([]any, 0, len(node.Content))
	for i, item := range node.Content {
		if dashAlone := isNull(item) && item.Value == ""; !dashAlone {
			items = append(items, w.value(item, target, fmt.Sprintf("%s[%d]", path, i)))
		}
	}
	return items
}

func (w *walker) mapping(node *yaml.Node, target reflect.Type, path string) map[string]any {
	var fields map[string]reflect.Type
	if target.Kind() == reflect.Struct {
		fields = fieldsOf(target)
	}
	values := map[string]any{}
	for key, value := range pairs(node) {
		at, field := strings.TrimPrefix(path+"."+key.Value, "."), fields[key.Value]
		mergeDirective := strings.HasPrefix(key.Value, "$") && strings.Contains(path, "odTemplate")
		switch {
		case target.Kind() == reflect.Map:
			field = target.Elem()
		case field == nil && (target == anyType || !w.strict || mergeDirective):
			field = anyType
		case field == nil && len(w.faults) == maxFaults:
			return nil
		case field == nil:
			w.fault(key, at, "unknown field; %s", advise(key.Value, fields))
			continue
		}
		if !isNull(value) || target.Kind() == reflect.Map && field.Kind() == reflect.String {
			values[key.Value] = w.value(value, field, at)
		}
	}
	return values
}

// fieldsOf returns the types of a struct's fields by their names in JSON.
func fieldsOf(target reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	for field := range target.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case name == "" && field.Anonymous && field.Type.Kind() == reflect.Struct:
			inner := fieldsOf(field.Type)
			maps.Copy(inner, fields)
			fields = inner
		case name != "-" && field.IsExported():
			fields[cmp.Or(name, field.Name)] = field.Type
		}
	}
	return fields
}

func describe(node *yaml.Node) string {
	switch node.Kind {
	case yaml.MappingNode:
		return "a mapping"
	case yaml.SequenceNode:
		return "a list"
	}
	return fmt.Sprintf("%.80q", node.Value)
}
