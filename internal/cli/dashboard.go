package cli

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"time"

	"github.com/spf13/cobra"

	"recua.dev/recua/internal/dashboard"
)

type dashboardOptions struct {
	gatewayFlags
	noOpen bool
}

func newDashboard(a *app) *cobra.Command {
	var o dashboardOptions
	cmd := &cobra.Command{
		Use:     "dashboard",
		Aliases: []string{"ui"},
		Short:   "Open the dashboard in a browser, signed in",
		Long: `Prints a link that signs one browser tab in, within five minutes, and opens it.
For a cluster it serves the pages on loopback with your kubeconfig's rights, until Ctrl-C.`,
		Example: "  recua dashboard\n  recua dashboard --context prod",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context(), a) },
	}
	o.addFlags(cmd)
	cmd.Flags().BoolVar(&o.noOpen, "no-open", false, "only print the link")
	return cmd
}

func (o *dashboardOptions) run(ctx context.Context, a *app) error {
	t, err := a.connect()
	if err != nil {
		return err
	}
	if t.Local {
		return o.signInHere(ctx, a, t)
	}
	g, err := a.gateway(ctx, t, o.gatewayFlags)
	if err != nil {
		return err
	}
	defer g.Close()
	address, err := url.Parse(g.URL)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	handler, ticket := dashboard.Relay{Config: t.Config, User: t.Context, Gateway: address, Transport: g.http.Transport, Key: g.key, Stats: g.stats}.Handler()
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	o.open(a, t, "http://"+listener.Addr().String(), ticket)
	a.notef("Serving the dashboard of %s until Ctrl-C.", t)
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// signInHere uses the home's own token whatever key is set, since a key cannot manage.
func (o *dashboardOptions) signInHere(ctx context.Context, a *app, t *target) error {
	g, err := t.ownGateway(ctx, "")
	if err != nil {
		return err
	}
	defer g.Close()
	var ticket dashboard.Ticket
	if err := g.call(ctx, http.MethodPost, dashboard.TicketPath, &ticket); err != nil {
		return err
	}
	o.open(a, t, g.URL, ticket)
	return nil
}

func (o *dashboardOptions) open(a *app, t *target, base string, ticket dashboard.Ticket) {
	link := base + "/ui/#ticket=" + ticket.Ticket
	if t.Namespace != "default" {
		link += "/" + t.Namespace
	}
	a.printf("%s", link)
	opener, hasScreen := "xdg-open", os.Getenv("DISPLAY")+os.Getenv("WAYLAND_DISPLAY") != ""
	if runtime.GOOS == "darwin" {
		opener, hasScreen = "open", true
	}
	if o.noOpen || !hasScreen || exec.Command(opener, link).Start() != nil {
		a.notef("Open this link in a browser. It works once, within %.0f minutes.", dashboard.TicketLifetime.Minutes())
	}
}
