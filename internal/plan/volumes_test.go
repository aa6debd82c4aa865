package plan

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"recua.dev/recua/api/v1alpha1"
)

const expandTo23 = "{type: ExpandVolume, expandVolume: {size: 23Gi}}"

func withClaim(t *testing.T, mounted bool) *world {
	w := newWorld(t, fmt.Sprintf("{engine: {type: sim}, storage: {size: 20Gi}, stopped: %t}", !mounted))
	w.platform.Kubernetes = true
	w.Claims = []Claim{{Role: v1alpha1.RoleServe, Expandable: true, Mounted: mounted, Object: new(parse[corev1.PersistentVolumeClaim](t,
		"{metadata: {name: c}, spec: {storageClassName: slow, resources: {requests: {storage: 20Gi}}}, status: {phase: Bound, capacity: {storage: 20Gi}}}"))}}
	w.settle()
	return w
}

// resizer sets the claim's status as a CSI driver would.
func (w *world) resizer(capacity, rest string) {
	w.Claims[0].Object.Status = parse[corev1.PersistentVolumeClaimStatus](w.t, fmt.Sprintf("{phase: Bound, capacity: {storage: %s}, %s}", capacity, rest))
	w.settle()
}

func (w *world) awaitsMount() string {
	return fmt.Sprintf("conditions: [{type: FileSystemResizePending, status: 'True', lastTransitionTime: '%s'}]", w.now.Format(time.RFC3339))
}

func TestAnExpansionEndsWhenTheClaimHasTheSize(t *testing.T) {
	w := withClaim(t, true)
	old, op := w.names()[0], w.submit(expandTo23)
	w.settle()
	w.expect(w.Claims[0].Object.Spec.Resources.Requests.Storage().String() == "23Gi", "the claim to be asked")
	w.resizer("20Gi", w.awaitsMount())
	w.expect(w.operation(op).Status.Progress == "0/1" && strings.Contains(w.operation(op).Status.WaitingFor, "file system"), "to wait for the file system")
	w.resizer("23Gi", "")
	w.expectEnd(w.operation(op).Status, v1alpha1.OperationSucceeded, "every claim has 23Gi")
	w.expect(w.replica(old).Spec.Storage.Size.String() == "23Gi", "the replica to stay, with the new size")
}

func TestADriverThatNeedsARemountGetsOneRollout(t *testing.T) {
	w := withClaim(t, true)
	old, op := w.names()[0], w.submit(expandTo23)
	w.settle()
	w.resizer("20Gi", w.awaitsMount())
	w.wait(time.Minute)
	w.expect(w.replica(old) != nil, "the kubelet to get its chance first")
	w.wait(5 * time.Minute)
	w.expect(w.replica(old) == nil && len(w.events("ReplicaCreated")) == 2, "one replacement")
	w.Claims[0].Mounted = false
	w.settle()
	w.expectEnd(w.operation(op).Status, v1alpha1.OperationSucceeded, "1 spare claim")
}

func TestAStoppedModelsExpansionCompletesAtTheNextStart(t *testing.T) {
	w := withClaim(t, false)
	op := w.submit(expandTo23)
	w.settle()
	w.resizer("20Gi", w.awaitsMount())
	w.expectEnd(w.operation(op).Status, v1alpha1.OperationSucceeded, "completes at the next start")
}

func TestAnInfeasibleExpansionIsUndoneSoThatASmallerOneCanFollow(t *testing.T) {
	w := withClaim(t, true)
	op := w.submit("{type: ExpandVolume, expandVolume: {size: 9Ti}}")
	w.settle()
	w.resizer("20Gi", `allocatedResources: {storage: 9Ti}, allocatedResourceStatuses: {storage: ControllerResizeInfeasible},
		conditions: [{type: ControllerResizeError, status: 'True', message: too large}]`)
	w.expectEnd(w.operation(op).Status, v1alpha1.OperationFailed, "claim c cannot grow to 9Ti: too large; the change was undone")

	op = w.submit(expandTo23)
	w.settle()
	w.expect(w.operation(op).Status.Phase == v1alpha1.OperationRunning, "the old verdict not to count")
	w.resizer("23Gi", "")
	w.expectEnd(w.operation(op).Status, v1alpha1.OperationSucceeded, "")
}

func TestAnExpansionThatCannotWorkIsRefusedAtOnce(t *testing.T) {
	w := withClaim(t, true)
	w.expectEnd(w.do("{type: ExpandVolume, expandVolume: {size: 10Gi}}"), v1alpha1.OperationFailed, "cannot shrink")
	w.Claims[0].Expandable = false
	w.expectEnd(w.do(expandTo23), v1alpha1.OperationFailed, `class "slow", which does not allow expansion`)
	w.expect(w.Model.Generation == 1, "no change")
	w.edit("{storage: null}")
	w.expectEnd(w.do(expandTo23), v1alpha1.OperationFailed, "no storage")
}

func TestAnEditCannotShrinkAClaim(t *testing.T) {
	w := withClaim(t, true)
	w.edit("{storage: {size: 10Gi}}")
	w.settle()
	accepted := w.condition(v1alpha1.ConditionAccepted)
	w.expect(accepted.Reason == v1alpha1.ReasonInvalidSpec && strings.Contains(accepted.Message, "claim c has 20Gi; give at least 20Gi"), "a refusal, not %+v", accepted)
	w.expect(w.ready("") == 1 && w.Replicas[0].Spec.Storage.Size.String() == "20Gi", "the replica to keep its size")

	w.Claims = nil
	w.settle()
	w.expect(w.condition(v1alpha1.ConditionAccepted).Reason == v1alpha1.ReasonAccepted, "any size once the claims are gone")
}

