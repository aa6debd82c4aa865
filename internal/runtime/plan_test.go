package runtime

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/launch"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// running returns a copy of that many nodes that has been ready for an hour.
func running(nodes int) view {
	v := view{
		now:     noon.Add(-time.Hour),
		options: Options{PlacementTimeout: time.Minute},
		replica: &v1alpha1.Replica{ObjectMeta: metav1.ObjectMeta{Name: "qwen-a", UID: "uid", Generation: 1}},
	}
	v.replica.Spec.Nodes = ptr.To(int32(nodes))
	for rank := range nodes {
		v.members = append(v.members, readyMember(strconv.Itoa(rank), 0))
	}
	v.replica.Status = next(v).status
	v.now = noon
	return v
}

func readyMember(name string, attempt int32) observed {
	id := fmt.Sprintf("%s@%d", name, attempt)
	return observed{
		Member: Member{
			ID: id, Owner: "uid", Attempt: attempt, Member: v1alpha1.Member{Name: name, Pod: id},
			Placed: noon.Add(-time.Hour), Launcher: id + ":1",
		},
		hearsay: hearsay{report: &launch.Status{Phase: v1alpha1.ReplicaReady, Generation: 1, Endpoint: &v1alpha1.Endpoint{Address: id + ":2"}}},
	}
}

func crash(m *observed, at time.Time, message string) {
	m.report = &launch.Status{Phase: v1alpha1.ReplicaFailed, Failure: &v1alpha1.Failure{
		Time: metav1.NewTime(at), Reason: "EngineExited", Message: message, ExitCode: ptr.To[int32](3),
	}}
}

// settle stores statuses until the attempt stands, as the reconciler does, and returns the step that follows.
func settle(v view) step {
	for {
		s := next(v)
		renewed := s.status.Attempt != v.replica.Status.Attempt
		if v.replica.Status = s.status; !renewed {
			return s
		}
	}
}

func summary(s step) string {
	text := fmt.Sprintf("%s %s restarts=%d", s.status.Phase, s.status.Reason, s.status.Restarts)
	for _, seat := range s.start {
		text += " start:" + seat.name
	}
	for _, order := range s.stop {
		text += fmt.Sprintf(" stop:%s/%s", order.member.ID, order.grace)
	}
	if s.gone {
		text += " gone"
	}
	return strings.Join(strings.Fields(text), " ")
}

func deleted(v *view) { v.replica.DeletionTimestamp = ptr.To(metav1.NewTime(noon)) }

