package rig

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
	"recua.dev/recua/internal/image"
	"recua.dev/recua/internal/runtime/kube"
	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/test/cluster"
)

// envImage names Recua's image on a cluster that RECUA_TEST_KUBECONFIG names.
const envImage = "RECUA_TEST_IMAGE"

// shared is the one cluster of a test run, with Recua installed from the chart.
var shared = sync.OnceValues(func() (*cluster.Cluster, error) {
	ctx := context.Background()
	c, err := cluster.Start(ctx)
	if err == nil && c.Own {
		// Recua's own pods must pass the strictest level.
		system := metav1.ObjectMeta{Name: v1alpha1.SystemNamespace, Labels: map[string]string{podSecurity: "restricted"}}
		err = errors.Join(loadImages(ctx, c), c.Client.Create(ctx, &corev1.Namespace{ObjectMeta: system}))
	}
	if err == nil {
		err = install(c)
	}
	return c, err
})

// loadImages gives the node Recua's image, and the installed llama.cpp and Ray under the names of their default images.
func loadImages(ctx context.Context, c *cluster.Cluster) error {
	own, err := image.Recua(Binary(), runtime.GOARCH)
	if err != nil {
		return err
	}
	specs := []image.Spec{own}
	for set, kind := range map[string]v1alpha1.EngineType{"llamacpp": v1alpha1.EngineLlamaCpp, "ray": v1alpha1.EngineNone} {
		name, nameErr := engine.DefaultImage(v1alpha1.Workload{Engine: v1alpha1.Engine{Type: kind}})
		spec, specErr := cluster.ToolImage(set, set == "ray", name)
		specs, err = append(specs, spec), errors.Join(err, nameErr, specErr)
	}
	for _, spec := range specs {
		if err == nil {
			err = c.Load(ctx, spec)
		}
	}
	return err
}

func install(c *cluster.Cluster) error {
	args := []string{
		"install", "--kubeconfig", c.Kubeconfig, "--image", os.Getenv(envImage), "--reset-values", "--timeout", testkit.Patience.String(),
		"--set", "permissions.fileSources={*},permissions.external={*},placementTimeout=5s",
	}
	if out, err := exec.Command(Binary(), args...).CombinedOutput(); err != nil {
		return fmt.Errorf("recua install: %w\n%s%s", err, out, describePods(c, v1alpha1.SystemNamespace))
	}
	return nil
}

// Kubernetes returns the shared test cluster. Its install has the chart's defaults, but that it permits file:// and
// external everywhere, and releases a half-placed group after 5 s.
func Kubernetes(t testing.TB) *cluster.Cluster {
	t.Helper()
	if *hostOnly {
		t.Skip("-host-only leaves out the tests that need a cluster")
	}
	c, err := shared()
	if errors.Is(err, cluster.ErrUnavailable) {
		testkit.Unavailable(t, err.Error())
	}
	Check(t, err)
	return c
}

// OwnKubernetes is Kubernetes for a test that needs the harness's own node: its addresses, folders or storage classes.
func OwnKubernetes(t testing.TB) *cluster.Cluster {
	t.Helper()
	c := Kubernetes(t)
	if !c.Own {
		t.Skip("this test needs the harness's own cluster, not " + cluster.EnvKubeconfig)
	}
	return c
}

// Cluster returns a new namespace of the shared test cluster, and a key for its Models.
func Cluster(t testing.TB) *Rig {
	t.Helper()
	c, ctx := Kubernetes(t), context.Background()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	Check(t, c.Client.Create(ctx, namespace))
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(describePods(c, v1alpha1.SystemNamespace) + describePods(c, namespace.Name) + describeModels(c, namespace.Name))
		}
		Check(t, c.Client.Delete(ctx, namespace))
	})
	r := &Rig{
		Client: c.Client, Kubeconfig: c.Kubeconfig, Namespace: namespace.Name, URL: gatewayURL(t, c),
		flags: []string{"--kubeconfig", c.Kubeconfig, "--namespace", namespace.Name},
		env:   []string{"RECUA_HOME=" + t.TempDir(), "RECUA_CONTEXT="},
		restartController: func(t testing.TB) {
			Check(t, c.Client.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(v1alpha1.SystemNamespace),
				client.MatchingLabels(kube.OwnLabels(kube.ComponentController)), client.GracePeriodSeconds(0)))
		},
	}
	r.Key = strings.TrimSpace(r.Recua(t, "keys", "create", "rig", "--user", "rig", "--grant", "*"))
	return r
}

// HostIP is the address at which the rig's engines and gateways reach a server that the test runs, and on which that
// server must listen.
func (r *Rig) HostIP(t testing.TB) string {
	t.Helper()
	if r.Up != nil {
		return "127.0.0.1"
	}
	OwnKubernetes(t)
	return cluster.NodeIP
}

func gatewayURL(t testing.TB, c *cluster.Cluster) string {
	if c.Own {
		var service corev1.Service
		Check(t, c.Client.Get(context.Background(), client.ObjectKey{Namespace: v1alpha1.SystemNamespace, Name: "recua-gateway"}, &service))
		return "http://" + service.Spec.ClusterIP
	}
	forward := exec.CommandContext(t.Context(), testkit.Tool(t, "kubectl", "kubectl"),
		"--kubeconfig", c.Kubeconfig, "--namespace", v1alpha1.SystemNamespace, "port-forward", "--address=127.0.0.1", "service/recua-gateway", ":80")
	out, err := forward.StdoutPipe()
	Check(t, err)
	Check(t, forward.Start())
	t.Cleanup(func() { _ = forward.Wait() })
	var address string
	lines := bufio.NewScanner(out)
	lines.Scan()
	_, err = fmt.Sscanf(lines.Text(), "Forwarding from %s", &address)
	Check(t, err)
	go func() {
		for lines.Scan() { // kubectl prints a line for each connection.
		}
	}()
	return "http://" + address
}

// describePods returns the state and the last log lines of a namespace's pods, for the output of a failed test.
func describePods(c *cluster.Cluster, namespace string) string {
	var out strings.Builder
	var pods corev1.PodList
	_ = c.Client.List(context.Background(), &pods, client.InNamespace(namespace))
	for _, pod := range pods.Items {
		fmt.Fprintf(&out, "--- pod %s: %s, %v\n", pod.Name, pod.Status.Phase, kube.ObstacleOf(&pod))
		// Requests that went well would crowd out all else.
		lines := slices.DeleteFunc(slices.Collect(strings.Lines(logOf(c, &pod))), func(line string) bool { return strings.Contains(line, `"status":200`) })
		out.WriteString(strings.Join(lines[max(0, len(lines)-12):], ""))
	}
	return out.String()
}

func describeModels(c *cluster.Cluster, namespace string) string {
	out, _ := exec.Command(Binary(), "list", "--kubeconfig", c.Kubeconfig, "--namespace", namespace, "-o", "wide").CombinedOutput()
	return string(out)
}

func logOf(c *cluster.Cluster, pod *corev1.Pod) string {
	pods := kubernetes.NewForConfigOrDie(c.Config).CoreV1().Pods(pod.Namespace)
	log, _ := pods.GetLogs(pod.Name, &corev1.PodLogOptions{Container: pod.Spec.Containers[0].Name}).DoRaw(context.Background())
	return string(log)
}
