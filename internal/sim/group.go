package sim

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net"
	"strconv"
	"time"
)

// groupOptions place an engine among several nodes: by rank, or by the data-parallel ranks that it holds.
type groupOptions struct {
	nodes, nodeRank, masterPort       int
	masterAddress                     string
	data, dataLocal, dataStart        int
	dataAddress, initAddress, backend string
	dataPort                          int
}

func (g *groupOptions) flags(set *flag.FlagSet) {
	set.IntVar(&g.nodes, "nnodes", 1, "")
	set.IntVar(&g.nodeRank, "node-rank", 0, "")
	set.StringVar(&g.masterAddress, "master-addr", "127.0.0.1", "")
	set.IntVar(&g.masterPort, "master-port", 29501, "")
	set.StringVar(&g.initAddress, "dist-init-addr", "", "")
	set.IntVar(&g.data, "data-parallel-size", 1, "")
	set.IntVar(&g.dataLocal, "data-parallel-size-local", 0, "")
	set.IntVar(&g.dataStart, "data-parallel-start-rank", 0, "")
	set.StringVar(&g.dataAddress, "data-parallel-address", "127.0.0.1", "")
	set.IntVar(&g.dataPort, "data-parallel-rpc-port", 29550, "")
	set.StringVar(&g.backend, "data-parallel-backend", "", "")
}

func (g *groupOptions) byData() bool { return g.nodes == 1 && g.dataLocal > 0 && g.backend != "ray" }

func (g *groupOptions) size() int {
	if g.byData() {
		return g.data / g.dataLocal
	}
	return g.nodes
}

func (g *groupOptions) rank() int {
	if g.byData() {
		return g.dataStart / g.dataLocal
	}
	return g.nodeRank
}

func (g *groupOptions) leader() (host, port string) {
	if host, port, err := net.SplitHostPort(g.initAddress); err == nil {
		return host, port
	}
	if g.byData() {
		return g.dataAddress, strconv.Itoa(g.dataPort)
	}
	return g.masterAddress, strconv.Itoa(g.masterPort)
}

// awaitWorkers returns once every other rank has joined. From then on the loss of one ends the engine.
func (s *server) awaitWorkers(ctx context.Context) error {
	size := s.group.size()
	if size <= 1 {
		return nil
	}
	_, port := s.group.leader()
	listener, err := net.Listen("tcp", net.JoinHostPort(s.host, port))
	if err != nil {
		return err
	}
	s.closeWith(ctx, listener)
	for joined := map[int]bool{0: true}; len(joined) < size; {
		s.log.Printf("waiting for workers: %d of %d nodes have joined", len(joined), size)
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		s.closeWith(ctx, conn)
		var rank, of int
		if _, err := fmt.Fscanln(conn, &rank, &of); err != nil {
			continue
		}
		if of != size || rank >= size || joined[rank] {
			return fmt.Errorf("a worker joined as rank %d of %d, which does not fit a group of %d or is taken", rank, of, size)
		}
		joined[rank] = true
		s.tasks.Go(func() {
			_, _ = io.Copy(io.Discard, conn)
			s.die(fmt.Errorf("lost the worker of rank %d", rank))
		})
	}
	return nil
}

// joinLeader is the whole life of a worker.
func (s *server) joinLeader(ctx context.Context) error {
	leader, dialer := net.JoinHostPort(s.group.leader()), net.Dialer{Timeout: 5 * time.Second}
	s.log.Printf("rank %d of %d is waiting for its leader at %s", s.group.rank(), s.group.size(), leader)
	conn, err := dialer.DialContext(ctx, "tcp", leader)
	for ; err != nil; conn, err = dialer.DialContext(ctx, "tcp", leader) {
		if err := sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
	s.closeWith(ctx, conn)
	s.log.Print("joined the leader")
	s.tasks.Go(func() {
		_, _ = fmt.Fprintln(conn, s.group.rank(), s.group.size())
		_, _ = io.Copy(io.Discard, conn)
		s.die(fmt.Errorf("lost the leader at %s", leader))
	})
	return s.faults.live(ctx)
}
