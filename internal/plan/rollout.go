package plan

import (
	"cmp"
	"slices"

	"recua.dev/recua/api/v1alpha1"
)

// maxCreates bounds one step, so that a vast Model does not hold up the others.
const maxCreates = 64

// side groups the roles that share a budget: serve and decode replace each other when a Model is split or joined.
type side int

const (
	front side = iota
	prefill
	sides
)

func sideOf(role v1alpha1.Role) side {
	if role == v1alpha1.RolePrefill {
		return prefill
	}
	return front
}

// share is a number of replicas of one revision and role.
type share struct {
	revision string
	role     v1alpha1.Role
	count    int
	// probing keeps a failing replica before a loading one, as the evidence that the revision does not start.
	probing bool
}

// budget bounds one side while its replicas are replaced.
type budget struct {
	most, minReady int
	// surges is false when there is no room beyond most, not even for a replica that drains after a scale-in.
	surges bool
}

// target is the replicas that should exist.
type target struct {
	shares  []share
	budgets [sides]budget
	// paired is true when a prefill or decode replica serves only beside a ready one of the other role and its revision.
	paired bool
	// joining is true when the wanted revision has no prefill role.
	joining bool
}

type state int

// The states of a replica, from the most useful to the least.
const (
	ready state = iota
	loading
	failing
	draining
)

// member is a Replica as the planner sees it.
type member struct {
	name, revision string
	role           v1alpha1.Role
	slot           int32
	state          state
	// stale is true when it must be replaced whatever its revision, as for a restart.
	stale bool
	// recovering is true when it is not ready, but of a revision that works and not in a crash loop.
	recovering bool
	// running and cached are its requests and the warm tokens of its cache.
	running, cached int
	// kept is true when it counts towards a share. next sets it.
	kept bool
}

func (m *member) in(s share) bool { return m.revision == s.revision && m.role == s.role && !m.stale }

// next returns the members after the one step that brings them closer to want: some now draining, and new ones, which
// have no name yet, at the end. No side goes above its most, nor is it taken below its minReady.
func next(want target, have []member) []member {
	f := fleet{want, slices.Clone(have)}
	f.chooseKept()
	f.retire(f.keepsPairedCapacity, len(have))
	f.create()
	if f.stuck() {
		// Replicas of several old revisions, each with one prefill, can fill the budget so that none may go alone.
		f.retire(f.keepsAPair, 1)
		f.create()
	}
	return f.members
}

type fleet struct {
	target
	members []member
}

// dearer orders members by how much would be lost with them.
func dearer(a, b *member) int {
	return cmp.Or(cmp.Compare(a.state, b.state), cmp.Compare(b.running, a.running), cmp.Compare(b.cached, a.cached), cmp.Compare(a.slot, b.slot))
}

func (f *fleet) sorted(match func(*member) bool) []*member {
	var found []*member
	for i := range f.members {
		if m := &f.members[i]; m.state != draining && match(m) {
			found = append(found, m)
		}
	}
	slices.SortFunc(found, dearer)
	return found
}

func (f *fleet) chooseKept() {
	for _, s := range f.shares {
		candidates := f.sorted(func(m *member) bool { return m.in(s) })
		if s.probing && len(candidates) > 0 && candidates[0].state != ready {
			slices.Reverse(candidates)
		}
		for _, m := range candidates[:min(s.count, len(candidates))] {
			m.kept = true
		}
	}
}

// retire drains up to limit members that are not kept, the cheapest first, as far as the budgets and safe allow.
func (f *fleet) retire(safe func(before, after tally) bool, limit int) {
	for _, m := range slices.Backward(f.sorted(func(m *member) bool { return !m.kept })) {
		if limit == 0 || f.feedsDecode(m) {
			continue
		}
		before, was := f.tally(), m.state
		m.state = draining
		after := f.tally()
		if f.holds(before.ready, after.ready) && safe(before, after) && (was == ready || f.holds(before.hopeful, after.hopeful)) {
			limit--
		} else {
			m.state = was
		}
	}
}

// feedsDecode keeps prefill replicas that nothing will replace for as long as their decodes.
func (f *fleet) feedsDecode(m *member) bool {
	return f.joining && m.role == v1alpha1.RolePrefill && m.state == ready &&
		!slices.ContainsFunc(f.shares, func(s share) bool { return s.revision == m.revision }) &&
		find(f.members, func(d *member) bool {
			return d.role == v1alpha1.RoleDecode && d.revision == m.revision && d.state == ready
		}) != nil
}

// tally counts, for each side, those that are ready, those of them that can serve, and those ready or recovering.
type tally struct{ ready, serving, hopeful [sides]int }

func (f *fleet) tally() tally {
	type pair struct {
		revision string
		side     side
	}
	up := map[pair]bool{}
	for i := range f.members {
		if m := &f.members[i]; m.state == ready && m.role != v1alpha1.RoleServe {
			up[pair{m.revision, sideOf(m.role)}] = true
		}
	}
	var t tally
	for i := range f.members {
		m := &f.members[i]
		side := sideOf(m.role)
		if m.state == ready || m.recovering && m.state != draining {
			t.hopeful[side]++
		}
		if m.state != ready {
			continue
		}
		t.ready[side]++
		if !f.paired || m.role == v1alpha1.RoleServe || up[pair{m.revision, front}] && up[pair{m.revision, prefill}] {
			t.serving[side]++
		}
	}
	return t
}

// holds reports whether no side has lost a member that its minReady needed.
func (f *fleet) holds(before, after [sides]int) bool {
	for side, b := range f.budgets {
		if after[side] < min(before[side], b.minReady) {
			return false
		}
	}
	return true
}

func (f *fleet) keepsPairedCapacity(before, after tally) bool {
	return f.holds(before.serving, after.serving)
}

func (f *fleet) keepsAPair(before, after tally) bool {
	return after.serving[front] >= min(before.serving[front], 1)
}

func (f *fleet) create() {
	created := 0
	for _, s := range f.shares {
		side := sideOf(s.role)
		missing := s.count - count(f.members, func(m *member) bool { return m.kept && m.in(s) })
		room := f.budgets[side].most - count(f.members, func(m *member) bool { return sideOf(m.role) == side && f.takesRoom(m) })
		for _, slot := range f.freeSlots(side, min(missing, room, maxCreates-created)) {
			f.members = append(f.members, member{revision: s.revision, role: s.role, slot: slot, state: loading, kept: true})
			created++
		}
	}
}

// takesRoom is false for a member that drains only because demand fell, so that long streams cannot delay a scale-out.
func (f *fleet) takesRoom(m *member) bool {
	return m.state != draining || !f.budgets[sideOf(m.role)].surges || !slices.ContainsFunc(f.shares, m.in)
}

// freeSlots returns the n lowest slots that no member holds. One that drains still has its claim attached.
func (f *fleet) freeSlots(side side, n int) []int32 {
	held := map[int32]bool{}
	for i := range f.members {
		if m := &f.members[i]; sideOf(m.role) == side {
			held[m.slot] = true
		}
	}
	var free []int32
	for slot := int32(0); len(free) < n; slot++ {
		if !held[slot] {
			free = append(free, slot)
		}
	}
	return free
}

// stuck reports whether members remain to be retired although nothing is under way.
func (f *fleet) stuck() bool {
	return find(f.members, func(m *member) bool { return m.state != ready }) == nil &&
		find(f.members, func(m *member) bool { return !m.kept }) != nil
}
