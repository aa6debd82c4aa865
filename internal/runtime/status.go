package runtime

import (
	"fmt"
	"net"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"recua.dev/recua/api/v1alpha1"
)

// progressOrder lists the phases of a running attempt from the least advanced. A copy is in that of its slowest member.
var progressOrder = []v1alpha1.ReplicaPhase{
	v1alpha1.ReplicaFailed, v1alpha1.ReplicaPending, v1alpha1.ReplicaDownloading, v1alpha1.ReplicaStarting, v1alpha1.ReplicaReady,
}

// state is a phase with its cause.
type state struct {
	phase           v1alpha1.ReplicaPhase
	reason, message string
}

func (s state) behind(other state) bool {
	return slices.Index(progressOrder, s.phase) < slices.Index(progressOrder, other.phase)
}

func (o *Obstacle) state() state {
	if o.NeedsUser {
		return state{v1alpha1.ReplicaFailed, o.Reason, o.Message}
	}
	return state{v1alpha1.ReplicaPending, o.Reason, o.Message}
}

// fold sums up the members of the present attempt, none of whose fixed ones has failed.
func (v view) fold(present []observed) v1alpha1.ReplicaStatus {
	status := *v.replica.Status.DeepCopy()
	status.RetryAt, status.Members = nil, nil
	overall := state{phase: v1alpha1.ReplicaReady}
	if len(v.missing(present)) > 0 {
		overall = state{phase: v1alpha1.ReplicaPending, message: "waiting for its members to be created"}
	}
	var workerNote string
	for _, m := range present {
		own := v.stateOf(m)
		member := m.Member.Member
		member.Phase = own.phase
		if m.Obstacle != nil {
			member.Phase = v1alpha1.ReplicaPending
		}
		status.Members = append(status.Members, member)
		if !m.elastic() && own.behind(overall) {
			overall = own
		} else if m.elastic() && m.Obstacle != nil && workerNote == "" {
			workerNote = own.message
		}
	}
	if overall.phase == v1alpha1.ReplicaReady {
		status.LastFailure, overall.message = nil, workerNote
	}
	setPhase(&status, overall.phase, overall.reason, overall.message, v.now)
	v.foldReports(&status, fixed(present))
	return status
}

func (v view) stateOf(m observed) state {
	var own state
	switch before := phaseIn(&v.replica.Status, m.Member.Member); {
	case m.leaving():
		return state{phase: v1alpha1.ReplicaDraining}
	case m.Obstacle != nil:
		own = m.Obstacle.state()
	case m.report != nil:
		own = state{m.report.Phase, m.report.Reason, m.report.Message}
	case m.Placed.IsZero():
		own = state{phase: v1alpha1.ReplicaPending, message: "waiting to be scheduled"}
	case m.Launcher == "":
		own = state{phase: v1alpha1.ReplicaStarting, message: fmt.Sprintf(
			"%s is pulling its image and mounting its volumes on %s", describe(m.Member.Member), m.Node)}
	case before == v1alpha1.ReplicaReady || before == v1alpha1.ReplicaDownloading:
		// A controller that has just started, or is cut off, must not take a working copy out of routing.
		return state{before, v.replica.Status.Reason, v.replica.Status.Message}
	case m.silent(v.now):
		own = state{v1alpha1.ReplicaStarting, "LauncherUnreachable", fmt.Sprintf(
			"the launcher at %s does not answer; check that the controller may reach that port", m.Launcher)}
	default:
		own = state{phase: v1alpha1.ReplicaStarting, message: "starting the launcher"}
	}
	own.message = v.about(m, own.message)
	return own
}

// phaseIn returns the phase in which a status shows a member, or nothing.
func phaseIn(status *v1alpha1.ReplicaStatus, m v1alpha1.Member) v1alpha1.ReplicaPhase {
	for _, before := range status.Members {
		if before.Name == m.Name && before.Pod == m.Pod && before.PID == m.PID {
			return before.Phase
		}
	}
	return ""
}

// about says which member a message is about, where there are several.
func (v view) about(m observed, message string) string {
	switch {
	case message == "":
		return ""
	case m.elastic():
		return fmt.Sprintf("worker %s: %s", m.Name, message)
	case Nodes(&v.replica.Spec) > 1:
		return fmt.Sprintf("node %s: %s", m.Name, message)
	}
	return message
}

func (v view) foldReports(status *v1alpha1.ReplicaStatus, members []observed) {
	head := leader(members)
	if head == nil || head.report == nil {
		if status.Phase != v1alpha1.ReplicaReady {
			status.ObservedGeneration = v.replica.Generation
		}
		return
	}
	report := head.report
	// The adapters of a ready copy describe a generation only once its launcher has been told of it.
	if status.Phase != v1alpha1.ReplicaReady || report.Generation == v.replica.Generation {
		status.ObservedGeneration = v.replica.Generation
	}
	status.Endpoint, status.Adapters = endpointOf(*head), slices.Clone(report.Adapters)
	if report.Engine != "" {
		status.Engine = report.Engine
	}
	if report.WeightsDigest != "" {
		status.WeightsDigest = report.WeightsDigest
	}
	status.Download = nil
	for _, m := range members {
		if m.reports(v1alpha1.ReplicaDownloading) && m.report.Download != nil &&
			(status.Download == nil || m.report.Download.Done < status.Download.Done) {
			status.Download = m.report.Download.DeepCopy()
		}
	}
}

// endpointOf takes only the port from the launcher. A pod is the tenant's, and must not aim gateways at another host.
func endpointOf(head observed) *v1alpha1.Endpoint {
	endpoint := head.report.Endpoint.DeepCopy()
	if endpoint == nil {
		return nil
	}
	host, _, hostErr := net.SplitHostPort(head.Launcher)
	_, port, portErr := net.SplitHostPort(endpoint.Address)
	if hostErr != nil || portErr != nil {
		return nil
	}
	endpoint.Address = net.JoinHostPort(host, port)
	return endpoint
}

// waiting is the status between two attempts. It goes on saying why the last one ended.
func (v view) waiting(old []observed) v1alpha1.ReplicaStatus {
	status := *v.replica.Status.DeepCopy()
	status.ObservedGeneration = v.replica.Generation
	status.Members = leavingMembers(old)
	if status.Phase == "" {
		setPhase(&status, v1alpha1.ReplicaPending, reasonOldMembersRun, "waiting for earlier members to stop", v.now)
	}
	return status
}

// leavingMembers shows members that are on their way out, so that their logs can still be found.
func leavingMembers(members []observed) []v1alpha1.Member {
	var shown []v1alpha1.Member
	for _, m := range members {
		member := m.Member.Member
		member.Phase = v1alpha1.ReplicaDraining
		if m.Ended != nil || m.reports(v1alpha1.ReplicaFailed) {
			member.Phase = v1alpha1.ReplicaFailed
		}
		shown = append(shown, member)
	}
	return shown
}

// blocked returns status as it is when members could not be started. Since counts from before, the stored status.
func blocked(status, before v1alpha1.ReplicaStatus, obstacle *Obstacle, now time.Time) v1alpha1.ReplicaStatus {
	status.Phase, status.Since = before.Phase, before.Since
	s := obstacle.state()
	setPhase(&status, s.phase, s.reason, s.message, now)
	return status
}

func setPhase(status *v1alpha1.ReplicaStatus, phase v1alpha1.ReplicaPhase, reason, message string, now time.Time) {
	if status.Phase != phase || status.Since == nil {
		status.Since = ptr.To(metav1.NewTime(now).Rfc3339Copy())
	}
	status.Phase, status.Reason, status.Message = phase, reason, message
}
