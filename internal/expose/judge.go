package expose

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/kubeclient"
)

const reasonNameTaken = "NameTaken"

// observed holds those of a Model's routes, and of their gateways, that exist.
type observed struct {
	routes   map[string]*gatewayv1.HTTPRoute
	gateways map[client.ObjectKey]*gatewayv1.Gateway
}

func failing(reason, format string, args ...any) *metav1.Condition {
	return &metav1.Condition{Status: metav1.ConditionFalse, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// judge returns the first fault of an exposed Model's routes as a condition, and the URLs of all that work.
func (o observed) judge(model *v1alpha1.Model) (*metav1.Condition, []string) {
	var first *metav1.Condition
	var urls []string
	for _, name := range routeNames(model) {
		route := o.routes[name]
		if fault := routeFault(model, name, route); fault != nil {
			first = cmp.Or(first, fault)
			continue
		}
		for _, parent := range route.Spec.ParentRefs {
			gateway := o.gateways[parentKey(route, parent)]
			if fault := parentFault(route, parent, gateway); fault != nil {
				first = cmp.Or(first, fault)
				continue
			}
			for _, origin := range origins(route, parent, gateway) {
				urls = append(urls, origin+pathTo(model, route))
			}
		}
	}
	// This puts https first.
	slices.SortFunc(urls, func(a, b string) int { return cmp.Or(cmp.Compare(b[:5], a[:5]), cmp.Compare(a, b)) })
	accepted := &metav1.Condition{Status: metav1.ConditionTrue, Reason: v1alpha1.ReasonRouteAccepted, Message: "every gateway has accepted its route"}
	return cmp.Or(first, accepted), slices.Compact(urls)
}

func routeFault(model *v1alpha1.Model, name string, route *gatewayv1.HTTPRoute) *metav1.Condition {
	managed := len(exposeOf(model).Gateways) > 0
	switch {
	case route == nil && managed:
		return failing(v1alpha1.ReasonRoutePending, "HTTPRoute %q is being made", name)
	case route == nil:
		return failing("RouteNotFound", "HTTPRoute %q not found; create it in namespace %q", name, model.Namespace)
	case managed && !kubeclient.Ours(route):
		return failing(reasonNameTaken, "HTTPRoute %q exists and is not Recua's; name it in expose.routes, or rename it", name)
	case len(route.Spec.ParentRefs) == 0:
		return failing("NoGateway", "HTTPRoute %q names no gateway in parentRefs", name)
	case pathTo(model, route) == "":
		return failing("RouteLeadsElsewhere", "no rule of HTTPRoute %q leads to %s at the Service %s in %s",
			name, prefixes(model)[0], gatewayService, v1alpha1.SystemNamespace)
	}
	return nil
}

func parentKey(route *gatewayv1.HTTPRoute, parent gatewayv1.ParentReference) client.ObjectKey {
	return client.ObjectKey{Namespace: string(ptr.Deref(parent.Namespace, gatewayv1.Namespace(route.Namespace))), Name: string(parent.Name)}
}

func parentFault(route *gatewayv1.HTTPRoute, parent gatewayv1.ParentReference, gateway *gatewayv1.Gateway) *metav1.Condition {
	key := parentKey(route, parent)
	if gateway == nil {
		return failing("GatewayNotFound", "Gateway %s not found", key)
	}
	for _, status := range route.Status.Parents {
		if parentKey(route, status.ParentRef) != key || !ptr.Equal(status.ParentRef.SectionName, parent.SectionName) {
			continue
		}
		accepted := meta.FindStatusCondition(status.Conditions, string(gatewayv1.RouteConditionAccepted))
		if accepted == nil || accepted.ObservedGeneration != 0 && accepted.ObservedGeneration < route.Generation {
			continue
		}
		for _, c := range []*metav1.Condition{accepted, meta.FindStatusCondition(status.Conditions, string(gatewayv1.RouteConditionResolvedRefs))} {
			if c != nil && c.Status != metav1.ConditionTrue {
				return failing(c.Reason, "Gateway %s has not accepted HTTPRoute %q: %s", key, route.Name, cmp.Or(c.Message, c.Reason))
			}
		}
		return nil
	}
	return failing(v1alpha1.ReasonRoutePending, "waiting for Gateway %s to accept HTTPRoute %q", key, route.Name)
}

// origins lists scheme://host[:port] for each listener of a gateway that a route attaches to.
func origins(route *gatewayv1.HTTPRoute, parent gatewayv1.ParentReference, gateway *gatewayv1.Gateway) []string {
	var all []string
	for _, listener := range gateway.Spec.Listeners {
		usual := map[gatewayv1.ProtocolType]gatewayv1.PortNumber{gatewayv1.HTTPProtocolType: 80, gatewayv1.HTTPSProtocolType: 443}[listener.Protocol]
		if usual == 0 || ptr.Deref(parent.SectionName, listener.Name) != listener.Name || ptr.Deref(parent.Port, listener.Port) != listener.Port {
			continue
		}
		for _, host := range hosts(route, listener, gateway) {
			address := net.JoinHostPort(host, strconv.Itoa(int(listener.Port)))
			all = append(all, strings.ToLower(string(listener.Protocol))+"://"+strings.TrimSuffix(address, ":"+strconv.Itoa(int(usual))))
		}
	}
	return all
}

// hosts are the names that both the route and the listener answer to. A wildcard is no address.
func hosts(route *gatewayv1.HTTPRoute, listener gatewayv1.Listener, gateway *gatewayv1.Gateway) []string {
	var names []string
	own := string(ptr.Deref(listener.Hostname, ""))
	for _, hostname := range route.Spec.Hostnames {
		if name := string(hostname); covers(own, name) {
			names = append(names, name)
		} else if covers(name, own) {
			names = append(names, own)
		}
	}
	if len(route.Spec.Hostnames) == 0 && own != "" {
		names = append(names, own)
	} else if len(route.Spec.Hostnames) == 0 {
		for _, address := range gateway.Status.Addresses {
			names = append(names, address.Value)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, "*") })
}

func covers(pattern, name string) bool {
	suffix, wild := strings.CutPrefix(pattern, "*")
	return pattern == "" || pattern == name || wild && strings.HasSuffix(name, suffix)
}

// pathTo returns the base path at which a route reaches the Model, or nothing.
func pathTo(model *v1alpha1.Model, route *gatewayv1.HTTPRoute) string {
	for _, target := range append(prefixes(model), "/v1") {
		for _, rule := range route.Spec.Rules {
			if path := pathThrough(rule, target); path != "" {
				return path
			}
		}
	}
	return ""
}

// pathThrough returns the path that a rule sends to Recua's gateway as target, or nothing.
func pathThrough(rule gatewayv1.HTTPRouteRule, target string) string {
	if !slices.ContainsFunc(rule.BackendRefs, func(ref gatewayv1.HTTPBackendRef) bool { return ref.Name == gatewayService }) {
		return ""
	}
	for _, match := range rule.Matches {
		if match.Path == nil || ptr.Deref(match.Path.Type, gatewayv1.PathMatchPathPrefix) != gatewayv1.PathMatchPathPrefix {
			continue
		}
		outside := strings.TrimSuffix(ptr.Deref(match.Path.Value, "/"), "/")
		inside := outside
		for _, filter := range rule.Filters {
			if rewrite := filter.URLRewrite; rewrite != nil && rewrite.Path != nil && rewrite.Path.ReplacePrefixMatch != nil {
				inside = strings.TrimSuffix(*rewrite.Path.ReplacePrefixMatch, "/")
			}
		}
		if strings.HasPrefix(target+"/", inside+"/") {
			return cmp.Or(outside+target[len(inside):], "/")
		}
	}
	return ""
}
