package trust

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
)

// The Secrets of an installation, in the system namespace. The controller makes them, so that the chart renders the
// same every time.
const (
	// RootSecret holds the Root under RootSecretKey, and the CA's certificate. The gateways may read it.
	RootSecret    = "recua-root"
	RootSecretKey = "root.key"

	authorityKey    = "ca.crt"
	authoritySecret = "recua-ca"
	valkeySecret    = "recua-valkey"
	shortestRoot    = 32
)

// Establish returns the installation's Root and CA, and first makes those that do not exist. Several controllers may
// call it at once.
func Establish(ctx context.Context, c client.Client) (Root, *Authority, error) {
	fresh, err := NewAuthorityPair(time.Now())
	if err != nil {
		return nil, nil, err
	}
	stored, err := createOrRead(ctx, c, authoritySecret, map[string][]byte{corev1.TLSCertKey: fresh.Certificate, corev1.TLSPrivateKeyKey: fresh.Key})
	if err != nil {
		return nil, nil, err
	}
	authority, err := LoadAuthority(Pair{stored.Data[corev1.TLSCertKey], stored.Data[corev1.TLSPrivateKeyKey]})
	if err != nil {
		return nil, nil, fmt.Errorf("secret %s: %w; delete it to get a new CA", authoritySecret, err)
	}
	stored, err = createOrRead(ctx, c, RootSecret, map[string][]byte{RootSecretKey: []byte(rand.Text() + rand.Text()), authorityKey: authority.Certificate})
	if err != nil {
		return nil, nil, err
	}
	root, err := rootIn(stored)
	if err == nil && !bytes.Equal(stored.Data[authorityKey], authority.Certificate) {
		stored.Data[authorityKey] = authority.Certificate
		err = c.Update(ctx, stored)
	}
	if err == nil {
		_, err = createOrRead(ctx, c, valkeySecret, map[string][]byte{"password": []byte(rand.Text())})
	}
	return root, authority, err
}

// ErrNotEstablished is the error of Read before a controller has called Establish.
var ErrNotEstablished = errors.New("the controller has not yet made the secret " + RootSecret)

// Read returns the installation's Root, and its CA's certificate.
func Read(ctx context.Context, c client.Reader) (root Root, authority []byte, err error) {
	var secret corev1.Secret
	if err := c.Get(ctx, client.ObjectKey{Namespace: v1alpha1.SystemNamespace, Name: RootSecret}, &secret); client.IgnoreNotFound(err) != nil {
		return nil, nil, err
	}
	if secret.Data[authorityKey] == nil {
		return nil, nil, ErrNotEstablished
	}
	root, err = rootIn(&secret)
	return root, secret.Data[authorityKey], err
}

func rootIn(secret *corev1.Secret) (Root, error) {
	if len(secret.Data[RootSecretKey]) < shortestRoot {
		return nil, fmt.Errorf("secret %s: %s needs at least %d bytes; delete the secret to get a new key", RootSecret, RootSecretKey, shortestRoot)
	}
	return secret.Data[RootSecretKey], nil
}

func createOrRead(ctx context.Context, c client.Client, name string, data map[string][]byte) (*corev1.Secret, error) {
	key, stored := client.ObjectKey{Namespace: v1alpha1.SystemNamespace, Name: name}, &corev1.Secret{}
	err := c.Get(ctx, key, stored)
	if !apierrors.IsNotFound(err) {
		return stored, err
	}
	created := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}, Data: data}
	if err = c.Create(ctx, created); apierrors.IsAlreadyExists(err) {
		return stored, c.Get(ctx, key, stored)
	}
	return created, err
}
