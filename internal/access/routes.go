package access

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"recua.dev/recua/internal/access/usage"
	"recua.dev/recua/internal/apierror"
)

// Paths are the roots of the routes that Handler serves.
var Paths = []string{"/v1/api-keys", "/v1/usage", "/v1/quotas"}

// List is the form of every list that these routes return.
type List[T any] struct {
	Object string `json:"object"`
	Data   []T    `json:"data"`
}

func listOf[T any](items []T) List[T] { return List[T]{Object: "list", Data: items} }

// Handler serves callers their keys, usage and quotas. Every route needs a credential.
func (s *Service) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /v1/api-keys", route(s, http.StatusCreated, s.mintKey))
	mux.Handle("GET /v1/api-keys", route(s, http.StatusOK, s.listKeys))
	mux.Handle("DELETE /v1/api-keys/{id}", route(s, http.StatusOK, s.revokeKey))
	mux.Handle("GET /v1/usage", route(s, http.StatusOK, s.getUsage))
	mux.Handle("GET /v1/quotas", route(s, http.StatusOK, s.getQuotas))
	for path, methods := range map[string]string{"/v1/api-keys": "GET, POST", "/v1/api-keys/{id}": "DELETE", "/v1/usage": "GET", "/v1/quotas": "GET"} {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			writeDenial(w, &Denial{Status: http.StatusMethodNotAllowed, Code: "method_not_allowed", Header: http.Header{"Allow": {methods}},
				Message: fmt.Sprintf("%s takes %s.", path, methods)})
		})
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		writeDenial(w, &Denial{Status: http.StatusNotFound, Code: "unknown_url", Message: fmt.Sprintf("There is no route %.300s.", r.URL.Path)})
	})
	return mux
}

// PeerHandler answers other gateways at usage.PeerPath. The caller checks their credential.
func (s *Service) PeerHandler() http.Handler {
	if s.counts.peers == nil {
		return http.NotFoundHandler()
	}
	return s.counts.peers
}

func route[T any](s *Service, status int, handle func(*http.Request, *Caller) (T, *Denial)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, denial := s.Authenticate(r.Context(), Credential(r.Header))
		if denial == nil && caller == nil {
			denial = unauthorised("missing_api_key", "This route needs a credential. Send it as 'Authorization: Bearer TOKEN'.")
		}
		if denial != nil {
			writeDenial(w, denial)
			return
		}
		reply, denial := handle(r, caller)
		if denial != nil {
			writeDenial(w, denial)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Cache-Control", "no-store")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(reply) // It fails only when the client has left.
	})
}

// Credential returns the key or token of a request, or nothing.
func Credential(h http.Header) string {
	if scheme, token, _ := strings.Cut(h.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return h.Get("X-Api-Key")
}

func writeDenial(w http.ResponseWriter, d *Denial) {
	apierror.Write(w, d.Status, d.Header, apierror.New(d.Status, d.Code, d.Message).Line())
}

func badRequest(format string, args ...any) *Denial {
	return &Denial{Status: http.StatusBadRequest, Code: "invalid_request", Message: fmt.Sprintf(format, args...)}
}

// namespaceOf returns the namespace that was asked for, else the caller's own, else default.
func namespaceOf(asked string, caller *Caller) (string, *Denial) {
	namespace := cmp.Or(asked, caller.Namespace, "default")
	if len(validation.IsDNS1123Label(namespace)) > 0 {
		return "", badRequest("The namespace %q is not valid.", namespace)
	}
	return namespace, nil
}

func (s *Service) getUsage(r *http.Request, caller *Caller) (List[usage.Record], *Denial) {
	now, query := s.options.Now(), r.URL.Query()
	q := usage.Query{Namespace: query.Get("namespace"),
		From: cmp.Or(query.Get("from"), usage.Day(now.AddDate(0, 0, -29))), To: cmp.Or(query.Get("to"), usage.Day(now))}
	for _, day := range []string{q.From, q.To} {
		if _, err := time.Parse(time.DateOnly, day); err != nil {
			return List[usage.Record]{}, badRequest("%q is not a day. Write it as YYYY-MM-DD.", day)
		}
	}
	records, denial := s.Usage(r.Context(), caller, q)
	return listOf(records), denial
}

func (s *Service) getQuotas(r *http.Request, caller *Caller) (List[Quota], *Denial) {
	namespace, denial := namespaceOf(r.URL.Query().Get("namespace"), caller)
	if denial != nil {
		return List[Quota]{}, denial
	}
	quotas, denial := s.Quotas(r.Context(), caller, namespace)
	return listOf(quotas), denial
}
