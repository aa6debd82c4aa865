package runtime

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/launch"
)

// observed is a member with what its launcher has said.
type observed struct {
	Member
	hearsay
	// foundReady is true when status showed it ready at the time that this controller began to follow it.
	foundReady bool
}

// hearsay is what is known from asking a launcher.
type hearsay struct {
	// report is its last answer, and nil before the first.
	report *launch.Status
	// silentSince is when it stopped answering, and zero while it answers.
	silentSince time.Time
}

func (m observed) reports(phase v1alpha1.ReplicaPhase) bool {
	return m.report != nil && m.report.Phase == phase
}

// leaving is true once the member was told to stop, whether through the backend or by a signal.
func (m observed) leaving() bool {
	return m.stopping() || m.reports(v1alpha1.ReplicaDraining)
}

func (m observed) silent(now time.Time) bool {
	return !m.silentSince.IsZero() && now.Sub(m.silentSince) >= silenceLimit
}

// frozen tells a launcher that has stopped from one that is only cut off. Across a network that takes a second witness:
// the probe on its own machine, which a launcher that was ready and has said nothing else would pass.
func (m observed) frozen(now time.Time) bool {
	wasReady := m.reports(v1alpha1.ReplicaReady) || m.report == nil && m.foundReady
	return m.silent(now) && (m.Local || wasReady && m.Unready)
}

// failure is why the member has failed for good, or nil.
func (m observed) failure(now time.Time) *v1alpha1.Failure {
	switch {
	case m.reports(v1alpha1.ReplicaFailed) && m.report.Failure != nil:
		return m.report.Failure
	case m.reports(v1alpha1.ReplicaFailed):
		return &v1alpha1.Failure{Time: metav1.NewTime(now), Reason: m.report.Reason, Message: m.report.Message}
	case m.Ended != nil:
		return m.Ended
	case m.frozen(now):
		message := fmt.Sprintf("the launcher (%s) stopped answering, and is killed with its engine", describe(m.Member.Member))
		return &v1alpha1.Failure{Time: metav1.NewTime(m.silentSince), Reason: reasonFrozen, Message: message}
	}
	return nil
}

func fixed(members []observed) []observed {
	return slices.DeleteFunc(slices.Clone(members), func(m observed) bool { return m.elastic() })
}

func named(members []observed, name string) *observed {
	if i := slices.IndexFunc(members, func(m observed) bool { return m.Name == name }); i >= 0 {
		return &members[i]
	}
	return nil
}

func leader(members []observed) *observed { return named(members, LeaderName) }

// byRank orders the fixed members first, and 2 before 10.
func byRank(a, b Member) int {
	return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name),
		cmp.Compare(b.Attempt, a.Attempt))
}

func describe(m v1alpha1.Member) string {
	if m.Pod != "" {
		return "pod " + m.Pod
	}
	return fmt.Sprintf("process %d", m.PID)
}
