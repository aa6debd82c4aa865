package gateway

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"recua.dev/recua/api/v1alpha1"
)

type nameKey struct{ namespace, name string }

// binding is what a served name stands for.
type binding struct {
	model *model
	// adapter is empty for the base model.
	adapter string
}

// view is a gateway's picture of Models and Replicas. Requests read it without a lock, a change costs the same
// however many Models there are, and it stays as it is while the API server is away.
type view struct {
	options *Options
	// models maps a nameKey to a *model, and names to the binding that has won it.
	models, names sync.Map
	// open counts the Models that need no credential.
	open atomic.Int64

	// mu orders changes.
	mu     sync.Mutex
	claims map[nameKey][]binding
}

func newView(options *Options) *view { return &view{options: options, claims: map[nameKey][]binding{}} }

// model returns the Model of that name, or nil.
func (v *view) model(namespace, name string) *model {
	if found, ok := v.models.Load(nameKey{namespace, name}); ok && found.(*model).exists() {
		return found.(*model)
	}
	return nil
}

// all yields every Model.
func (v *view) all(yield func(*model) bool) {
	for _, found := range v.models.Range {
		if m := found.(*model); m.exists() && !yield(m) {
			return
		}
	}
}

// served returns what a served name stands for in one namespace.
func (v *view) served(namespace, name string) binding {
	found, _ := v.names.Load(nameKey{namespace, name})
	b, _ := found.(binding)
	return b
}

// resolve finds a name as a client from the namespace home gives it. A bare name never reaches a namespace that is
// neither home nor listed, and a full name never any but its own, so no tenant can capture another's prompts.
func (v *view) resolve(home, name string) binding {
	if namespace, served, ok := parseFullName(name); ok {
		return v.served(namespace, served)
	}
	if home != "" {
		if b := v.served(home, name); b.model != nil {
			return b
		}
	}
	for _, namespace := range v.options.Namespaces {
		if b := v.served(namespace, name); b.model != nil {
			return b
		}
	}
	return binding{}
}

// change edits a model, which exists for as long as its Model or any of its ready Replicas does.
func (v *view) change(key nameKey, edit func(*model)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	found, ok := v.models.Load(key)
	if !ok {
		found = newModel(key, v.options)
		v.models.Store(key, found)
	}
	m := found.(*model)
	if edit(m); m.unused() {
		v.models.Delete(key)
	}
}

func (v *view) setModel(object *v1alpha1.Model) {
	v.change(nameKey{object.Namespace, object.Name}, func(m *model) { v.configure(m, settingsOf(object)) })
}

func (v *view) deleteModel(object *v1alpha1.Model) {
	v.change(nameKey{object.Namespace, object.Name}, func(m *model) { v.configure(m, goneSettings(m.name)) })
	v.options.Telemetry.Forget(object.Namespace, object.Name)
}

func (v *view) setReplica(replica *v1alpha1.Replica) {
	v.change(nameKey{replica.Namespace, replica.Spec.Model}, func(m *model) { m.setReplica(replica) })
}

func (v *view) deleteReplica(replica *v1alpha1.Replica) {
	v.change(nameKey{replica.Namespace, replica.Spec.Model}, func(m *model) { m.removeReplica(replica) })
}

func (v *view) configure(m *model, next *settings) {
	previous := m.configure(next)
	if next.open {
		v.open.Add(1)
	}
	if previous.open {
		v.open.Add(-1)
	}
	for name := range previous.names {
		if _, kept := next.names[name]; !kept {
			v.claim(nameKey{m.namespace, name}, m, nil)
		}
	}
	for name, offer := range next.names {
		v.claim(nameKey{m.namespace, name}, m, &binding{m, offer.adapter})
	}
}

// claim replaces or withdraws a Model's claim to a name, and gives the name to the best claim.
func (v *view) claim(key nameKey, m *model, claim *binding) {
	claims := slices.DeleteFunc(v.claims[key], func(b binding) bool { return b.model == m })
	if claim != nil {
		claims = append(claims, *claim)
	}
	if len(claims) == 0 {
		delete(v.claims, key)
		v.names.Delete(key)
		return
	}
	v.claims[key] = claims
	v.names.Store(key, slices.MinFunc(claims, compareClaims))
}

func compareClaims(a, b binding) int {
	x, y := a.model.settings.Load(), b.model.settings.Load()
	return cmp.Or(cmp.Compare(x.standing, y.standing), x.created.Compare(y.created), cmp.Compare(a.model.name, b.model.name))
}
