package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"recua.dev/recua/internal/access"
	"recua.dev/recua/internal/backup"
	"recua.dev/recua/internal/controller"
	"recua.dev/recua/internal/dashboard"
	"recua.dev/recua/internal/embedded"
	"recua.dev/recua/internal/gateway"
	"recua.dev/recua/internal/home"
	"recua.dev/recua/internal/kubeclient"
	"recua.dev/recua/internal/runtime"
	"recua.dev/recua/internal/runtime/host"
	"recua.dev/recua/internal/secrets"
	"recua.dev/recua/internal/trust"
)

// UpOptions configure Up.
type UpOptions struct {
	GatewayOptions

	Home                  home.Home
	Listen, MetricsListen string
	// Memory is the budget of all engines together. 0 is the machine's.
	Memory Size
	// Out takes the access log, and Err all other logs.
	Out, Err io.Writer
	// Ready is called once requests are served.
	Ready func(home.Up)
}

// machine is all that recua up runs.
type machine struct {
	UpOptions

	public, metrics, peer net.Listener
	host                  *host.Host
	manager               manager.Manager
	front                 *front
}

// Up runs Recua on this machine until ctx ends. It then finishes the requests in flight and stops the engines; when
// hurry ends too, it stops them at once.
func Up(ctx, hurry context.Context, o UpOptions) error {
	setLogging(func(options *slog.HandlerOptions) slog.Handler { return slog.NewTextHandler(o.Err, options) })
	unlock, err := o.Home.Lock()
	if errors.Is(err, home.ErrInUse) {
		return alreadyUp(o.Home)
	} else if err != nil {
		return err
	}
	defer unlock()

	m := &machine{UpOptions: o}
	defer m.closeListeners()
	if err := m.listen(); err != nil {
		return err
	}
	api, err := embedded.Start(o.Home.Store())
	if err != nil {
		return err
	}
	defer api.Close()
	if err := api.WriteKubeconfig(o.Home.Kubeconfig()); err != nil {
		return err
	}
	if m.host, err = host.New(host.Options{Home: o.Home, Memory: int64(o.Memory)}); err != nil {
		return err
	}
	if err := m.wire(context.WithoutCancel(ctx), api.Config); err != nil {
		// Engines that were adopted go on serving the next start.
		m.host.Close()
		return err
	}
	defer m.front.close()
	return errors.Join(m.run(ctx, hurry), m.host.Shutdown(hurry))
}

func alreadyUp(h home.Home) error {
	who := ""
	if up, err := h.Running(); err == nil {
		who = fmt.Sprintf(" (process %d, at %s)", up.PID, up.URL)
	}
	return fmt.Errorf("recua up is already running for %s%s; stop it with recua down, or set RECUA_HOME to run a second one", h, who)
}

func (m *machine) listen() (err error) {
	if m.public, err = listen(m.Listen, "recua up --listen or RECUA_LISTEN"); err != nil {
		return err
	}
	if m.Auth == "" && onLoopback(m.public) {
		m.Auth = AuthNone
	}
	if m.metrics, err = listen(m.MetricsListen, "--metrics-listen"); err != nil {
		return err
	}
	m.peer, err = net.Listen("tcp", "127.0.0.1:0")
	return err
}

func (m *machine) closeListeners() {
	for _, listener := range []net.Listener{m.public, m.metrics, m.peer} {
		if listener != nil {
			_ = listener.Close()
		}
	}
}

func (m *machine) wire(ctx context.Context, config *rest.Config) error {
	key, err := m.Home.EnsureRootKey()
	if err != nil {
		return err
	}
	root := trust.Root(key)
	direct, err := client.New(config, client.Options{Scheme: kubeclient.Scheme()})
	if err != nil {
		return err
	}
	if err := runtime.Settle(ctx, direct, m.host); err != nil {
		return err
	}
	m.manager, err = manager.New(config, manager.Options{
		Scheme:  direct.Scheme(),
		Cache:   cache.Options{DefaultTransform: cache.TransformStripManagedFields()},
		Metrics: metricsserver.Options{BindAddress: "0"},
	})
	if err != nil {
		return err
	}
	gateways := func(context.Context) ([]string, error) { return []string{localURL(m.peer)}, nil }
	if err := errors.Join(
		controller.Setup(m.manager, controller.Options{Gateways: gateways, PeerToken: root.PeerToken(), GatewayURL: localURL(m.public), CleanUp: m.host.CleanUp}),
		runtime.Setup(m.manager, m.host, runtime.Options{Root: root}),
	); err != nil {
		return err
	}
	m.front, err = newFront(ctx, frontOptions{
		GatewayOptions: m.GatewayOptions, root: root, gateways: gateways, accessLog: m.Out,
		gateway:   gateway.Options{Name: "local", Secrets: secrets.Dir(m.Home.Secrets()), LocalOnly: m.Auth == AuthNone && onLoopback(m.public)},
		access:    access.Options{Client: direct, Dir: m.Home.Usage(), OwnerTokens: []string{config.BearerToken}},
		dashboard: dashboard.Options{ConfigFor: dashboard.ForwardToken(config), Home: m.Home},
	})
	if err == nil {
		m.front.peer.HandleFunc(backup.CountsPath, m.serveCounts)
	}
	return err
}

func (m *machine) serveCounts(w http.ResponseWriter, r *http.Request) {
	if err := m.front.access.Snapshot(r.Context(), w); err != nil {
		// The body may have begun, and a backup must not take a part for the whole.
		slog.Error("copying the usage records", "error", err)
		panic(http.ErrAbortHandler)
	}
}

// run returns once no request is in flight and the controllers have stopped. They outlast the gateway, because a
// request that is held needs them to wake its Model.
func (m *machine) run(ctx, hurry context.Context) error {
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	group, background := errgroup.WithContext(background)
	group.Go(func() error { return m.manager.Start(background) })
	group.Go(func() error { return m.front.watch(background, m.manager.GetCache()) })
	group.Go(func() error { return m.front.servePeers(background, m.peer) })
	group.Go(func() error { return m.front.serveMetrics(background, m.metrics) })

	var err error
	select {
	case <-m.front.gateway.Synced():
		err = m.serve(ctx, hurry, background)
	case <-ctx.Done():
	case <-background.Done():
	}
	stop()
	return errors.Join(err, group.Wait())
}

func (m *machine) serve(ctx, hurry, background context.Context) error {
	up := home.Up{PID: os.Getpid(), URL: localURL(m.public), MetricsURL: localURL(m.metrics) + "/metrics", PeerURL: localURL(m.peer), KeysRequired: m.Auth != AuthNone}
	if err := m.Home.Announce(up); err != nil {
		return err
	}
	m.Ready(up)
	served := make(chan error, 1)
	go func() { served <- m.front.gateway.Serve(ctx, m.public) }()
	select {
	case err := <-served:
		return err
	case <-hurry.Done():
	case <-background.Done():
	}
	return nil
}
