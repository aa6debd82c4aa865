package gateway

import (
	"cmp"
	"net/http"
	"strings"

	"recua.dev/recua/internal/gateway/meter"
)

// route is one endpoint of the API. An engine is sent the path from this table and never the client's, so no
// spelling of a URL reaches its other routes.
type route struct {
	path string
	// method is POST when it is empty.
	method string
	// operation is the route's name in metrics and traces.
	operation string
	dialect   meter.Dialect
	// generates says that the answer is generated text, which may be streamed and split into prefill and decode.
	generates bool
	// form says that the request is multipart/form-data.
	form bool
	// free says that the engine runs no model for it.
	free bool
	// stored says that it is about a stored response, whose id takes the place of idPart in the path.
	stored bool
}

// methods lists the methods of all routes with this path.
func (r *route) methods() string {
	if r == getResponse || r == deleteResponse {
		return getResponse.method + ", " + deleteResponse.method
	}
	return cmp.Or(r.method, http.MethodPost)
}

var listModels = &route{path: "/v1/models", method: http.MethodGet, operation: "list_models"}

const (
	storedPrefix = "/v1/responses/"
	idPart       = "{id}"
)

var (
	getResponse    = storedRoute(http.MethodGet, "", "get_response")
	deleteResponse = storedRoute(http.MethodDelete, "", "delete_response")
	cancelResponse = storedRoute(http.MethodPost, "/cancel", "cancel_response")
	listInputItems = storedRoute(http.MethodGet, "/input_items", "list_input_items")
)

func storedRoute(method, suffix, operation string) *route {
	return &route{path: storedPrefix + idPart + suffix, method: method, operation: operation, dialect: meter.Responses, free: true, stored: true}
}

var routes = []*route{
	{path: "/v1/chat/completions", operation: "chat", generates: true},
	{path: "/v1/completions", operation: "text_completion", generates: true},
	{path: "/v1/responses", operation: "responses", dialect: meter.Responses, generates: true},
	{path: "/v1/messages", operation: "messages", dialect: meter.Messages, generates: true},
	{path: "/v1/messages/count_tokens", operation: "count_tokens", dialect: meter.Messages, free: true},
	{path: "/v1/embeddings", operation: "embeddings"},
	{path: "/v1/rerank", operation: "rerank"},
	{path: "/v1/score", operation: "score"},
	{path: "/v1/audio/transcriptions", operation: "transcription", form: true},
	{path: "/v1/audio/translations", operation: "translation", form: true},
	listModels,
}

// address is what a URL's path says. Its route is nil when the path is not the API's.
type address struct {
	route *route
	// namespace goes with name, which is the Model's own, or with served. All are empty when the body names the model.
	namespace, name, served string
	// id is the one model that a listing is asked for, or a stored response.
	id string
}

// parsePath reads the route from the end of a path and the Model from the rest, since a served name may hold anything.
func parsePath(method, path string) address {
	for _, r := range routes {
		if prefix, ok := strings.CutSuffix(path, r.path); ok {
			if to, ok := parsePrefix(prefix); ok {
				to.route = r
				return to
			}
		}
	}
	if to, ok := parseStored(method, path); ok {
		return to
	}
	if prefix, id, ok := strings.Cut(path, listModels.path+"/"); ok {
		if to, ok := parsePrefix(prefix); ok {
			to.route, to.id = listModels, id
			return to
		}
	}
	return address{}
}

func parseStored(method, path string) (address, bool) {
	at := strings.LastIndex(path, storedPrefix)
	if at < 0 {
		return address{}, false
	}
	to, ok := parsePrefix(path[:at])
	id, action, hasAction := strings.Cut(path[at+len(storedPrefix):], "/")
	switch to.id = id; {
	case action == "cancel":
		to.route = cancelResponse
	case action == "input_items":
		to.route = listInputItems
	case hasAction:
		return address{}, false
	case method == http.MethodDelete:
		to.route = deleteResponse
	default:
		to.route = getResponse
	}
	return to, ok && id != ""
}

// loggedPath leaves out the id of a stored response, which is all that a caller without a credential needs to read one.
func loggedPath(r *route, path string) string {
	if r.stored {
		return r.path
	}
	if r == unknownRoute {
		if prefix, _, hasID := strings.Cut(path, storedPrefix); hasID {
			return prefix + storedPrefix + idPart
		}
	}
	return path
}

func parsePrefix(prefix string) (address, bool) {
	if prefix == "" {
		return address{}, true
	}
	prefix, rooted := strings.CutPrefix(prefix, "/")
	if !rooted {
		return address{}, false
	}
	if namespace, served, ok := parseFullName(prefix); ok {
		return address{namespace: namespace, served: served}, true
	}
	namespace, name, _ := strings.Cut(prefix, "/")
	return address{namespace: namespace, name: name}, namespace != "" && name != "" && !strings.Contains(name, "/")
}

// fullName is the name that finds a served name from any namespace.
func fullName(namespace, served string) string {
	return "publishers/" + namespace + "/models/" + served
}

func parseFullName(name string) (namespace, served string, ok bool) {
	rest, ok := strings.CutPrefix(name, "publishers/")
	if !ok {
		return "", "", false
	}
	namespace, rest, _ = strings.Cut(rest, "/")
	served, ok = strings.CutPrefix(rest, "models/")
	return namespace, served, ok && namespace != "" && served != ""
}
