package expose

import (
	"net/url"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	gatewayv1beta1 "sigs.k8s.io/gateway-api/apis/v1beta1"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/kubeclient"
)

// The Service of Recua's gateway, in the system namespace.
const (
	gatewayService = "recua-gateway"
	gatewayPort    = 80
)

func exposeOf(model *v1alpha1.Model) *v1alpha1.Expose {
	serving := model.Status.Serving
	if serving == nil || serving.Expose == nil || len(serving.Expose.Gateways)+len(serving.Expose.Routes) == 0 {
		return nil
	}
	return serving.Expose
}

// routeNames names the routes of an exposed Model: the user's own, or the one that Recua makes.
func routeNames(model *v1alpha1.Model) []string {
	if own := exposeOf(model).Routes; len(own) > 0 {
		return own
	}
	return []string{model.Name}
}

// prefixes are the paths under which Recua's gateway serves a Model that has status.serving.
func prefixes(model *v1alpha1.Model) []string {
	published := url.URL{Path: "/publishers/" + model.Namespace + "/models/" + model.Status.Serving.Name + "/v1"}
	return []string{"/" + model.Namespace + "/" + model.Name + "/v1", published.EscapedPath()}
}

func labelsOf(model *v1alpha1.Model) map[string]string {
	return map[string]string{kubeclient.LabelManagedBy: kubeclient.ManagedBy, v1alpha1.LabelModel: model.Name}
}

func routeOf(model *v1alpha1.Model) *gatewayv1.HTTPRoute {
	route := &gatewayv1.HTTPRoute{ObjectMeta: metav1.ObjectMeta{
		Namespace: model.Namespace, Name: model.Name, Labels: labelsOf(model), OwnerReferences: kubeclient.OwnedBy("Model", model),
	}}
	if exposeOf(model) == nil {
		return route
	}
	for _, gateway := range exposeOf(model).Gateways {
		route.Spec.ParentRefs = append(route.Spec.ParentRefs, gatewayv1.ParentReference{
			Name:        gatewayv1.ObjectName(gateway.Name),
			Namespace:   unlessEmpty[gatewayv1.Namespace](gateway.Namespace),
			SectionName: unlessEmpty[gatewayv1.SectionName](gateway.SectionName),
		})
	}
	rule := gatewayv1.HTTPRouteRule{
		BackendRefs: []gatewayv1.HTTPBackendRef{{BackendRef: gatewayv1.BackendRef{BackendObjectReference: gatewayv1.BackendObjectReference{
			Name: gatewayService, Namespace: new(gatewayv1.Namespace(v1alpha1.SystemNamespace)), Port: new(gatewayv1.PortNumber(gatewayPort)),
		}}}},
		// A proxy's own limit, often 15 s, would cut streams. Recua's gateway enforces routing.timeout, and ends them in good order.
		Timeouts: &gatewayv1.HTTPRouteTimeouts{Request: new(gatewayv1.Duration("0s"))},
	}
	for _, prefix := range prefixes(model) {
		rule.Matches = append(rule.Matches, gatewayv1.HTTPRouteMatch{
			Path: &gatewayv1.HTTPPathMatch{Type: new(gatewayv1.PathMatchPathPrefix), Value: &prefix},
		})
	}
	route.Spec.Rules = []gatewayv1.HTTPRouteRule{rule}
	return route
}

func unlessEmpty[T ~string](text string) *T {
	if text == "" {
		return nil
	}
	return new(T(text))
}

// grantOf lets the routes of a Model's namespace lead to Recua's gateway. A namespace holds no dot, so the name is unique.
func grantOf(model *v1alpha1.Model) *gatewayv1beta1.ReferenceGrant {
	return &gatewayv1beta1.ReferenceGrant{
		ObjectMeta: metav1.ObjectMeta{Namespace: v1alpha1.SystemNamespace, Name: model.Namespace + "." + model.Name, Labels: labelsOf(model)},
		Spec: gatewayv1beta1.ReferenceGrantSpec{
			From: []gatewayv1beta1.ReferenceGrantFrom{{Group: gatewayv1.GroupName, Kind: "HTTPRoute", Namespace: gatewayv1.Namespace(model.Namespace)}},
			To:   []gatewayv1beta1.ReferenceGrantTo{{Kind: "Service", Name: new(gatewayv1.ObjectName(gatewayService))}},
		},
	}
}
