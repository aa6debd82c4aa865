package gateway

import (
	"recua.dev/recua/internal/demand"
	"recua.dev/recua/internal/telemetry"
)

// Demand implements demand.Source.
func (g *Gateway) Demand() demand.Report {
	report := demand.Report{Gateway: g.options.Name}
	for m := range g.view.all {
		if m.total.Load() > 0 || m.engines.Precision().Problem != "" {
			report.Models = append(report.Models, m.load().Model)
		}
	}
	return report
}

// Urgent implements demand.Source.
func (g *Gateway) Urgent() <-chan struct{} { return g.urgent }

func (g *Gateway) hurry() {
	select {
	case g.urgent <- struct{}{}:
	default:
	}
}

func (g *Gateway) state() telemetry.State {
	state := telemetry.State{Connections: int(g.connections.Load()), BufferedBytes: g.memory.used.Load()}
	for m := range g.view.all {
		state.Models = append(state.Models, m.load())
	}
	return state
}

// load counts as running every admitted request that is not queued, so that none is missed between two attempts.
func (m *model) load() telemetry.Load {
	main, prefill, precision := m.main.Load(), m.prefill.Load(), m.engines.Precision()
	return telemetry.Load{
		Model: demand.Model{
			Namespace:    m.namespace,
			Name:         m.name,
			Running:      max(int(m.active.Load())-main.Queued, 0),
			Queued:       main.Queued,
			Prefilling:   prefill.Running + prefill.Queued,
			Total:        m.total.Load(),
			PreciseError: precision.Problem,
			Replicas:     append(main.Replicas, prefill.Replicas...),
		},
		Endpoints:   len(main.Replicas) + len(prefill.Replicas),
		EventTokens: precision.Tokens,
		Ejected:     main.Ejected + prefill.Ejected,
	}
}
