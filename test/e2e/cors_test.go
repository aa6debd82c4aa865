package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"recua.dev/recua/test/rig"
)

func TestABrowserLetsOnlyAPageOfAListedOriginUseTheAPI(t *testing.T) {
	t.Parallel()
	site := func() string {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html><body></body></html>") }))
		t.Cleanup(server.Close)
		return server.URL
	}
	listed, other := site(), site()
	r := rig.Host(t, "--auth", "required", "--cors-origins", listed)
	r.Serve(t, "m", "{engine: {type: sim}}")
	key := createKey(t, r, "page", "--user", "ada", "--grant", "m")
	awaitStatusAs(t, r, key, "m", http.StatusOK)

	script := fmt.Sprintf(`(async (url, headers) => {
		const made = await (await fetch(url, {method: 'POST', headers, body: '{"model":"m","input":"hello"}'})).json();
		const fetched = await fetch(url + '/' + made.id, {headers});
		return (await fetched.json()).status + ' by ' + fetched.headers.get('X-Recua-Replica');
	})(%q, {Authorization: %q, 'Content-Type': 'application/json'})
		.catch((error) => 'refused: ' + error.name).then((text) => document.body.append(text))`, r.URL+"/"+r.Namespace+"/m/v1/responses", "Bearer "+key)
	b := newBrowser(t)
	for page, want := range map[string]string{listed: "completed by m-", other: "refused: TypeError"} {
		b.visit(page)
		b.eval(script)
		b.sees(want)
	}
}
