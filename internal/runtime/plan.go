package runtime

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"recua.dev/recua/api/v1alpha1"
)

const (
	firstBackOff = time.Second
	maxBackOff   = 5 * time.Minute
	// stableAfter is how long a copy must have been ready for its next failure to count as a first one.
	stableAfter = time.Minute
	// setUpInterval is how often a backend is asked about a member that its machine is setting up. No event says what
	// holds that up.
	setUpInterval = 10 * time.Second
)

// The reasons that the runtime itself gives. Launchers and backends have their own.
const (
	reasonMemberLost    = "MemberLost"
	reasonPartlyPlaced  = "PartlyScheduled"
	reasonFrozen        = "LauncherFrozen"
	reasonCannotStart   = "CannotStart"
	reasonStuck         = "StuckStopping"
	reasonOldMembersRun = "Replacing"
)

// view is all that a decision about one Replica rests on.
type view struct {
	replica *v1alpha1.Replica
	members []observed
	now     time.Time
	options Options
}

// step is what to do next.
type step struct {
	// status with a new attempt must be written before anything else is done, and then the step has nothing else.
	status v1alpha1.ReplicaStatus
	start  []seat
	stop   []stopOrder
	// running is true while the present attempt has a leader and is meant to go on.
	running bool
	// gone is true when the Replica is deleted and nothing of it is left.
	gone bool
	// wake is when to look again although nothing has changed.
	wake time.Time
}

func (s *step) wakeAt(t time.Time) {
	if !t.IsZero() && (s.wake.IsZero() || t.Before(s.wake)) {
		s.wake = t
	}
}

// next decides the next step for a Replica.
func next(v view) step {
	if v.replica.DeletionTimestamp != nil {
		return v.drain()
	}
	present, old := v.split()
	if status, broken := v.broken(fixed(present)); broken {
		return step{status: status}
	}
	s := step{running: leader(present) != nil}
	s.stop = v.retire(old)
	if len(present) == 0 {
		if until, held := v.held(old); held {
			s.status = v.waiting(old)
			s.wakeAt(until)
			return s
		}
	}
	s.start = v.missing(present)
	s.status = v.fold(present)
	s.wakeAt(v.placementDeadline(fixed(present)))
	if slices.ContainsFunc(present, func(m observed) bool { return !m.Placed.IsZero() && m.Launcher == "" }) {
		s.wakeAt(v.now.Add(setUpInterval))
	}
	return s
}

// split divides the members into those of the present attempt and the rest.
func (v view) split() (present, old []observed) {
	for _, m := range v.members {
		if m.Owner == v.replica.UID && m.Attempt == v.replica.Status.Attempt {
			present = append(present, m)
		} else {
			old = append(old, m)
		}
	}
	return present, old
}

func (v view) drain() step {
	status := *v.replica.Status.DeepCopy()
	status.RetryAt, status.Download = nil, nil
	status.Members = leavingMembers(v.members)
	s := step{stop: v.retire(v.members), gone: len(v.members) == 0}
	reason, message := "", "finishing its requests"
	for _, m := range slices.Backward(v.members) {
		if overdue := m.Deadline.Add(stopMargin); m.stopping() && overdue.After(v.now) {
			s.wakeAt(overdue)
		} else if m.stopping() {
			reason, message = reasonStuck, stuck(m.Member)
		}
	}
	setPhase(&status, v1alpha1.ReplicaDraining, reason, message, v.now)
	s.status = status
	return s
}

// stuck says what to do about a member that has outlasted its deadline.
func stuck(m Member) string {
	if m.Local {
		return describe(m.Member) + " or its engine survives SIGKILL; it may be stuck in a driver, which only a reboot ends"
	}
	return fmt.Sprintf("%s has not stopped on node %s; if that is gone for good, run kubectl delete node %[2]s", describe(m.Member), m.Node)
}

func (v view) missing(present []observed) []seat {
	var seats []seat
	for rank := range Nodes(&v.replica.Spec) {
		if s := fixedSeat(rank); named(present, s.name) == nil {
			seats = append(seats, s)
		}
	}
	return seats
}

// held says whether the present attempt must not start yet, and until when at the latest.
func (v view) held(old []observed) (until time.Time, held bool) {
	if v.backingOff() {
		return v.replica.Status.RetryAt.Time, true
	}
	// A lone engine is replaced while it drains. A group waits, or it would get only a part of what the old one holds.
	if Nodes(&v.replica.Spec) == 1 && v.replica.Status.RetryAt == nil {
		return time.Time{}, false
	}
	for _, m := range old {
		// A member on a machine that is gone outlasts any deadline.
		if end := m.Deadline.Add(stopMargin); !m.stopping() {
			return time.Time{}, true
		} else if end.After(v.now) {
			return end, true
		}
	}
	return time.Time{}, false
}

