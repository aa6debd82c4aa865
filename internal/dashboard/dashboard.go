// Package dashboard serves the web pages at /ui/ and the small API behind them.
//
// It has no rights of its own: every read and change goes to the API server with the signed-in user's credential. The
// page sends that in a header and there is no cookie, so another site cannot make a browser act for its user.
package dashboard

import (
	"context"
	"embed"
	"io/fs"
	"net/http"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/access"
	"recua.dev/recua/internal/home"
	"recua.dev/recua/internal/kubeclient"
	"recua.dev/recua/internal/telemetry"
)

// The routes that the command line calls.
const (
	// TicketPath answers POST with a Ticket for the caller's credential.
	TicketPath = "/ui/api/tickets"
	// StatsPath answers GET with the telemetry.Stats for the telemetry.Query in the URL.
	StatsPath = "/ui/api/stats"
)

const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

//go:embed web
var web embed.FS

// Options configure the dashboard.
type Options struct {
	// ConfigFor says how to reach the API server as the holder of a credential.
	ConfigFor    func(credential string) *rest.Config
	Authenticate func(ctx context.Context, credential string) (*access.Caller, *access.Denial)
	Stats        func(ctx context.Context, q telemetry.Query) (telemetry.Stats, error)
	// Home holds the engines' logs under recua up. It is empty on a cluster.
	Home home.Home
}

// ForwardToken is a ConfigFor that takes only the server's address and certificate from config.
func ForwardToken(config *rest.Config) func(string) *rest.Config {
	return func(token string) *rest.Config {
		own := rest.AnonymousClientConfig(config)
		own.BearerToken, own.QPS, own.RateLimiter = token, -1, nil
		return own
	}
}

type server struct {
	Options
	clientOptions client.Options
	tickets       tickets
}

// New returns the handler of every path below /ui/.
func New(o Options) http.Handler { return newServer(o).handler() }

func newServer(o Options) *server {
	return &server{Options: o, clientOptions: client.Options{Scheme: kubeclient.Scheme(), Mapper: mapper()}}
}

func (s *server) handler() http.Handler {
	pages, err := fs.Sub(web, "web")
	if err != nil {
		panic(err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /ui/", http.StripPrefix("/ui/", http.FileServerFS(pages)))
	mux.Handle("POST /ui/api/sign-in", answer(s.redeemTicket))
	mux.Handle("POST "+TicketPath, signedIn(s, s.issueTicket))
	mux.Handle("GET /ui/api/session", signedIn(s, s.describeSession))
	mux.Handle("GET "+StatsPath, signedIn(s, s.rawStats))
	mux.Handle("GET /ui/api/models", managing(s, s.listModels))
	mux.Handle("POST /ui/api/models/{namespace}", managing(s, createModel))
	mux.Handle("GET /ui/api/models/{namespace}/{name}", managing(s, s.getModel))
	mux.Handle("DELETE /ui/api/models/{namespace}/{name}", managing(s, deleteModel))
	mux.Handle("GET /ui/api/logs/{namespace}/{name}", managing(s, s.readLogs))
	mux.Handle("POST /ui/api/operations/{namespace}", managing(s, createOperation))
	mux.Handle("POST /ui/api/operations/{namespace}/{name}/cancel", managing(s, cancelOperation))
	mux.Handle("GET /ui/api/keys/{namespace}", managing(s, listKeys))
	mux.Handle("POST /ui/api/keys/{namespace}", managing(s, createKey))
	mux.Handle("DELETE /ui/api/keys/{namespace}/{name}", managing(s, revokeKey))
	guarded := http.NewCrossOriginProtection().Handler(mux)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentSecurityPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "same-origin")
		w.Header().Set("Cross-Origin-Opener-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-store")
		guarded.ServeHTTP(w, r)
	})
}

// mapper knows our kinds without discovery, so that a client for each request costs no round trip.
func mapper() meta.RESTMapper {
	group := v1alpha1.GroupVersion
	m := meta.NewDefaultRESTMapper([]schema.GroupVersion{group})
	for kind, plural := range map[string]string{
		"Model": "models", "Replica": "replicas", "Revision": "revisions", "Operation": "operations",
		"APIKey": "apikeys", "AccessPolicy": "accesspolicies",
	} {
		m.AddSpecific(group.WithKind(kind), group.WithResource(plural), group.WithResource(plural), meta.RESTScopeNamespace)
	}
	return m
}
