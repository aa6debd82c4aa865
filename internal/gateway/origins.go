package gateway

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

const anyOrigin = "*"

// Origins lists the web origins that get CORS headers, each as a browser writes it, or "*" for all. It is a flag's value.
type Origins []string

// Set adds the origins of a list with commas.
func (o *Origins) Set(list string) error {
	for text := range strings.SplitSeq(list, ",") {
		if text = strings.TrimSpace(text); text == "" {
			continue
		}
		origin, ok := parseOrigin(text)
		if !ok {
			return fmt.Errorf("%q is not an origin; write it as https://app.example.com or http://localhost:3000, or give * for all", text)
		}
		*o = append(*o, origin)
	}
	return nil
}

func (o *Origins) String() string { return strings.Join(*o, ",") }

// Type names the flag's value.
func (*Origins) Type() string { return "origins" }

func parseOrigin(text string) (string, bool) {
	if text == anyOrigin {
		return text, true
	}
	text = strings.TrimSuffix(strings.ToLower(text), "/")
	parsed, err := url.Parse(text)
	if err != nil || parsed.Hostname() == "" || text != parsed.Scheme+"://"+parsed.Host || strings.Contains(text, "*") {
		return "", false
	}
	defaultPorts := map[string]string{"http": ":80", "https": ":443"}
	return strings.TrimSuffix(text, defaultPorts[parsed.Scheme]), true
}

var (
	varyByOrigin = []string{"Origin"}
	allHeaders   = []string{"*"}
)

// share lets the page that sent a request read the answer, if its origin is listed, and says whether it is. Cookies are
// never allowed: a page sends its key in a header.
func (o Origins) share(answer http.Header, r *http.Request) bool {
	if len(o) == 0 {
		return false
	}
	answer["Vary"] = varyByOrigin
	origin := r.Header["Origin"]
	if len(origin) != 1 || !slices.Contains(o, origin[0]) && !slices.Contains(o, anyOrigin) {
		return false
	}
	answer["Access-Control-Allow-Origin"], answer["Access-Control-Expose-Headers"] = origin, allHeaders
	return true
}

func isPreflight(r *http.Request) bool {
	return r.Method == http.MethodOptions && r.Header.Get("Access-Control-Request-Method") != ""
}

// servePreflight allows the headers that are asked for by name, since "*" does not cover Authorization.
func servePreflight(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Access-Control-Allow-Methods", "GET, POST, DELETE")
	header["Access-Control-Allow-Headers"] = r.Header["Access-Control-Request-Headers"]
	header.Set("Access-Control-Max-Age", "600")
	w.WriteHeader(http.StatusNoContent)
}

// refuseForeign stops a web page from using a local gateway, by rebinding its own name to loopback, or directly unless
// its origin is listed.
func refuseForeign(r *http.Request, listed bool) *failure {
	if !isLocal(r.Host) {
		return fail(http.StatusForbidden, "foreign_host",
			"this gateway has no keys, so it does not answer to the host %q; use localhost, or run recua up with --auth required", clip(r.Host))
	}
	if listed {
		return nil
	}
	for _, origin := range r.Header["Origin"] {
		if parsed, err := url.Parse(origin); err != nil || !isLocal(parsed.Host) {
			return fail(http.StatusForbidden, "foreign_origin",
				"this gateway has no keys, so it does not answer pages from %q; give that origin to recua up --cors-origins", clip(origin))
		}
	}
	return nil
}

func isLocal(hostPort string) bool {
	host := strings.ToLower((&url.URL{Host: hostPort}).Hostname())
	if host == "localhost" || strings.HasSuffix(host, ".localhost") {
		return true
	}
	address, err := netip.ParseAddr(host)
	return err == nil && address.IsLoopback()
}