func (v view) backingOff() bool {
	retry := v.replica.Status.RetryAt
	return retry != nil && retry.After(v.now)
}

// broken returns the status that gives up the present attempt, if its fixed members can no longer make a copy.
func (v view) broken(members []observed) (v1alpha1.ReplicaStatus, bool) {
	lost := v.lost(members)
	if lost != "" && len(members) == 0 {
		// Nothing was seen to fail: the machine restarted, or recua up stopped the copy on its way out.
		return v.afresh(), true
	}
	if i := slices.IndexFunc(members, observed.leaving); i >= 0 {
		lost = describe(members[i].Member.Member)
	}
	if lost != "" {
		status := v.rebuilt(v1alpha1.ReplicaPending, reasonMemberLost, lost+" was evicted or deleted; starting again")
		status.Restarts++
		return status, true
	}
	if failure := v.firstFailure(members); failure != nil {
		status := v.backedOff(v1alpha1.ReplicaFailed, failure.Reason, failure.Message)
		status.LastFailure = failure
		return status, true
	}
	if deadline := v.placementDeadline(members); !deadline.IsZero() && !deadline.After(v.now) {
		return v.backedOff(v1alpha1.ReplicaPending, reasonPartlyPlaced, v.partlyPlaced(members)), true
	}
	return v1alpha1.ReplicaStatus{}, false
}

// lost describes a fixed member that status shows at work, and that no longer exists.
func (v view) lost(members []observed) string {
	for _, m := range v.replica.Status.Members {
		ofOldAttempt := m.Phase == v1alpha1.ReplicaFailed || m.Phase == v1alpha1.ReplicaDraining
		if m.Group == "" && !ofOldAttempt && named(members, m.Name) == nil {
			return describe(m)
		}
	}
	return ""
}

// firstFailure picks the earliest, since in a group the others follow from it.
func (v view) firstFailure(members []observed) *v1alpha1.Failure {
	var first *v1alpha1.Failure
	for _, m := range members {
		failure := m.failure(v.now)
		if failure == nil || first != nil && !failure.Time.Before(&first.Time) {
			continue
		}
		first = failure.DeepCopy()
		first.Message = v.about(m, first.Message)
	}
	return first
}

// placementDeadline is when a group that has machines for only some members gives them back, and zero for any other.
func (v view) placementDeadline(members []observed) time.Time {
	placed := placedTimes(members)
	if len(placed) == 0 || len(placed) >= Nodes(&v.replica.Spec) {
		return time.Time{}
	}
	return slices.MaxFunc(placed, time.Time.Compare).Add(v.options.PlacementTimeout)
}

func placedTimes(members []observed) []time.Time {
	var times []time.Time
	for _, m := range members {
		if !m.Placed.IsZero() {
			times = append(times, m.Placed)
		}
	}
	return times
}

func (v view) partlyPlaced(members []observed) string {
	why := v.replica.Status.Message
	for _, m := range members {
		if m.Placed.IsZero() && m.Obstacle != nil {
			why = m.Obstacle.Message
			break
		}
	}
	return fmt.Sprintf("only %d of %d nodes were scheduled within %s, so all were released, to be tried again: %s",
		len(placedTimes(members)), Nodes(&v.replica.Spec), v.options.PlacementTimeout, why)
}

// rebuilt returns the status that starts the next attempt.
func (v view) rebuilt(phase v1alpha1.ReplicaPhase, reason, message string) v1alpha1.ReplicaStatus {
	status := *v.replica.Status.DeepCopy()
	if status.Phase == v1alpha1.ReplicaReady && status.Since != nil && v.now.Sub(status.Since.Time) >= stableAfter {
		status.Failures = 0
	}
	status.Attempt++
	status.ObservedGeneration = v.replica.Generation
	status.Endpoint, status.Download, status.Adapters, status.Members, status.RetryAt = nil, nil, nil, nil, nil
	setPhase(&status, phase, reason, message, v.now)
	return status
}

// afresh starts the next attempt without counting a restart.
func (v view) afresh() v1alpha1.ReplicaStatus {
	return v.rebuilt(v1alpha1.ReplicaPending, "", "starting again")
}

func (v view) backedOff(phase v1alpha1.ReplicaPhase, reason, message string) v1alpha1.ReplicaStatus {
	status := v.rebuilt(phase, reason, message)
	status.Restarts++
	status.Failures++
	status.RetryAt = ptr.To(metav1.NewMicroTime(v.now.Add(backOff(status.Failures)).Truncate(time.Microsecond)))
	return status
}

// backOff is the pause after that many failures in a row.
func backOff(failures int32) time.Duration {
	return min(firstBackOff<<min(max(failures-1, 0), 16), maxBackOff)
}
