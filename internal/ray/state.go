// Package ray scales the worker groups of a Ray cluster. It asks the head what Ray's own autoscaler would ask, over
// gRPC, and plans in a pure function.
package ray

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"recua.dev/recua/api/v1alpha1"
)

// DefaultIdleTimeout is how long a worker may be idle when the spec does not say.
const DefaultIdleTimeout = time.Minute

// Resources are amounts under Ray's names, such as CPU, GPU and memory.
type Resources map[string]float64

func (r Resources) String() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(r)) {
		parts = append(parts, fmt.Sprintf("%s: %s", name, strconv.FormatFloat(r[name], 'f', -1, 64)))
	}
	return "{" + strings.Join(parts, ", ") + "}"
}

// State is what a head knows of its cluster.
type State struct {
	Nodes []Node
	// Pending are tasks and actors that wait for resources, and Gangs are placement groups that do.
	Pending []Demand
	Gangs   [][]Bundle
	// Floors are what request_resources asks the cluster to hold, whether in use or not.
	Floors []Demand
}

// Bundle is resources that must be on one node.
type Bundle struct {
	Resources Resources
	// Selectors are alternatives, the preferred first. Without any, every node will do.
	Selectors []Selector
	// Apart needs a node without another bundle of its gang, and Together the node of all the others.
	Apart, Together bool
}

func (b Bundle) String() string {
	if len(b.Selectors) == 0 || len(b.Selectors[0]) == 0 {
		return b.Resources.String()
	}
	return fmt.Sprintf("%v on a node with %v", b.Resources, b.Selectors[0])
}

// fits is how many times the bundle fits on a node with that room and those labels.
func (b Bundle) fits(room Resources, labels Labels) int64 {
	if b.choice(labels) < 0 {
		return 0
	}
	return room.holds(b.Resources)
}

// Demand is a number of like bundles.
type Demand struct {
	Bundle
	Count int64
}

// NodeStatus is the state of a node, as Ray numbers it.
type NodeStatus int

// The states of a node.
const (
	Running NodeStatus = iota + 1
	Dead
	Idle
	Draining
)

// Node is a member that has joined.
type Node struct {
	ID []byte
	// Instance is the member's name.
	Instance         string
	Status           NodeStatus
	IdleFor          time.Duration
	Available, Total Resources
	Labels           Labels
}

// Offers predicts the resources with which a worker of the group will join. Without a CPU limit or request Ray takes
// what the machine has, which is at least 1.
func Offers(group v1alpha1.RayWorkerGroup) Resources {
	offers := Resources{"CPU": 1}
	asked := corev1.ResourceList{}
	maps.Copy(asked, group.Resources.Requests)
	maps.Copy(asked, group.Resources.Limits)
	for name, amount := range asked {
		switch {
		case name == corev1.ResourceCPU:
			offers["CPU"] = max(math.Ceil(amount.AsApproximateFloat64()), 1)
		case name == corev1.ResourceMemory:
			offers["memory"] = amount.AsApproximateFloat64()
		case strings.HasSuffix(string(name), "gpu") || strings.HasPrefix(string(name), "nvidia.com/mig-"):
			offers["GPU"] += amount.AsApproximateFloat64()
		}
	}
	if text, replaced := group.StartParams["resources"]; replaced {
		// Ray itself refuses what is not JSON, and the worker's failure then says so.
		var custom Resources
		_ = json.Unmarshal([]byte(text), &custom)
		maps.Copy(offers, custom)
	} else {
		for name, amount := range group.CustomResources {
			offers[name] = amount.AsApproximateFloat64()
		}
	}
	for flag, name := range map[string]string{"num-cpus": "CPU", "num-gpus": "GPU", "memory": "memory"} {
		if amount, err := strconv.ParseFloat(group.StartParams[flag], 64); err == nil {
			offers[name] = amount
		}
	}
	return offers
}
