package runtime

import (
	"context"
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/kubeclient"
)

// wordyBackend refuses to start anything, in other words each time.
type wordyBackend struct {
	Backend
	tries int
}

func (b *wordyBackend) Start(context.Context, *v1alpha1.Replica, []Launch) error {
	b.tries++
	return fmt.Errorf("request %d is denied", b.tries)
}

func TestARefusalInEverNewWordsDoesNotRewriteStatusOnEachTry(t *testing.T) {
	v := running(1)
	v.members, v.replica.Name, v.replica.Status = nil, "r", v1alpha1.ReplicaStatus{}
	api := fake.NewClientBuilder().WithScheme(kubeclient.Scheme()).WithObjects(v.replica).WithStatusSubresource(v.replica).Build()
	r := &reconciler{client: api, backend: &wordyBackend{}, tracker: &tracker{replicas: map[types.NamespacedName]*tracked{}}}
	try := func() string {
		t.Helper()
		if _, err := r.apply(t.Context(), v, next(v)); err != nil {
			t.Fatal(err)
		}
		if err := api.Get(t.Context(), client.ObjectKeyFromObject(v.replica), v.replica); err != nil {
			t.Fatal(err)
		}
		return v.replica.Status.Message
	}
	if first, second := try(), try(); first != "request 1 is denied" || second != first {
		t.Errorf("status said %q and then %q", first, second)
	}
	v.now = v.now.Add(kubeclient.WordingHeld)
	if later := try(); later != "request 3 is denied" {
		t.Errorf("later, status said %q", later)
	}
}
