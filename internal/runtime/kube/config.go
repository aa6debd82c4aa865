// Package kube runs Replicas as pods, with the claims, Secrets, Services and policies that they need.
//
// Config renders those objects and does no I/O. Backend creates and observes pods for the Replica reconciler, and
// Cluster tends, for the controller, what the pods of one Model share. Nothing ever changes a running pod, so a newer
// Recua restarts no engine.
package kube

import (
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"recua.dev/recua/api/v1alpha1"
)

// Config is what the installer decided. Its fields are the chart's values of the same names.
type Config struct {
	// Image is Recua's own. It supplies the launcher, and runs the engines that need no image.
	Image            string                        `json:"image"`
	ImagePullPolicy  corev1.PullPolicy             `json:"imagePullPolicy"`
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets"`
	// OpenShift leaves the user and group to the platform.
	OpenShift bool `json:"openshift"`

	NodeCache     NodeCache     `json:"nodeCache"`
	RDMA          RDMA          `json:"rdma"`
	EngineTLS     EngineTLS     `json:"engineTLS"`
	NetworkPolicy NetworkPolicy `json:"networkPolicy"`
	Permissions   Permissions   `json:"permissions"`
}

// NodeCache keeps weights in a folder on each node, with one folder in it for each namespace.
type NodeCache struct {
	Enabled bool   `json:"enabled"`
	Path    string `json:"path"`
}

// RDMA names the resources whose users may lock memory.
type RDMA struct {
	Resources []corev1.ResourceName `json:"resources"`
}

// EngineTLS gives engines certificates from Recua's CA.
type EngineTLS struct {
	Enabled  bool               `json:"enabled"`
	Lifetime *v1alpha1.Duration `json:"lifetime"`
}

// NetworkPolicy closes engines' pods to all but Recua and their own group.
type NetworkPolicy struct {
	Enabled bool `json:"enabled"`
	// MetricsFrom may also reach the ports that serve the engine's and Ray's metrics.
	MetricsFrom []networkingv1.NetworkPolicyPeer `json:"metricsFrom"`
}