func TestNextStep(t *testing.T) {
	draining := noon.Add(10 * time.Minute)
	unplaced := func(m *observed) {
		*m = observed{Member: Member{ID: m.ID, Owner: m.Owner, Member: m.Member.Member, Obstacle: &Obstacle{Reason: "Unschedulable", Message: "no GPU"}}}
	}
	for _, c := range []struct {
		name   string
		nodes  int
		change func(*view)
		want   string
	}{
		{"a new group starts all its members at once", 3,
			func(v *view) { v.members, v.replica.Status = nil, v1alpha1.ReplicaStatus{} },
			"Pending restarts=0 start:0 start:1 start:2"},
		{"a group is not ready before its last worker", 2,
			func(v *view) { v.members[1].report.Phase = v1alpha1.ReplicaDownloading }, "Downloading restarts=0"},
		{"a crashed worker stops the whole group without a drain", 2,
			func(v *view) { crash(&v.members[1], noon, "") }, "Failed EngineExited restarts=1 stop:0@0/3s stop:1@0/3s"},
		{"a failed pod is kept for its log while the others go", 2,
			func(v *view) { v.options.KeepFailed = true; crash(&v.members[1], noon, "") }, "Failed EngineExited restarts=1 stop:0@0/3s"},
		{"an evicted lone engine is replaced while it drains", 1,
			func(v *view) { v.members[0].Deadline = draining }, "Pending restarts=1 start:0"},
		{"a launcher that someone else signalled is replaced and given a deadline", 1,
			func(v *view) { v.members[0].report.Phase = v1alpha1.ReplicaDraining }, "Pending restarts=1 start:0 stop:0@0/10m30s"},
		{"an evicted leader keeps its workers while it drains", 2,
			func(v *view) { v.members[0].Deadline = draining }, "Pending MemberLost restarts=1"},
		{"an evicted worker has its leader drain", 2,
			func(v *view) { v.members[1].Deadline = draining }, "Pending MemberLost restarts=1 stop:0@0/10m30s"},
		{"a vanished worker ends the group", 2,
			func(v *view) { v.members = v.members[:1] }, "Pending MemberLost restarts=1 stop:0@0/3s"},
		{"a pod stuck on a lost machine does not hold up the next group", 2,
			func(v *view) { v.members = v.members[1:]; v.members[0].Deadline = noon.Add(-time.Minute) }, "Pending restarts=1 start:0 start:1"},
		{"a copy that was shut down starts again without counting", 2,
			func(v *view) { v.members = nil }, "Pending restarts=0 start:0 start:1"},
		{"a new controller leaves a copy ready before it has asked", 2,
			func(v *view) { v.members[0].report, v.members[1].report = nil, nil }, "Ready restarts=0"},
		{"a pod that cannot be reached is not restarted", 1,
			func(v *view) { v.members[0].silentSince = noon.Add(-time.Hour) }, "Ready restarts=0"},
		{"a frozen local launcher is", 1,
			func(v *view) { v.members[0].Local, v.members[0].silentSince = true, noon.Add(-time.Minute) },
			"Failed LauncherFrozen restarts=1 stop:0@0/3s"},
		{"and so is one that fails its node's probe too", 1,
			func(v *view) { v.members[0].Unready, v.members[0].silentSince = true, noon.Add(-time.Minute) },
			"Failed LauncherFrozen restarts=1 stop:0@0/3s"},
		{"also when it froze before this controller started", 1,
			func(v *view) {
				m := &v.members[0]
				m.Unready, m.foundReady, m.hearsay = true, true, hearsay{silentSince: noon.Add(-time.Minute)}
			}, "Failed LauncherFrozen restarts=1 stop:0@0/3s"},
		{"but a loading one fails that probe anyway", 1,
			func(v *view) {
				m := &v.members[0]
				m.Unready, m.silentSince, m.report.Phase = true, noon.Add(-time.Minute), v1alpha1.ReplicaDownloading
			}, "Downloading restarts=0"},
		{"a new launcher that cannot be reached is named", 1,
			func(v *view) {
				v.replica.Status = v1alpha1.ReplicaStatus{}
				v.members[0].hearsay = hearsay{silentSince: noon.Add(-time.Minute)}
			}, "Starting LauncherUnreachable restarts=0"},
		{"a missing image fails the copy and restarts nothing", 1,
			func(v *view) { v.members[0].Obstacle = &Obstacle{Reason: "ImagePull", NeedsUser: true} }, "Failed ImagePull restarts=0"},
		{"a half-scheduled group waits at first", 2,
			func(v *view) { v.members[0].Placed = noon; unplaced(&v.members[1]) }, "Pending Unschedulable restarts=0"},
		{"and is then released", 2,
			func(v *view) { unplaced(&v.members[1]) }, "Pending PartlyScheduled restarts=1 stop:0@0/3s stop:1@0/3s"},
		{"a group that holds nothing waits for ever", 2,
			func(v *view) { unplaced(&v.members[0]); unplaced(&v.members[1]) }, "Pending Unschedulable restarts=0"},
		{"a failed elastic worker leaves the copy alone", 1,
			func(v *view) {
				v.members = append(v.members, readyMember("gpu-0", 0))
				v.members[1].Group = "gpu"
				crash(&v.members[1], noon, "")
			}, "Ready restarts=0"},
		{"members of an earlier Replica of the name are stopped", 1,
			func(v *view) { v.replica.UID, v.replica.Status = "new", v1alpha1.ReplicaStatus{} }, "Pending restarts=0 start:0 stop:0@0/10m30s"},
		{"deleting drains the leader first", 2, deleted, "Draining restarts=0 stop:0@0/10m30s"},
		{"and leaves the workers to it", 2,
			func(v *view) { deleted(v); v.members[0].Deadline = draining }, "Draining restarts=0"},
		{"and stops them when it is gone", 2,
			func(v *view) { deleted(v); v.members = v.members[1:] }, "Draining restarts=0 stop:1@0/3s"},
		{"a drain is cut short when a worker dies", 2,
			func(v *view) { deleted(v); v.members[0].Deadline = draining; crash(&v.members[1], noon, "") },
			"Draining restarts=0 stop:0@0/3s stop:1@0/3s"},
		{"a member that outlasts its deadline is named", 1,
			func(v *view) { deleted(v); v.members[0].Deadline = noon.Add(-time.Minute) }, "Draining StuckStopping restarts=0"},
		{"the finalizer goes with the last member", 2,
			func(v *view) { deleted(v); v.members = nil }, "Draining restarts=0 gone"},
	} {
		t.Run(c.name, func(t *testing.T) {
			v := running(c.nodes)
			c.change(&v)
			first := settle(v)
			if got := summary(first); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
			// The plan has no memory, so this is also what a controller does that restarts here.
			if diff := cmp.Diff(first.status, next(v).status); diff != "" {
				t.Errorf("the same view changed the status again:\n%s", diff)
			}
		})
	}
}

