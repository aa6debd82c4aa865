// Package install puts Recua's embedded Helm chart on a cluster, and takes it off.
package install

import (
	"log/slog"

	"helm.sh/helm/v4/pkg/action"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"recua.dev/recua/api/v1alpha1"
)

// release is also the name to give Helm, so that either tool can take over from the other.
const release = "recua"

func quietHelm() *action.Configuration {
	return action.NewConfiguration(action.ConfigurationSetLogger(slog.DiscardHandler))
}

func connectHelm(config *rest.Config) (*action.Configuration, error) {
	direct, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	helm := quietHelm()
	return helm, helm.Init(connection{config, memory.NewMemCacheClient(direct)}, v1alpha1.SystemNamespace, "secret")
}

// connection hands Helm a cluster that has been chosen already.
type connection struct {
	config    *rest.Config
	discovery discovery.CachedDiscoveryInterface
}

func (c connection) ToRESTConfig() (*rest.Config, error) { return rest.CopyConfig(c.config), nil }

func (c connection) ToDiscoveryClient() (discovery.CachedDiscoveryInterface, error) {
	return c.discovery, nil
}

func (c connection) ToRESTMapper() (meta.RESTMapper, error) {
	return restmapper.NewDeferredDiscoveryRESTMapper(c.discovery), nil
}

func (connection) ToRawKubeConfigLoader() clientcmd.ClientConfig {
	overrides := &clientcmd.ConfigOverrides{Context: clientcmdapi.Context{Namespace: v1alpha1.SystemNamespace}}
	return clientcmd.NewDefaultClientConfig(clientcmdapi.Config{}, overrides)
}
