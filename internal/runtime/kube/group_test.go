package kube

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
)

type peer struct {
	namespace string
	labels    map[string]string
}

// admits applies a policy as a network plugin would, since the test cluster has none that does.
func admits(policy *networkingv1.NetworkPolicy, from peer, port int) bool {
	return slices.ContainsFunc(policy.Spec.Ingress, func(rule networkingv1.NetworkPolicyIngressRule) bool {
		open := len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, func(p networkingv1.NetworkPolicyPort) bool {
			return port >= p.Port.IntValue() && port <= int(ptr.Deref(p.EndPort, p.Port.IntVal))
		})
		return open && (len(rule.From) == 0 || slices.ContainsFunc(rule.From, func(p networkingv1.NetworkPolicyPeer) bool {
			namespace := policy.Namespace
			if p.NamespaceSelector != nil {
				namespace = p.NamespaceSelector.MatchLabels[corev1.LabelMetadataName]
			}
			return from.namespace == namespace && labels.SelectorFromSet(p.PodSelector.MatchLabels).Matches(labels.Set(from.labels))
		}))
	})
}

func TestEachPortIsOpenOnlyToWhoNeedsIt(t *testing.T) {
	for _, c := range []struct {
		name, spec string
		tls        bool
		want       map[string][]string
	}{
		{"one engine", "kvEvents: true", false, map[string][]string{"gateway": {"engine", "events"}, "controller": {"launcher"}}},
		{"TLS at the launcher", "engine: {type: llamacpp}", true, map[string][]string{"gateway": {"front"}, "controller": {"launcher"}}},
		{"Ray", "ray: {}", false, map[string][]string{
			"gateway": {"engine"}, "controller": {"gcs", "launcher"}, "member": {"client", "dashboard", "engine", "gcs", "launcher"},
		}},
		{"Ray, split and with a Service", "role: decode, ray: {service: true}", false, map[string][]string{
			"gateway": {"engine"}, "controller": {"gcs", "launcher"}, "member": {"client", "dashboard", "engine", "gcs", "launcher", "transfer"},
			"sibling": {"client", "dashboard", "transfer"}, "neighbour": {"client", "dashboard"},
		}},
	} {
		replica, config := replicaOf(t, c.spec), Config{EngineTLS: EngineTLS{Enabled: c.tls}}
		sibling := replica.DeepCopy()
		sibling.Name = "qwen-other"
		p, got := engine.PodPorts(replica.Spec), map[string][]string{}
		for who, from := range map[string]peer{
			"gateway":    {v1alpha1.SystemNamespace, OwnLabels(ComponentGateway)},
			"controller": {v1alpha1.SystemNamespace, OwnLabels(ComponentController)},
			"member":     {"team", render(t, config, replica, rank(replica, 0)).Labels},
			"sibling":    {"team", render(t, config, sibling, rank(sibling, 0)).Labels},
			"neighbour":  {"team", OwnLabels(ComponentGateway)},
			"stranger":   {"other", replicaLabels(replica)},
		} {
			for name, port := range map[string]int{
				"engine": p.Engine, "front": p.Front, "launcher": p.Launcher, "events": p.KVEvents, "transfer": p.Transfer,
				"gcs": p.RayGCS, "dashboard": p.RayDashboard, "client": p.RayClient,
			} {
				if port != 0 && admits(config.networkPolicy(replica), from, port) {
					got[who] = append(got[who], name)
					slices.Sort(got[who])
				}
			}
		}
		same(t, c.name, got, c.want)
	}
}
