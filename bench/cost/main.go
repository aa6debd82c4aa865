// Command cost measures what a proxy adds to a request: Recua beside nginx and the Rust routers, against one backend.
//
// It needs Linux and two cores. Each proxy gets the last core to itself, and the backend and the clients share the
// first. Everything listens on loopback.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
)

type options struct {
	recua    string
	proxies  string
	measures string
	sizes    string
	duration time.Duration
	rounds   int
	streams  int
	pin      bool
}

func main() {
	var o options
	flag.StringVar(&o.recua, "recua", "bin/recua", "the binary to measure")
	flag.StringVar(&o.proxies, "proxies", "recua,nginx,vllm-router,sglang-router,smg", "the proxies to run")
	flag.StringVar(&o.measures, "measures", "requests,latency,chunks,streams", "what to measure")
	flag.DurationVar(&o.duration, "duration", time.Second, "the length of one measurement")
	flag.StringVar(&o.sizes, "sizes", "1,8,400", "which of the three sizes of prompt to use, in KB")
	flag.IntVar(&o.rounds, "rounds", 3, "how often each is made; the median is reported")
	flag.IntVar(&o.streams, "streams", 5000, "how many streams to hold open")
	flag.BoolVar(&o.pin, "pin", true, "give the proxy one core, and the load another")
	flag.Parse()
	ctrllog.SetLogger(logr.Discard())

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, o); err != nil {
		fmt.Fprintln(os.Stderr, "cost:", err)
		os.Exit(1)
	}
}

func (o options) wants(measure string) bool {
	return slices.Contains(strings.Split(o.measures, ","), measure)
}

func run(ctx context.Context, o options) error {
	dir, err := os.MkdirTemp("", "recua-cost")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	env, err := newEnvironment(o, dir)
	if err != nil {
		return err
	}
	defer env.backend.close()

	results := newResults(strings.Split(o.proxies, ","))
	if o.wants("requests") || o.wants("latency") || o.wants("chunks") {
		if err := measureTraffic(ctx, env, results); err != nil {
			return err
		}
	}
	if o.wants("streams") {
		for _, name := range results.proxies {
			switch err := measureOpenStreams(ctx, env, name, results); {
			case err == nil:
			case name == "recua" || ctx.Err() != nil:
				return fmt.Errorf("%s: %w", name, err)
			default:
				fmt.Fprintf(os.Stderr, "%s did not hold the streams: %v\n", name, err)
			}
		}
	}
	results.print(os.Stdout)
	return results.check(os.Stdout, o.streams)
}

// measureTraffic has the proxies take turns within each round, so that a slow spell of the machine falls on all.
func measureTraffic(ctx context.Context, env *environment, results *results) error {
	var proxies []*proxy
	for _, name := range results.proxies {
		p, err := env.start(ctx, name)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		defer p.stop()
		proxies = append(proxies, p)
	}
	var steps []func(*proxy) error
	for _, size := range promptSizes {
		if !slices.Contains(strings.Split(env.sizes, ","), strconv.Itoa(size>>10)) {
			continue
		}
		load := newWorkload(size)
		if env.wants("requests") {
			steps = append(steps, func(p *proxy) error { return measureRequests(ctx, env, p, load, results) })
		}
		if env.wants("latency") {
			steps = append(steps, func(p *proxy) error { return measureLatency(ctx, env, p, load, results) })
		}
	}
	if env.wants("chunks") {
		steps = append(steps, func(p *proxy) error { return measureChunks(ctx, env, p, results) })
	}
	for i, step := range steps {
		fmt.Fprintf(os.Stderr, "measurement %d of %d\n", i+1, len(steps))
		for range env.rounds {
			for _, p := range proxies {
				if err := step(p); err != nil {
					return fmt.Errorf("%s: %w", p.name, err)
				}
			}
		}
	}
	return nil
}
