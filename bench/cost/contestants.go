package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/access"
	"recua.dev/recua/internal/home"
	"recua.dev/recua/internal/kubeclient"
	"recua.dev/recua/internal/testkit"
)

// command gives each proxy the settings under which it is fastest while it still streams at once. None logs requests.
func (env *environment) command(p *proxy) ([]string, error) {
	switch p.name {
	case "recua":
		return []string{env.recua, "up", "--listen", p.address, "--auth", "required", "--access-log=false"}, nil
	case "nginx":
		return env.nginx(p)
	case "vllm-router", "sglang-router", "smg":
		return env.rustRouter(p)
	}
	return nil, fmt.Errorf("unknown proxy %q", p.name)
}

const nginxConfig = `daemon off;
worker_processes 1;
pid nginx.pid;
events { worker_connections 16384; }
http {
  access_log off;
  client_max_body_size 64m;
  client_body_buffer_size 1m;
  keepalive_requests 1000000;
  client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
  upstream engines { server %s; keepalive 512; keepalive_requests 1000000; }
  server {
    listen %s backlog=4096;
    location / {
      proxy_pass http://engines;
      proxy_http_version 1.1;
      proxy_set_header Connection "";
      proxy_buffering off;
    }
  }
}
`

func (env *environment) nginx(p *proxy) ([]string, error) {
	path := filepath.Join(p.dir, "nginx.conf")
	config := fmt.Appendf(nil, nginxConfig, strings.Join(env.backend.addresses, "; server "), p.address)
	return []string{"nginx", "-p", p.dir, "-c", path, "-e", "stderr"}, os.WriteFile(path, config, 0o600)
}

func (env *environment) rustRouter(p *proxy) ([]string, error) {
	metrics, err := freeAddress()
	if err != nil {
		return nil, err
	}
	host, port, _ := net.SplitHostPort(p.address)
	_, metricsPort, _ := net.SplitHostPort(metrics)
	return append([]string{
		filepath.Join(testkit.ToolsDir(), "routers", "bin", "python"), "-m", strings.ReplaceAll(p.name, "-", "_") + ".launch_router",
		"--host", host, "--port", port, "--prometheus-host", host, "--prometheus-port", metricsPort,
		"--policy", "cache_aware", "--log-level", "error", "--worker-urls",
	}, env.backend.urls()...), nil
}

// configureRecua switches everything on: cache-aware routing, a key, and a quota that is counted but never reached.
func (env *environment) configureRecua(ctx context.Context, p *proxy) error {
	h := home.Home(p.home())
	if _, err := h.Running(); err != nil {
		return err
	}
	config, err := clientcmd.BuildConfigFromFlags("", h.Kubeconfig())
	if err != nil {
		return err
	}
	api, err := client.New(config, client.Options{Scheme: kubeclient.Scheme()})
	if err != nil {
		return err
	}
	name := metav1.ObjectMeta{Namespace: "default", Name: modelName}
	model := &v1alpha1.Model{ObjectMeta: name}
	model.Spec.External = &v1alpha1.External{URLs: env.backend.urls()}
	model.Spec.Routing = v1alpha1.Routing{Policy: v1alpha1.RoutingCacheAware, MaxConcurrency: new(int32(env.streams))}
	policy := &v1alpha1.AccessPolicy{ObjectMeta: name, Spec: v1alpha1.AccessPolicySpec{
		Subjects: v1alpha1.Subjects{Users: []string{"bench"}},
		Models:   []string{modelName},
		Limits:   []v1alpha1.Limit{{Tokens: 1 << 50, Window: "1h"}},
	}}
	text, key := access.NewKey(name.Namespace, name.Name, v1alpha1.APIKeySpec{User: "bench"})
	p.key = text
	for _, object := range []client.Object{model, policy, key} {
		if err := api.Create(ctx, object); client.IgnoreAlreadyExists(err) != nil {
			return err
		}
	}
	return nil
}
