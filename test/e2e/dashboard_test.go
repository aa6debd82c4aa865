package e2e

import (
	"bufio"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/tidwall/gjson"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/test/rig"
)

const markup = `<img src=x onerror=alert(1)><b>bold</b>`

// dashboardLink runs recua dashboard, which on a cluster goes on serving until the test ends.
func dashboardLink(t *testing.T, r *rig.Rig) string {
	cmd := r.Command(t.Context(), "dashboard", "--no-open")
	stdout, err := cmd.StdoutPipe()
	rig.Check(t, err)
	rig.Check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	link, err := bufio.NewReader(stdout).ReadString('\n')
	rig.Check(t, err)
	return link
}

func TestTheDashboardServesChatsScalesAndShowsAKeysUsage(t *testing.T) {
	t.Parallel()
	rig.Both(t, func(t *testing.T, r *rig.Rig) {
		b, link := newBrowser(t), dashboardLink(t, r)
		b.visit(link)
		b.sees("Serve your first model")

		b.press("Serve a model")
		b.fill("source", "org/repo\r")
		b.sees("write hf://org/repo")
		b.fill("source", "\b")
		b.fill("engine", "Sim")
		b.fill("name", "demo")
		b.fill("args", "--sim-log-requests --sim-reply '"+markup+"'\r")
		b.sees("demo Running", "1 of 1 ready", "curl http")

		b.press("Chat")
		b.fill("prompt", markup+"\r")
		b.sees(markup+" "+markup, "first token", "cached", "replica demo-")
		b.assertNoMarkup()

		b.press("Models")
		b.press("demo")
		b.press("Scale")
		b.fill("replicas", "2\r")
		b.sees("2 of 2 ready")
		b.press("Activity")
		b.sees("Succeeded 2/2")
		b.press("Logs")
		b.sees("simulated engine ready", "onerror=alert(1)")
		b.assertNoMarkup()

		key := b.createKey("laptop", "ada")
		testkit.Eventually(t, func() error {
			_, err := r.WithKey(key).Stream(t.Context(), "demo", 777)
			return err
		})
		b.press("Usage")
		b.sees("ada laptop", " 777")

		b.press("Models")
		b.press("demo")
		b.press("Stop")
		b.press("Stop")
		b.sees("demo Stopped")
		b.press("Start")
		b.sees("demo Running")

		// The link worked once, and the gateway's own page takes the key.
		b.press("Sign out")
		b.visit(link)
		b.sees("has been used")
		b.visit(r.URL + "/")
		b.fill("credential", key+"\r")
		b.sees("Those that ada may call", "demo")
		if pages := b.eval("document.querySelector('nav').innerText"); strings.Contains(pages, "Keys") {
			t.Errorf("a key is offered the pages %q", pages)
		}
		b.press("Try it")
		b.fill("prompt", "Hello\r")
		b.sees(markup, "replica demo-")
		b.press("Usage")
		b.sees("ada laptop")
		if shown := b.eval("document.body.innerText"); strings.Contains(shown, "recua:owner") {
			t.Errorf("a key sees another's usage: %s", shown)
		}
	})
}

func (b *browser) assertNoMarkup() {
	b.t.Helper()
	if found := b.eval("document.querySelectorAll('main img, main .turns b, main .log b').length"); found != "0" {
		b.t.Errorf("text became %s elements", found)
	}
}

func (b *browser) createKey(name, user string) string {
	b.t.Helper()
	b.press("Keys")
	b.press("Create a key")
	b.fill("name", name)
	b.fill("grant", " ")
	b.fill("user", user+"\r")
	b.sees("Your new key")
	key := b.eval("document.querySelector('dialog pre').innerText")
	b.press("Done")
	b.sees(name + " " + user)
	return key
}

func TestTheDashboardShowsAFailureRollsBackAndFitsAPhone(t *testing.T) {
	t.Parallel()
	r := rig.Host(t)
	name := strings.Repeat("long", 15)
	r.Serve(t, name, "{engine: {type: sim}}")
	r.Chat(t, name)
	r.Apply(t, rig.Manifest(name, "{engine: {type: sim, args: [--sim-fail-start, out of memory]}}"))
	b := newBrowser(t)
	b.do(chromedp.EmulateViewport(360, 740))
	b.visit(dashboardLink(t, r))
	for _, page := range [][2]string{
		{"Playground", "System message"}, {"Keys", "No keys yet"}, {"Usage", "By caller and model"}, {"Models", "1 needs attention"},
		{name, "the earlier revision goes on serving"}, {"Logs", "Engine output"}, {"Activity", "Revisions"},
	} {
		b.press(page[0])
		b.sees(page[1])
		if b.eval("document.documentElement.scrollWidth > innerWidth") == "true" {
			t.Errorf("%s is wider than the screen", page[0])
		}
	}
	b.sees("error: out of memory")
	b.press("Roll back")
	b.press("Roll back")
	b.sees(name+" Running", "Succeeded")
	b.press("Restart")
	b.press("Restart")
	b.sees("OperationSucceeded Restart")

	// The page keeps what it had while Recua is away, and goes on by itself.
	r.Up.Kill()
	b.sees("This page is not up to date", "Revisions")
	r.Up.Start(t)
	b.press("Delete")
	b.press("Delete")
	b.sees("Serve your first model")
}

func TestTheDashboardActsWithTheUsersOwnRights(t *testing.T) {
	t.Parallel()
	r := rig.Cluster(t)
	r.Serve(t, "m", "{engine: {type: sim}}")
	r.Put(t, "v1", "ServiceAccount", "viewer", "")
	r.Put(t, "rbac.authorization.k8s.io/v1", "Role", "viewer", "rules: [{apiGroups: [recua.dev], resources: [models], verbs: [get, list]}]")
	r.Put(t, "rbac.authorization.k8s.io/v1", "RoleBinding", "viewer",
		"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: viewer}, subjects: [{kind: ServiceAccount, name: viewer}]")
	account, token := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: "viewer"}}, &authenticationv1.TokenRequest{}
	rig.Check(t, r.Client.SubResource("token").Create(t.Context(), account, token))
	viewer, model := r.WithKey(token.Status.Token), r.Namespace+"/m"

	testkit.Eventually(t, func() error {
		reply, err := viewer.Do(t.Context(), http.MethodGet, "/ui/api/models/"+model, "")
		if err == nil && reply.Get("model.status.phase").String() != "Running" {
			return fmt.Errorf("reading the Model: %d %s", reply.Status, reply.Body)
		}
		return err
	})
	reply, err := viewer.Do(t.Context(), http.MethodGet, "/ui/api/session", "")
	if err != nil || reply.Get("namespace").String() != r.Namespace || reply.Get("manages").Type != gjson.True {
		t.Errorf("the session is %s, %v", reply.Body, err)
	}
	for _, call := range [][3]string{
		{http.MethodDelete, "models/" + model},
		{http.MethodPost, "operations/" + r.Namespace, `{"model":"m","type":"Stop"}`},
		{http.MethodGet, "logs/" + model},
		{http.MethodGet, "keys/" + r.Namespace},
		{http.MethodGet, "models"},
		{http.MethodGet, "stats"},
	} {
		reply, err := viewer.Do(t.Context(), call[0], "/ui/api/"+call[1], call[2])
		if err != nil || reply.Status != http.StatusForbidden || !strings.Contains(reply.Body, ":viewer") {
			t.Errorf("%v: %d %s, %v", call, reply.Status, reply.Body, err)
		}
	}
}
