package dashboard

import (
	"errors"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/access"
)

type keyRow struct {
	Name    string       `json:"name"`
	User    string       `json:"user"`
	Groups  []string     `json:"groups,omitempty"`
	Created metav1.Time  `json:"created"`
	Expires *metav1.Time `json:"expires,omitempty"`
	// Granted says whether an AccessPolicy names the key's user. It is nil for one who may not read the policies.
	Granted *bool `json:"granted,omitempty"`
}

func listKeys(r request) ([]keyRow, error) {
	var keys v1alpha1.APIKeyList
	if err := r.kube.List(r.Context(), &keys, client.InNamespace(r.namespace())); err != nil {
		return nil, err
	}
	var policies v1alpha1.AccessPolicyList
	known := r.kube.List(r.Context(), &policies, client.InNamespace(r.namespace())) == nil
	rows := []keyRow{}
	for _, key := range keys.Items {
		row := keyRow{Name: key.Name, User: key.Spec.User, Groups: key.Spec.Groups, Created: key.CreationTimestamp, Expires: key.Spec.Expires}
		if known {
			row.Granted = new(access.Granted(&key, policies.Items))
		}
		rows = append(rows, row)
	}
	return rows, nil
}

type keyForm struct {
	Name     string   `json:"name"`
	User     string   `json:"user"`
	Groups   []string `json:"groups"`
	Lifetime string   `json:"lifetime"`
	// Grant also lets the user call every Model of the namespace.
	Grant bool `json:"grant"`
}

type newKey struct {
	Key string `json:"key"`
}

func createKey(r request) (newKey, error) {
	form, err := decode[keyForm](r.Request)
	if err != nil {
		return newKey{}, err
	}
	spec := v1alpha1.APIKeySpec{User: strings.TrimSpace(form.User), Groups: form.Groups}
	if form.Lifetime != "" {
		lifetime, err := access.ParseLifetime(form.Lifetime)
		if err != nil {
			return newKey{}, badInput("%v", err)
		}
		spec.Expires = &metav1.Time{Time: time.Now().Add(lifetime)}
	}
	text, key := access.NewKey(r.namespace(), strings.TrimSpace(form.Name), spec)
	if err := create(r, key); err != nil {
		return newKey{}, err
	}
	if form.Grant {
		if err := create(r, access.GrantFor(key, []string{"*"})); err != nil {
			// Nobody has seen the key's text, so it must not stay behind and hold its name.
			return newKey{}, errors.Join(err, r.kube.Delete(r.Context(), key))
		}
	}
	return newKey{text}, nil
}

func revokeKey(r request) (done, error) {
	return done{}, access.Revoke(r.Context(), r.kube, &v1alpha1.APIKey{ObjectMeta: r.named()})
}
