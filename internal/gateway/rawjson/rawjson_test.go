package rawjson

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
)

func TestScanNamesTheFault(t *testing.T) {
	for text, want := range map[string]string{
		``:                "expected an object at byte 0",
		`[1]`:             "expected an object at byte 0",
		`{"a":1`:          "unexpected end at byte 6",
		`{"a":"b\"}`:      "unexpected end at byte 10",
		`{"a":1,}`:        "expected a field name in double quotes at byte 7",
		`{"a" 1}`:         "expected ':' at byte 5",
		`{"a":[1 2]}`:     "expected ',' or ']' at byte 8",
		`{"a":01}`:        "expected ',' or '}' at byte 6",
		`{"a":1.e3}`:      "expected a digit at byte 7",
		`{"a":NaN}`:       "expected a value at byte 5",
		`{"a":1}{"a":2}`:  "text after the object at byte 7",
		"{\"a\":1}\x00{}": "text after the object at byte 7",

		`{"a":` + strings.Repeat("[", MaxDepth):              "more than 128 levels of nesting at byte 132",
		"{" + strings.Repeat(`"":0,`, MaxMembers) + `"a":1}`: "more than 512 fields at byte 2566",
	} {
		if err := new(Object).Scan([]byte(text)); err == nil || err.Error() != want {
			t.Errorf("%.30q: got %v, want %s", text, err, want)
		}
	}
}

var a, b = NewField("a"), NewField("b")

func TestSpliceLeavesEveryOtherByte(t *testing.T) {
	for _, test := range []struct {
		text  string
		edits []Edit
		want  string
	}{
		{"\ufeff { \"z\" : 1.50 , \"a\" : [ ] }\n", []Edit{{a, []byte(`2`)}}, " { \"z\" : 1.50 , \"a\" : 2 }\n"},
		{`{"z":{"a":1} }`, []Edit{{a, []byte(`2`)}, {b, []byte(`3`)}}, `{"z":{"a":1},"a":2,"b":3 }`},
		{`{ }`, []Edit{{a, []byte(`2`)}}, `{"a":2 }`},
		{`{"a":1, "b":2, "z":3}`, []Edit{{a, nil}, {b, nil}}, `{"z":3}`},
		{`{"z":3, "a":1, "y":4, "b":2}`, []Edit{{a, nil}, {b, nil}}, `{"z":3, "y":4}`},
		{`{"\u0061":1}`, []Edit{{a, nil}, {b, []byte(`3`)}}, `{"b":3}`},
	} {
		var object Object
		if err := object.Scan([]byte(test.text)); err != nil {
			t.Fatal(err)
		}
		if got := string(bytes.Join(object.Splice(nil, test.edits), nil)); got != test.want {
			t.Errorf("%q: got %q, want %q", test.text, got, test.want)
		}
	}
}

// FuzzObject holds the scanner, the splicer and the finder against encoding/json.
func FuzzObject(f *testing.F) {
	for _, seed := range []string{
		`{}`, `{"a":"x\\","b":[{"a":-1.5e+3},null,true]}`, ` {"b":"\"a\":","z":{"a":{}},"a":{"n":"}"}} `, `{"\u0061":1,"a":2}`, `{"a":[}`,
	} {
		f.Add([]byte(seed), uint8(3))
	}
	f.Fuzz(func(t *testing.T, data []byte, step uint8) {
		data = bytes.TrimPrefix(data, byteOrderMark)
		var object Object
		err := object.Scan(data)
		found := find(data, int(step)+1)
		var want map[string]json.RawMessage
		switch {
		case json.Unmarshal(data, &want) != nil || want == nil:
			if err == nil && !bytes.Contains(data, []byte(`"`)) {
				t.Fatalf("accepted %q, whose fault is not inside a string", data)
			}
			return
		case len(data) > MaxDepth || !utf8.Valid(data):
			return
		case err != nil:
			t.Fatalf("refused %q: %v", data, err)
		}
		if got := object.Get("a"); !bytes.Equal(got, want["a"]) {
			t.Fatalf("a is %q, want %q", got, want["a"])
		}
		if len(want) == object.Len() && !bytes.Contains(data, []byte(`\u`)) && !bytes.Equal(found, want["a"]) {
			t.Fatalf("found %q, want %q", found, want["a"])
		}
		delete(want, "a")
		want["b"] = json.RawMessage(`7`)
		var got map[string]json.RawMessage
		spliced := bytes.Join(object.Splice(nil, []Edit{{a, nil}, {b, []byte(`7`)}}), nil)
		if err := json.Unmarshal(spliced, &got); err != nil || !cmp.Equal(got, want) {
			t.Fatalf("%q became %q: %v", data, spliced, err)
		}
	})
}

func find(data []byte, step int) []byte {
	var finder Finder
	finder.Reset(`"a"`)
	for ; len(data) > 0; data = data[min(step, len(data)):] {
		finder.Feed(data[:min(step, len(data))])
	}
	return finder.Value()
}
