package dashboard

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"

	"k8s.io/client-go/rest"

	"recua.dev/recua/internal/access"
	"recua.dev/recua/internal/telemetry"
	"recua.dev/recua/internal/trust"
)

// Relay serves the dashboard of a cluster from the user's own machine. It acts with the rights of their kubeconfig,
// which may hold a client certificate or a plugin that a browser could not use.
type Relay struct {
	Config *rest.Config
	User   string
	// Gateway, reached over Transport with Key, answers the playground and knows the usage.
	Gateway   *url.URL
	Transport http.RoundTripper
	Key       string
	Stats     func(ctx context.Context, q telemetry.Query) (telemetry.Stats, error)
}

// Handler returns the pages, and the Ticket without which nobody else on the machine can use them.
func (r Relay) Handler() (http.Handler, Ticket) {
	secret := rand.Text()
	s := newServer(Options{
		ConfigFor: func(string) *rest.Config { return r.Config },
		Stats:     r.Stats,
		Authenticate: func(_ context.Context, credential string) (*access.Caller, *access.Denial) {
			if subtle.ConstantTimeCompare([]byte(credential), []byte(secret)) != 1 {
				return nil, nil
			}
			return &access.Caller{User: r.User, Owner: true}, nil
		},
	})
	ticket, _ := s.tickets.issue(secret, time.Now())
	mux := http.NewServeMux()
	mux.Handle("/ui/", s.handler())
	mux.Handle("/{$}", http.RedirectHandler("/ui/", http.StatusFound))
	mux.Handle("/", trust.Require(secret, r.proxy()))
	return mux, Ticket{ticket}
}

func (r Relay) proxy() http.Handler {
	proxy := &httputil.ReverseProxy{
		Transport: r.Transport,
		Rewrite: func(p *httputil.ProxyRequest) {
			p.SetURL(r.Gateway)
			p.Out.Header = http.Header{"Content-Type": {"application/json"}}
			if r.Key != "" {
				p.Out.Header.Set("Authorization", "Bearer "+r.Key)
			}
		},
		ModifyResponse: func(response *http.Response) error {
			// It is our key that was refused. The page would take a 401 to be about its own credential, and sign out.
			if response.StatusCode == http.StatusUnauthorized {
				response.StatusCode = http.StatusForbidden
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { writeError(w, err) },
	}
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		// Otherwise the first token closes a body whose end the proxy may not have seen yet, and that cuts the stream.
		_ = http.NewResponseController(w).EnableFullDuplex()
		proxy.ServeHTTP(w, request)
	})
}
