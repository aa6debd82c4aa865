package access

import (
	"cmp"
	"slices"
	"sync"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/access/quota"
)

// policy is an AccessPolicy made ready for requests.
type policy struct {
	namespace, name string
	spec            v1alpha1.AccessPolicySpec
	limits          []limit
}

// limit is one unit of one v1alpha1.Limit.
type limit struct {
	counter quota.Counter
	per     v1alpha1.Scope
	amount  int64
}

func compile(object *v1alpha1.AccessPolicy) *policy {
	p := &policy{namespace: object.Namespace, name: object.Name, spec: object.Spec}
	for _, l := range object.Spec.Limits {
		for _, part := range []struct {
			unit   quota.Unit
			amount int64
		}{{quota.Tokens, l.Tokens}, {quota.InputTokens, l.InputTokens}, {quota.OutputTokens, l.OutputTokens}, {quota.Requests, l.Requests}} {
			if part.amount > 0 {
				counter := quota.Counter{Namespace: p.namespace, Policy: p.name, Unit: part.unit, Window: l.Window.Or(0)}
				p.limits = append(p.limits, limit{counter, cmp.Or(l.Per, v1alpha1.PerUser), part.amount})
			}
		}
	}
	return p
}

// covers reports whether the policy grants the Model. An empty name stands for any.
func (p *policy) covers(model string) bool {
	return model == "" || slices.Contains(p.spec.Models, model) || slices.Contains(p.spec.Models, "*")
}

func (p *policy) outranks(other *policy) bool {
	return other == nil || cmp.Or(cmp.Compare(other.spec.Precedence, p.spec.Precedence), cmp.Compare(p.name, other.name)) < 0
}

// claims returns one claim for each counter, since two limits can come to the same one.
func (p *policy) claims(caller *Caller, estimate Tokens) []quota.Claim {
	claims := make([]quota.Claim, 0, len(p.limits))
	for _, l := range p.limits {
		switch l.per {
		case v1alpha1.PerUser:
			l.counter.Subject = caller.asUser
		case v1alpha1.PerKey:
			l.counter.Subject = caller.asKey
		}
		if i := slices.IndexFunc(claims, func(c quota.Claim) bool { return c.Counter == l.counter }); i >= 0 {
			claims[i].Limit = min(claims[i].Limit, l.amount)
			continue
		}
		claims = append(claims, quota.Claim{Counter: l.counter, Limit: l.amount, Estimate: estimate.in(l.counter.Unit)})
	}
	return claims
}

// policies finds the policy that counts for a request, at a cost that does not grow with the number of subjects.
type policies struct {
	// namespaces maps a name to its *namespacePolicies.
	namespaces sync.Map
}

type namespacePolicies struct {
	sync.RWMutex
	byName    map[string]*policy
	bySubject map[subject][]*policy
}

type subject struct {
	group bool
	name  string
}

func (p *policy) subjects() []subject {
	var subjects []subject
	for _, user := range p.spec.Subjects.Users {
		subjects = append(subjects, subject{name: user})
	}
	for _, group := range p.spec.Subjects.Groups {
		subjects = append(subjects, subject{group: true, name: group})
	}
	return subjects
}

// set applies a change to an object. before is nil when it is new, and after when it is deleted.
func (ps *policies) set(before, after *v1alpha1.AccessPolicy) {
	object := cmp.Or(after, before)
	value, _ := ps.namespaces.LoadOrStore(object.Namespace, &namespacePolicies{byName: map[string]*policy{}, bySubject: map[subject][]*policy{}})
	n := value.(*namespacePolicies)
	n.Lock()
	defer n.Unlock()
	if old := n.byName[object.Name]; old != nil {
		delete(n.byName, old.name)
		for _, s := range old.subjects() {
			if n.bySubject[s] = slices.DeleteFunc(n.bySubject[s], func(p *policy) bool { return p == old }); len(n.bySubject[s]) == 0 {
				delete(n.bySubject, s)
			}
		}
	}
	if after != nil && after.DeletionTimestamp == nil {
		p := compile(after)
		n.byName[p.name] = p
		for _, s := range p.subjects() {
			n.bySubject[s] = append(n.bySubject[s], p)
		}
	}
}

// each visits the policies of a namespace that name the caller, some perhaps more than once.
func (ps *policies) each(caller *Caller, namespace string, visit func(*policy)) {
	if caller == nil || caller.Namespace != "" && caller.Namespace != namespace {
		return
	}
	value, ok := ps.namespaces.Load(namespace)
	if !ok {
		return
	}
	n := value.(*namespacePolicies)
	n.RLock()
	defer n.RUnlock()
	named := func(s subject) {
		for _, p := range n.bySubject[s] {
			visit(p)
		}
	}
	named(subject{name: caller.User})
	named(subject{group: true, name: v1alpha1.GroupAuthenticated})
	for _, group := range caller.Groups {
		named(subject{group: true, name: group})
	}
}

// match returns the policy that counts, or nil.
func (ps *policies) match(caller *Caller, namespace, model string) (best *policy) {
	ps.each(caller, namespace, func(p *policy) {
		if p.covers(model) && p.outranks(best) {
			best = p
		}
	})
	return best
}

func (ps *policies) named(namespace, name string) *policy {
	value, ok := ps.namespaces.Load(namespace)
	if !ok {
		return nil
	}
	n := value.(*namespacePolicies)
	n.RLock()
	defer n.RUnlock()
	return n.byName[name]
}

// Granted reports whether any of the policies lets the key use a Model.
func Granted(key *v1alpha1.APIKey, all []v1alpha1.AccessPolicy) bool {
	var ps policies
	for i := range all {
		ps.set(nil, &all[i])
	}
	return ps.match(KeyCaller(key), key.Namespace, "") != nil
}
