package engine

import (
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"recua.dev/recua/api/v1alpha1"
)

// Shape is how one copy is spread, with every default filled in.
type Shape struct {
	Nodes                  int
	Tensor, Pipeline, Data int
	Expert                 bool
	// GPUs are those of each node. With 0 the engine runs on CPUs, or on devices that resources do not count.
	GPUs int
}

// Ranks is the number of workers in the copy: one for each GPU.
func (s Shape) Ranks() int { return s.Tensor * s.Pipeline * s.Data }

func (s Shape) String() string {
	return fmt.Sprintf("tensor %d × pipeline %d × data %d", s.Tensor, s.Pipeline, s.Data)
}

// maxNumber keeps products of the numbers in a spec from overflowing.
const maxNumber = 1 << 15

// ShapeOf returns a workload's shape. A degree in engine.args wins over parallelism, as it does in the engine.
func ShapeOf(w v1alpha1.Workload) Shape {
	d, _ := define(w.Engine.Type)
	degree := func(field *int32, flags []string) int {
		return flagNumber(w.Engine.Args, int(valueOr(field, 0)), flags...)
	}
	s := Shape{
		Nodes:    max(1, int(valueOr(w.Nodes, 1))),
		Tensor:   degree(w.Parallelism.Tensor, d.shapeFlags[0]),
		Pipeline: max(1, degree(w.Parallelism.Pipeline, d.shapeFlags[1])),
		Data:     max(1, degree(w.Parallelism.Data, d.shapeFlags[2])),
		Expert:   valueOr(w.Parallelism.Expert, false),
		GPUs:     GPUs(w.Resources),
	}
	if s.Tensor < 1 {
		s.Tensor = max(1, s.Nodes*max(1, s.GPUs)/(s.Pipeline*s.Data))
	}
	return s
}

// GPUs returns the number of GPUs, of any make, that r asks for.
func GPUs(r corev1.ResourceRequirements) int { return gpusNamed(r, "") }

func gpusNamed(r corev1.ResourceRequirements, prefix string) int {
	total := 0
	for name, quantity := range asked(r) {
		n := string(name)
		if strings.HasPrefix(n, prefix) && (strings.HasSuffix(n, "gpu") || strings.HasPrefix(n, "nvidia.com/mig-")) {
			total += int(quantity.Value())
		}
	}
	return total
}

// asked returns the limit of each resource, or else its request.
func asked(r corev1.ResourceRequirements) map[corev1.ResourceName]resource.Quantity {
	all := map[corev1.ResourceName]resource.Quantity{}
	for _, list := range []corev1.ResourceList{r.Requests, r.Limits} {
		for name, quantity := range list {
			all[name] = quantity
		}
	}
	return all
}

func valueOr[T any](p *T, fallback T) T {
	if p == nil {
		return fallback
	}
	return *p
}

// flagValue returns the last value that args give to any of the flags. Underscores count as dashes, as in vLLM.
func flagValue(args []string, flags ...string) (value string, found bool) {
	for i, arg := range args {
		name, inline, hasInline := strings.Cut(arg, "=")
		name = strings.ReplaceAll(name, "_", "-")
		for _, flag := range flags {
			if name != flag {
				continue
			}
			value, found = inline, true
			if !hasInline && i+1 < len(args) {
				value = args[i+1]
			}
		}
	}
	return value, found
}

// flagNumber returns the positive number that args give to any of the flags, or else fallback. Neither exceeds maxNumber.
func flagNumber(args []string, fallback int, flags ...string) int {
	text, _ := flagValue(args, flags...)
	if n, err := strconv.Atoi(text); err == nil && n > 0 {
		return min(n, maxNumber)
	}
	return min(fallback, maxNumber)
}

func hasFlag(args []string, flags ...string) bool {
	_, found := flagValue(args, flags...)
	return found
}
