package engine

import (
	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/launch"
)

// sglangGroupPorts is how many ports SGLang counts up from the one at which its ranks meet. The last is where the
// nodes of a data-parallel group shake hands.
const sglangGroupPorts = 14

// A need is a run of ports that a member must have.
type need struct {
	port  *int
	count int
	// usual is the first port in a pod, which has them all to itself.
	usual int
}

func needs(spec v1alpha1.ReplicaSpec, p *launch.Ports) []need {
	t, shape := spec.Engine.Type, ShapeOf(spec.Workload)
	all := []need{{&p.Launcher, 1, 9090}}
	when := func(wanted bool, more ...need) {
		if wanted {
			all = append(all, more...)
		}
	}
	native := shape.Nodes > 1 && spec.Ray == nil
	group := 1
	if t == v1alpha1.EngineSGLang || t == "" {
		group = sglangGroupPorts
	}
	transfer := 5600
	if SplitOf(t, spec.Engine.Args) == SplitSGLang {
		transfer = 8998
	}
	when(t != v1alpha1.EngineNone, need{&p.Engine, 1, 8000})
	when(Fronted(t, true), need{&p.Front, 1, 8443})
	when(native || group > 1 && attentionDP(shape), need{&p.Group, group, 29501})
	when(native && shape.Data > 1, need{&p.DataRPC, 1, 13345})
	when(spec.KVEvents, need{&p.KVEvents, 1, 5557}, need{&p.KVReplay, 1, 5558})
	when(isSplit(spec), need{&p.Transfer, shape.Data, transfer})
	when(spec.Ray != nil, need{&p.RayGCS, 1, 6379}, need{&p.RayDashboard, 1, 8265}, need{&p.RayClient, 1, 10001}, need{&p.RayMetrics, 1, 8080})
	return all
}

// Ports returns the ports of one member on a shared machine. take returns the first of count free ports in a row.
func Ports(spec v1alpha1.ReplicaSpec, take func(count int) (int, error)) (launch.Ports, error) {
	var p launch.Ports
	for _, n := range needs(spec, &p) {
		first, err := take(n.count)
		if err != nil {
			return launch.Ports{}, err
		}
		*n.port = first
	}
	return p, nil
}

// PodPorts returns the ports of a member in a pod: the engines' usual ones, the same for every member.
func PodPorts(spec v1alpha1.ReplicaSpec) launch.Ports {
	var p launch.Ports
	for _, n := range needs(spec, &p) {
		*n.port = n.usual
	}
	return p
}

// ServingPort returns the port to which gateways send requests.
func ServingPort(t v1alpha1.EngineType, p launch.Ports, tls bool) int {
	if Fronted(t, tls) {
		return p.Front
	}
	return p.Engine
}