func TestAGroupReportsTheFailureThatCameFirst(t *testing.T) {
	v := running(3)
	crash(&v.members[0], noon, "lost a peer")
	crash(&v.members[2], noon.Add(-time.Second), "out of memory")
	status := settle(v).status
	if status.Message != "node 2: out of memory" || *status.LastFailure.ExitCode != 3 || status.Endpoint != nil {
		t.Errorf("status is %+v", status)
	}
}

func TestBackOffDoublesUntilTheCopyHasBeenStable(t *testing.T) {
	v := running(1)
	failOnce := func() time.Duration {
		crash(&v.members[0], v.now, "")
		settle(v)
		v.members = nil
		s := settle(v)
		if len(s.start) > 0 {
			t.Fatal("started during the back-off")
		}
		pause := s.wake.Sub(v.now)
		v.now = s.wake
		if s = settle(v); len(s.start) != 1 || s.status.LastFailure == nil {
			t.Fatalf("after the back-off: %s, last failure %v", summary(s), s.status.LastFailure)
		}
		v.members = []observed{readyMember("0", v.replica.Status.Attempt)}
		if status := settle(v).status; status.Phase != v1alpha1.ReplicaReady || status.LastFailure != nil {
			t.Fatalf("once ready again: %+v", status)
		}
		return pause
	}
	for _, seconds := range []time.Duration{1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300} {
		if got := failOnce(); got != seconds*time.Second {
			t.Fatalf("backed off for %s, want %s", got, seconds*time.Second)
		}
	}
	v.now = v.now.Add(stableAfter)
	if got := failOnce(); got != time.Second {
		t.Errorf("backed off for %s after a stable run", got)
	}
}

func TestAReleasedGroupSaysWhatWasLacking(t *testing.T) {
	v := running(2)
	v.members = v.members[:1]
	v.replica.Status = v1alpha1.ReplicaStatus{Message: "exceeded quota: nvidia.com/gpu"}
	if message := settle(v).status.Message; !strings.Contains(message, "only 1 of 2") || !strings.Contains(message, "exceeded quota") {
		t.Errorf("message is %q", message)
	}
}

func TestAGenerationIsObservedOnceTheLauncherKnowsIt(t *testing.T) {
	v := running(1)
	v.replica.Generation = 2
	if got := next(v).status.ObservedGeneration; got != 1 {
		t.Errorf("observed generation %d before the launcher was told", got)
	}
	v.members[0].report.Generation = 2
	if got := next(v).status.ObservedGeneration; got != 2 {
		t.Errorf("observed generation %d after it was told", got)
	}
}

func TestALauncherChoosesTheEndpointsPortButNotItsHost(t *testing.T) {
	v := running(1)
	v.members[0].Launcher, v.members[0].report.Endpoint.Address = "[2001:db8::1]:9090", "elsewhere.example:8000"
	if got := next(v).status.Endpoint.Address; got != "[2001:db8::1]:8000" {
		t.Errorf("the endpoint is %s", got)
	}
}
