package kube

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"maps"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/trust"
)

// The keys of a Model's Secret, besides those of its certificate.
const (
	keyLauncherToken = "launcher-token"
	keyEngineKey     = "engine-key"
	keyCA            = "ca.crt"
)

func (t EngineTLS) lifetime() time.Duration { return t.Lifetime.Or(90 * 24 * time.Hour) }

// keepSecret gives the Replica's Model its Secret, or brings that up to date. The Model's Replicas race to do so.
func (b *Backend) keepSecret(ctx context.Context, replica *v1alpha1.Replica) error {
	lost := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	return refusal(retry.OnError(retry.DefaultRetry, lost, func() error {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
			Namespace: replica.Namespace, Name: secretName(replica.Spec.Model), Labels: modelLabels(replica.Spec.Model),
		}}
		var have corev1.Secret
		err := b.live.Get(ctx, client.ObjectKeyFromObject(secret), &have)
		if err == nil {
			secret, err = have.DeepCopy(), checkOurs("secret", &have)
		}
		if client.IgnoreNotFound(err) != nil {
			return err
		}
		secret.OwnerReferences = replica.OwnerReferences
		if secret.Data, err = b.secretData(replica.Namespace, replica.Spec.Model, have.Data, time.Now()); err != nil {
			return err
		}
		switch {
		case have.UID == "":
			return b.client.Create(ctx, secret)
		case maps.EqualFunc(secret.Data, have.Data, bytes.Equal) && reflect.DeepEqual(secret.OwnerReferences, have.OwnerReferences):
			return nil
		}
		return b.client.Update(ctx, secret)
	}))
}

// secretData keeps a certificate until it is due, and renews it even with TLS turned off, for the pods that still use it.
func (o Options) secretData(namespace, model string, have map[string][]byte, now time.Time) (map[string][]byte, error) {
	data := map[string][]byte{
		keyLauncherToken: []byte(o.Root.LauncherToken(namespace, model)),
		keyEngineKey:     []byte(o.Root.EngineKey(namespace, model)),
	}
	pair := trust.Pair{Certificate: have[corev1.TLSCertKey], Key: have[corev1.TLSPrivateKeyKey]}
	if !o.EngineTLS.Enabled && pair.Certificate == nil {
		return data, nil
	}
	if name := trust.EngineName(namespace, model); !now.Before(o.Authority.RenewAt(pair, name)) {
		var err error
		if pair, err = o.Authority.Issue(name, now, o.EngineTLS.lifetime()); err != nil {
			return nil, err
		}
	}
	data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey], data[keyCA] = pair.Certificate, pair.Key, o.Authority.Certificate
	return data, nil
}

// renewCertificates looks at the certificates in use many times within their life.
func (b *Backend) renewCertificates(ctx context.Context) error {
	ticker := time.NewTicker(max(time.Second, min(time.Hour, b.EngineTLS.lifetime()/10)))
	defer ticker.Stop()
	for {
		if err := b.renewDue(ctx); err != nil && ctx.Err() == nil {
			slog.Error("renewing engines' certificates", "error", err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
	}
}

func (b *Backend) renewDue(ctx context.Context) error {
	var replicas v1alpha1.ReplicaList
	err := b.client.List(ctx, &replicas)
	seen := map[client.ObjectKey]bool{}
	for i := range replicas.Items {
		replica := &replicas.Items[i]
		model := client.ObjectKey{Namespace: replica.Namespace, Name: replica.Spec.Model}
		usesTLS := b.EngineTLS.Enabled || replica.Status.Endpoint != nil && replica.Status.Endpoint.TLS
		if usesTLS && !seen[model] && replica.DeletionTimestamp == nil {
			seen[model] = true
			err = errors.Join(err, b.keepSecret(ctx, replica))
		}
	}
	return err
}
