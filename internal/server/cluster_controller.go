package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"

	corev1 "k8s.io/api/core/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/yaml"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/controller"
	"recua.dev/recua/internal/expose"
	"recua.dev/recua/internal/kubeclient"
	"recua.dev/recua/internal/plan"
	"recua.dev/recua/internal/runtime"
	"recua.dev/recua/internal/runtime/kube"
	"recua.dev/recua/internal/trust"
	"recua.dev/recua/internal/version"
)

// The ports of Recua's pods, as the chart names them.
const (
	podHTTP    = ":8080"
	podPeer    = ":8081"
	podHTTPS   = ":8443"
	podMetrics = ":9090"
)

// ControllerConfig is the file that the chart writes for the controller.
type ControllerConfig struct {
	kube.Config `json:",inline"`

	GatewayURL       string             `json:"gatewayURL"`
	PlacementTimeout *v1alpha1.Duration `json:"placementTimeout"`
}

// inCluster sets up what both of Recua's pods need: logs as JSON, and the API server.
func inCluster() (*rest.Config, client.Client, error) {
	setLogging(func(options *slog.HandlerOptions) slog.Handler { return slog.NewJSONHandler(os.Stderr, options) })
	config, err := rest.InClusterConfig()
	if errors.Is(err, rest.ErrNotInCluster) {
		return nil, nil, errors.New("this command is for Recua's own pods; use recua install for a cluster, or recua up for this machine")
	} else if err != nil {
		return nil, nil, err
	}
	// The API server's own priority and fairness does the limiting.
	config.QPS, config.UserAgent = -1, "recua/"+version.Version
	direct, err := client.New(config, client.Options{Scheme: kubeclient.Scheme()})
	return config, direct, err
}

// Controller runs a cluster's controller and runtime, whenever this pod leads, until ctx ends.
func Controller(ctx context.Context, configFile string) error {
	api, direct, err := inCluster()
	if err != nil {
		return err
	}
	var config ControllerConfig
	text, err := os.ReadFile(configFile)
	if err == nil {
		// Unknown fields pass, because this pod may restart after a newer chart has replaced the file.
		err = yaml.Unmarshal(text, &config)
	}
	if err != nil {
		return fmt.Errorf("reading the controller's settings: %w", err)
	}
	root, authority, err := trust.Establish(ctx, direct)
	if err != nil {
		return err
	}
	// The metrics server starts before the caches, so it must not answer "ready" merely by running.
	synced := make(chan struct{})
	mgr, err := manager.New(api, manager.Options{
		Scheme:         kubeclient.Scheme(),
		Cache:          kube.CacheOptions(),
		Metrics:        metricsserver.Options{BindAddress: podMetrics, ExtraHandlers: map[string]http.Handler{"/healthz": alive, "/readyz": readyOnce(synced)}},
		LeaderElection: true, LeaderElectionID: "recua-controller", LeaderElectionReleaseOnCancel: true,
	})
	if err != nil {
		return err
	}
	if err := wireCluster(ctx, mgr, config, kube.Options{Config: config.Config, Root: root, Authority: authority}); err != nil {
		return err
	}
	go func() {
		if mgr.GetCache().WaitForCacheSync(ctx) {
			close(synced)
		}
	}()
	slog.Info("starting", "version", version.Version)
	return mgr.Start(ctx)
}

func wireCluster(ctx context.Context, mgr manager.Manager, config ControllerConfig, options kube.Options) error {
	backend, backendErr := kube.New(ctx, mgr, options)
	routes, routesErr := expose.New(ctx, mgr)
	events, eventsErr := newRecorder(ctx, mgr)
	gateways, gatewaysErr := kube.WatchGateways(ctx, mgr.GetConfig())
	if err := errors.Join(backendErr, routesErr, eventsErr, gatewaysErr); err != nil {
		return err
	}
	cluster := &kube.Cluster{Backend: backend, Routes: routes, Events: events}
	return errors.Join(
		controller.Setup(mgr, controller.Options{
			Platform: plan.Platform{Kubernetes: true, Permit: config.Permissions.Check},
			Gateways: gateways, PeerToken: options.Root.PeerToken(), GatewayURL: config.GatewayURL,
			Cluster: cluster, CleanUp: cluster.CleanUp,
		}),
		runtime.Setup(mgr, backend, runtime.Options{Root: options.Root, KeepFailed: true, PlacementTimeout: config.PlacementTimeout.Or(0)}),
	)
}

func newRecorder(ctx context.Context, mgr manager.Manager) (record.EventRecorder, error) {
	core, err := typedcorev1.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	// Events are transitions already. The defaults would merge or drop most of one large rollout's.
	generous := record.CorrelatorOptions{BurstSize: 200, QPS: 0.2, MaxEvents: 200}
	broadcaster := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(generous))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: core.Events("")})
	return broadcaster.NewRecorder(mgr.GetScheme(), corev1.EventSource{Component: "recua"}), nil
}

var alive = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})

func readyOnce(synced <-chan struct{}) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		select {
		case <-synced:
		default:
			http.Error(w, "reading the cluster's state", http.StatusServiceUnavailable)
		}
	}
}
