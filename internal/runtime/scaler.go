package runtime

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/ray"
)

// demandInterval is how often a Ray head is asked for its demand, which it cannot push.
const demandInterval = time.Second

// scaler is what is remembered about a Replica's elastic Ray workers.
type scaler struct {
	// head is the connection to the member whose ID is headID.
	head   *ray.Head
	headID string
	// setbacks hold back the groups whose workers failed, or could not be started.
	setbacks map[string]setback
}

type setback struct {
	count   int32
	member  string
	until   time.Time
	message string
}

func (s *scaler) close() {
	if s.head != nil {
		s.head.Close()
	}
	*s = scaler{}
}

// holdBack counts one setback of a group. The same member counts once, however often it is seen.
func (s *scaler) holdBack(group, memberID, message string, now time.Time) {
	last := s.setbacks[group]
	if memberID != "" && last.member == memberID {
		return
	}
	if now.Sub(last.until) > stableAfter {
		last.count = 0
	}
	if s.setbacks == nil {
		s.setbacks = map[string]setback{}
	}
	s.setbacks[group] = setback{last.count + 1, memberID, now.Add(min(backOff(last.count+1), time.Minute)), message}
}

// demand returns nil while the head cannot say, which is not the same as no demand.
func (s *scaler) demand(ctx context.Context, head *observed) (*ray.State, error) {
	if head.RayGCS == "" || !head.reports(v1alpha1.ReplicaStarting) && !head.reports(v1alpha1.ReplicaReady) {
		return nil, nil
	}
	if s.headID != head.ID {
		s.close()
		conn, err := ray.Dial(head.RayGCS)
		if err != nil {
			return nil, err
		}
		s.head, s.headID = conn, head.ID
	}
	return s.head.State(ctx)
}

// scaleWorkers adds and removes elastic workers, and notes in the status of a ready copy what holds it back.
func (r *reconciler) scaleWorkers(ctx context.Context, v view, s *step) error {
	scaler := &r.tracker.get(client.ObjectKeyFromObject(v.replica)).scaler
	if !s.running || v.replica.Spec.Ray == nil || len(v.replica.Spec.Ray.WorkerGroups) == 0 {
		scaler.close()
		return nil
	}
	s.wakeAt(v.now.Add(demandInterval))
	present, _ := v.split()
	ctx = ray.WithToken(ctx, r.options.Root.EngineKey(v.replica.Namespace, v.replica.Spec.Model))
	state, askErr := scaler.demand(ctx, leader(present))
	remove := scaler.failedWorkers(v, present)
	plan := ray.Plan(workerGroups(v.replica.Spec.Ray), workers(present, v.now), state)
	remove = append(remove, plan.Remove...)
	remove = append(remove, scaler.drain(ctx, plan.Drain)...)
	for _, name := range remove {
		if err := r.backend.Stop(ctx, client.ObjectKeyFromObject(v.replica), named(present, name).Member, briefGrace); err != nil {
			return fmt.Errorf("stopping worker %s: %w", name, err)
		}
	}
	for _, worker := range plan.Add {
		if scaler.setbacks[worker.Group].until.After(v.now) {
			continue
		}
		if obstacle := r.start(ctx, v.replica, []seat{{name: worker.Name, group: worker.Group}}); obstacle != nil {
			scaler.holdBack(worker.Group, "", fmt.Sprintf("worker group %s: %s", worker.Group, obstacle.Message), v.now)
		}
	}
	if s.status.Phase == v1alpha1.ReplicaReady && s.status.Message == "" {
		s.status.Message = scaler.note(v, plan, askErr)
	}
	return nil
}

// drain returns the workers whose node Ray has given up. It refuses a node that took work since it was seen idle.
func (s *scaler) drain(ctx context.Context, nodes []ray.Node) (drained []string) {
	for _, node := range nodes {
		accepted, err := s.head.DrainIdle(ctx, node.ID)
		if err != nil {
			slog.Warn("draining an idle Ray worker", "worker", node.Instance, "error", err)
			break
		}
		if accepted {
			drained = append(drained, node.Instance)
		}
	}
	return drained
}

func (s *scaler) failedWorkers(v view, members []observed) (names []string) {
	for _, m := range members {
		if !m.elastic() || m.stopping() {
			continue
		}
		failure := m.failure(v.now)
		if failure != nil {
			s.holdBack(m.Group, m.ID, v.about(m, failure.Message), v.now)
		}
		if failure != nil || m.leaving() {
			names = append(names, m.Name)
		}
	}
	return names
}

func (s *scaler) note(v view, plan ray.Changes, askErr error) string {
	if askErr != nil {
		return "worker groups do not scale while Ray's head does not answer; check that the controller may reach its GCS port"
	}
	for _, worker := range plan.Add {
		if setback := s.setbacks[worker.Group]; setback.until.After(v.now) {
			return setback.message
		}
	}
	if plan.Unfit != "" {
		return fmt.Sprintf("Ray has work that needs %s, which no worker group offers; add a group that does", plan.Unfit)
	}
	return ""
}

func workerGroups(spec *v1alpha1.Ray) []ray.Group {
	groups := make([]ray.Group, len(spec.WorkerGroups))
	for i, group := range spec.WorkerGroups {
		groups[i] = ray.Group{
			Name: group.Name, Min: int(group.Min), Max: int(group.Max), Offers: ray.Offers(group), Labels: ray.LabelsOf(group),
			IdleTimeout: group.IdleTimeout.Or(spec.IdleTimeout.Or(ray.DefaultIdleTimeout)),
		}
	}
	return groups
}

func workers(members []observed, now time.Time) []ray.Worker {
	var all []ray.Worker
	for _, m := range members {
		if m.elastic() {
			all = append(all, ray.Worker{Name: m.Name, Group: m.Group, Placed: !m.Placed.IsZero(), Leaving: m.leaving() || m.failure(now) != nil})
		}
	}
	return all
}
