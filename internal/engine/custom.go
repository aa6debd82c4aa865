package engine

import (
	"errors"
	"strconv"
	"strings"

	"recua.dev/recua/api/v1alpha1"
)

func custom() definition {
	return definition{
		Capabilities: Capabilities{Title: "a custom engine", MultiNode: true, Ray: true},
		check:        checkCustom,
		command:      customCommand,
	}
}

func checkCustom(spec v1alpha1.ReplicaSpec) error {
	if len(spec.Engine.Command) == 0 {
		return errors.New("a custom engine needs engine.command, such as [my-server, --port, $(PORT)]")
	}
	if spec.Parallelism.Tensor != nil && spec.Ray == nil {
		return checkRanks(ShapeOf(spec.Workload))
	}
	return nil
}

func customCommand(s Start) Command {
	var c Command
	for _, v := range s.variables() {
		c.set(v.name, v.value)
	}
	return c
}

type variable struct{ name, value string }

func (s Start) variables() []variable {
	shape := ShapeOf(s.Spec.Workload)
	return []variable{
		{"HOST", s.Host},
		{"PORT", strconv.Itoa(s.Ports.Engine)},
		{"MODEL_NAME", s.Spec.ServedName},
		{"MODEL_PATH", s.Weights},
		{"ENGINE_API_KEY", s.Key},
		{"NODE_RANK", strconv.Itoa(s.Rank)},
		{"NODE_COUNT", strconv.Itoa(shape.Nodes)},
		{"NODE_ADDRESS", s.Address},
		{"LEADER_ADDRESS", s.Leader},
		{"LEADER_PORT", strconv.Itoa(s.LeaderPorts.Group)},
		{"TENSOR_PARALLEL", strconv.Itoa(shape.Tensor)},
		{"PIPELINE_PARALLEL", strconv.Itoa(shape.Pipeline)},
		{"DATA_PARALLEL", strconv.Itoa(shape.Data)},
	}
}

// Expand replaces each $(NAME) that Recua defines, in one pass. $$(NAME) stands for the text $(NAME), as in a
// container's command, and anything else is left as it is.
func (s Start) Expand(args []string) []string {
	var pairs []string
	for _, v := range s.variables() {
		reference := "$(" + v.name + ")"
		pairs = append(pairs, "$"+reference, reference, reference, v.value)
	}
	replacer := strings.NewReplacer(pairs...)
	expanded := make([]string, len(args))
	for i, arg := range args {
		expanded[i] = replacer.Replace(arg)
	}
	return expanded
}
