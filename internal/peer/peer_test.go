package peer

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"recua.dev/recua/internal/trust"
)

func TestOnlyThePeersOwnAnswerOf200IsRead(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/echo", func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) })
	mux.Handle("/moved", http.RedirectHandler("/echo", http.StatusTemporaryRedirect))
	server := httptest.NewServer(trust.Require("token", mux))
	defer server.Close()
	// The environment's proxy is read once in a process, and never used for 127.0.0.1. 0.0.0.0 is this machine too.
	proxy := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the token went to a proxy") }))
	defer proxy.Close()
	t.Setenv("HTTP_PROXY", proxy.URL)
	t.Setenv("NO_PROXY", "none.invalid")
	url := strings.Replace(server.URL, "127.0.0.1", "0.0.0.0", 1)
	for _, test := range []struct {
		token, path string
		want        int
		err         error
	}{
		{"token", "/echo", 7, nil},
		{"another", "/echo", 0, Refusal(http.StatusUnauthorized)},
		{"token", "/moved", 0, Refusal(http.StatusTemporaryRedirect)},
	} {
		if got, err := Call[int](t.Context(), test.token, http.MethodPost, url+test.path, []byte("7")); got != test.want || !errors.Is(err, test.err) {
			t.Errorf("%+v: got %d, %v", test, got, err)
		}
	}
}
