package convert

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"recua.dev/recua/internal/manifest"
)

// object is the schema of a foreign kind with a spec of type S.
type object[S any] struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            S                 `json:"spec"`
	Status          any               `json:"status" note:"Recua writes its own"`
}

// input is a document that is being converted.
type input struct {
	manifest.Document
	*converter
	// layers are the documents that were merged below this one, the lowest first.
	layers []manifest.Document
	// quiet drops notes, for a document that is converted in its own turn.
	quiet bool
}

// place puts a message at a field, in whichever layer has it.
func (in input) place(path, format string, args []any) manifest.Fault {
	message := strings.ReplaceAll(fmt.Sprintf(format, args...), unknown, "NAME")
	for _, d := range slices.Backward(append(slices.Clone(in.layers), in.Document)) {
		if numbered, found := d.Find(path); found {
			return *d.Fault(numbered, message)
		}
	}
	numbered, _ := in.Find(path)
	return *in.Fault(numbered, message)
}

func (in input) remark(n Note) {
	if !in.quiet && !slices.Contains(in.result.Notes, n) {
		in.result.Notes = append(in.result.Notes, n)
	}
}

// note says that a field is not needed, or what became of it.
func (in input) note(path, format string, args ...any) {
	in.remark(Note{Fault: in.place(path, format, args)})
}

// warn says what will differ, and what to do.
func (in input) warn(path, format string, args ...any) {
	in.remark(Note{Fault: in.place(path, format, args), Warning: true})
}

// fail makes the conversion fail, once all documents have been looked at.
func (in input) fail(path, format string, args ...any) {
	fault := in.place(path, format, args)
	if !slices.ContainsFunc(in.faults, func(err error) bool { return err.Error() == fault.Error() }) {
		in.faults = append(in.faults, &fault)
	}
}

// read decodes the document against its schema, and remarks on the fields that the schema's tags leave out.
func read[S any](in input) (o object[S], ok bool) {
	if err := cmp.Or(in.Check(&o), in.Decode(&o)); err != nil {
		in.faults = append(in.faults, err)
		return o, false
	}
	if o.Metadata.Name == "" && o.Metadata.GenerateName == "" {
		in.fail("metadata", "the %s has no name; add metadata: {name: NAME}", in.Kind)
		return o, false
	}
	in.account(reflect.ValueOf(o), "")
	return o, true
}

// peek decodes a document that is referred to. Its faults are reported in its own turn.
func peek[S any](d manifest.Document) object[S] {
	var o object[S]
	_ = d.Decode(&o)
	return o
}

// account acts on the tags of each field that has a value.
func (in input) account(v reflect.Value, path string) {
	switch v.Kind() {
	case reflect.Pointer:
		in.account(v.Elem(), path)
	case reflect.Slice:
		for i := range v.Len() {
			in.account(v.Index(i), item(path, i))
		}
	case reflect.Struct:
		if owner := v.Type().PkgPath(); owner != "" && owner != reflect.TypeFor[input]().PkgPath() {
			return
		}
		for field, value := range v.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if at := strings.Trim(path+"."+name, "."); !blank(value) && !in.obey(field.Tag, at) {
				in.account(value, at)
			}
		}
	}
}

// obey reports whether a field's tags have dealt with it.
func (in input) obey(tag reflect.StructTag, path string) bool {
	if version := tag.Get("only"); version != "" && version != typeOf(in.Document).Version {
		in.fail(path, "unknown field; only %s has it", version)
		return true
	}
	if why, tagged := tag.Lookup("note"); tagged {
		in.note(path, "not needed: %s", why)
		return true
	}
	why, tagged := tag.Lookup("warn")
	if tagged {
		in.warn(path, "left out: %s", cmp.Or(why, "Recua has nothing like it; check that you can do without"))
	}
	return tagged
}

// blank is true for a value that says nothing: absent, empty or false.
func blank(v reflect.Value) bool {
	if v.Kind() == reflect.Interface && !v.IsNil() {
		if v = v.Elem(); v.Kind() == reflect.Float64 {
			return false
		}
	}
	return v.IsZero() || (v.Kind() == reflect.Map || v.Kind() == reflect.Slice) && v.Len() == 0
}
