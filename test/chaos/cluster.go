package chaos

import (
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/launch"
	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/test/rig"
)

// onCluster is the shipped chart on the test cluster, whose containers are processes in the test's own namespaces.
type onCluster struct{ *run }

func newClusterRun(t *testing.T, options Options) *run {
	rig.OwnKubernetes(t)
	c := onCluster{&run{Rig: rig.Cluster(t)}}
	c.platform = c
	if options.wants("cluster", "stop-valkey") {
		c.installValkey(t)
	}
	return c.run
}

func (c onCluster) faults() []fault {
	return []fault{
		{"kill-gateway", disconnected, func(t *testing.T) { c.kill(t, "gateway") }},
		{"pause-gateway", 0, func(t *testing.T) { pause(t, c.process(t, "gateway")) }},
		{"kill-controller", 0, func(t *testing.T) { c.kill(t, "controller") }},
		{"pause-controller", 0, func(t *testing.T) { pause(t, c.process(t, "controller")) }},
		{"kill-controller-and-engine", broken, func(t *testing.T) {
			c.ends(t, func(v victim) {
				signal(t, v.engine, syscall.SIGKILL)
				time.Sleep(time.Duration(c.random.IntN(30)) * time.Millisecond)
				c.RestartController(t)
			})
		}},
		{"stop-api-server", 0, c.stopAPIServer},
		{"stop-valkey", 0, c.stopValkey},
		{"fill-disk", 0, c.fillClaim},
	}
}

func (c onCluster) process(t *testing.T, command string) int32 {
	t.Helper()
	pids := running(t, command)
	if len(pids) == 0 {
		t.Fatalf("no %s runs", command)
	}
	return pick(c.run, pids)
}

// running lists the processes of one of recua's commands.
func running(t *testing.T, command string) []int32 {
	return processes(t, func(p *process.Process) bool {
		args, _ := p.CmdlineSlice()
		return len(args) > 1 && strings.HasSuffix(args[0], "recua") && args[1] == command
	})
}

// kill waits until the kubelet has started another.
func (c onCluster) kill(t *testing.T, command string) {
	count, pid := len(running(t, command)), c.process(t, command)
	signal(t, pid, syscall.SIGKILL)
	testkit.Eventually(t, func() error {
		if now := running(t, command); len(now) < count || slices.Contains(now, pid) {
			return fmt.Errorf("the %s has not been replaced", command)
		}
		return nil
	})
}

func (c onCluster) stopAPIServer(t *testing.T) {
	restart, err := rig.OwnKubernetes(t).Kill("kube-apiserver")
	rig.Check(t, err)
	time.Sleep(outage)
	rig.Check(t, restart())
	testkit.Eventually(t, func() error { return c.write(t.Context()) })
}

// fillClaim has a real engine's weights go to a claim with no byte free. It must say so, and start once there is room.
func (c onCluster) fillClaim(t *testing.T) {
	volume := disk{rig.Kubernetes(t).VolumeDir(c.Namespace, "cramped-serve-0"), 4 << 20}
	volume.mount(t)
	defer volume.unmount()
	free := volume.fill(t)
	source := c.serveWeights(t, func(w http.ResponseWriter) http.ResponseWriter { return w })
	c.Apply(t, rig.Manifest("cramped", fmt.Sprintf("{source: '%s', storage: {size: 4Mi}}", source)))
	c.AwaitMessage(t, "cramped", "disk", "storage.size")
	free()
	c.AwaitPhase(t, "cramped", v1alpha1.ModelRunning)
	c.AwaitStatus(t, "/v1", "cramped", http.StatusOK)
	c.Recua(t, "delete", "cramped", "--yes")
}

func (c onCluster) launcher(t *testing.T, replica string, member v1alpha1.Member) int32 {
	identity := []string{fmt.Sprintf(`"namespace":%q`, c.Namespace), fmt.Sprintf(`"replica":%q`, replica), fmt.Sprintf(`"member":%q`, member.Name)}
	launchers := running(t, "launch")
	return only(t, "the launcher", func(p *process.Process) bool {
		env, _ := p.Environ()
		return slices.Contains(launchers, p.Pid) && slices.ContainsFunc(env, func(variable string) bool {
			return strings.HasPrefix(variable, launch.EnvSpec+"=") &&
				!slices.ContainsFunc(identity, func(part string) bool { return !strings.Contains(variable, part) })
		})
	})
}

func (c onCluster) members(t *testing.T) int {
	var pods corev1.PodList
	rig.Check(t, c.Client.List(t.Context(), &pods, client.InNamespace(c.Namespace)))
	return len(pods.Items)
}

func (c onCluster) metrics(t *testing.T) (pages []string, err error) {
	var pods corev1.PodList
	if err := c.Client.List(t.Context(), &pods, client.InNamespace(v1alpha1.SystemNamespace)); err != nil {
		return nil, err
	}
	for _, pod := range pods.Items {
		ports := pod.Spec.Containers[0].Ports
		i := slices.IndexFunc(ports, func(port corev1.ContainerPort) bool { return port.Name == "metrics" })
		if i < 0 {
			continue
		}
		if len(pod.Status.ContainerStatuses) == 0 || !pod.Status.ContainerStatuses[0].Ready {
			return nil, fmt.Errorf("pod %s is not ready", pod.Name)
		}
		page, err := get(t.Context(), "http://"+net.JoinHostPort(pod.Status.PodIP, fmt.Sprint(ports[i].ContainerPort))+"/metrics")
		if err != nil {
			return nil, err
		}
		pages = append(pages, page)
	}
	if len(pages) == 0 {
		return nil, fmt.Errorf("no pod in %s has a port named metrics", v1alpha1.SystemNamespace)
	}
	return pages, nil
}
