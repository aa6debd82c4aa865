package demand

import (
	"cmp"
	"time"
)

// Key names a Model.
type Key struct{ Namespace, Name string }

// Load is the demand on one Model, summed over the gateways that a Follower hears.
type Load struct {
	Running, Queued, Prefilling int
	// Replicas is by name. KVUsage and CachedTokens are the highest that any gateway reports.
	Replicas     map[string]Replica
	PreciseError string
	// LastActive is when a request was last seen, or zero if none was since the Follower started.
	LastActive time.Time
	// Complete is false while a gateway that may have load is not heard, and not yet lost. The counts are then a lower bound.
	Complete bool
}

// InFlight counts the requests that run or wait.
func (l Load) InFlight() int { return l.Running + l.Queued }

func (l *Load) add(m Model) {
	l.Running += m.Running
	l.Queued += m.Queued
	l.Prefilling += m.Prefilling
	l.PreciseError = cmp.Or(min(l.PreciseError, m.PreciseError), l.PreciseError, m.PreciseError)
	if l.Replicas == nil && len(m.Replicas) > 0 {
		l.Replicas = make(map[string]Replica, len(m.Replicas))
	}
	for _, r := range m.Replicas {
		sum := l.Replicas[r.Name]
		l.Replicas[r.Name] = Replica{
			Name:          r.Name,
			Running:       sum.Running + r.Running,
			PrefillTokens: sum.PrefillTokens + r.PrefillTokens,
			CachedTokens:  max(sum.CachedTokens, r.CachedTokens),
			KVUsage:       max(sum.KVUsage, r.KVUsage),
		}
	}
}

func (m Model) busy() bool { return m.Running+m.Queued > 0 }
