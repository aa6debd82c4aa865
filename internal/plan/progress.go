package plan

import (
	"cmp"
	"fmt"
	"slices"

	"recua.dev/recua/api/v1alpha1"
)

const rowStopped = "Stopped"

// followReplicas ends an Operation when the Model's replicas are as its spec wants them, or cannot become so.
func (p *pass) followReplicas(op *v1alpha1.Operation) {
	setRows(op, p.replicaRows(op))
	op.Status.WaitingFor = clipped(p.waitingFor())
	switch failed := p.outlook.failed; {
	case p.rejected != nil && op.Spec.Type != v1alpha1.OperationStop && (p.wanted == nil || changesSettings(&op.Spec)):
		end(op, v1alpha1.OperationFailed, "the spec is not accepted: "+p.rejected.Error(), p.now)
	case p.outlook.settled() && p.Blocked == nil:
		end(op, v1alpha1.OperationSucceeded, p.outcome(op), p.now)
	case failed != nil && (crashLooping(failed) || p.course.stalled || p.course.stable == nil && !p.outlook.answers):
		advice := "; it is tried again until the spec is mended"
		if p.course.stalled {
			advice += " or you run recua rollback " + p.Model.Name
		}
		end(op, v1alpha1.OperationFailed, describe(failed)+advice, p.now)
	}
}

func changesSettings(spec *v1alpha1.OperationSpec) bool {
	switch spec.Type {
	case v1alpha1.OperationStop, v1alpha1.OperationStart, v1alpha1.OperationRestart, v1alpha1.OperationReplaceReplica, v1alpha1.OperationPromote:
		return false
	case v1alpha1.OperationScale:
		return spec.Role == v1alpha1.RolePrefill || *spec.Scale != v1alpha1.Scale{Replicas: spec.Scale.Replicas}
	}
	return true
}

func (p *pass) outcome(op *v1alpha1.Operation) string {
	switch {
	case op.Spec.Type == v1alpha1.OperationStop:
		return "the Model is stopped"
	case p.Model.Spec.Stopped:
		return "the Model is stopped, so this takes effect at its next start"
	case p.wanted.Settings.External != nil:
		return "the Model is served"
	case p.outlook.wanted == 0 && p.out.Status.Serving.Wakes:
		return "the Model is idle, so this takes effect when it wakes"
	case p.outlook.wanted > 0 && p.course.canary != nil:
		return p.canaryNote()
	case op.Spec.Upgrade != nil && op.Spec.Upgrade.Image != "" && !p.platform.Kubernetes:
		return "the image is in the spec, but is used only on Kubernetes"
	}
	return fmt.Sprintf("%s of revision %d ready", plural(p.outlook.up, "replica"), p.wanted.Number)
}

func setRows(op *v1alpha1.Operation, rows []v1alpha1.OperationRow) {
	done := count(rows, func(r *v1alpha1.OperationRow) bool { return r.Done })
	op.Status.Rows, op.Status.Progress = rows, fmt.Sprintf("%d/%d", done, len(rows))
}

// replicaRows has a row for each wanted replica, and for a Stop or a Scale one for each that goes. They are all done
// exactly when the outlook is settled.
func (p *pass) replicaRows(op *v1alpha1.Operation) []v1alpha1.OperationRow {
	var rows, going []v1alpha1.OperationRow
	missing := p.outlook.wanted
	if p.course.stalled {
		missing = p.course.desired[front] + p.course.desired[prefill]
	}
	for i, m := range p.members {
		row := v1alpha1.OperationRow{Name: m.name, State: string(cmp.Or(p.replicas[i].Status.Phase, v1alpha1.ReplicaPending))}
		switch {
		case m.state == draining:
			row.State = string(v1alpha1.ReplicaDraining)
			going = append(going, row)
		case !m.kept || p.course.stalled && m.revision != p.wanted.Hash:
			row.State = "To be replaced"
			going = append(going, row)
		default:
			row.Done = m.state == ready
			rows, missing = append(rows, row), missing-1
		}
	}
	if scale := op.Spec.Scale; op.Spec.Type == v1alpha1.OperationStop || scale != nil && scale.Nodes == nil && scale.AddNodes == nil && !p.course.stalled {
		rows, going = slices.Concat(rows, going, p.goneRows(op)), nil
	}
	rows = withPredecessors(rows, going, missing)
	slices.SortStableFunc(rows, func(a, b v1alpha1.OperationRow) int { return cmp.Compare(a.Name, b.Name) })
	return rows
}

func (p *pass) goneRows(op *v1alpha1.Operation) []v1alpha1.OperationRow {
	var gone []v1alpha1.OperationRow
	for _, row := range op.Status.Rows {
		left := row.State == rowStopped || row.State == string(v1alpha1.ReplicaDraining)
		if left && find(p.members, func(m *member) bool { return m.name == row.Name }) == nil {
			gone = append(gone, v1alpha1.OperationRow{Name: row.Name, Done: true, State: rowStopped})
		}
	}
	return gone
}

// withPredecessors lets each replica that goes stand in for one that is missing, or else hold back one that is ready.
func withPredecessors(rows, going []v1alpha1.OperationRow, missing int) []v1alpha1.OperationRow {
	// A replica that is not ready yet already accounts for the one that it replaces.
	covered := count(rows, func(r *v1alpha1.OperationRow) bool { return !r.Done })
	for ; missing > 0; missing-- {
		if len(going) == 0 {
			rows = append(rows, v1alpha1.OperationRow{Name: "(new)", State: "To be created"})
		} else {
			rows, going = append(rows, going[0]), going[1:]
		}
	}
	for _, old := range going[min(covered, len(going)):] {
		if row := find(rows, func(r *v1alpha1.OperationRow) bool { return r.Done }); row != nil {
			row.Done, row.State = false, "Ready; waiting for "+old.Name+" to drain"
		} else {
			rows = append(rows, old)
		}
	}
	return rows
}
