// Apidoc prints the API reference, in Markdown, from the chart's CRDs.
package main

import (
	"fmt"
	"log"
	"maps"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"recua.dev/recua/internal/embedded"
)

type schema = apiextensionsv1.JSONSchemaProps

// kinds is the order of the page.
var kinds = []string{"Model", "Preset", "Operation", "AccessPolicy", "APIKey", "Replica", "Revision"}

// Fields that are not spelt out: those of Kubernetes' own types, and those that the Model's spec already explains.
var (
	kubernetesFields = []string{"env", "resources", "resize", "conditions"}
	repeatedFields   = []string{"settings", "previous", "serving"}
	workloadFields   = []string{"engine", "parallelism", "ray", "storage", "gang", "autoscaling", "adapters"}
)

func main() {
	definitions, err := embedded.Definitions()
	if err != nil {
		log.Fatal(err)
	}
	schemas := map[string]*schema{}
	for _, d := range definitions {
		schemas[d.Spec.Names.Kind] = d.Spec.Versions[0].Schema.OpenAPIV3Schema
	}
	if len(schemas) != len(kinds) {
		log.Fatalf("the chart has the kinds %v; list them all here", slices.Sorted(maps.Keys(schemas)))
	}
	fmt.Println("# API reference\n\nThe kinds of `recua.dev/v1alpha1`. `make generate` writes this page, and `kubectl explain` shows the same.")
	for _, kind := range kinds {
		root := schemas[kind]
		fmt.Printf("\n## %s\n\n%s\n", kind, prose(root.Description))
		if kind == "Preset" {
			fmt.Printf("\n%s\n", prose(root.Properties["spec"].Description))
			continue
		}
		fmt.Println("\n| field | type | meaning |\n|---|---|---|")
		for _, part := range []string{"spec", "status"} {
			printFields(kind, part, root.Properties[part])
		}
	}
}

func printFields(kind, path string, s schema) {
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		field := s.Properties[name]
		text := typeOf(field)
		if slices.Contains(s.Required, name) && strings.HasPrefix(path, "spec") {
			text += ", required"
		}
		fmt.Printf("| `%s.%s` | %s | %s |\n", path, name, text, prose(field.Description))
		explained := slices.Contains(workloadFields, name) && (path == "spec.prefill" || kind == "Replica" && path == "spec")
		switch {
		case explained || slices.Contains(kubernetesFields, name) || slices.Contains(repeatedFields, name):
		case field.Items != nil:
			printFields(kind, path+"."+name+"[]", *field.Items.Schema)
		default:
			printFields(kind, path+"."+name, field)
		}
	}
}

func typeOf(s schema) string {
	switch {
	case len(s.Enum) > 0:
		values := make([]string, len(s.Enum))
		for i, value := range s.Enum {
			values[i] = strings.Trim(string(value.Raw), `"`)
		}
		return strings.Join(values, ", ")
	case s.XIntOrString:
		return "number or string"
	case s.Items != nil:
		return "list of " + typeOf(*s.Items.Schema)
	case s.AdditionalProperties != nil:
		return "map"
	}
	return s.Type
}

var markup = strings.NewReplacer("|", `\|`, "*", `\*`, "<", `\<`, "$", `\$`)

func prose(description string) string {
	return markup.Replace(strings.Join(strings.Fields(description), " "))
}
