package plan

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	strictjson "sigs.k8s.io/json"
)

// validatePodTemplate does the work of a schema, which pod templates lack so that the definitions stay small.
func validatePodTemplate(field string, raw *runtime.RawExtension) error {
	if raw == nil {
		return nil
	}
	var tree any
	if err := json.Unmarshal(raw.Raw, &tree); err != nil {
		return fmt.Errorf("%s: %w", field, err)
	}
	if hasVastQuantity(tree, false) {
		return fmt.Errorf("%s holds a quantity with an exponent of three digits or more; write it as 8Gi or 500m", field)
	}
	var template corev1.PodTemplateSpec
	unknown, err := strictjson.UnmarshalStrict(raw.Raw, &template)
	if err := cmp.Or(append(unknown, err)...); err != nil {
		return fmt.Errorf("%s: %w; it takes a pod's metadata and spec", field, err)
	}
	for _, container := range slices.Concat(template.Spec.Containers, template.Spec.InitContainers) {
		if container.Name == "" {
			return fmt.Errorf(`%s has a container without a name; the engine's is "main"`, field)
		}
	}
	return nil
}

var (
	quantityFields = []string{"limits", "requests", "overhead", "sizeLimit", "divisor"}
	vastExponent   = regexp.MustCompile(`[eE][+-]?[0-9]{3}`)
)

// hasVastQuantity finds values such as 1e-999999999, which take minutes to decode.
func hasVastQuantity(node any, isQuantity bool) bool {
	switch node := node.(type) {
	case string:
		return isQuantity && vastExponent.MatchString(node)
	case []any:
		return slices.ContainsFunc(node, func(item any) bool { return hasVastQuantity(item, isQuantity) })
	case map[string]any:
		for key, value := range node {
			if hasVastQuantity(value, isQuantity || slices.Contains(quantityFields, key)) {
				return true
			}
		}
	}
	return false
}
