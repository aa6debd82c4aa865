package convert

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/manifest"
	"recua.dev/recua/internal/plan"
	"recua.dev/recua/internal/runtime/kube"
)

// written is an object as it appears in the output.
type written struct {
	APIVersion string            `json:"apiVersion"`
	Kind       string            `json:"kind"`
	Metadata   metav1.ObjectMeta `json:"metadata"`
	Spec       any               `json:"spec,omitempty"`
	Data       map[string]string `json:"data,omitempty"`
}

// emit writes an object of ours.
func (in input) emit(kind string, metadata metav1.ObjectMeta, spec any) {
	id := kind + " " + cmp.Or(metadata.Namespace, in.Options.Namespace) + "/" + metadata.Name
	if first, twice := in.written[id]; twice && metadata.Name != "" {
		in.warn("metadata.name", "%s:%d also becomes %s; rename or remove one", first.File, first.Line, id)
	}
	in.written[id] = in.Document
	in.write(written{APIVersion: v1alpha1.GroupVersion.String(), Kind: kind, Metadata: metadata, Spec: spec})
}

func (in input) write(o written) {
	text, err := tidyYAML(o)
	var documents []manifest.Document
	if err == nil {
		documents, err = manifest.Parse(in.File+" (converted)", text)
	}
	if err != nil {
		in.fail("", "%v", err)
	}
	in.result.Documents = append(in.result.Documents, documents...)
}

// emitModel writes a Model, having made sure that the controller would accept it with these Presets.
func (in input) emitModel(metadata metav1.ObjectMeta, spec v1alpha1.ModelSpec, presets ...v1alpha1.Preset) {
	if len(in.faults) > 0 {
		// Checking what was made from a faulty input would only repeat the fault in other words.
		return
	}
	model := &v1alpha1.Model{ObjectMeta: metadata, Spec: spec}
	model.Name, model.Namespace = cmp.Or(model.Name, "model"), cmp.Or(model.Namespace, in.Options.Namespace)
	revision, err := plan.Resolve(model, presets, plan.Platform{Kubernetes: true})
	if err == nil {
		err = in.warnOfPermissions(model.Namespace, &revision.Settings)
	}
	if err != nil {
		in.fail("spec", "Recua could not run the result: %v", err)
	}
	in.emit("Model", metadata, spec)
}

// warnOfPermissions withholds each of the installer's permissions in turn, to learn which the Model needs.
func (in input) warnOfPermissions(namespace string, settings *v1alpha1.Settings) error {
	all := kube.Permissions{}
	names := []kube.Permission{"serviceAccounts", "root", "hostAccess", "privileged", "fileSources", "external"}
	for _, name := range names {
		all[name] = []string{"*"}
	}
	if err := all.Check(namespace, settings); err != nil {
		return err
	}
	for _, name := range names {
		others := maps.Clone(all)
		delete(others, name)
		if err := others.Check(namespace, settings); err != nil {
			in.warn("spec", "on Kubernetes, %v", err)
		}
	}
	return nil
}

// tidyYAML writes a value in block style, with its fields in their declared order.
func tidyYAML(value any) ([]byte, error) {
	var root yaml.Node
	if err := yaml.Unmarshal(encode(value), &root); err != nil {
		return nil, err
	}
	if err := tidy(&root); err != nil {
		return nil, err
	}
	return yaml.Marshal(&root)
}

func tidy(node *yaml.Node) error {
	node.Style = 0
	if node.Kind == yaml.ScalarNode && node.Tag == "!!str" {
		// This quotes also what only YAML 1.1, which kubectl reads, takes for a boolean.
		return node.Encode(node.Value)
	}
	for _, child := range node.Content {
		if err := tidy(child); err != nil {
			return err
		}
	}
	if node.Kind != yaml.MappingNode {
		return nil
	}
	var first, rest []*yaml.Node
	for pair := range slices.Chunk(node.Content, 2) {
		switch key, value := pair[0].Value, pair[1]; {
		case value.Tag == "!!null":
		case (key == "resources" || key == "metadata") && value.Kind == yaml.MappingNode && len(value.Content) == 0:
		case key == "name" || key == "presets":
			first = append(first, pair...)
		default:
			rest = append(rest, pair...)
		}
	}
	node.Content = append(first, rest...)
	return nil
}

// encode is for values of our own types, or decoded from JSON, which always encode.
func encode(value any) []byte {
	data, _ := json.Marshal(value)
	return data
}

// tree returns a value as maps and lists, without nulls.
func tree(value any) map[string]any {
	var root map[string]any
	_ = json.Unmarshal(encode(value), &root)
	dropNulls(root)
	return root
}

func dropNulls(node any) {
	switch node := node.(type) {
	case map[string]any:
		maps.DeleteFunc(node, func(_ string, child any) bool { return child == nil })
		for _, child := range node {
			dropNulls(child)
		}
	case []any:
		for _, child := range node {
			dropNulls(child)
		}
	}
}

// recode copies a value into another type by way of JSON.
func recode[T any](value any) (T, error) {
	var result T
	err := json.Unmarshal(encode(value), &result)
	return result, err
}

func same(a, b any) bool { return string(encode(a)) == string(encode(b)) }

func seconds[N int32 | int64](n *N) *v1alpha1.Duration {
	if n == nil || *n < 0 {
		return nil
	}
	return duration(time.Duration(min(int64(*n), 1<<32)) * time.Second)
}

// duration writes 1h and not 1h0m0s.
func duration(d time.Duration) *v1alpha1.Duration {
	text := strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(string(*v1alpha1.NewDuration(d)))
	return new(v1alpha1.Duration(text))
}
