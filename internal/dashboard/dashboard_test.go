package dashboard

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"k8s.io/client-go/rest"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/access"
	"recua.dev/recua/internal/demand"
	"recua.dev/recua/internal/embedded/embeddedtest"
	"recua.dev/recua/internal/telemetry"
	"recua.dev/recua/internal/testkit"
)

func call(h http.Handler, credential, method, path, body string, headers ...string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("Authorization", "Bearer "+credential)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	h.ServeHTTP(w, r)
	return w
}

func noStats(context.Context, telemetry.Query) (telemetry.Stats, error) {
	return telemetry.Stats{}, errors.New("no gateway is running")
}

// start returns a dashboard whose gateway knows the owner, the API key "key", and the token "outsider", which the API
// server does not know.
func start(t *testing.T) (h http.Handler, owner string) {
	config := embeddedtest.Start(t)
	callers := map[string]*access.Caller{
		config.BearerToken: {User: "owner", Owner: true}, "key": {Namespace: "team", Key: "k", User: "ada"}, "outsider": {User: "oidc"},
	}
	return New(Options{
		ConfigFor: func(credential string) *rest.Config {
			if credential == "key" {
				t.Error("an API key was put to the API server")
			}
			return ForwardToken(config)(credential)
		},
		Authenticate: func(_ context.Context, credential string) (*access.Caller, *access.Denial) {
			return callers[credential], nil
		},
		Stats: noStats,
	}), config.BearerToken
}

func TestOnlyTheAPIServersOwnUsersManage(t *testing.T) {
	h, owner := start(t)
	for _, route := range [][3]string{
		{"POST", "models/default", `{"name":"m","engine":"sim","replicas":1}`}, {"GET", "models"}, {"GET", "models/default/m"}, {"GET", "logs/default/m"},
		{"POST", "operations/default", `{"model":"m","type":"Stop"}`}, {"DELETE", "models/default/m"},
		{"POST", "keys/default", `{"name":"k","user":"u","grant":true}`}, {"GET", "keys/default"}, {"DELETE", "keys/default/k"},
	} {
		for _, c := range []struct {
			credential, site string
			want             int
		}{{"", "", 401}, {"key", "", 403}, {"outsider", "", 401}, {owner, "cross-site", 403}, {owner, "", 200}} {
			if c.site != "" && route[0] == http.MethodGet {
				continue
			}
			if w := call(h, c.credential, route[0], "/ui/api/"+route[1], route[2], "Sec-Fetch-Site", cmp.Or(c.site, "same-origin")); w.Code != c.want {
				t.Errorf("%v as %.8q %s: %d %s", route, c.credential, c.site, w.Code, w.Body)
			}
		}
	}
	for credential, want := range map[string]bool{owner: true, "key": false, "outsider": false} {
		if w := call(h, credential, "GET", "/ui/api/session", ""); w.Code != http.StatusOK || gjson.Get(w.Body.String(), "manages").Bool() != want {
			t.Errorf("the session of %.8q: %s", credential, w.Body)
		}
		if w := call(h, credential, "GET", StatsPath, ""); strings.Contains(w.Body.String(), "no gateway") != want {
			t.Errorf("the statistics for %.8q: %s", credential, w.Body)
		}
	}
}

func TestBadFormsSayWhatToChangeAndLeaveNothing(t *testing.T) {
	h, owner := start(t)
	for _, c := range [][3]string{
		{"models/default", `{"name":"m","engine":"sim","replicas":1}`, `"name":"m"`},
		{"models/default", `{"name":"m","engine":"sim","replicas":1}`, "The name m is taken"},
		{"models/default", `{"name":"My Model","engine":"sim"}`, "use lower-case letters"},
		{"models/default", `{"source":"org/repo"}`, "write hf://org/repo"},
		{"models/default", `{}`, "Name a source"},
		{"operations/default", `{"model":"m","type":"Scale"}`, "needs spec.scale"},
		{"keys/default", `{"name":"k","user":"u","lifetime":"soon"}`, "write it as 90m"},
	} {
		if w := call(h, owner, "POST", "/ui/api/"+c[0], c[1]); !strings.Contains(w.Body.String(), c[2]) {
			t.Errorf("%v: %s", c, w.Body)
		}
	}
	overview := call(h, owner, "GET", "/ui/api/models", "").Body.String()
	if gjson.Get(overview, "models.#").Int() != 1 || !strings.Contains(gjson.Get(overview, "note").String(), "no gateway is running") {
		t.Errorf("without statistics the overview is %s", overview)
	}
}

