package chaos

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/shirou/gopsutil/v4/process"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/test/cluster"
	"recua.dev/recua/test/rig"
)

// installValkey adds the chart's own Valkey to the install, and waits until only gateways that use it are left.
func (c onCluster) installValkey(t *testing.T) {
	const name = "localhost/valkey:test"
	testkit.Tool(t, "valkey", "valkey-server")
	image, err := cluster.ToolImage("valkey", false, name)
	rig.Check(t, err)
	rig.Check(t, rig.Kubernetes(t).Load(t.Context(), image))
	before := c.GatewayPods(t)
	install := exec.CommandContext(t.Context(), rig.Binary(), "install", "--kubeconfig", c.Kubeconfig, "--set", "valkey.install=true,valkey.image="+name)
	if out, err := install.CombinedOutput(); err != nil {
		t.Fatalf("recua install: %v\n%s", err, out)
	}
	c.AwaitGone(t, before...)
}

// stopValkey kills it, and waits until the kubelet has started another and every gateway is back.
func (c onCluster) stopValkey(t *testing.T) {
	c.awaitValkey(t, "holds a counter", func(keys string) bool { return strings.TrimSpace(keys) != "0" }, "DBSIZE")
	pid := only(t, "Valkey", func(p *process.Process) bool { name, _ := p.Name(); return name == "valkey-server" })
	signal(t, pid, syscall.SIGKILL)
	gateways := c.GatewayPods(t)
	c.awaitValkey(t, "has every gateway as a client", func(clients string) bool {
		for _, pod := range gateways {
			if !strings.Contains(clients, " addr="+pod.Status.PodIP+":") {
				return false
			}
		}
		return true
	}, "CLIENT", "LIST")
}

// awaitValkey repeats a command until its answer passes a check.
func (c onCluster) awaitValkey(t *testing.T, what string, check func(answer string) bool, command ...string) {
	t.Helper()
	var pod corev1.Pod
	var secret corev1.Secret
	rig.Check(t, c.Client.Get(t.Context(), client.ObjectKey{Namespace: v1alpha1.SystemNamespace, Name: "recua-valkey-0"}, &pod))
	rig.Check(t, c.Client.Get(t.Context(), client.ObjectKey{Namespace: v1alpha1.SystemNamespace, Name: "recua-valkey"}, &secret))
	testkit.Eventually(t, func() error {
		cli := exec.CommandContext(t.Context(), testkit.Tool(t, "valkey", "valkey-cli"), append([]string{"-e", "-h", pod.Status.PodIP}, command...)...)
		cli.Env = append(os.Environ(), "REDISCLI_AUTH="+string(secret.Data["password"]))
		if answer, err := cli.CombinedOutput(); err != nil || !check(string(answer)) {
			return errors.Join(fmt.Errorf("waiting until Valkey %s; it answers: %s", what, answer), err)
		}
		return nil
	})
}
