package kube

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/demand"
)

// WatchGateways follows the gateways' pods until ctx ends, and returns the function that lists their peer ports.
func WatchGateways(ctx context.Context, config *rest.Config) (demand.Gateways, error) {
	pods, err := cache.New(config, cache.Options{
		DefaultNamespaces:    map[string]cache.Config{v1alpha1.SystemNamespace: {}},
		DefaultLabelSelector: labels.SelectorFromSet(OwnLabels(ComponentGateway)),
		DefaultTransform:     cache.TransformStripManagedFields(),
	})
	if err != nil {
		return nil, err
	}
	if _, err := pods.GetInformer(ctx, &corev1.Pod{}); err != nil {
		return nil, err
	}
	// Start fails only when it is called twice.
	go func() { _ = pods.Start(ctx) }()
	pods.WaitForCacheSync(ctx)
	return func(ctx context.Context) ([]string, error) {
		var list corev1.PodList
		err := pods.List(ctx, &list, client.UnsafeDisableDeepCopy)
		return peersOf(list.Items), err
	}, ctx.Err()
}

// peersOf includes gateways that are not ready or are stopping, since they may hold requests.
func peersOf(pods []corev1.Pod) []string {
	var urls []string
	for i := range pods {
		pod := &pods[i]
		running := !finished(pod) && containerState(pod, ComponentGateway).Running != nil
		if address := addressOf(pod, "peer"); running && address != "" {
			urls = append(urls, "http://"+address)
		}
	}
	slices.Sort(urls)
	return urls
}
