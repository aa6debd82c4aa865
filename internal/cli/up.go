package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"

	"github.com/spf13/cobra"
	"gopkg.in/natefinch/lumberjack.v2"
	"k8s.io/apimachinery/pkg/api/resource"

	"recua.dev/recua/internal/home"
	"recua.dev/recua/internal/server"
)

type upOptions struct {
	server.UpOptions

	memory  *resource.Quantity
	logFile string
}

func newUp(a *app) *cobra.Command {
	var o upOptions
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Run Recua on this machine, in the foreground",
		Long: `Runs the API server, the controller, the engines and the gateway on this machine, with state in $RECUA_HOME
(default ~/.recua). Ctrl-C finishes the requests in flight and stops the engines; a second Ctrl-C stops them at once.
The Models start again with the next recua up.`,
		Example: `  recua up
  recua up --listen 0.0.0.0:8080   # for other machines too; callers then need a key`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context(), a) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.Listen, "listen", "", "the gateway's address (default $RECUA_LISTEN, else 127.0.0.1:8080)")
	flags.StringVar(&o.MetricsListen, "metrics-listen", "127.0.0.1:0", "the address of the Prometheus metrics; port 0 picks a free one")
	sizeFlag(cmd, &o.memory, "memory", "the memory that all engines may use together (default the machine's)")
	flags.StringVar(&o.logFile, "log-file", "", "write all output to this file, which is rotated")
	o.AddFlags(flags)
	return cmd
}

func (o upOptions) run(ctx context.Context, a *app) (err error) {
	if o.Home, err = a.localHome(); err != nil {
		return err
	}
	o.Listen = cmp.Or(o.Listen, defaultListen())
	if o.memory != nil {
		o.Memory = server.Size(o.memory.Value())
	}
	streams := a.Streams
	if o.logFile != "" {
		log := &lumberjack.Logger{Filename: o.logFile, MaxSize: 20, MaxBackups: 2}
		defer log.Close()
		streams.Out, streams.Err = log, log
	}
	o.Out, o.Err = streams.Out, streams.Err
	o.Ready = func(up home.Up) { announce(streams, o.Home, up) }

	hurry, stop := signal.NotifyContext(context.WithoutCancel(ctx), server.StopAtOnce)
	defer stop()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(hurry, cancel)()
	defer context.AfterFunc(ctx, func() {
		// A second SIGTERM is not impatience: recua down may be run twice.
		again, release := signal.NotifyContext(hurry, os.Interrupt)
		defer release()
		streams.notef("Stopping once the requests in flight have ended. Ctrl-C or recua down --now stops at once.")
		<-again.Done()
		stop()
	})()
	return server.Up(ctx, hurry, o.UpOptions)
}

func defaultListen() string { return cmp.Or(os.Getenv("RECUA_LISTEN"), "127.0.0.1:8080") }

func announce(s Streams, h home.Home, up home.Up) {
	s.notef("Recua is up.")
	s.notef("  OpenAI API   %s/v1", up.URL)
	s.notef("  Dashboard    recua dashboard")
	s.notef("  Metrics      %s", up.MetricsURL)
	s.notef("  Kubeconfig   %s", h.Kubeconfig())
	if up.KeysRequired {
		s.notef("Callers need a key. Make the first with: recua keys create me --user me --grant '*'")
	}
}

// ensureUp starts recua up in the background unless one is running.
func (a *app) ensureUp(ctx context.Context) error {
	h, err := home.Find()
	if err != nil {
		return err
	}
	if _, err := server.AwaitUp(ctx, h); !errors.Is(err, home.ErrNotRunning) {
		return err
	}
	up, err := server.StartInBackground(ctx, h)
	if err == nil {
		a.notef("Started recua up in the background, at %s. Stop it with recua down.", up.URL)
	}
	return err
}

func newDown(a *app) *cobra.Command {
	var now bool
	cmd := &cobra.Command{
		Use:   "down",
		Short: "Stop Recua and its engines on this machine",
		Long: `Stops recua up once its requests have ended, and any engines that a killed one left running.
Nothing is deleted: the Models start again with the next recua up.`,
		Example: "  recua down",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			h, err := a.localHome()
			if err != nil {
				return err
			}
			stopped, err := server.Down(cmd.Context(), h, now, func(pid int) { a.notef("Waiting for recua up (process %d) to stop.", pid) })
			switch {
			case cmd.Context().Err() != nil:
				return interruptedError("recua up stops once its requests have ended; recua down --now cuts them")
			case err != nil:
				return err
			case stopped:
				a.printf("Recua is down.")
			default:
				a.printf("Recua was not running.")
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&now, "now", false, "do not wait for requests in flight")
	return cmd
}