func TestASizeThatNoClaimHasReachedCanBeTakenBack(t *testing.T) {
	w := withClaim(t, true)
	for _, step := range []struct{ size, want string }{{"9Ti", "Accepted"}, {"19Gi", "InvalidSpec"}, {"20Gi", "Accepted"}} {
		w.edit("{storage: {size: " + step.size + "}}")
		w.settle()
		w.expect(w.condition(v1alpha1.ConditionAccepted).Reason == step.want, "%s to be %s", step.size, step.want)
	}
}

func TestCancellingAnExpansionThatAClaimHasMadeLeavesAnAcceptedSpec(t *testing.T) {
	w := withClaim(t, true)
	w.Claims = append(w.Claims, Claim{Role: v1alpha1.RoleServe, Expandable: true, Mounted: true, Object: w.Claims[0].Object.DeepCopy()})
	w.Claims[1].Object.Name = "slower"
	op := w.submit(expandTo23)
	w.settle()
	w.resizer("23Gi", "")
	w.operation(op).Spec.Cancel = true
	w.settle()
	w.expectEnd(w.operation(op).Status, v1alpha1.OperationCancelled, "undone")
	w.expect(w.Model.Status.Phase == v1alpha1.ModelRunning, "no complaint about the smaller size")
}

func TestStatusFollowsASizeThatWasRaisedByAnEdit(t *testing.T) {
	w := withClaim(t, true)
	is := func(reason, message string) {
		t.Helper()
		got := w.condition(v1alpha1.ConditionStorageSized)
		w.expect(got.Reason == reason && strings.Contains(got.Message, message), "%s (%s), not %+v", reason, message, got)
	}
	is(v1alpha1.ReasonSized, "")

	w.Claims[0].Expandable = false
	w.edit("{storage: {size: 23Gi}}")
	w.settle()
	is(v1alpha1.ReasonNotExpandable, "set allowVolumeExpansion on the class, or set storage.size back to 20Gi")
	w.expect(strings.Contains(w.Model.Status.Message, "allowVolumeExpansion") && len(w.events(v1alpha1.ReasonNotExpandable)) == 1, "a message and one warning")

	w.Claims[0].Expandable = true
	w.Claims[0].Object.Spec.Resources.Requests[corev1.ResourceStorage] = *w.Model.Spec.Storage.Size
	w.resizer("20Gi", `allocatedResourceStatuses: {storage: ControllerResizeInfeasible}, conditions: [{type: ControllerResizeError, status: 'True', message: too large}]`)
	is(v1alpha1.ReasonExpansionFailed, "claim c cannot grow to 23Gi: too large; lower storage.size")
	w.resizer("20Gi", w.awaitsMount())
	is(v1alpha1.ReasonExpanding, "recua restart m")
	w.resizer("23Gi", "")
	is(v1alpha1.ReasonSized, "")
	w.expect(w.Model.Status.Message == "", "the message to clear")

	w.edit("{storage: null}")
	w.settle()
	is("", "")
}

func TestARollbackKeepsItsPresetsAndTheSizeThatClaimsHaveGrownTo(t *testing.T) {
	w := withClaim(t, true)
	w.Presets = []v1alpha1.Preset{newPreset(t, w.Model.Namespace, "disk", "{storage: {size: 20Gi}}")}
	w.edit("{presets: [disk], storage: null}")
	w.settle()
	w.do("{type: Reconfigure, reconfigure: {args: [--sim-reply, second]}}")
	w.do(expandTo23)
	w.resizer("23Gi", "")

	w.expectEnd(w.do("{type: Rollback}"), v1alpha1.OperationSucceeded, "")
	w.expect(len(w.Model.Spec.Presets) == 1 && len(w.Model.Spec.Engine.Args) == 0, "the Preset and no arguments, not %+v", w.Model.Spec)
	w.expect(w.Replicas[0].Spec.Storage.Size.String() == "23Gi", "the size to stay")
}

func TestARollbackCanReturnToBeforePrefillsClaimsGrew(t *testing.T) {
	w := withClaim(t, true)
	w.Claims[0].Role = v1alpha1.RolePrefill
	w.edit("{prefill: {replicas: 1}}")
	w.settle()
	earlier := w.Model.Status.Revision
	w.do("{type: ExpandVolume, role: prefill, expandVolume: {size: 23Gi}}")
	w.resizer("23Gi", "")
	w.expect(w.Model.Status.Revision == earlier, "the expansion to make no revision")
	w.expect(w.Claims[0].Object.Spec.Resources.Requests.Storage().String() == "23Gi", "the claim to have grown")
	w.do("{type: Reconfigure, reconfigure: {args: [--sim-reply, second]}}")

	w.expectEnd(w.do("{type: Rollback, rollback: {to: 2}}"), v1alpha1.OperationSucceeded, "")
	w.expect(w.Model.Status.Revision == earlier && w.Model.Status.Phase == v1alpha1.ModelRunning, "the earlier revision")
}
