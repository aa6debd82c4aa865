package plan

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"recua.dev/recua/api/v1alpha1"
)

type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

func parse[T any](t tester, text string) T {
	t.Helper()
	var value T
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return value
}

func newModel(t tester, spec string) *v1alpha1.Model {
	t.Helper()
	return &v1alpha1.Model{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "m", UID: "uid", Generation: 1},
		Spec:       parse[v1alpha1.ModelSpec](t, spec),
	}
}

func newPreset(t tester, namespace, name, spec string) v1alpha1.Preset {
	t.Helper()
	return v1alpha1.Preset{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: parse[v1alpha1.Settings](t, spec)}
}

// world plays the API server, the controller's executor and a runtime, in virtual time. An engine whose arguments hold
// "crash" never starts, and one with "hang" is never placed.
type world struct {
	Observation
	t        tester
	platform Platform
	now      time.Time
	last     Decision
	serial   int
	// beforeWrite, if set, is called with each Replica that is about to be created or deleted.
	beforeWrite func(r *v1alpha1.Replica, create bool)
	// marks counts the edits by the mark that they left.
	marks map[string]int
}

func newWorld(t tester, spec string) *world {
	t.Helper()
	w := &world{t: t, now: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC), marks: map[string]int{}}
	w.Model, w.Load.Complete = newModel(t, spec), true
	return w
}

// running returns a world that has come to rest.
func running(t tester, spec string) *world {
	t.Helper()
	w := newWorld(t, spec)
	w.settle()
	return w
}

// decide returns the writes of one pass, in order.
func (w *world) decide() (writes []func()) {
	w.now = w.now.Add(time.Millisecond)
	d := Decide(w.Observation, w.platform, w.now)
	w.last, w.Scalers, w.EvictFor = d, d.Scalers, ""
	add := func(write func()) { writes = append(writes, write) }
	for _, r := range d.Revisions {
		add(func() { w.Revisions = append(without(w.Revisions, r.Name), r) })
	}
	for _, r := range d.Delete {
		add(func() { w.watch(&r, false); w.replica(r.Name).DeletionTimestamp = stamp(w.now) })
	}
	for _, r := range d.Create {
		add(func() { w.watch(&r, true); w.Replicas = append(w.Replicas, r) })
	}
	for _, r := range d.Update {
		add(func() { w.replica(r.Name).Spec = r.Spec })
	}
	for _, r := range d.OldRevisions {
		add(func() { w.Revisions = without(w.Revisions, r.Name) })
	}
	if !same(d.Status, w.Model.Status) {
		add(func() { w.Model.Status = d.Status })
	}
	for _, op := range d.Operations {
		add(func() { w.operation(op.Name).Status = op.Status })
	}
	if d.Edit != nil {
		add(func() {
			w.patch(string(d.Edit))
			w.marks[parse[editable](w.t, string(d.Edit)).Metadata.Annotations[v1alpha1.AnnotationOperation]]++
		})
	}
	for _, claim := range d.Claims {
		add(func() { find(w.Claims, func(c *Claim) bool { return c.Object.Name == claim.Name }).Object = claim })
	}
	for _, op := range d.OldOperations {
		add(func() { w.Operations = without(w.Operations, op.Name) })
	}
	return writes
}

func without[T any, P interface {
	*T
	GetName() string
}](items []T, name string) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return P(&item).GetName() == name })
}

func (w *world) watch(r *v1alpha1.Replica, create bool) {
	if w.beforeWrite != nil {
		w.beforeWrite(r, create)
	}
}

func (w *world) reconcile() (wrote bool) {
	writes := w.decide()
	for _, write := range writes {
		write()
	}
	return len(writes) > 0
}

// think reconciles, with no help from the runtime, until nothing is written.
func (w *world) think() {
	w.t.Helper()
	for range 200 {
		if !w.reconcile() {
			return
		}
	}
	w.t.Fatalf("the controller keeps writing: %s", w)
}

// advance moves a Replica one step on, and reports whether it changed.
func (w *world) advance(name string) bool {
	r := w.replica(name)
	switch status := &r.Status; {
	case r.DeletionTimestamp != nil:
		w.Replicas = without(w.Replicas, name)
	case slices.Contains(r.Spec.Engine.Args, "hang"):
		was := status.Phase
		status.Phase, status.Reason, status.Message = v1alpha1.ReplicaPending, "Unschedulable", "no node has a GPU"
		return was != status.Phase
	case status.Phase == v1alpha1.ReplicaReady || status.Phase == v1alpha1.ReplicaFailed && status.Failures >= crashLoop && slices.Contains(r.Spec.Engine.Args, "crash"):
		return false
	case status.Phase != v1alpha1.ReplicaStarting:
		status.Phase, status.Engine = v1alpha1.ReplicaStarting, r.Spec.Engine.Type
	case slices.Contains(r.Spec.Engine.Args, "crash"):
		w.crash(r)
	default:
		status.Phase, status.LastFailure, status.Failures = v1alpha1.ReplicaReady, nil, 0
	}
	return true
}

