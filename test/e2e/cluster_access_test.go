package e2e

import (
	"net/http"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"recua.dev/recua/test/rig"
)

func TestAServiceAccountIsGrantedAModelByRBACOrByAPolicy(t *testing.T) {
	t.Parallel()
	r := rig.Cluster(t)
	as := func(name string) *rig.Rig {
		account, request := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: name}}, &authenticationv1.TokenRequest{}
		rig.Check(t, r.Client.Create(t.Context(), account))
		rig.Check(t, r.Client.SubResource("token").Create(t.Context(), account, request))
		return r.WithKey(request.Status.Token)
	}
	bound, byName, named, stranger := as("bound"), as("by-name"), as("named"), as("stranger")
	r.Put(t, "rbac.authorization.k8s.io/v1", "RoleBinding", "callers",
		"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: recua-caller}, subjects: [{kind: ServiceAccount, name: bound}]")
	r.Put(t, "rbac.authorization.k8s.io/v1", "Role", "m", "rules: [{apiGroups: [recua.dev], resources: [models], resourceNames: [m], verbs: [use]}]")
	r.Put(t, "rbac.authorization.k8s.io/v1", "RoleBinding", "m",
		"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: m}, subjects: [{kind: ServiceAccount, name: by-name}]")
	r.Put(t, "recua.dev/v1alpha1", "AccessPolicy", "named", "spec: {models: [m], subjects: {users: ['system:serviceaccount:"+r.Namespace+":named']}}")
	r.Serve(t, "m", "{engine: {type: sim}}")

	path := "/" + r.Namespace + "/m/v1"
	bound.AwaitStatus(t, path, "m", http.StatusOK)
	byName.AwaitStatus(t, path, "m", http.StatusOK)
	named.AwaitStatus(t, path, "m", http.StatusOK)
	for caller, want := range map[*rig.Rig]int{
		stranger: http.StatusForbidden, r.WithKey(""): http.StatusUnauthorized, r.WithKey(bound.Key + "x"): http.StatusUnauthorized,
		rig.Cluster(t): http.StatusForbidden,
	} {
		if reply := caller.Post(t, path+"/chat/completions", rig.ChatBody("m", 1, false)); reply.Status != want {
			t.Errorf("status %d, want %d: %s", reply.Status, want, reply.Body)
		}
	}
	// A key of the same name is not the ServiceAccount.
	awaitStatusAs(t, r, createKey(t, r, "namesake", "--user", "system:serviceaccount:"+r.Namespace+":bound"), "m", http.StatusForbidden)

	minted := named.Post(t, "/v1/api-keys", `{"namespace":"`+r.Namespace+`"}`)
	if minted.Status != http.StatusCreated {
		t.Fatalf("minting: %d %s", minted.Status, minted.Body)
	}
	awaitStatusAs(t, r, minted.Get("key").Str, "m", http.StatusOK)
}
