package cluster

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"recua.dev/recua/internal/testkit"
)

// configs are the daemons' files. Names in braces are filled in by writeConfigs.
var configs = map[string]string{
	"tokens.csv": "{token},admin,admin,system:masters\n",

	"kubeconfig": `apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: admin}}]
clusters: [{name: test, cluster: {server: "https://{node}:6443", certificate-authority-data: "{ca}"}}]
users: [{name: admin, user: {token: "{token}"}}]
`,

	"kubelet.yaml": `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
clusterDomain: cluster.local
clusterDNS: ["{node}"]
resolvConf: ""
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
# Cgroups are read-only here.
featureGates: {KubeletInUserNamespace: true}
cgroupsPerQOS: false
enforceNodeAllocatable: []
oomScoreAdj: 0
failSwapOn: false
# The machine's disk is not the node's to manage.
localStorageCapacityIsolation: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 1Mi}
# Changes to mounted Secrets arrive in seconds, not in a minute.
syncFrequency: 5s
`,

	"containerd.toml": `version = 2
root = "{dir}/containerd"

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "` + BusyboxImage + `"
disable_apparmor = true
disable_cgroup = true
restrict_oom_score_adj = true

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
conf_dir = "{dir}/cni"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
base_runtime_spec = "{dir}/container.json"
options = {BinaryName = "{dir}/crun"}
`,

	"crun": "#!/bin/sh\nexec crun --cgroup-manager=disabled \"$@\"\n",

	"cni/pods.conflist": `{
  "cniVersion": "1.0.0",
  "name": "pods",
  "plugins": [{
    "type": "bridge", "bridge": "pods", "isDefaultGateway": true, "hairpinMode": true,
    "ipam": {"type": "host-local", "subnet": "` + podRange + `"}
  }]
}`,

	"Corefile": `cluster.local {
  bind {node}
  kubernetes {
    kubeconfig {dir}/kubeconfig test
    ttl 1
  }
}
`,
}

func (c *Cluster) writeConfigs(ctx context.Context) error {
	serving, key, certErr := cert.GenerateSelfSignedCertKey(NodeIP, []net.IP{net.ParseIP("10.96.0.1")}, []string{"kubernetes.default.svc"})
	accounts, keyErr := keyutil.MakeEllipticPrivateKeyPEM()
	container, specErr := c.containerSpec(ctx)
	if err := errors.Join(certErr, keyErr, specErr, os.Mkdir(filepath.Join(c.dir, "cni"), 0o700)); err != nil {
		return err
	}
	files := map[string][]byte{"apiserver.crt": serving, "apiserver.key": key, "accounts.key": accounts, "container.json": container}
	fill := strings.NewReplacer("{dir}", c.dir, "{node}", NodeIP, "{token}", rand.Text(), "{ca}", base64.StdEncoding.EncodeToString(serving))
	for name, text := range configs {
		files[name] = []byte(fill.Replace(text))
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(c.dir, name), content, 0o700); err != nil {
			return err
		}
	}
	return nil
}

// containerSpec is containerd's default for a container, with the folder of installed tools mounted read-only.
func (c *Cluster) containerSpec(ctx context.Context) ([]byte, error) {
	text, err := c.run(ctx, "ctr", "oci", "spec")
	if err != nil {
		return nil, err
	}
	var spec map[string]any
	if err := json.Unmarshal(text, &spec); err != nil {
		return nil, err
	}
	mounts, _ := spec["mounts"].([]any)
	tools := testkit.ToolsDir()
	spec["mounts"] = append(mounts, map[string]any{"type": "bind", "source": tools, "destination": tools, "options": []string{"rbind", "ro"}})
	// The default allows only 1024 open files, where pods elsewhere inherit the node's limit.
	if process, ok := spec["process"].(map[string]any); ok {
		delete(process, "rlimits")
	}
	return json.Marshal(spec)
}
