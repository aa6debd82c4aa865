// Package runtime makes Replicas real. One reconciler decides what to start and stop and what to report; a Backend
// knows how, with pods or with processes.
//
// A Replica runs in attempts. Every member carries the number of the attempt that it was started for, and
// status.attempt names the present one. A failure is handled by writing the next number before anything is stopped, so
// that one failure makes one restart, whenever the controller itself restarts.
package runtime

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/launch"
)

// Backend observes, starts and stops the members of Replicas. Calls for one Replica never overlap; calls for several do.
type Backend interface {
	// Source names a Replica whenever one of its members changes, and at first every Replica that has members.
	Source() source.Source
	// Members lists what exists under a Replica's name, of every attempt and owner. It may lag behind Start and Stop.
	Members(ctx context.Context, replica types.NamespacedName) ([]Member, error)
	// Start starts members of the attempt replica.Status.Attempt. Owner, attempt and name identify a member, and starting
	// one that exists does nothing. An *Obstacle is shown in status. After any error Start is called again later.
	Start(ctx context.Context, replica *v1alpha1.Replica, members []Launch) error
	// Stop sends the launcher SIGTERM, kills what is left of the member after grace, and removes it. It is called again
	// only to shorten the grace, or while Members does not show a Deadline.
	Stop(ctx context.Context, replica types.NamespacedName, member Member, grace time.Duration) error
	// Release frees what else a Replica held, once it is deleted and has no member. It may be called more than once.
	Release(ctx context.Context, replica types.NamespacedName) error
}

// Launch is one member to start.
type Launch struct {
	// Spec says who the member is and what it runs. The backend adds where: Leader, LeaderPorts, Bind, Ports and the
	// folders. Its Workload lacks the pod templates and engine.env, which the backend takes from the Replica.
	Spec launch.Spec
	// Token and EngineKey are the values of launch.EnvToken and launch.EnvEngineKey.
	Token, EngineKey string
}

// Member is one pod or process, as a backend sees it.
type Member struct {
	// ID tells this member from every other that ever had its name, as a pod's UID does.
	ID string
	// Owner is the UID of the Replica that it was started for, and Attempt that Replica's attempt.
	Owner   types.UID
	Attempt int32
	// Member is what status shows. The backend leaves its Phase empty.
	v1alpha1.Member

	// Placed is when it got a machine, and zero until then.
	Placed time.Time
	// Launcher is the launcher's host:port, and empty until the launcher has been started.
	Launcher string
	// Local is true when no network lies between, so that a launcher that does not answer is frozen, not cut off.
	Local bool
	// Unready is true when the platform's own probe of the running launcher fails, as it does until the member is ready.
	Unready bool
	// RayGCS is the host:port of Ray's control store, on the head of a Ray cluster.
	RayGCS string

	// Obstacle is why it does not run at present, while the platform keeps trying.
	Obstacle *Obstacle
	// Ended is why it has ended for good.
	Ended *v1alpha1.Failure
	// Deadline is set once anyone has told it to stop: it is when the member gets killed, as a pod's deletionTimestamp is.
	Deadline time.Time
}

// Obstacle is why a member cannot run at present. It makes the Replica Pending, and restarts nothing.
type Obstacle struct {
	// Reason is one word, such as Unschedulable. Message says what is lacking, and what to do.
	Reason, Message string
	// NeedsUser makes the Replica Failed instead, for what waiting will not mend, such as an image that does not exist.
	NeedsUser bool
}

func (o *Obstacle) Error() string { return o.Message }

// LeaderName is the name of the member that leads a Replica.
const LeaderName = "0"

func (m Member) elastic() bool  { return m.Group != "" }
func (m Member) stopping() bool { return !m.Deadline.IsZero() }
