// Recua serves language models behind one OpenAI-compatible endpoint, on one machine or on Kubernetes.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"recua.dev/recua/internal/cli"
)

func main() {
	// The signals stay caught until the end, so that a second one cannot cut a drain short and orphan an engine.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := cli.Main(ctx, os.Args, cli.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr})
	stop()
	os.Exit(code)
}
