package launcher

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"time"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
	"recua.dev/recua/internal/engine/local"
	"recua.dev/recua/internal/ray"
)

const (
	rayName            = "Ray"
	defaultJoinTimeout = 10 * time.Minute
	joinPoll           = 250 * time.Millisecond
)

// await shows what the member is waiting for until check passes, for at most the join timeout.
func (m *member) await(ctx context.Context, reason string, check func(context.Context) error) error {
	limit := defaultJoinTimeout
	if r := m.start.Spec.Ray; r != nil {
		limit = r.JoinTimeout.Or(limit)
	}
	for began := time.Now(); ; {
		attempt, cancel := context.WithTimeout(ctx, m.patience.probe)
		waiting := check(attempt)
		cancel()
		if waiting == nil {
			return nil
		}
		if time.Since(began) >= limit {
			return failf("JoinTimeout", "gave up after %v of waiting for %v; check that the members can reach one another", limit, waiting)
		}
		m.board.enter(v1alpha1.ReplicaStarting, reason, "waiting for "+waiting.Error())
		if !pause(ctx, joinPoll) {
			return ctx.Err()
		}
	}
}

// findLeader turns the leader's name into an address, which is all that some engines take.
func (m *member) findLeader(ctx context.Context) error {
	if m.leads() {
		return nil
	}
	return m.await(ctx, "WaitingForLeader", func(ctx context.Context) error {
		addresses, err := net.DefaultResolver.LookupHost(ctx, m.spec.Leader)
		if err != nil {
			return fmt.Errorf("the leader's name, %s, to resolve", m.spec.Leader)
		}
		m.start.Leader = addresses[0]
		return nil
	})
}

// joinRay starts this member's Ray node. A worker returns once it has joined, and the head once every fixed node has.
func (m *member) joinRay(ctx context.Context) error {
	program, found := local.Dir(m.spec.EnginesDir).FindRay(m.start.Spec.Engine.Type)
	if !found {
		return m.missing("ray", "run `pip install 'ray[default]'` and start `recua up` with it on PATH")
	}
	node, expected := engine.RayNode{Member: m.spec.Member, Group: m.spec.Group}, []string{m.spec.Member}
	if m.leads() {
		// Neither WorkDir nor the TMPDIR of macOS is short enough for Ray's sockets.
		node.TempDir = cmp.Or(m.spec.RayDir, "/tmp/ray-"+rand.Text()[:10])
		if err := os.Mkdir(node.TempDir, 0o700); err != nil {
			return fmt.Errorf("a folder for Ray: %w", err)
		}
		m.undo = append(m.undo, func() { _ = os.RemoveAll(node.TempDir) })
		for rank := 1; rank < engine.ShapeOf(m.start.Spec.Workload).Nodes; rank++ {
			expected = append(expected, strconv.Itoa(rank))
		}
	} else if err := m.await(ctx, "WaitingForHead", m.rayHas("0")); err != nil {
		return err
	}
	raiseFileLimit()
	running, err := m.spawn(rayName, []string{program}, engine.RayCommand(m.start, node))
	if err != nil {
		return err
	}
	m.depend(running)
	return m.await(ctx, "WaitingForNodes", m.rayHas(expected...))
}

// rayHas returns a check that the members are living nodes of the Ray cluster.
func (m *member) rayHas(members ...string) func(context.Context) error {
	head := hostPort(m.start.Leader, m.start.LeaderPorts.RayGCS)
	token := cmp.Or(m.env.get(engine.RayToken), m.start.Key)
	return func(ctx context.Context) error {
		alive, err := rayMembers(ray.WithToken(ctx, token), head)
		absent := slices.DeleteFunc(slices.Clone(members), func(name string) bool { return slices.Contains(alive, name) })
		switch {
		case err != nil || slices.Contains(absent, "0"):
			return errors.New("the Ray head at " + head)
		case len(absent) > 0:
			return fmt.Errorf("the Ray nodes to join: %d of %d have, and member %s has not", len(members)-len(absent), len(members), absent[0])
		}
		return nil
	}
}

func rayMembers(ctx context.Context, address string) (alive []string, err error) {
	head, err := ray.Dial(address)
	if err != nil {
		return nil, err
	}
	defer head.Close()
	state, err := head.State(ctx)
	if err != nil {
		return nil, err
	}
	for _, node := range state.Nodes {
		if node.Status != ray.Dead {
			alive = append(alive, node.Instance)
		}
	}
	return alive, nil
}