func (w *world) crash(r *v1alpha1.Replica) {
	r.Status.Phase, r.Status.Restarts, r.Status.Failures = v1alpha1.ReplicaFailed, r.Status.Restarts+1, r.Status.Failures+1
	r.Status.LastFailure = &v1alpha1.Failure{Time: *stamp(w.now), Reason: "EngineExited", Message: "engine exited (code 1)", Log: []string{"no such flag"}}
}

// step lets the controller act, and then moves every Replica once.
func (w *world) step() (moved bool) {
	w.t.Helper()
	w.think()
	for _, name := range w.names() {
		moved = w.advance(name) || moved
	}
	return moved
}

func (w *world) settle() {
	w.t.Helper()
	for range 2000 {
		if !w.step() {
			return
		}
	}
	w.t.Fatalf("the replicas never come to rest: %s", w)
}

// wait lets time pass, and reconciles only when the last Decision asked for it.
func (w *world) wait(d time.Duration) {
	end := w.now.Add(d)
	for at := w.last.Recheck; !at.IsZero() && !at.After(end); at = w.last.Recheck {
		w.now = at
		w.settle()
	}
	w.now = end
}

func (w *world) patch(patch string) {
	w.t.Helper()
	raw, err := yaml.YAMLToJSON([]byte(patch))
	if err != nil {
		w.t.Fatalf("%s: %v", patch, err)
	}
	model, err := patched(*w.Model, raw)
	if err != nil {
		w.t.Fatalf("%s: %v", patch, err)
	}
	if !same(model.Spec, w.Model.Spec) {
		model.Generation++
	}
	w.Model = &model
}

func (w *world) edit(spec string) { w.t.Helper(); w.patch("{spec: " + spec + "}") }

// submit creates an Operation and returns its name.
func (w *world) submit(spec string) string {
	w.t.Helper()
	w.serial++
	name := "op" + strconv.Itoa(w.serial)
	w.Operations = append(w.Operations, v1alpha1.Operation{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), ResourceVersion: strconv.Itoa(w.serial), CreationTimestamp: *stamp(w.now)},
		Spec:       parse[v1alpha1.OperationSpec](w.t, spec),
	})
	return name
}

// do runs an Operation as far as it goes.
func (w *world) do(spec string) v1alpha1.OperationStatus {
	w.t.Helper()
	name := w.submit(spec)
	w.settle()
	return w.operation(name).Status
}

func (w *world) operation(name string) *v1alpha1.Operation {
	return find(w.Operations, func(op *v1alpha1.Operation) bool { return op.Name == name })
}

func (w *world) replica(name string) *v1alpha1.Replica {
	return find(w.Replicas, func(r *v1alpha1.Replica) bool { return r.Name == name })
}

func (w *world) names() (names []string) {
	for _, r := range w.Replicas {
		names = append(names, r.Name)
	}
	return names
}

// ready counts the ready Replicas of a revision, or of any when hash is empty.
func (w *world) ready(hash string) int {
	return count(w.Replicas, func(r *v1alpha1.Replica) bool { return stateOf(r) == ready && (hash == "" || r.Spec.Revision == hash) })
}

func (w *world) condition(kind string) metav1.Condition {
	if c := meta.FindStatusCondition(w.Model.Status.Conditions, kind); c != nil {
		return *c
	}
	return metav1.Condition{}
}

func (w *world) events(reason string) (messages []string) {
	for _, event := range w.Model.Status.Events {
		if event.Reason == reason {
			messages = append(messages, event.Message)
		}
	}
	return messages
}

func (w *world) String() string {
	status := &w.Model.Status
	text := fmt.Sprintf("\n%s %v\n%s (%s) wanted %s stable %s", encode(w.Model.Spec), w.Model.Annotations, status.Phase, status.Message, status.Revision, status.StableRevision)
	for i := range w.Replicas {
		r := &w.Replicas[i]
		text += fmt.Sprintf("\n  %s %s slot %d %s state %d %v", r.Name, r.Spec.Revision, r.Spec.Slot, r.Status.Phase, stateOf(r), r.Annotations)
	}
	for _, op := range w.Operations {
		text += fmt.Sprintf("\n  %s %s %s %s %s%s", op.Name, op.Spec.Type, op.Status.Phase, op.Status.Progress, op.Status.WaitingFor, op.Status.Message)
	}
	return text
}

// expect fails the test, with the whole world, unless ok.
func (w *world) expect(ok bool, what string, args ...any) {
	w.t.Helper()
	if !ok {
		w.t.Fatalf("expected %s%s", fmt.Sprintf(what, args...), w)
	}
}
