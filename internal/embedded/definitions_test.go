package embedded_test

import (
	"slices"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"recua.dev/recua/internal/embedded"
)

func TestKubectlExplainDescribesEveryFieldAndItsDefault(t *testing.T) {
	definitions, err := embedded.Definitions()
	check(t, err)
	for _, definition := range definitions {
		kind, root := definition.Spec.Names.Kind, definition.Spec.Versions[0].Schema.OpenAPIV3Schema
		if root.Description == "" || len(root.Properties["spec"].Properties) == 0 {
			t.Errorf("%s has no description or no spec", kind)
		}
		// The API server describes metadata itself.
		delete(root.Properties, "metadata")
		for name, field := range root.Properties {
			usersWrite := name == "spec" && kind != "Replica" && kind != "Revision"
			checkDescriptions(t, kind+"."+name, field, usersWrite)
		}
	}
}

// checkDescriptions wants a default of each optional scalar. A list, map or object that is left out is just empty.
func checkDescriptions(t *testing.T, path string, schema apiextensionsv1.JSONSchemaProps, wantDefaults bool) {
	if schema.Description == "" {
		t.Errorf("%s has no description", path)
	}
	if schema.Items != nil {
		schema = *schema.Items.Schema
	}
	for name, field := range schema.Properties {
		scalar := field.Type != "object" && field.Type != "array"
		if wantDefaults && scalar && !slices.Contains(schema.Required, name) && !strings.Contains(field.Description, "Default:") {
			t.Errorf("%s.%s is optional, and its description gives no default", path, name)
		}
		ofKubernetes := name == "env" || name == "resources" || name == "resize"
		checkDescriptions(t, path+"."+name, field, wantDefaults && !ofKubernetes)
	}
}

// Other projects have kinds named Model, Replica, Revision and Operation, and kubectl then picks one of them.
func TestEveryKindHasAShortNameOfItsOwn(t *testing.T) {
	definitions, err := embedded.Definitions()
	check(t, err)
	seen := map[string]bool{}
	for _, definition := range definitions {
		names := definition.Spec.Names
		if len(names.ShortNames) != 1 || seen[names.ShortNames[0]] || !slices.Contains(names.Categories, "recua") {
			t.Fatalf("%s has the names %+v", names.Kind, names)
		}
		seen[names.ShortNames[0]] = true
	}
}
