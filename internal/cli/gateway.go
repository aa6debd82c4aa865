package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/chat"
	"recua.dev/recua/internal/home"
)

// gatewayFlags say how to reach the gateway, and as whom.
type gatewayFlags struct{ url, key string }

func (f *gatewayFlags) addFlags(cmd *cobra.Command) {
	f.addURLFlag(cmd)
	cmd.Flags().StringVar(&f.key, "api-key", "", "the key to send (default $RECUA_API_KEY, else the kubeconfig's token)")
}

func (f *gatewayFlags) addURLFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.url, "gateway", "", "the gateway's address (default $RECUA_GATEWAY, else this machine's or a port-forward)")
}

// gatewayClient reaches the gateway of a target. It must be closed.
type gatewayClient struct {
	// URL has no final slash.
	URL string
	// key is the caller's API key or token, if any.
	key  string
	http *http.Client
	stop func()
}

func (a *app) gateway(ctx context.Context, t *target, flags gatewayFlags) (*gatewayClient, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = 0, maxBenchConcurrency
	g := &gatewayClient{
		URL:  strings.TrimSuffix(strings.TrimRight(cmp.Or(flags.url, os.Getenv("RECUA_GATEWAY")), "/"), "/v1"),
		key:  strings.TrimSpace(cmp.Or(flags.key, os.Getenv("RECUA_API_KEY"))),
		http: &http.Client{Transport: transport},
		stop: func() {},
	}
	if g.URL != "" {
		// The kubeconfig's token goes only to a gateway that was found through that same kubeconfig.
		if address, err := url.Parse(g.URL); err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
			return nil, usagef("gateway %q is not an address; write one such as https://llm.example.com", g.URL)
		}
		return g, nil
	}
	var err error
	if t.Local {
		var up home.Up
		up, err = t.Home.Running()
		g.URL = up.URL
	} else {
		g.URL, g.stop, err = t.forwardGateway(ctx)
	}
	// The certificate cannot name this loopback address, which leads to our own process or, by way of the API server, to our pod.
	transport.TLSClientConfig = &tls.Config{InsecureSkipVerify: true}
	g.key = cmp.Or(g.key, t.token())
	return g, err
}

// Close ends the port-forward, if there is one.
func (g *gatewayClient) Close() { g.stop() }

// do sends a request. Any answer but a success is returned as a *chat.Refusal.
func (g *gatewayClient) do(ctx context.Context, method, path string, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, g.URL+path, body)
	if err != nil {
		return nil, err
	}
	if g.key != "" {
		request.Header.Set("Authorization", "Bearer "+g.key)
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := g.http.Do(request)
	if err != nil {
		return nil, fmt.Errorf("reaching the gateway: %w", err)
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		defer response.Body.Close()
		return nil, chat.RefusalOf(response)
	}
	return response, nil
}

func (g *gatewayClient) chat(model *v1alpha1.Model) chat.Client {
	return chat.Client{HTTP: g.http, URL: g.URL + "/" + model.Namespace + "/" + model.Name + "/v1", Key: g.key}
}

// token returns the bearer token that the kubeconfig sends, also one from a plugin, or "" if it has none.
func (t *target) token() string {
	var token string
	wrapped, err := rest.HTTPWrappersForConfig(t.Config, roundTripFunc(func(r *http.Request) (*http.Response, error) {
		token = strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		return nil, http.ErrUseLastResponse
	}))
	if err == nil {
		_, _ = wrapped.RoundTrip(&http.Request{URL: &url.URL{}, Header: http.Header{}})
	}
	return token
}

// roundTripFunc lets token see the request that client-go would send, without sending it.
type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }
