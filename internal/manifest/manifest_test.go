package manifest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

const (
	head  = "apiVersion: recua.dev/v1alpha1\nkind: Model\nmetadata:\n  name: qwen\n"
	clean = head + "spec:\n  servedName: Größe 🦙\n  replicas: 2\n"
	want  = `{"apiVersion":"recua.dev/v1alpha1","kind":"Model","metadata":{"name":"qwen"},"spec":{"replicas":2,"servedName":"Größe 🦙"}}`
)

// objects returns each object of a file as JSON, one to a line.
func objects(content string) (string, error) {
	documents, err := Parse("m.yaml", []byte(content))
	if err != nil {
		return "", err
	}
	var lines []string
	for _, d := range documents {
		object, err := d.Object()
		if err != nil {
			return "", err
		}
		data, err := json.Marshal(object.DeepCopy().Object)
		if err != nil {
			panic(err)
		}
		lines = append(lines, string(data))
	}
	return strings.Join(lines, "\n"), nil
}

func encoded(t *testing.T, e encoding.Encoding) string {
	text, err := e.NewEncoder().String(strings.ReplaceAll(clean, "\n", "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestFilesAsPeopleSaveThemReadLikeCleanOnes(t *testing.T) {
	twice := want + "\n" + want
	for name, c := range map[string]struct{ content, want string }{
		"clean":             {clean, want},
		"BOM and CRLF":      {encoded(t, unicode.UTF8BOM), want},
		"CR":                {strings.ReplaceAll(clean, "\n", "\r"), want},
		"UTF-16 LE":         {encoded(t, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)), want},
		"UTF-16 BE":         {encoded(t, unicode.UTF16(unicode.BigEndian, unicode.UseBOM)), want},
		"UTF-16, no BOM":    {encoded(t, unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)), want},
		"UTF-32":            {encoded(t, utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)), want},
		"Latin-1 comment":   {"# caf\xe9\n" + clean, want},
		"no-break spaces":   {strings.ReplaceAll(clean, "  ", "\u00a0\u00a0"), want},
		"empty documents":   {"---\n# nothing\n---\n" + clean + "---\n---\n", want},
		"joined with BOMs":  {"\ufeff" + clean + "---\n\ufeff" + clean, twice},
		"JSON":              {strings.ReplaceAll(want, `"kind"`, "\n\t\"kind\""), want},
		"JSON with escapes": {strings.ReplaceAll(want, "🦙", `\ud83e\udd99`), want},
		"JSON lines":        {twice, twice},
		"JSON array":        {"[" + want + "," + want + "]", twice},
		"List":              {"apiVersion: v1\nkind: List\nitems:\n- " + want + "\n- " + want, twice},
		"merge key":         {head + "spec:\n  <<: {replicas: 5, servedName: Größe 🦙}\n  replicas: 2\n", want},
		"exported":          {strings.Replace(clean, "qwen\n", "qwen\n  uid: x\n  resourceVersion: 7\n  creationTimestamp: null\n", 1) + "status: {newer: 1}\n", want},
	} {
		if got, err := objects(c.content); err != nil || got != c.want {
			t.Errorf("%s: got %s, %v", name, got, err)
		}
	}
}

func TestValuesTakeTheTypeOfTheirField(t *testing.T) {
	for spec, want := range map[string]string{
		`{engine: {args: [--len, 8192, 0.90, 1e5, 010, True, no, null, 2024-01-02]}}`: `{"engine":{"args":["--len","8192","0.90","1e5","010","True","no","null","2024-01-02"]}}`,
		`{engine: {env: [{name: A, value: 1.10}]}}`:                                   `{"engine":{"env":[{"name":"A","value":"1.10"}]}}`,
		`{podTemplate: {spec: {nodeSelector: {gpu: true}, $patch: merge}}}`:           `{"podTemplate":{"spec":{"$patch":"merge","nodeSelector":{"gpu":"true"}}}}`,
		`{resources: {limits: {cpu: 0.5, nvidia.com/gpu: 1}}}`:                        `{"resources":{"limits":{"cpu":"0.5","nvidia.com/gpu":1}}}`,
		`{replicas: "3", stopped: yes, nodes: 2.0, ray: {}, prefill: }`:               `{"nodes":2,"ray":{},"replicas":3,"stopped":true}`,
		`{rollout: {maxSurge: 25%, maxUnavailable: 0, drainTimeout: 0}}`:              `{"rollout":{"drainTimeout":"0s","maxSurge":"25%","maxUnavailable":0}}`,
		`{engine: &e {args: [1]}, prefill: {engine: *e}}`:                             `{"engine":{"args":["1"]},"prefill":{"engine":{"args":["1"]}}}`,
	} {
		if got, err := objects(head + "spec: " + spec); err != nil || !strings.HasSuffix(got, `"spec":`+want+"}") {
			t.Errorf("%s: got %s, %v", spec, got, err)
		}
	}
}

