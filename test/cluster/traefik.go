package cluster

import (
	"context"
	"os/exec"
	"path/filepath"
	"strings"

	"recua.dev/recua/internal/testkit"
)

// What StartTraefik offers to a Gateway.
const (
	TraefikController = "traefik.io/gateway-controller"
	TraefikPort       = "8000"
)

// StartTraefik installs the Gateway API's standard CRDs, and runs Traefik on the node for Gateways and Ingresses.
func (c *Cluster) StartTraefik(ctx context.Context) error {
	module, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/gateway-api").Output()
	if err != nil {
		return err
	}
	definitions := filepath.Join(strings.TrimSpace(string(module)), "config", "crd", "standard")
	kubectl := filepath.Join(testkit.ToolsDir(), "kubectl", "bin", "kubectl")
	if _, err := c.run(ctx, kubectl, "--kubeconfig", c.Kubeconfig, "--cache-dir=kubectl", "apply", "--server-side", "-f", definitions); err != nil {
		return err
	}
	return c.Daemon("traefik", "--global.checkNewVersion=false", "--global.sendAnonymousUsage=false",
		"--entryPoints.web.address="+NodeIP+":"+TraefikPort, "--providers.providersThrottleDuration=100ms",
		"--providers.kubernetesGateway.statusAddress.ip="+NodeIP, "--providers.kubernetesIngress")
}
