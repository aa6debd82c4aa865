package kube

import (
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/kubeclient"
)

const (
	// The components of Recua that run as pods.
	ComponentGateway    = "gateway"
	ComponentController = "controller"

	labelAttempt = "recua.dev/attempt"
	// labelClaimPrefix starts a label that all pods which mount one single-node claim have.
	labelClaimPrefix = "recua.dev/claim-"
	// annotationReplica holds the Replica's whole name, which may be too long for a label.
	annotationReplica = v1alpha1.LabelReplica

	digestLength = 8
)

func digest(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", fmt.Sprintln(parts...)))
	return strings.ToLower(base32.HexEncoding.EncodeToString(sum[:]))[:digestLength]
}

// hashed returns a name that is valid for any object, label or host: as much of readable as fits, and a digest of it
// and of more.
func hashed(readable string, more ...any) string {
	name := strings.ReplaceAll(readable, ".", "-")
	if name[0] < 'a' {
		name = "m" + name
	}
	name = name[:min(len(name), validation.DNS1035LabelMaxLength-digestLength-1)]
	return strings.TrimRight(name, "-") + "-" + digest(append(more, readable)...)
}

// shortened returns name itself where that is valid for any object, label or host.
func shortened(name string) string {
	if len(validation.IsDNS1035Label(name)) == 0 {
		return name
	}
	return hashed(name)
}

// podName is the same whenever it is computed, so that the API server refuses a second pod for one seat.
func podName(replica *v1alpha1.Replica, member string) string {
	return hashed(replica.Name+"-"+member, replica.UID, replica.Status.Attempt)
}

// groupName names the objects that belong to one Replica as a whole.
func groupName(replica *v1alpha1.Replica) string { return hashed(replica.Name, replica.UID) }

func secretName(model string) string { return model + "-recua" }

// RayServiceName names the Service of a Model's Ray dashboard and client ports.
func RayServiceName(model string) string { return shortened(model + "-ray") }

func modelLabels(model string) map[string]string {
	return map[string]string{kubeclient.LabelManagedBy: kubeclient.ManagedBy, v1alpha1.LabelModel: model}
}

func roleLabels(model string, role v1alpha1.Role) map[string]string {
	labels := modelLabels(model)
	labels[v1alpha1.LabelRole] = string(role)
	return labels
}

func replicaLabels(replica *v1alpha1.Replica) map[string]string {
	labels := roleLabels(replica.Spec.Model, replica.Spec.Role)
	labels[v1alpha1.LabelReplica] = replica.Name
	if len(replica.Name) > validation.LabelValueMaxLength {
		labels[v1alpha1.LabelReplica] = hashed(replica.Name)
	}
	return labels
}

func replicaMeta(replica *v1alpha1.Replica, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: replica.Namespace, Name: name, Labels: replicaLabels(replica), OwnerReferences: kubeclient.OwnedBy("Replica", replica),
	}
}

func modelMeta(model *v1alpha1.Model, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: model.Namespace, Name: name, Labels: modelLabels(model.Name), OwnerReferences: kubeclient.OwnedBy("Model", model),
	}
}

// OwnLabels selects the pods of one of Recua's components, in the system namespace.
func OwnLabels(component string) map[string]string {
	return map[string]string{"app.kubernetes.io/name": "recua", "app.kubernetes.io/component": component}
}
