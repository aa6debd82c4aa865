package ray

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"recua.dev/recua/api/v1alpha1"
)

// The labels that Ray gives a node by itself.
const (
	labelGroup  = "ray.io/node-group"
	labelNodeID = "ray.io/node-id"
)

// Labels are those of a node.
type Labels map[string]string

// Selector picks the nodes that meet all its constraints.
type Selector []Constraint

// Constraint demands that a label has one of the values, or with Not that it has none of them.
type Constraint struct {
	Key    string
	Values []string
	Not    bool
}

func (s Selector) matches(labels Labels) bool {
	for _, c := range s {
		if value, set := labels[c.Key]; (set && slices.Contains(c.Values, value)) == c.Not {
			return false
		}
	}
	return true
}

func (s Selector) String() string {
	var parts []string
	for _, c := range s {
		operator := "="
		if c.Not {
			operator = "!="
		}
		parts = append(parts, c.Key+operator+strings.Join(c.Values, "|"))
	}
	return strings.Join(parts, ", ")
}

// choice returns which of the bundle's selectors is the first that the labels meet, or -1. Without any it is 0.
func (b Bundle) choice(labels Labels) int {
	if len(b.Selectors) == 0 {
		return 0
	}
	return slices.IndexFunc(b.Selectors, func(s Selector) bool { return s.matches(labels) })
}

// constraints counts those of the bundle's last resort.
func (b Bundle) constraints() int {
	if len(b.Selectors) == 0 {
		return 0
	}
	return len(b.Selectors[len(b.Selectors)-1])
}

// LabelsOf predicts the labels with which a worker of the group will join.
func LabelsOf(group v1alpha1.RayWorkerGroup) Labels {
	labels, text := Labels{labelGroup: group.Name}, group.StartParams["labels"]
	if strings.HasPrefix(text, "{") {
		// Ray itself refuses what is not JSON, and the worker's failure then says so.
		_ = json.Unmarshal([]byte(text), &labels)
		return labels
	}
	for pair := range strings.SplitSeq(strings.Trim(text, `"`), ",") {
		if key, value, found := strings.Cut(pair, "="); found {
			labels[strings.TrimSpace(key)] = strings.TrimSpace(value)
		}
	}
	return labels
}

// ofSibling returns the labels that another worker of this node's group will have.
func (l Labels) ofSibling() Labels {
	shared := maps.Clone(l)
	delete(shared, labelNodeID)
	return shared
}
