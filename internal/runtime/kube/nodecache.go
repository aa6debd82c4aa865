package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/weights"
)

const (
	// NodeCacheCommand is the word after recua that runs TendNodeCache.
	NodeCacheCommand = "node-cache"

	// annotationNodePrefix starts one annotation on a Model's Secret for each node whose cache the Model has used.
	annotationNodePrefix = "recua.dev/cached-on-"
	envWipe              = "RECUA_WIPE"
	wipeTimeout          = 2 * time.Minute
)

// wipe says which weights to remove from a node's cache.
type wipe struct {
	Sources []string `json:"sources"`
	Keep    []string `json:"keep"`
}

// TendNodeCache runs in a pod that mounts a namespace's node cache, and shares it or wipes weights from it.
func TendNodeCache(_ context.Context, args []string) error {
	switch strings.Join(args, " ") {
	case "share":
		if err := os.Chown(cacheDir, -1, os.Getgid()); err != nil {
			return err
		}
		return os.Chmod(cacheDir, 0o770)
	case "wipe":
		var w wipe
		if err := json.Unmarshal([]byte(os.Getenv(envWipe)), &w); err != nil {
			return fmt.Errorf("reading %s: %w", envWipe, err)
		}
		return weights.Cache(cacheDir).Remove(w.Sources, w.Keep)
	}
	return errors.New("this command is for the pods that Recua starts")
}

func (c Config) nodeCacheContainer(verb string) corev1.Container {
	container := c.ownContainer(verb, NodeCacheCommand, verb)
	container.VolumeMounts = []corev1.VolumeMount{{Name: cacheVolume, MountPath: cacheDir}}
	return container
}

// shareNodeCache opens to the pod's group the folder that the kubelet made for root. Its owner needs no capability for that.
func (c Config) shareNodeCache() corev1.Container {
	container := c.nodeCacheContainer("share")
	container.SecurityContext.RunAsUser, container.SecurityContext.RunAsNonRoot = new(int64(0)), new(false)
	return container
}

type cachedAt struct {
	model types.UID
	node  string
}

// noteCachingNodes records where a Model's weights lie, since its pods are gone by the time that a WipeOut asks.
func (c *Cluster) noteCachingNodes(ctx context.Context, model *v1alpha1.Model) error {
	if !c.NodeCache.Enabled {
		return nil
	}
	var pods corev1.PodList
	if err := c.listOf(ctx, model, &pods); err != nil {
		return err
	}
	for i := range pods.Items {
		at := cachedAt{model.UID, pods.Items[i].Spec.NodeName}
		if _, known := c.noted.Load(at); known || at.node == "" || !usesNodeCache(&pods.Items[i]) {
			continue
		}
		secret, err := c.secretOf(ctx, model)
		if key := annotationNodePrefix + digest(at.node); err == nil && secret.Annotations[key] == "" {
			metav1.SetMetaDataAnnotation(&secret.ObjectMeta, key, at.node)
			err = c.client.Update(ctx, secret)
		}
		if err != nil {
			return client.IgnoreNotFound(err)
		}
		c.noted.Store(at, true)
	}
	return nil
}

func (c *Cluster) secretOf(ctx context.Context, model *v1alpha1.Model) (*corev1.Secret, error) {
	secret := &corev1.Secret{}
	return secret, c.live.Get(ctx, client.ObjectKey{Namespace: model.Namespace, Name: secretName(model.Name)}, secret)
}

func (c *Cluster) forgetNodes(model *v1alpha1.Model) {
	for at := range c.noted.Range {
		if at.(cachedAt).model == model.UID {
			c.noted.Delete(at)
		}
	}
}

// wipeNodes runs a pod on each node that has cached the Model's weights, and fails until all have ended. A node that
// cannot be wiped gets a warning, and never keeps the Model from going.
func (c *Cluster) wipeNodes(ctx context.Context, model *v1alpha1.Model, w wipe) error {
	secret, err := c.secretOf(ctx, model)
	if err != nil {
		return client.IgnoreNotFound(err)
	}
	for key, node := range secret.Annotations {
		if _, gone := c.node(ctx, node); strings.HasPrefix(key, annotationNodePrefix) && gone == nil {
			err = errors.Join(err, c.awaitWipe(ctx, model, c.wipePod(model, node, w)))
		}
	}
	return err
}

func (c *Cluster) awaitWipe(ctx context.Context, model *v1alpha1.Model, pod *corev1.Pod) error {
	err := c.live.Get(ctx, client.ObjectKeyFromObject(pod), pod)
	if apierrors.IsNotFound(err) {
		err = c.client.Create(ctx, pod)
	}
	switch {
	case pod.Status.Phase == corev1.PodSucceeded:
		return nil
	case err != nil && !apierrors.IsForbidden(err):
		return err
	case err == nil && !finished(pod) && time.Since(pod.CreationTimestamp.Time) < wipeTimeout:
		return fmt.Errorf("removing the weights from node %s", pod.Spec.NodeName)
	}
	c.Events.Eventf(model, corev1.EventTypeWarning, "WipeOutIncomplete", "weights may remain in %s on node %s", pod.Spec.Volumes[0].HostPath.Path, pod.Spec.NodeName)
	return nil
}

func (c Config) wipePod(model *v1alpha1.Model, node string, w wipe) *corev1.Pod {
	encoded, _ := json.Marshal(w)
	container := c.nodeCacheContainer("wipe")
	container.Env = []corev1.EnvVar{literal(envWipe, string(encoded))}
	container.Resources.Limits = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("128Mi")}
	return &corev1.Pod{
		ObjectMeta: modelMeta(model, hashed(model.Name+"-wipe", model.UID, node)),
		Spec: corev1.PodSpec{
			NodeName:                     node,
			Tolerations:                  []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			RestartPolicy:                corev1.RestartPolicyNever,
			AutomountServiceAccountToken: new(false),
			ImagePullSecrets:             c.ImagePullSecrets,
			SecurityContext:              c.podSecurity(),
			Containers:                   []corev1.Container{container},
			Volumes:                      []corev1.Volume{{Name: cacheVolume, VolumeSource: c.nodeCacheOf(model.Namespace)}},
		},
	}
}
