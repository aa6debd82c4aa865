// Package sim is a simulated engine, for tests and for trying Recua without a GPU. It speaks vLLM's API, and times its
// canned replies by the model in package batch. Its replies, its log and its list of models all say that it is simulated.
package sim

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"
)

// Run serves until ctx ends. Like vLLM it refuses connections until it is ready, and aborts its requests when stopped.
func Run(ctx context.Context, args []string) error {
	o, err := parseOptions(args)
	if errors.Is(err, flag.ErrHelp) {
		printUsage(os.Stdout)
		return nil
	}
	if err != nil {
		return err
	}
	return run(ctx, o, log.New(os.Stdout, "", log.Ltime), nil)
}

// Start runs an engine inside this process, on a free port of loopback, and returns its address once it is ready. It
// stops when ctx ends, and then closes stopped.
func Start(ctx context.Context, args ...string) (address string, stopped <-chan struct{}, err error) {
	o, err := parseOptions(append([]string{"--port=0"}, args...))
	if err != nil {
		return "", nil, err
	}
	ready, failed, done := make(chan string, 1), make(chan error, 1), make(chan struct{})
	go func() {
		defer close(done)
		failed <- run(ctx, o, log.New(io.Discard, "", 0), func(address string) { ready <- address })
	}()
	select {
	case address = <-ready:
		return address, done, nil
	case err = <-failed:
		return "", done, cmp.Or(err, ctx.Err())
	}
}

func run(parent context.Context, o *options, logger *log.Logger, ready func(address string)) error {
	if o.faults.ignoreTerm {
		parent = context.WithoutCancel(parent)
	}
	ctx, die := context.WithCancelCause(parent)
	s := newServer(o, logger, die)
	logger.Printf("simulated engine for %q: no model is loaded, and every reply is canned", o.names[0])
	die(s.serve(ctx, ready))
	s.tasks.Wait()
	if parent.Err() != nil {
		return nil
	}
	return context.Cause(ctx)
}

func (s *server) serve(ctx context.Context, ready func(address string)) error {
	if err := s.faults.start(ctx); err != nil {
		return err
	}
	if s.group.rank() > 0 {
		return s.joinLeader(ctx)
	}
	for _, start := range []func(context.Context) error{s.awaitWorkers, s.loadFirstAdapters, s.listenForPulls, s.publishEvents} {
		if err := start(ctx); err != nil {
			return err
		}
	}
	listener, err := s.listen()
	if err != nil {
		return err
	}
	s.readyAt = time.Now()
	s.tasks.Go(func() { s.loop.run(ctx) })
	s.serveHTTP(ctx, listener, s.routes())
	s.log.Printf("simulated engine ready on %s", listener.Addr())
	if ready != nil {
		ready(listener.Addr().String())
	}
	return s.faults.live(ctx)
}

func (s *server) listen() (net.Listener, error) {
	if s.certFile == "" {
		return net.Listen("tcp", s.address(s.port))
	}
	// The pair is read for each handshake, because it is replaced before it expires.
	load := func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(s.certFile, cmp.Or(s.keyFile, s.certFile))
		return &pair, err
	}
	if _, err := load(nil); err != nil {
		return nil, fmt.Errorf("reading the certificate: %w", err)
	}
	return tls.Listen("tcp", s.address(s.port), &tls.Config{GetCertificate: load, MinVersion: tls.VersionTLS12})
}

func (s *server) serveHTTP(ctx context.Context, listener net.Listener, handler http.Handler) {
	idle := cmp.Or(s.faults.idleClose, time.Duration(envInt("VLLM_HTTP_TIMEOUT_KEEP_ALIVE", 5))*time.Second)
	httpServer := &http.Server{Handler: handler, IdleTimeout: idle, ReadHeaderTimeout: time.Minute, ErrorLog: s.log}
	s.tasks.Go(func() { s.die(httpServer.Serve(listener)) })
	s.closeWith(ctx, httpServer)
}

func (s *server) closeWith(ctx context.Context, closer io.Closer) {
	s.tasks.Go(func() {
		<-ctx.Done()
		_ = closer.Close()
	})
}

func envInt(name string, fallback int) int {
	if n, err := strconv.Atoi(os.Getenv(name)); err == nil {
		return n
	}
	return fallback
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