func TestATicketWorksOnceAndNotForLong(t *testing.T) {
	var all tickets
	now := time.Now()
	first, _ := all.issue("secret", now)
	late, _ := all.issue("secret", now)
	if credential, ok := all.redeem(first, now); !ok || credential != "secret" {
		t.Errorf("got %q, %v", credential, ok)
	}
	for ticket, at := range map[string]time.Time{first: now, "": now, late: now.Add(TicketLifetime + time.Second)} {
		if _, ok := all.redeem(ticket, at); ok {
			t.Errorf("ticket %q worked", ticket)
		}
	}
}

func TestSigningInTakesOnlyASmallBody(t *testing.T) {
	for size, want := range map[int]int{26: http.StatusUnauthorized, maxSignIn: http.StatusBadRequest} {
		if w := call(New(Options{}), "", "POST", "/ui/api/sign-in", `{"ticket":"`+strings.Repeat("A", size)+`"}`); w.Code != want {
			t.Errorf("a ticket of %d bytes: %d %s", size, w.Code, w.Body)
		}
	}
}

func TestTheRelayLendsItsKeyOnlyToTheHolderOfItsTicket(t *testing.T) {
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write([]byte(r.Header.Get("Authorization")))
	}))
	defer gateway.Close()
	address, _ := url.Parse(gateway.URL)
	h, ticket := Relay{Config: embeddedtest.Start(t), Gateway: address, Key: "own", Stats: noStats}.Handler()
	secret := gjson.Get(call(h, "", "POST", "/ui/api/sign-in", `{"ticket":"`+ticket.Ticket+`"}`).Body.String(), "credential").String()
	for path, want := range map[string]string{"/v1/usage": "Bearer own", "/ui/api/models": `{"models":[]`} {
		if w := call(h, secret, "GET", path, ""); !strings.HasPrefix(w.Body.String(), want) {
			t.Errorf("%s: %s", path, w.Body)
		}
		if w := call(h, ticket.Ticket, "GET", path, ""); w.Code != http.StatusUnauthorized {
			t.Errorf("%s without the secret: %d", path, w.Code)
		}
	}
}

func TestTheRelayPassesAnAnswerThatBeginsBeforeTheRequestHasEnded(t *testing.T) {
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		controller := http.NewResponseController(w)
		_ = controller.EnableFullDuplex()
		_ = controller.Flush()
		_, _ = io.Copy(w, r.Body)
	}))
	defer gateway.Close()
	address, _ := url.Parse(gateway.URL)
	relay := httptest.NewServer(Relay{Gateway: address}.proxy())
	defer relay.Close()

	body, sender := io.Pipe()
	giveUp := time.AfterFunc(testkit.Patience, func() { _ = sender.CloseWithError(errors.New("the answer never began")) })
	defer giveUp.Stop()
	response, err := http.Post(relay.URL, "text/plain", io.MultiReader(strings.NewReader("early, "), body))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	_, _ = io.WriteString(sender, "late")
	_ = sender.Close()
	if echo, err := io.ReadAll(response.Body); err != nil || string(echo) != "early, late" {
		t.Errorf("the answer is %q: %v", echo, err)
	}
}

func TestPagesUseNothingFromOutsideAndNeverParseMarkup(t *testing.T) {
	h, forbidden := New(Options{}), regexp.MustCompile(`innerHTML|outerHTML|insertAdjacentHTML|(src|href|from|url)\W{1,4}https?:`)
	files, err := fs.ReadDir(web, "web")
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		w := call(h, "", "GET", "/ui/"+strings.TrimSuffix(file.Name(), "index.html"), "")
		if w.Code != http.StatusOK || !strings.HasPrefix(w.Header().Get("Content-Security-Policy"), "default-src 'none'") || forbidden.Match(w.Body.Bytes()) {
			t.Errorf("%s: %d, %v, %q", file.Name(), w.Code, w.Header(), forbidden.Find(w.Body.Bytes()))
		}
	}
}

func TestRatesAreOverTheTimeThatAStepHasCovered(t *testing.T) {
	model := &v1alpha1.Model{}
	model.Name = "m"
	stats := telemetry.Stats{From: time.Unix(1000, 0), Now: time.Unix(1025, 0), Step: 10 * time.Second, Gateways: 1, Models: []telemetry.ModelStats{{
		Model: demand.Model{Name: "m"}, Points: []telemetry.Point{{Unix: 1000, Requests: 20, Input: 8, Cached: 2}, {Unix: 1020, Requests: 10}},
	}}}
	got := trafficOf(stats, model)
	if s := got.Series; len(s) != 3 || s[0].Requests != 2 || *s[0].CacheHitRate != 0.25 || s[1].CacheHitRate != nil || s[2].Requests != 2 || got.Now.Requests != 30.0/25 {
		t.Errorf("got %+v", got)
	}
	if stats.Now = time.Unix(1021, 0); len(trafficOf(stats, model).Series) != 2 {
		t.Error("a step that has barely begun is shown")
	}
}
