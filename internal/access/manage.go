package access

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
)

// annotationForKey marks a policy that was made with a key, and goes with it.
const annotationForKey = "recua.dev/for-key"

// GrantFor returns a policy that lets a key's user call the Models without limit. Any other policy that matches counts
// before it, so that it never lifts a limit.
func GrantFor(key *v1alpha1.APIKey, models []string) *v1alpha1.AccessPolicy {
	return &v1alpha1.AccessPolicy{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: "key-" + key.Name, Annotations: map[string]string{annotationForKey: key.Name}},
		Spec:       v1alpha1.AccessPolicySpec{Subjects: v1alpha1.Subjects{Users: []string{key.Spec.User}}, Models: models, Precedence: -1},
	}
}

// Revoke deletes a key, the earlier ones that a rotation left working, and the policy that was made with it unless
// its user has other keys that may depend on it. Only the key's namespace and name need be set.
func Revoke(ctx context.Context, c client.Client, key *v1alpha1.APIKey) error {
	if err := c.Get(ctx, client.ObjectKeyFromObject(key), key); err != nil {
		return err
	}
	others, err := deletePredecessors(ctx, c, key)
	if err != nil {
		return err
	}
	if err := c.Delete(ctx, key); err != nil {
		return err
	}
	if slices.ContainsFunc(others, func(other v1alpha1.APIKey) bool { return other.Spec.User == key.Spec.User }) {
		return nil
	}
	policy := GrantFor(key, nil)
	if c.Get(ctx, client.ObjectKeyFromObject(policy), policy) != nil || policy.Annotations[annotationForKey] != key.Name {
		return nil
	}
	return client.IgnoreNotFound(c.Delete(ctx, policy))
}

// deletePredecessors returns the namespace's other keys.
func deletePredecessors(ctx context.Context, c client.Client, key *v1alpha1.APIKey) (others []v1alpha1.APIKey, err error) {
	var keys v1alpha1.APIKeyList
	if err := c.List(ctx, &keys, client.InNamespace(key.Namespace)); err != nil {
		return nil, err
	}
	for _, other := range keys.Items {
		if other.Annotations[AnnotationReplacedBy] == key.Name {
			if err := c.Delete(ctx, &other); client.IgnoreNotFound(err) != nil {
				return nil, err
			}
		} else if other.Name != key.Name {
			others = append(others, other)
		}
	}
	return others, nil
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
	next.Labels, next.Annotations = old.Labels, map[string]string{}
	if name, ok := old.Annotations[annotationName]; ok {
		next.Annotations[annotationName] = name
	}
	if _, err := deletePredecessors(ctx, c, old); err != nil {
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
