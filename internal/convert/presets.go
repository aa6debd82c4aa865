package convert

import (
	"cmp"
	"slices"
	"strings"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/plan"
)

// factorOut has a Model name the Presets that its configs became, and leaves in its spec only what they do not supply.
// KServe merges before it builds the command line, so the two merges can differ; the Model then keeps everything.
func (in input) factorOut(model *v1alpha1.ModelSpec, existing []v1alpha1.Preset) []v1alpha1.Preset {
	if len(existing) > 0 {
		model.Presets = namesOf(existing)
		return existing
	}
	presets, want := in.layerPresets(), canonical(model.Settings)
	if !gives(presets, model.Settings, want) {
		presets = nil
		in.note("spec.baseRefs", "written out in the Model, since no merge with the Presets gives KServe's result")
	}
	own := tree(model.Settings)
	inherited := own
	if len(presets) == 0 {
		inherited, _ = own["prefill"].(map[string]any)
	}
	shrink(inherited, func() bool {
		smaller, err := recode[v1alpha1.Settings](own)
		return err == nil && smaller.Source == model.Source && gives(presets, smaller, want)
	})
	model.Presets = namesOf(presets)
	model.Settings, _ = recode[v1alpha1.Settings](own)
	return presets
}

func namesOf(presets []v1alpha1.Preset) (names []string) {
	for _, p := range presets {
		names = append(names, p.Name)
	}
	return names
}

// layerPresets returns the Presets of the document's configs that its Model could name.
func (in input) layerPresets() (presets []v1alpha1.Preset) {
	for _, d := range in.layers {
		preset, _ := input{Document: d, converter: in.converter, quiet: true}.presetOf(peek[llmSpec](d))
		preset.Namespace = cmp.Or(preset.Namespace, in.Options.Namespace)
		if in.sees(preset) {
			presets = append(presets, preset)
		}
	}
	return presets
}

// gives reports whether settings, laid over Presets, have the wanted canonical form.
func gives(presets []v1alpha1.Preset, own v1alpha1.Settings, want string) bool {
	var layers []v1alpha1.Settings
	for _, p := range presets {
		layers = append(layers, p.Spec)
	}
	merged, err := plan.Merge(append(layers, own)...)
	return err == nil && canonical(merged) == want
}

// canonical spells out what prefill inherits, and orders the lists that merge by name.
func canonical(s v1alpha1.Settings) string {
	if s = *s.DeepCopy(); s.Prefill != nil {
		s.Prefill.Workload = plan.PrefillWorkload(&s)
	}
	root := tree(s)
	sortNamed(root)
	return string(encode(root))
}

func sortNamed(node any) {
	switch node := node.(type) {
	case map[string]any:
		for _, child := range node {
			sortNamed(child)
		}
	case []any:
		slices.SortStableFunc(node, func(a, b any) int { return cmp.Compare(nameOf(a), nameOf(b)) })
		for _, child := range node {
			sortNamed(child)
		}
	}
}

// shrink removes from a tree each part that it can do without.
func shrink(fields map[string]any, enough func() bool) {
	for _, key := range sortedKeys(fields) {
		value := fields[key]
		if delete(fields, key); enough() {
			continue
		}
		fields[key] = value
		switch value := value.(type) {
		case map[string]any:
			shrink(value, enough)
		case []any:
			for i := len(value) - 1; i >= 0 && nameOf(value[i]) != ""; i-- {
				if fields[key] = slices.Delete(slices.Clone(value), i, i+1); enough() {
					value = fields[key].([]any)
				}
			}
			fields[key] = value
		}
	}
}

// withoutUnknown removes each value that holds the stand-in for a service's name: a command line whole, and of any
// other list the item.
func withoutUnknown(node any, key string) any {
	if !strings.Contains(string(encode(node)), unknown) {
		return node
	}
	switch node := node.(type) {
	case map[string]any:
		for key, child := range node {
			if node[key] = withoutUnknown(child, key); node[key] == nil {
				delete(node, key)
			}
		}
		return node
	case []any:
		if key != "args" && key != "command" {
			return filter(node, func(child any) bool { return !strings.Contains(string(encode(child)), unknown) })
		}
	}
	return nil
}
