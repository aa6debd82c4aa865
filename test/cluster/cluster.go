// Package cluster runs a real one-node Kubernetes cluster for tests, with no Docker and no image registry.
//
// It has the API server, controller manager, scheduler, kubelet, containerd, kube-proxy and CoreDNS. It lives in the
// namespaces that Isolate makes, and ends with them. It enforces no resource limit and no NetworkPolicy, and a stand-in
// plays the storage driver.
package cluster

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/internal/kubeclient"
	"recua.dev/recua/internal/testkit"
)

const (
	// EnvKubeconfig names a cluster to use in place of a new one.
	EnvKubeconfig = "RECUA_TEST_KUBECONFIG"
	// NodeName is the name of the one node.
	NodeName = "node"
	// NodeIP is where pods reach a server that a test has started.
	NodeIP = "10.244.0.1"

	podRange     = "10.244.0.0/24"
	serviceRange = "10.96.0.0/16"

	envStage    = "RECUA_TEST_STAGE"
	envScratch  = "RECUA_TEST_SCRATCH"
	stageInit   = "init"
	stageInside = "inside"
)

// ErrUnavailable marks the error of a machine that cannot run a cluster.
var ErrUnavailable = errors.New("no test cluster")

//go:embed node.sh
var nodeScript string

// Cluster is a running cluster.
type Cluster struct {
	// Kubeconfig is the file that gives an administrator's access, as Config and Client do.
	Kubeconfig string
	Config     *rest.Config
	Client     client.WithWatch
	// Own is true for a cluster that Start made: its pods and Services can be dialled, and images can be loaded.
	Own bool

	dir     string
	mu      sync.Mutex
	daemons map[string]*exec.Cmd
}

// Isolated reports whether this process is in the private namespaces of Isolate.
func Isolated() bool { return os.Getenv(envStage) == stageInside }

// Start returns the cluster that RECUA_TEST_KUBECONFIG names, or else makes one. A process can make only one.
func Start(ctx context.Context) (*Cluster, error) {
	if file := os.Getenv(EnvKubeconfig); file != "" {
		c := &Cluster{Kubeconfig: file}
		return c, c.connect()
	}
	if !Isolated() {
		return nil, fmt.Errorf("%w: it needs root on Linux, or %s", ErrUnavailable, EnvKubeconfig)
	}
	for _, name := range []string{"kube-apiserver", "kubelet", "etcd", "coredns", "containerd", "crun", "iptables", "ip", "busybox"} {
		if _, err := exec.LookPath(program(name)); err != nil {
			return nil, fmt.Errorf("%w: %s is not installed; run hack/tools.sh cluster", ErrUnavailable, name)
		}
	}
	dir := os.Getenv(envScratch)
	c := &Cluster{Kubeconfig: filepath.Join(dir, "kubeconfig"), Own: true, dir: dir, daemons: map[string]*exec.Cmd{}}
	for _, step := range []func(context.Context) error{c.prepareNode, c.writeConfigs, c.startControlPlane, c.startNode, c.startStorage} {
		if err := step(ctx); err != nil {
			return nil, fmt.Errorf("starting the test cluster: %w\n%s", err, c.logTails())
		}
	}
	return c, nil
}

func (c *Cluster) connect() (err error) {
	if c.Config, err = clientcmd.BuildConfigFromFlags("", c.Kubeconfig); err != nil {
		return err
	}
	c.Config.QPS = -1
	c.Client, err = client.NewWithWatch(c.Config, client.Options{Scheme: kubeclient.Scheme()})
	return err
}

func (c *Cluster) prepareNode(ctx context.Context) error {
	_, err := c.run(ctx, "env", "NODE_IP="+NodeIP, "SERVICE_RANGE="+serviceRange, "sh", "-c", nodeScript)
	return err
}

func (c *Cluster) startControlPlane(ctx context.Context) error {
	err := errors.Join(
		c.Daemon("etcd", "--data-dir=etcd", "--unsafe-no-fsync", "--log-level=warn"),
		c.Daemon("containerd", "--config=containerd.toml"),
		c.Daemon("kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", "--advertise-address="+NodeIP,
			"--tls-cert-file=apiserver.crt", "--tls-private-key-file=apiserver.key", "--token-auth-file=tokens.csv",
			"--authorization-mode=RBAC", "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
			"--service-cluster-ip-range="+serviceRange, "--kubelet-preferred-address-types=InternalIP",
			"--service-account-issuer=https://kubernetes.default.svc", "--service-account-key-file=accounts.key",
			"--service-account-signing-key-file=accounts.key"),
		c.connect(),
	)
	if err != nil {
		return err
	}
	if err := await(ctx, "containerd", func() error { return c.Load(ctx, sandboxImage()) }); err != nil {
		return err
	}
	return c.awaitObject(ctx, "default", "kubernetes", &corev1.Service{})
}

func (c *Cluster) startNode(ctx context.Context) error {
	const kubeconfig = "--kubeconfig=kubeconfig"
	err := errors.Join(
		c.Daemon("kubelet", kubeconfig, "--config=kubelet.yaml", "--node-ip="+NodeIP, "--hostname-override="+NodeName,
			"--node-labels="+corev1.LabelTopologyZone+"=test-zone"),
		// The long grace period keeps a busy machine from making the node look lost.
		c.Daemon("kube-controller-manager", kubeconfig, "--leader-elect=false", "--secure-port=0", "--kube-api-qps=200",
			"--kube-api-burst=200", "--service-account-private-key-file=accounts.key", "--root-ca-file=apiserver.crt",
			"--node-monitor-grace-period=10m"),
		c.Daemon("kube-scheduler", kubeconfig, "--leader-elect=false", "--secure-port=0"),
		c.Daemon("kube-proxy", kubeconfig, "--hostname-override="+NodeName, "--cluster-cidr="+podRange, "--oom-score-adj=0",
			"--conntrack-max-per-core=0", "--conntrack-tcp-timeout-established=0", "--conntrack-tcp-timeout-close-wait=0"),
		c.Daemon("coredns", "-conf", "Corefile"),
	)
	if err != nil {
		return err
	}
	err = await(ctx, "the node", func() error {
		var node corev1.Node
		if err := c.Client.Get(ctx, client.ObjectKey{Name: NodeName}, &node); err != nil {
			return err
		}
		if len(node.Spec.Taints) > 0 {
			return fmt.Errorf("it has the taint %s", node.Spec.Taints[0].Key)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return c.awaitObject(ctx, "default", "default", &corev1.ServiceAccount{})
}

func (c *Cluster) awaitObject(ctx context.Context, namespace, name string, into client.Object) error {
	return await(ctx, fmt.Sprintf("%T %s", into, name), func() error {
		return c.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, into)
	})
}

func await(ctx context.Context, what string, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, testkit.Patience)
	defer cancel()
	for {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w", what, err)
		case <-time.After(200 * time.Millisecond):
		}
	}
}
