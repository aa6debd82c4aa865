package access

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
)

// Revoke deletes a key, and with it the earlier ones that a rotation left working.
func Revoke(ctx context.Context, c client.Client, key *v1alpha1.APIKey) error {
	if err := deletePredecessors(ctx, c, key); err != nil {
		return err
	}
	return c.Delete(ctx, key)
}

func deletePredecessors(ctx context.Context, c client.Client, key *v1alpha1.APIKey) error {
	var keys v1alpha1.APIKeyList
	if err := c.List(ctx, &keys, client.InNamespace(key.Namespace)); err != nil {
		return err
	}
	for i := range keys.Items {
		if keys.Items[i].Annotations[AnnotationReplacedBy] == key.Name {
			if err := c.Delete(ctx, &keys.Items[i]); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
	}
	return nil
}

// Rotate gives a key a new text and returns it. The key keeps its name, owner and counters, and gets its first
// lifetime anew. The old text works for grace more, and any text before it stops at once.
func Rotate(ctx context.Context, c client.Client, old *v1alpha1.APIKey, grace time.Duration, now time.Time) (string, error) {
	spec := *old.Spec.DeepCopy()
	if spec.Expires != nil {
		lifetime := spec.Expires.Sub(old.CreationTimestamp.Time)
		if lifetime <= 0 {
			return "", fmt.Errorf("key %q was made already expired; revoke it and create a new one", old.Name)
		}
		spec.Expires = &metav1.Time{Time: now.Add(lifetime)}
	}
	text, next := NewKey(old.Namespace, old.Name, spec)
	next.Labels, next.Annotations = old.Labels, old.Annotations
	if err := deletePredecessors(ctx, c, old); err != nil {
		return "", err
	}
	// The copy comes first, so that the old text never fails in between.
	if grace > 0 {
		if err := c.Create(ctx, graceCopy(old, now.Add(grace))); err != nil {
			return "", err
		}
	}
	if err := c.Delete(ctx, old, client.Preconditions{UID: &old.UID}); err != nil {
		return "", err
	}
	if err := c.Create(ctx, next); err != nil {
		return "", fmt.Errorf("the old key is revoked, but the new one was not stored: %w; make it with recua keys create %s --user %q", err, old.Name, spec.User)
	}
	return text, nil
}

func graceCopy(old *v1alpha1.APIKey, until time.Time) *v1alpha1.APIKey {
	key := &v1alpha1.APIKey{Spec: *old.Spec.DeepCopy()}
	key.Namespace = old.Namespace
	key.Name = strings.TrimRight(old.Name[:min(len(old.Name), 200)], ".") + "-old-" + strings.ToLower(rand.Text()[:5])
	key.Labels, key.Annotations = old.Labels, map[string]string{AnnotationReplacedBy: old.Name}
	if key.Spec.Expires == nil || key.Spec.Expires.After(until) {
		key.Spec.Expires = &metav1.Time{Time: until}
	}
	return key
}
