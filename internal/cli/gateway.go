package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/chat"
	"recua.dev/recua/internal/dashboard"
	"recua.dev/recua/internal/home"
	"recua.dev/recua/internal/telemetry"
	"recua.dev/recua/internal/trust"
)

// gatewayFlags say how to reach the gateway, and as whom.
type gatewayFlags struct{ url, key string }

func (f *gatewayFlags) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.url, "gateway", "", "the gateway's address (default $RECUA_GATEWAY, else this machine's or a port-forward)")
	cmd.Flags().StringVar(&f.key, "api-key", "", "the key to send (default $RECUA_API_KEY, else a credential from the kubeconfig)")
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

// gateway returns the gateway that the flags name, or else the target's own.
func (a *app) gateway(ctx context.Context, t *target, flags gatewayFlags) (*gatewayClient, error) {
	address := strings.TrimSuffix(strings.TrimRight(cmp.Or(flags.url, os.Getenv("RECUA_GATEWAY")), "/"), "/v1")
	key := strings.TrimSpace(cmp.Or(flags.key, os.Getenv("RECUA_API_KEY")))
	if address == "" {
		g, err := t.ownGateway(ctx, key)
		if err != nil && !t.Local {
			err = fmt.Errorf("%w; give its address with --gateway or RECUA_GATEWAY", err)
		}
		return g, err
	}
	if parsed, err := url.Parse(address); err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, usagef("gateway %q is not an address; write one such as https://llm.example.com", address)
	}
	// The kubeconfig's credential goes only to a gateway that was found through that same kubeconfig.
	return &gatewayClient{URL: address, key: key, http: gatewayHTTP(), stop: func() {}}, nil
}

// ownGateway reaches the target's gateway with a key, or with ownKey when that is empty.
func (t *target) ownGateway(ctx context.Context, key string) (g *gatewayClient, err error) {
	g = &gatewayClient{key: key, http: gatewayHTTP(), stop: func() {}}
	if t.Local {
		var up home.Up
		if up, err = t.Home.Running(); errors.Is(err, home.ErrNotRunning) {
			err = notRunning(t.Home)
		}
		g.URL = up.URL
	} else {
		g.URL, g.stop, err = t.forwardGateway(ctx)
	}
	if key == "" && err == nil {
		g.key = t.ownKey(ctx)
	}
	return g, err
}

func gatewayHTTP() *http.Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = 0, maxBenchConcurrency
	return &http.Client{Transport: transport}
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

// ownKey is the credential for a user who gave none: the installation's own if they may read it, or else their token.
func (t *target) ownKey(ctx context.Context) string {
	var secret corev1.Secret
	if !t.Local && t.Get(ctx, client.ObjectKey{Namespace: v1alpha1.SystemNamespace, Name: trust.RootSecret}, &secret) == nil {
		return trust.Root(secret.Data[trust.RootSecretKey]).Key("owner")
	}
	return t.token()
}

// call sends a request with no body, and decodes the answer.
func (g *gatewayClient) call(ctx context.Context, method, path string, into any) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	response, err := g.do(ctx, method, path, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return json.NewDecoder(response.Body).Decode(into)
}

func (g *gatewayClient) stats(ctx context.Context, q telemetry.Query) (stats telemetry.Stats, err error) {
	err = g.call(ctx, http.MethodGet, dashboard.StatsPath+"?"+q.Values().Encode(), &stats)
	return stats, err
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