func TestFaultsNameThePlaceAndTheFix(t *testing.T) {
	laughs := "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := range 9 {
		laughs += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 8))
	}
	fits := head + strings.Join(strings.Split(laughs, "\n")[:6], "\n") + "\n---\n"
	for content, want := range map[string]string{
		strings.Repeat(fits, 4):                                 `the file is too deep or too large`,
		head + "spec: [" + strings.Repeat("a,", maxNodes) + "]": `more than 1048576 lines and list items`,
		head + "spec:\n  replcias: 2":                           `m.yaml:6: spec.replcias: unknown field; did you mean "replicas"?`,
		head + "spec:\n  served_name: x":                        `did you mean "servedName"?`,
		head + "spec:\n  args: [x]":                             `m.yaml:6: spec.args: unknown field; did you mean engine.args?`,
		head + "spec:\n  routing: {colour: x}":                  `spec.routing.colour: unknown field; use one of maxConcurrency,`,
		head + "spec:\n  a: 1\n  replicas: two":                 "\n" + `m.yaml:7: spec.replicas: "two" is not a whole number`,
		head + "spec:\n  replicas: 4294967297":                  `is not a whole number up to 2147483647`,
		head + "spec:\n  engine: vllm":                          `spec.engine: is "vllm"; it must have fields (args,`,
		head + "spec:\n  engine:\n    args: --x 1":              `m.yaml:7: spec.engine.args: is "--x 1"; it must be a list`,
		head + "spec:\n  engine: {args: [{a: 1}]}":              `spec.engine.args[0]: is a mapping; it must be text; put it in quotes`,
		head + "spec:\n  resources: {limits: {memory: 16 GB}}":  `spec.resources.limits.memory: "16 GB" is not a quantity; did you mean 16Gi?`,
		head + "spec:\n  storage: {size: 1e-999999999}":         `is not a quantity`,
		head + "spec:\n  routing: {timeout: 600}":               `"600" is not a duration; use the units`,
		head + "spec:\n\treplicas: 2":                           `m.yaml:6: YAML cannot be indented with tabs`,
		head + "spec:\n  nodes: 2\n\treplicas: 2":               `m.yaml:7: YAML cannot be indented with tabs`,
		head + "spec:\n  servedName: caf\xe9":                   `m.yaml:6: "caf�" has a character in an unknown encoding; save the file as UTF-8`,
		head + "spec:\n  source: {{ .Values.x }}":               `render it first`,
		head + "spec: &s {prefill: *s}":                         `too deep or too large`,
		head + "spec: [":                                        `not valid YAML or JSON`,
		"```yaml\n" + head + "```":                              `m.yaml:1: this line is Markdown's`,
		"{\n// note\n\"kind\": 1}":                              `m.yaml:2: neither JSON nor YAML has such comments`,
		strings.Replace(head, "kind: ", "kind:\u00a0", 1):       `m.yaml:2: this line has a no-break space`,
		head + head: `m.yaml:5: "apiVersion" is given twice (first on line 1)`,
		"{\n\"apiVersion\": \"recua.dev/v1\",\n\"kind\": \"M\"}": `m.yaml:2: apiVersion: "recua.dev/v1" is not known; use recua.dev/v1alpha1`,
		strings.Replace(head, "Model", "model", 1):               `m.yaml:2: kind: "model" is not known; did you mean "Model"?`,
		strings.Replace(head, "apiVersion", "apiversion", 1):     `m.yaml:1: apiversion: unknown field; did you mean "apiVersion"?`,
		strings.Replace(head, "name: qwen", "labels: {}", 1):     `m.yaml:3: metadata: the Model has no name`,
		strings.Replace(head, "qwen", "Qwen/Qwen3", 1):           `m.yaml:4: metadata.name: "Qwen/Qwen3" cannot be a name; use lower-case letters, digits and '-', and put it in spec.servedName`,
		"just words":            `m.yaml:1: this is not a manifest`,
		"GGUF\x03\x00\x00\x00x": `this is not a text file`,
		laughs:                  `too deep or too large`,
	} {
		if _, err := objects(content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.200q\n got %v\nwant %s", content, err, want)
		}
	}
}

