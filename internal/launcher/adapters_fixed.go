package launcher

import (
	"context"
	"errors"
	"sort"

	"golang.org/x/sync/errgroup"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
	"recua.dev/recua/internal/weights"
)

// parallelFetches is how many adapters are downloaded at once.
const parallelFetches = 4

// fixedAdapters are those of an engine that takes them only as it starts. Each has either files or an error.
type fixedAdapters []fixedAdapter

type fixedAdapter struct {
	name  string
	files *weights.Weights
	err   string
}

func (m *member) fetchAdapter(ctx context.Context, source string) (*weights.Weights, error) {
	return m.fetch(ctx, weights.Request{Source: source, Formats: engine.Of(m.start.Spec.Engine.Type).Formats})
}

func (m *member) fetchFixedAdapters(ctx context.Context) fixedAdapters {
	wanted := m.board.latest().Adapters
	if engine.Of(m.start.Spec.Engine.Type).Adapters != engine.ByID || len(wanted) == 0 {
		return nil
	}
	m.board.enter(v1alpha1.ReplicaStarting, "", "fetching adapters")
	all := make(fixedAdapters, len(wanted))
	var fetches errgroup.Group
	fetches.SetLimit(parallelFetches)
	for i, adapter := range wanted {
		fetches.Go(func() (err error) {
			all[i].name = adapter.Name
			if all[i].files, err = m.fetchAdapter(ctx, adapter.Source); err != nil {
				all[i].err = err.Error()
			}
			return nil
		})
	}
	_ = fetches.Wait() // Each adapter keeps its own error.
	m.undo = append(m.undo, func() {
		for _, a := range all {
			_ = a.files.Close()
		}
	})
	return all
}

// blameAdapter finds the adapter, if any, that made the engine exit as it started.
//
// llama-server crashes on a bad adapter, often before its log has said which. Then the shortest list of adapters with
// which it does not start is found by bisection, and the last of those is the one.
func (m *member) blameAdapter(ctx context.Context, failure error) (id int, why string, found bool) {
	all := m.start.Adapters
	if _, exited := errors.AsType[*exit](failure); !exited || len(all) == 0 {
		return 0, "", false
	}
	if id, why, found := engine.RejectedAdapter(m.log.tail(), len(all)); found {
		m.log.forget()
		return id, why, true
	}
	count := sort.Search(len(all)+1, func(count int) bool {
		m.log.forget()
		m.start.Adapters = all[:count]
		running, _, err := m.startAndAwait(ctx)
		if running != nil {
			running.stop(m.patience.stop)
		}
		return err != nil
	})
	return count - 1, "with this adapter the " + failure.Error(), count > 0 && count <= len(all) && ctx.Err() == nil
}

// usable returns the adapters without an error, in the order of their IDs.
func (all fixedAdapters) usable() []*fixedAdapter {
	var usable []*fixedAdapter
	for i := range all {
		if all[i].err == "" {
			usable = append(usable, &all[i])
		}
	}
	return usable
}

func (all fixedAdapters) files() []string {
	var files []string
	for _, a := range all.usable() {
		files = append(files, a.files.Path)
	}
	return files
}

func (all fixedAdapters) reject(id int, why string) { all.usable()[id].err = why }

func (all fixedAdapters) statuses() []v1alpha1.AdapterStatus {
	var statuses []v1alpha1.AdapterStatus
	var id int32
	for _, a := range all {
		status := v1alpha1.AdapterStatus{Name: a.name, Error: a.err}
		if a.err == "" {
			status.Loaded, status.ID = true, new(id)
			id++
		}
		statuses = append(statuses, status)
	}
	return statuses
}
