// Package embeddedtest gives a test an API server of its own.
package embeddedtest

import (
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/internal/embedded"
	"recua.dev/recua/internal/kubeclient"
)

func init() { klog.SetLogger(logr.Discard()) }

// Start runs an empty API server with Recua's kinds until the test ends. Every namespace exists in it.
func Start(t testing.TB) *rest.Config {
	t.Helper()
	server, err := embedded.Start(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	return server.Config
}

// Client returns an uncached client.
func Client(t testing.TB, config *rest.Config) client.WithWatch {
	t.Helper()
	c, err := client.NewWithWatch(config, client.Options{Scheme: kubeclient.Scheme()})
	if err != nil {
		t.Fatal(err)
	}
	return c
}