func TestFaultFindsTheLineOfAField(t *testing.T) {
	documents, err := Parse("m.yaml", []byte(head+"spec:\n  adapters:\n  - name: a\n  - name: b\n    source: x\n  resources:\n    limits:\n      nvidia.com/gpu: 1\n"))
	if err != nil {
		t.Fatal(err)
	}
	for field, want := range map[string]int{"spec.adapters[1].source": 9, "spec.adapters[0].source": 7, "spec.resources.limits[nvidia.com/gpu]": 12, "other": 1} {
		if got := documents[0].Fault(field, "").Line; got != want {
			t.Errorf("%s is on line %d, want %d", field, got, want)
		}
	}
}

func TestDecodeReadsForeignKindsLeniently(t *testing.T) {
	documents, err := Parse("m.yaml", []byte("apiVersion: other.example/v1\nkind: Model\nspec: {args: [0.90], more: 1}"))
	if err != nil {
		t.Fatal(err)
	}
	var got struct {
		Spec struct {
			Args []string `json:"args"`
		} `json:"spec"`
	}
	if err := documents[0].Decode(&got); err != nil || documents[0].Ours() || fmt.Sprint(got.Spec.Args) != "[0.90]" {
		t.Errorf("got %v, ours %v, %v", got, documents[0].Ours(), err)
	}
}

func TestReadTakesFoldersAndStandardInput(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{"a.YAML": clean, "b.json": want, "notes.txt": "words", "._a.yaml": "\x00\x05x"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	documents, err := Read([]string{dir, "-"}, strings.NewReader(clean))
	if err != nil || len(documents) != 3 || documents[2].File != "stdin" {
		t.Errorf("got %v, %v", documents, err)
	}
	for input, want := range map[string]string{"# nothing": "no manifest in -", strings.Repeat(" ", MaxSize+1): "larger than 16 MiB"} {
		if _, err := Read([]string{"-"}, strings.NewReader(input)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func FuzzParseGivesObjectsOrNamesTheFile(f *testing.F) {
	for _, seed := range []string{clean, want, head + "spec: {engine: &e {args: [1]}, <<: *e, storage: {size: 1Gi}}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		if _, err := objects(content); err != nil && !strings.HasPrefix(err.Error(), "m.yaml:") {
			t.Errorf("the error does not name the file: %v", err)
		}
	})
}

func TestAnAliasIsWrittenOutWithoutItsAnchor(t *testing.T) {
	documents, err := Parse("m.yaml", []byte(head+"a: &x [1]\nb: *x\n"))
	if err != nil {
		t.Fatal(err)
	}
	if text, err := documents[0].YAML(); err != nil || string(text) != head+"a: [1]\nb: [1]\n" {
		t.Errorf("got %q, %v", text, err)
	}
}

func TestATimeMayBeWrittenInAnyWayThatLeavesNoDoubt(t *testing.T) {
	for _, text := range []string{"2027-03-01", "2027-03-01T01:00:00+01:00", "2027-03-01 00:00:00Z", "2027-03-01T01:00:00+0100"} {
		got, err := objects(strings.Replace(head, "Model", "APIKey", 1) + "spec:\n  expires: " + text)
		if err != nil || !strings.Contains(got, `"expires":"2027-03-01T00:00:00Z"`) {
			t.Errorf("%s: got %s, %v", text, got, err)
		}
	}
}
