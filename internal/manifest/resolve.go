package manifest

import (
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Aliases can make a small file stand for an endless one, so a file is bounded as it would be written out.
const (
	maxDepth = 100
	maxNodes = 1 << 20
)

var tooLarge = fmt.Sprintf("the file is too deep or too large (at most %d levels, and %d keys and values); split it, or look for an alias that repeats itself", maxDepth, maxNodes)

// resolver replaces aliases and merge keys with what they stand for, and checks what holds for every kind. One serves all
// documents of a file, which share its bounds.
type resolver struct{ nodes, bytes int }

func (r *resolver) visit(node *yaml.Node, depth int) *Fault {
	if node.Kind == yaml.AliasNode {
		*node = *node.Alias
	}
	// Written out again, each copy would define the anchor anew, which other parsers refuse.
	node.Anchor = ""
	r.nodes++
	r.bytes += len(node.Value)
	if depth > maxDepth || r.nodes > maxNodes || r.bytes > MaxSize {
		return &Fault{Line: node.Line, Message: tooLarge}
	}
	if strings.Contains(node.Value, "\ufffd") {
		return &Fault{Line: node.Line, Message: fmt.Sprintf("%.80q has a character in an unknown encoding; save the file as UTF-8", node.Value)}
	}
	for _, child := range node.Content {
		if fault := r.visit(child, depth+1); fault != nil {
			return fault
		}
	}
	if node.Kind == yaml.MappingNode {
		return merge(node)
	}
	return nil
}

// merge folds each "<<" into a mapping, whose own keys win, and refuses a key that is given twice.
func merge(mapping *yaml.Node) *Fault {
	var content, sources []*yaml.Node
	seen := map[string]int{}
	for key, value := range pairs(mapping) {
		first, twice := seen[key.Value]
		switch {
		case key.Kind != yaml.ScalarNode:
			return &Fault{Line: key.Line, Message: "a key must be plain text; if this is a template such as {{ .x }}, render it first"}
		case twice:
			return &Fault{Line: key.Line, Message: fmt.Sprintf("%q is given twice (first on line %d); remove one, or put --- between two manifests", key.Value, first)}
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			sources = append(sources, value.Content...)
		case key.Tag == "!!merge":
			sources = append(sources, value)
		default:
			seen[key.Value] = key.Line
			content = append(content, key, value)
		}
	}
	for _, source := range sources {
		if source.Kind != yaml.MappingNode {
			return &Fault{Line: source.Line, Message: "<< merges only mappings; point it at an anchor of one"}
		}
		for key, value := range pairs(source) {
			if _, taken := seen[key.Value]; !taken {
				seen[key.Value] = key.Line
				content = append(content, key, value)
			}
		}
	}
	mapping.Content = content
	return nil
}
