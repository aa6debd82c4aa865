package convert

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"recua.dev/recua/api/v1alpha1"
)

// route sets expose and the timeout.
func (l *llm) route() {
	s := &l.out
	if !l.partial {
		// KServe never cuts a request.
		s.Routing.Timeout = duration(0)
	}
	router := ptr.Deref(l.spec.Router, llmRouter{})
	var gateways []v1alpha1.GatewayRef
	if router.Gateway != nil {
		gateways = router.Gateway.Refs
	}
	switch route := router.Route; {
	case route == nil && (!l.partial || len(gateways) == 0):
		if router.Gateway != nil {
			l.note("spec.router.gateway", "not needed: without router.route KServe attaches nothing to it; set expose.gateways to do so")
		}
		return
	case route == nil || route.HTTP == nil:
	case len(route.HTTP.Refs) > 0:
		s.Expose = &v1alpha1.Expose{}
		for _, ref := range route.HTTP.Refs {
			s.Expose.Routes = append(s.Expose.Routes, ref.Name)
		}
		l.warn("spec.router.route.http.refs", "these routes lead to KServe's pool or Service; point their backendRefs at the Service recua-gateway in %s, port 80, and rewrite their paths to /NAMESPACE/NAME", v1alpha1.SystemNamespace)
		if len(gateways) > 0 {
			l.note("spec.router.gateway.refs", "not needed: your own routes name their gateways")
		}
		return
	case route.HTTP.Spec != nil:
		parents := l.inlineRoute("spec.router.route.http.spec", route.HTTP.Spec)
		if len(gateways) == 0 {
			gateways = parents
		}
	}
	if len(gateways) == 0 {
		gateways = []v1alpha1.GatewayRef{l.Gateway}
		l.note("spec.router.route", "attached to %s/%s, KServe's default gateway; name another with --default-gateway or in expose.gateways", l.Gateway.Namespace, l.Gateway.Name)
	}
	s.Expose = &v1alpha1.Expose{Gateways: gateways}
}

// inlineRoute takes a route's longest timeout, and returns its gateways.
func (l *llm) inlineRoute(at string, spec *gatewayv1.HTTPRouteSpec) (parents []v1alpha1.GatewayRef) {
	for _, p := range spec.ParentRefs {
		parents = append(parents, v1alpha1.GatewayRef{Name: string(p.Name), Namespace: string(ptr.Deref(p.Namespace, "")), SectionName: string(ptr.Deref(p.SectionName, ""))})
	}
	if len(spec.Hostnames) > 0 {
		l.warn(at+".hostnames", "left out: Recua's route takes the listener's host names; for others write a route and name it in expose.routes")
	}
	var timeouts []time.Duration
	for i, rule := range spec.Rules {
		if !l.isUsualRule(rule) {
			l.warn(item(at+".rules", i), "left out: Recua's route has KServe's usual paths and no filters; for this rule write a route and name it in expose.routes")
		}
		if rule.Timeouts != nil {
			timeouts = append(timeouts, l.timeoutOf(item(at+".rules", i)+".timeouts", rule.Timeouts))
		}
	}
	if len(spec.Rules) > 0 {
		l.note(at+".rules", "not needed: the gateway serves KServe's paths itself")
	}
	if slices.Sort(timeouts); len(timeouts) > 0 {
		longest := timeouts[len(timeouts)-1]
		if timeouts[0] == 0 {
			longest = 0
		}
		if l.out.Routing.Timeout = duration(longest); len(slices.Compact(timeouts)) > 1 {
			l.warn(at+".rules", "a Model has one timeout, here the longest (%v; 0s is none); change routing.timeout if need be", longest)
		}
	}
	return parents
}

// timeoutOf returns the tighter of a rule's two timeouts, where 0 is none.
func (l *llm) timeoutOf(at string, t *gatewayv1.HTTPRouteTimeouts) (tightest time.Duration) {
	for _, text := range []*gatewayv1.Duration{t.Request, t.BackendRequest} {
		d, err := time.ParseDuration(string(ptr.Deref(text, "0s")))
		if err != nil || d < 0 {
			l.fail(at, "%q is not a duration; write one such as 30s", *text)
		} else if d > 0 {
			tightest = min(cmp.Or(tightest, d), d)
		}
	}
	return tightest
}

// isUsualRule is true for a rule that matches KServe's own paths or header, and at most strips the prefix.
func (l *llm) isUsualRule(rule gatewayv1.HTTPRouteRule) bool {
	for _, m := range rule.Matches {
		value := ptr.Deref(ptr.Deref(m.Path, gatewayv1.HTTPPathMatch{}).Value, "/")
		parts := strings.Split(value+"//", "/")
		byPath := parts[1] == "publishers" || parts[2] == l.meta.Name && cmp.Or(l.meta.Namespace, parts[1]) == parts[1]
		byHeader := len(m.Headers) == 1 && strings.EqualFold(string(m.Headers[0].Name), "X-Gateway-Model-Name")
		if !byHeader && (!byPath || len(m.Headers) > 0) || len(m.QueryParams) > 0 {
			return false
		}
	}
	return len(rule.BackendRefs) <= 1 && rule.Retry == nil && rule.SessionPersistence == nil &&
		!slices.ContainsFunc(rule.Filters, func(f gatewayv1.HTTPRouteFilter) bool { return f.Type != gatewayv1.HTTPRouteFilterURLRewrite })
}
