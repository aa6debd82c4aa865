package plan

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"recua.dev/recua/api/v1alpha1"
)

const (
	defaultDeadline = 30 * time.Minute
	defaultTTL      = 7 * 24 * time.Hour
)

// queued returns copies of the Operations that have not ended, in turn, each with a sequence number.
func queued(operations []v1alpha1.Operation) []*v1alpha1.Operation {
	var queue []*v1alpha1.Operation
	var last int64
	for i := range operations {
		last = max(last, operations[i].Status.Sequence)
		if !operations[i].Status.Phase.Ended() {
			queue = append(queue, operations[i].DeepCopy())
		}
	}
	// Creation times are whole seconds. Until its status is first written, an object's version tells the order within one.
	slices.SortFunc(queue, func(a, b *v1alpha1.Operation) int {
		return cmp.Or(
			cmp.Compare(cmp.Or(a.Status.Sequence, math.MaxInt64), cmp.Or(b.Status.Sequence, math.MaxInt64)),
			a.CreationTimestamp.Compare(b.CreationTimestamp.Time),
			CompareVersions(a.ResourceVersion, b.ResourceVersion))
	})
	for _, op := range queue {
		if op.Status.Sequence == 0 {
			last++
			op.Status.Sequence, op.Status.Phase = last, v1alpha1.OperationPending
		}
	}
	return queue
}

// CompareVersions orders two resource versions of one kind, which are decimal numbers.
func CompareVersions(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) }

// stepOperations lets the first Operation that has not ended act. The next one gets its turn in a later pass, when the
// end of this one is on record.
func (p *pass) stepOperations() {
	queue := queued(p.Operations)
	var head *v1alpha1.Operation
	for i, op := range queue {
		forced := find(queue[i+1:], func(later **v1alpha1.Operation) bool { return (*later).Spec.Force && !(*later).Spec.Cancel })
		switch {
		case op.Spec.Cancel && op.Status.StartedAt == nil:
			end(op, v1alpha1.OperationCancelled, "cancelled before it started", p.now)
		case forced != nil && !op.Spec.Cancel:
			end(op, v1alpha1.OperationCancelled, "superseded by operation "+(*forced).Name, p.now)
		case head == nil:
			head, p.out.Acting = op, op.Name
			p.run(op)
		default:
			op.Status.WaitingFor = "operation " + head.Name
		}
		p.recordOperation(op)
	}
	var at time.Time
	p.out.OldOperations, at = Expired(p.Operations, p.now)
	p.recheck(at)
}

func (p *pass) recordOperation(op *v1alpha1.Operation) {
	was := find(p.Operations, func(o *v1alpha1.Operation) bool { return o.Name == op.Name })
	if same(was.Status, op.Status) {
		return
	}
	p.out.Operations = append(p.out.Operations, *op)
	phase := op.Status.Phase
	if phase == was.Status.Phase || phase == v1alpha1.OperationPending {
		return
	}
	message := fmt.Sprintf("%s %s", op.Spec.Type, op.Name)
	if op.Status.Message != "" {
		message += ": " + op.Status.Message
	}
	// The Model's status is written first, so the event may be there from a pass that then failed to write the Operation.
	event := newEvent(phase == v1alpha1.OperationFailed, "Operation"+string(phase), message, p.now)
	if find(p.Model.Status.Events, func(e *v1alpha1.Event) bool {
		return e.Reason == event.Reason && e.Message == event.Message && !e.Time.Before(&op.CreationTimestamp)
	}) == nil {
		p.out.Events = append(p.out.Events, event)
	}
}

func end(op *v1alpha1.Operation, phase v1alpha1.OperationPhase, message string, now time.Time) {
	op.Status.Phase, op.Status.Message, op.Status.WaitingFor, op.Status.EndedAt = phase, clipped(message), "", stamp(now)
}

// Fail returns an Operation ended for a cause that Decide cannot see, such as a change that the API server refuses.
func Fail(op v1alpha1.Operation, cause string, now time.Time) v1alpha1.Operation {
	end(&op, v1alpha1.OperationFailed, cause, now)
	return op
}

// Expired returns the Operations that have outlived their time to live, and when the next will have.
func Expired(operations []v1alpha1.Operation, now time.Time) (expired []v1alpha1.Operation, next time.Time) {
	for _, op := range operations {
		if !op.Status.Phase.Ended() || op.Status.EndedAt == nil {
			continue
		}
		if at := op.Status.EndedAt.Add(op.Spec.TTL.Or(defaultTTL)); now.Before(at) {
			next = earliest(next, at)
		} else {
			expired = append(expired, op)
		}
	}
	return expired, next
}
