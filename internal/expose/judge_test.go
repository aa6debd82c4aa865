package expose

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/yaml"

	"recua.dev/recua/api/v1alpha1"
)

func decode[T any](t *testing.T, into *T, text string) *T {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte("{"+text+"}"), into); err != nil {
		t.Fatal(err)
	}
	return into
}

func exposed(t *testing.T, expose string) *v1alpha1.Model {
	model := &v1alpha1.Model{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "qwen"}}
	return decode(t, model, `status: {serving: {name: "Qwen/Qwen 7B", expose: {`+expose+"}}}")
}

func TestARouteClaimsOnlyItsModelsPathsAndHasNoTimeout(t *testing.T) {
	route := routeOf(exposed(t, "gateways: [{name: a, sectionName: https}, {name: b, namespace: infra}]"))
	rule, parents := route.Spec.Rules[0], route.Spec.ParentRefs
	if got := *rule.Matches[0].Path.Value + " " + *rule.Matches[1].Path.Value; got != "/team/qwen/v1 /publishers/team/models/Qwen/Qwen%207B/v1" {
		t.Errorf("paths: %s", got)
	}
	if *rule.Timeouts.Request != "0s" || *parents[0].SectionName != "https" || parents[1].SectionName != nil || *parents[1].Namespace != "infra" {
		t.Errorf("got %+v", route.Spec)
	}
}

func TestStatusSaysWhereAModelIsReachedOrWhyNot(t *testing.T) {
	const (
		managed = "gateways: [{name: public}]"
		own     = "routes: [qwen]"
		backend = "backendRefs: [{name: recua-gateway}]"
	)
	parent := func(ref, conditions string) string {
		return "status: {parents: [{parentRef: {name: public, namespace: team" + ref + "}, conditions: [" + conditions + "]}]}"
	}
	const yes = `{type: Accepted, status: "True", observedGeneration: 1}`
	gateway := decode(t, &gatewayv1.Gateway{}, `status: {addresses: [{value: "fd00::1"}]}, spec: {listeners: [
		{name: http, protocol: HTTP, port: 8000}, {name: https, protocol: HTTPS, port: 443, hostname: ai.example.com},
		{name: wild, protocol: HTTP, port: 80, hostname: "*.example.org"}, {name: tcp, protocol: TCP, port: 1}]}`)
	for _, c := range []struct{ name, expose, route, want string }{
		{"accepted", managed, parent("", yes), "RouteAccepted https://ai.example.com/team/qwen/v1 http://[fd00::1]:8000/team/qwen/v1"},
		{"one listener", "gateways: [{name: public, sectionName: https}]", parent(", sectionName: https", yes), "RouteAccepted https://ai.example.com/team/qwen/v1"},
		{"not yet seen", managed, "", "RoutePending"},
		{"seen before a change", managed, "metadata: {generation: 2}, " + parent("", yes), "RoutePending"},
		{"refused", managed, parent("", `{type: Accepted, status: "False", reason: NotAllowedByListeners}`), "NotAllowedByListeners"},
		{"backend refused", managed, parent("", yes+`, {type: ResolvedRefs, status: "False", reason: RefNotPermitted}`), "RefNotPermitted"},
		{"no such gateway", "gateways: [{name: other}]", "", "GatewayNotFound"},
		{"another's route", managed, "metadata: {labels: {app.kubernetes.io/managed-by: me}}", "NameTaken"},
		{"no such route", "routes: [other]", "", "RouteNotFound"},
		{"own route elsewhere", own, "spec: {parentRefs: [{name: public}], rules: [{matches: [{path: {value: /team/qwe}}], " + backend + "}]}", "RouteLeadsElsewhere"},
		{"own route that rewrites", own, `spec: {parentRefs: [{name: public}], hostnames: [a.example.org], rules: [{matches: [{path: {value: /chat}}],
			filters: [{urlRewrite: {path: {replacePrefixMatch: /team/qwen}}}], ` + backend + "}]}, " + parent("", yes),
			"RouteAccepted http://a.example.org/chat/v1 http://a.example.org:8000/chat/v1"},
	} {
		model, route := exposed(t, c.expose), &gatewayv1.HTTPRoute{ObjectMeta: metav1.ObjectMeta{Namespace: "team"}}
		if len(model.Status.Serving.Expose.Gateways) > 0 {
			route = routeOf(model)
		}
		condition, urls := observed{
			routes:   map[string]*gatewayv1.HTTPRoute{"qwen": decode(t, route, c.route)},
			gateways: map[client.ObjectKey]*gatewayv1.Gateway{{Namespace: "team", Name: "public"}: gateway},
		}.judge(model)
		if got := strings.Join(append([]string{condition.Reason}, urls...), " "); got != c.want {
			t.Errorf("%s: got %s (%s), want %s", c.name, got, condition.Message, c.want)
		}
	}
}
