package engine

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"recua.dev/recua/api/v1alpha1"
)

func none() definition {
	const image = "docker.io/rayproject/ray:2.54.0"
	return definition{
		Capabilities: Capabilities{Title: "a bare Ray cluster", MultiNode: true, Ray: true},
		images:       map[accelerator]string{cpu: image, nvidia: image + "-gpu", amd: image},
		check:        checkNone,
		command:      func(Start) Command { return Command{} },
	}
}

func checkNone(spec v1alpha1.ReplicaSpec) error {
	switch {
	case spec.Ray == nil:
		return errors.New("engine.type none is a bare Ray cluster; add ray: {}")
	case len(spec.Engine.Command) > 0 || len(spec.Engine.Args) > 0:
		return errors.New("engine.type none runs nothing but Ray; remove engine.command and engine.args, or use custom")
	}
	return nil
}

func checkRay(spec v1alpha1.ReplicaSpec) error {
	if spec.Ray == nil {
		return nil
	}
	err := checkRayNode("ray", spec.Ray.StartParams, spec.Ray.CustomResources)
	for _, group := range spec.Ray.WorkerGroups {
		if err == nil {
			err = checkRayNode("Ray worker group "+group.Name, group.StartParams, group.CustomResources)
		}
	}
	return err
}

func checkRayNode(where string, params map[string]string, custom map[string]resource.Quantity) error {
	for _, name := range slices.Sorted(maps.Keys(params)) {
		if name == "" || strings.HasPrefix(name, "-") {
			return fmt.Errorf("%s: write startParams' %q without dashes, such as num-cpus", where, name)
		}
		if slices.Contains([]string{"head", "address", "port", "block", "no-monitor", "node-ip-address"}, name) {
			return fmt.Errorf("%s: startParams holds %s, which Recua sets itself; remove it", where, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(custom)) {
		if slices.Contains([]string{"CPU", "GPU", "memory", "object_store_memory"}, name) {
			return fmt.Errorf("%s: %s is no custom resource; set it in resources or startParams", where, name)
		}
		if amount := custom[name]; amount.Sign() < 0 || amount.MilliValue()%1000 != 0 {
			return fmt.Errorf("%s: Ray offers only whole amounts, and %s is %s", where, name, amount.String())
		}
	}
	return nil
}

// RayNode is one node of a Replica's Ray cluster.
type RayNode struct {
	// Member is the member's name, which Ray reports as the node's instance ID.
	Member string
	// Group is the worker group of an elastic member.
	Group string
	// TempDir is the head's folder for sockets and logs. A socket's path is limited to about 100 bytes.
	TempDir string
}

// RayCommand returns the arguments of the ray program for a member: the head at rank 0, or else a worker.
func RayCommand(s Start, node RayNode) Command {
	resources, custom, overrides := s.Spec.Resources, s.Spec.Ray.CustomResources, map[string]string(nil)
	params := map[string]string{
		"block": "true", "disable-usage-stats": "true", "log-style": "record",
		"node-ip-address":     s.Address,
		"metrics-export-port": strconv.Itoa(s.Ports.RayMetrics),
		// With 0 the system picks, so that several nodes fit on one machine.
		"dashboard-agent-listen-port": "0", "min-worker-port": "0", "max-worker-port": "0",
	}
	if s.Rank == 0 && node.Group == "" {
		maps.Copy(params, rayHeadParams(s, node))
		overrides = s.Spec.Ray.StartParams
	} else {
		params["address"] = hostPort(s.Leader, s.LeaderPorts.RayGCS)
	}
	for _, group := range s.Spec.Ray.WorkerGroups {
		if group.Name == node.Group {
			resources, custom, overrides = group.Resources, group.CustomResources, group.StartParams
		}
	}
	maps.Copy(params, rayResourceParams(resources, custom))
	maps.Copy(params, overrides)

	var c Command
	c.UseRay(s)
	if i := slices.Index(c.Env, rayOnLoopback); i >= 0 && params["address"] != "" {
		// Ray refuses to start a worker under that variable, and without it turns 127.0.0.1 into an outside address. It
		// leaves 0.0.0.0 alone, which also leads to loopback, and the worker takes its own address from that route.
		c.Env[i], params["address"] = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=1", hostPort("0.0.0.0", s.LeaderPorts.RayGCS)
		delete(params, "node-ip-address")
	}
	c.Args = append([]string{"start"}, rayFlags(params)...)
	c.set("RAY_CLOUD_INSTANCE_ID", node.Member)
	if node.Group != "" {
		c.set("RAY_NODE_TYPE_NAME", node.Group)
	}
	// vLLM's workers inherit the environment of their node, not that of the engine.
	c.Defaults = append(c.Defaults, "PYTHONUNBUFFERED=1", "VLLM_HOST_IP="+s.Address, "VLLM_NIXL_SIDE_CHANNEL_HOST="+s.Address)
	c.keepRanksLocal(s)
	return c
}

// rayOnLoopback, despite its name, is what keeps Ray on loopback on every system. Otherwise it takes an outside address.
const rayOnLoopback = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0"

// RayToken is the variable that holds the token which newer releases of Ray demand.
const RayToken = "RAY_AUTH_TOKEN"

// UseRay adds the variables by which a program finds the Replica's Ray cluster, and is let in.
func (c *Command) UseRay(s Start) {
	c.Env = append(c.Env, "RAY_ADDRESS="+hostPort(s.Leader, s.LeaderPorts.RayGCS), "RAY_USAGE_STATS_ENABLED=0")
	if isLoopback(s.Address) {
		c.Env = append(c.Env, rayOnLoopback)
	}
	// A cluster that is meant for outside clients cannot demand a key that only Recua has.
	if s.Spec.Engine.Type == v1alpha1.EngineNone || valueOr(s.Spec.Ray.Service, false) {
		c.Defaults = append(c.Defaults, "RAY_AUTH_MODE=disabled")
	} else {
		c.Defaults = append(c.Defaults, RayToken+"="+s.Key)
	}
}

func rayHeadParams(s Start, node RayNode) map[string]string {
	params := map[string]string{
		"head": "true", "no-monitor": "true",
		"port":                   strconv.Itoa(s.Ports.RayGCS),
		"dashboard-host":         "127.0.0.1",
		"dashboard-port":         strconv.Itoa(s.Ports.RayDashboard),
		"ray-client-server-port": strconv.Itoa(s.Ports.RayClient),
		"temp-dir":               node.TempDir,
	}
	if valueOr(s.Spec.Ray.Service, false) {
		params["dashboard-host"] = s.Address
	}
	return params
}

func rayResourceParams(r corev1.ResourceRequirements, custom map[string]resource.Quantity) map[string]string {
	// Ray would count every GPU that it can see.
	params := map[string]string{"num-gpus": strconv.Itoa(GPUs(r))}
	if cpus := asked(r)[corev1.ResourceCPU]; !cpus.IsZero() {
		params["num-cpus"] = strconv.FormatInt(cpus.Value(), 10) // Value rounds up, so 500m is 1.
	}
	if memory := r.Limits.Memory(); !memory.IsZero() {
		params["memory"] = strconv.FormatInt(memory.Value(), 10)
	}
	if len(custom) > 0 {
		amounts := map[string]int64{}
		for name, amount := range custom {
			amounts[name] = amount.Value()
		}
		text, _ := json.Marshal(amounts) // A map of numbers always encodes.
		params["resources"] = string(text)
	}
	return params
}

// rayFlags reads parameters as KubeRay does: true makes a bare flag and false drops it, but for the three flags that
// take those words as values.
func rayFlags(params map[string]string) []string {
	var flags []string
	for _, name := range slices.Sorted(maps.Keys(params)) {
		value := params[name]
		isSwitch := !slices.Contains([]string{"log-color", "include-dashboard", "include-log-monitor"}, name)
		switch {
		case isSwitch && strings.EqualFold(value, "true"):
			flags = append(flags, "--"+name)
		case isSwitch && strings.EqualFold(value, "false"):
		default:
			flags = append(flags, "--"+name+"="+value)
		}
	}
	return flags
}
