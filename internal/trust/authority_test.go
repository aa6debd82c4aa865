package trust

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client/fake"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newAuthority() *Authority { return must(LoadAuthority(must(NewAuthorityPair(time.Now())))) }

func TestAHandshakeSucceedsOnlyWithTheModelsOwnCertificate(t *testing.T) {
	ours, now, name := newAuthority(), time.Now(), EngineName("team", "qwen2.5")
	for want, pair := range map[string]Pair{
		"":                  must(ours.Issue(name, now, time.Hour)),
		"not qwen2.5.team.": must(ours.Issue(EngineName("other", "qwen2.5"), now, time.Hour)),
		"unknown authority": must(newAuthority().Issue(name, now, time.Hour)),
		"expired":           must(ours.Issue(name, now.Add(-2*time.Hour), time.Hour)),
	} {
		engine := httptest.NewUnstartedServer(http.NotFoundHandler())
		engine.Config.ErrorLog = log.New(io.Discard, "", 0)
		engine.TLS = &tls.Config{Certificates: []tls.Certificate{must(tls.X509KeyPair(pair.Certificate, pair.Key))}}
		engine.StartTLS()
		conn, err := tls.Dial("tcp", engine.Listener.Addr().String(), must(EngineTLS(ours.Certificate))("team", "qwen2.5"))
		if err == nil {
			_ = conn.Close()
		}
		engine.Close()
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if due := !ours.RenewAt(pair, name).After(now); due != (want != "") {
			t.Errorf("for %q, due for renewal is %t", want, due)
		}
	}
}

func TestEveryControllerAndGatewayGetsTheSameSecrets(t *testing.T) {
	c := fake.NewClientBuilder().Build()
	if _, _, err := Read(t.Context(), c); !errors.Is(err, ErrNotEstablished) {
		t.Fatalf("before the controller: %v", err)
	}
	root, authority, firstErr := Establish(t.Context(), c)
	again, authorityAgain, secondErr := Establish(t.Context(), c)
	read, certificate, readErr := Read(t.Context(), c)
	if err := errors.Join(firstErr, secondErr, readErr); err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(root, again) || !bytes.Equal(root, read) || len(root) < shortestRoot {
		t.Error("the root keys differ, or are short")
	}
	if !bytes.Equal(authority.Certificate, authorityAgain.Certificate) || !bytes.Equal(authority.Certificate, certificate) {
		t.Error("the CAs differ")
	}
}
