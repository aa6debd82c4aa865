package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"recua.dev/recua/internal/gateway/upstream"
)

const (
	connections  = 32
	chunkStreams = 200
)

// repeat calls do from several goroutines for a while, and returns how often.
func repeat(workers int, duration time.Duration, do func(worker int) error) (int64, error) {
	var count atomic.Int64
	var group errgroup.Group
	end := time.Now().Add(duration)
	for worker := range workers {
		group.Go(func() error {
			for first := true; first || time.Now().Before(end); first = false {
				if err := do(worker); err != nil {
					return err
				}
				count.Add(1)
			}
			return nil
		})
	}
	err := group.Wait()
	return count.Load(), err
}

// cpuEach warms the proxy up, and returns its CPU time in microseconds for each further call of do.
func cpuEach(p *proxy, workers int, duration time.Duration, do func(worker int) error) (float64, error) {
	if _, err := repeat(workers, duration/5, do); err != nil {
		return 0, err
	}
	before := p.cpu()
	count, err := repeat(workers, duration, do)
	return microseconds(p.cpu()-before) / float64(count), err
}

func microseconds(d time.Duration) float64 { return float64(d.Nanoseconds()) / 1000 }

func measureRequests(ctx context.Context, env *environment, p *proxy, load *workload, results *results) error {
	s := p.sender()
	defer s.close()
	cpu, err := cpuEach(p, connections, env.duration, func(int) error { return s.chat(ctx, load) })
	results.add(cpuRow(load.label()), p.name, cpu)
	results.add("Memory after "+load.label()+" (MB)", p.name, p.memory())
	return err
}

// measureLatency sends one request at a time, in turn through the proxy and straight to the backend.
func measureLatency(ctx context.Context, env *environment, p *proxy, load *workload, results *results) error {
	senders := [2]*sender{p.sender(), newSender(env.backend.addresses[0], "")}
	defer senders[0].close()
	defer senders[1].close()
	var times [2][]time.Duration
	before := p.cpu()
	count, err := repeat(1, env.duration, func(int) error {
		for i, s := range senders {
			start := time.Now()
			if err := s.chat(ctx, load); err != nil {
				return err
			}
			times[i] = append(times[i], time.Since(start))
		}
		return nil
	})
	if err != nil {
		return err
	}
	results.add("CPU a request, "+load.label()+", one at a time (µs)", p.name, microseconds(p.cpu()-before)/float64(count))
	for _, percent := range []int{50, 99} {
		added := percentile(times[0], percent) - percentile(times[1], percent)
		results.add(fmt.Sprintf("Added p%d, %s (µs)", percent, load.label()), p.name, microseconds(added))
	}
	return nil
}

func percentile[T time.Duration | float64](values []T, percent int) T {
	return slices.Sorted(slices.Values(values))[len(values)*percent/100]
}

// measureChunks charges the chunks with all of a stream's cost, its request's included.
func measureChunks(ctx context.Context, env *environment, p *proxy, results *results) error {
	s, load := p.sender(), newWorkload(promptSizes[0])
	defer s.close()
	cpu, err := cpuEach(p, chunkStreams, env.duration, func(worker int) error {
		time.Sleep(chunkGap * time.Duration(worker) / chunkStreams) // Streams of real engines are not in step.
		return s.exchange(ctx, load.next(streamStart), " llama", streamChunks)
	})
	results.add(chunkRow, p.name, cpu/streamChunks)
	return err
}

// measureOpenStreams starts the proxy anew, so that its idle memory holds nothing of another measurement.
func measureOpenStreams(ctx context.Context, env *environment, name string, results *results) error {
	fmt.Fprintf(os.Stderr, "%d streams through %s\n", env.streams, name)
	p, err := env.start(ctx, name)
	if err != nil {
		return err
	}
	defer p.stop()
	s, load := p.sender(), newWorkload(promptSizes[1])
	defer s.close()
	idle := p.memory()
	results.add("Memory when idle (MB)", name, idle)

	responses := make([]*upstream.Response, env.streams)
	var group errgroup.Group
	group.SetLimit(connections)
	for i := range responses {
		group.Go(func() (err error) {
			if responses[i], err = s.open(ctx, load.next(heldStart)); err == nil {
				_, err = responses[i].Next()
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	results.add(streamsRow(env.streams), name, p.memory()-idle)
	for _, response := range responses {
		response.Close()
	}
	return nil
}
