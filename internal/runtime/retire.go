package runtime

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

const (
	// briefGrace is for members that have no request left to finish, or cannot finish one.
	briefGrace = 3 * time.Second
	// deadlineSlack covers the rounding of a deadline, and the difference between two machines' clocks.
	deadlineSlack = 5 * time.Second
)

type stopOrder struct {
	member Member
	grace  time.Duration
}

// retire returns the next orders that end these members, which may be of several attempts.
func (v view) retire(members []observed) []stopOrder {
	type attempt struct {
		owner  types.UID
		number int32
	}
	copies := map[attempt][]observed{}
	for _, m := range members {
		key := attempt{m.Owner, m.Attempt}
		copies[key] = append(copies[key], m)
	}
	var orders []stopOrder
	for _, members := range copies {
		orders = append(orders, v.retireCopy(members)...)
	}
	slices.SortFunc(orders, func(a, b stopOrder) int { return byRank(a.member, b.member) })
	return orders
}

// retireCopy lets the leader of an intact copy drain while its workers go on. Any other copy is stopped at once.
func (v view) retireCopy(members []observed) []stopOrder {
	if v.intact(members) {
		if head := leader(members); !head.stopping() {
			return []stopOrder{{head.Member, Grace(&v.replica.Spec)}}
		}
		return nil
	}
	keepFailed := v.options.KeepFailed && v.replica.DeletionTimestamp == nil && v.backingOff()
	var orders []stopOrder
	for _, m := range members {
		if keepFailed && m.failure(v.now) != nil {
			continue
		}
		if !m.stopping() || m.Deadline.After(v.now.Add(briefGrace+deadlineSlack)) {
			orders = append(orders, stopOrder{m.Member, briefGrace})
		}
	}
	return orders
}

// intact is true for a copy that could still finish a request. A worker that is told to stop waits for its leader.
func (v view) intact(members []observed) bool {
	members = fixed(members)
	if leader(members) == nil || members[0].Owner == v.replica.UID && len(members) < Nodes(&v.replica.Spec) {
		return false
	}
	return !slices.ContainsFunc(members, func(m observed) bool { return m.Launcher == "" || m.failure(v.now) != nil })
}
