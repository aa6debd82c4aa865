package kube

import (
	"cmp"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	apiruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
	"recua.dev/recua/internal/launch"
	"recua.dev/recua/internal/runtime"
)

// groupObjects renders what must exist before a Replica's pods do. All of it goes with the Replica.
func (c Config) groupObjects(replica *v1alpha1.Replica) []client.Object {
	var objects []client.Object
	if c.NetworkPolicy.Enabled {
		objects = append(objects, c.networkPolicy(replica))
	}
	if isGroup(&replica.Spec) {
		objects = append(objects, &corev1.Service{
			ObjectMeta: replicaMeta(replica, groupName(replica)),
			// Workers must find a leader that is not ready, since it waits for them.
			Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, PublishNotReadyAddresses: true, Selector: replicaLabels(replica)},
		})
	}
	if gang := replica.Spec.Gang; gang != nil && gang.Scheduler == v1alpha1.GangVolcano {
		objects = append(objects, volcanoGroup(replica))
	}
	return objects
}

// podGroup is as much of Volcano's kind as Recua sets.
type podGroup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		MinMember int    `json:"minMember"`
		Queue     string `json:"queue"`
	} `json:"spec"`
}

func volcanoGroup(replica *v1alpha1.Replica) *unstructured.Unstructured {
	group := podGroup{
		TypeMeta:   metav1.TypeMeta{APIVersion: "scheduling.volcano.sh/v1beta1", Kind: "PodGroup"},
		ObjectMeta: replicaMeta(replica, groupName(replica)),
	}
	group.Spec.MinMember, group.Spec.Queue = runtime.Nodes(&replica.Spec), queueOf(replica.Spec.Gang)
	// It holds only strings and numbers, so it cannot fail to convert.
	fields, _ := apiruntime.DefaultUnstructuredConverter.ToUnstructured(&group)
	return &unstructured.Unstructured{Object: fields}
}

func queueOf(gang *v1alpha1.Gang) string { return cmp.Or(gang.Queue, "default") }

// joinGang hands a pod to the batch scheduler. Elastic workers use its queue, but nothing waits for them.
func joinGang(pod *corev1.Pod, replica *v1alpha1.Replica, member launch.Spec) {
	gang, nodes := replica.Spec.Gang, runtime.Nodes(&replica.Spec)
	if gang == nil {
		return
	}
	if gang.Scheduler == v1alpha1.GangVolcano {
		pod.Spec.SchedulerName = "volcano"
		pod.Annotations = map[string]string{"scheduling.k8s.io/group-name": groupName(replica)}
		return
	}
	pod.Labels["kueue.x-k8s.io/queue-name"] = queueOf(gang)
	if member.Group == "" && nodes > 1 {
		// Each attempt is a group of its own, and Kueue must let go of it when one pod ends.
		pod.Labels["kueue.x-k8s.io/pod-group-name"] = podName(replica, "group")
		pod.Annotations = map[string]string{
			"kueue.x-k8s.io/pod-group-total-count": strconv.Itoa(nodes),
			"kueue.x-k8s.io/retriable-in-group":    "false",
		}
	}
}

// networkPolicy admits to a Replica's pods only those who have business with them.
func (c Config) networkPolicy(replica *v1alpha1.Replica) *networkingv1.NetworkPolicy {
	spec, ports := &replica.Spec, engine.PodPorts(replica.Spec)
	serving := c.servingPort(spec)
	rules := []networkingv1.NetworkPolicyIngressRule{
		{From: ownPods(ComponentGateway), Ports: tcp(span{serving, 1}, span{ports.KVEvents, 1}, span{ports.KVReplay, 1})},
		{From: ownPods(ComponentController), Ports: tcp(span{ports.Launcher, 1}, span{ports.RayGCS, 1})},
	}
	if isGroup(spec) {
		rules = append(rules, networkingv1.NetworkPolicyIngressRule{From: podsWith(replicaLabels(replica))})
	}
	if spec.Role != v1alpha1.RoleServe {
		// The cache moves between the roles on ports that the transfer library or the kernel picks.
		rule := networkingv1.NetworkPolicyIngressRule{From: podsWith(modelLabels(spec.Model))}
		if spec.Ray != nil {
			rule.Ports = tcp(span{ports.Transfer, engine.ShapeOf(spec.Workload).Data}, span{aboveRay, 65536 - aboveRay})
		}
		rules = append(rules, rule)
	}
	if wantsRayService(spec) {
		rules = append(rules, networkingv1.NetworkPolicyIngressRule{
			From: podsWith(nil), Ports: tcp(span{ports.RayDashboard, 1}, span{ports.RayClient, 1}),
		})
	}
	if from := c.NetworkPolicy.MetricsFrom; len(from) > 0 {
		rules = append(rules, networkingv1.NetworkPolicyIngressRule{From: from, Ports: tcp(span{serving, 1}, span{ports.RayMetrics, 1})})
	}
	return &networkingv1.NetworkPolicy{
		ObjectMeta: replicaMeta(replica, groupName(replica)),
		Spec: networkingv1.NetworkPolicySpec{
			PodSelector: metav1.LabelSelector{MatchLabels: replicaLabels(replica)},
			PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress},
			Ingress:     rules,
		},
	}
}

// aboveRay is above Ray's control, dashboard, client and worker ports.
const aboveRay = 20000

func wantsRayService(spec *v1alpha1.ReplicaSpec) bool {
	return spec.Ray != nil && isTrue(spec.Ray.Service)
}

// podsWith selects in the policy's own namespace; with no labels, every pod there.
func podsWith(labels map[string]string) []networkingv1.NetworkPolicyPeer {
	return []networkingv1.NetworkPolicyPeer{{PodSelector: &metav1.LabelSelector{MatchLabels: labels}}}
}

func ownPods(component string) []networkingv1.NetworkPolicyPeer {
	peers := podsWith(OwnLabels(component))
	peers[0].NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: v1alpha1.SystemNamespace}}
	return peers
}

// span is count ports in a row. One that starts at 0 is not in use.
type span struct{ first, count int }

func tcp(spans ...span) []networkingv1.NetworkPolicyPort {
	var ports []networkingv1.NetworkPolicyPort
	for _, s := range spans {
		if s.first == 0 {
			continue
		}
		port := networkingv1.NetworkPolicyPort{Protocol: new(corev1.ProtocolTCP), Port: new(intstr.FromInt(s.first))}
		if s.count > 1 {
			port.EndPort = new(int32(s.first + s.count - 1))
		}
		ports = append(ports, port)
	}
	return ports
}
