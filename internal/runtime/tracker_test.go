package runtime

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"recua.dev/recua/api/v1alpha1"
)

func TestALaggingCacheDoesNotBringBackAnOldAttempt(t *testing.T) {
	at := func(version string, attempt int32) *v1alpha1.Replica {
		return &v1alpha1.Replica{ObjectMeta: metav1.ObjectMeta{UID: "uid", ResourceVersion: version}, Status: v1alpha1.ReplicaStatus{Attempt: attempt}}
	}
	state := tracked{written: at("10", 1)}
	if got := state.newest(at("9", 0)).Status.Attempt; got != 1 {
		t.Errorf("attempt %d from a stale cache", got)
	}
	if got := state.newest(at("11", 2)).Status.Attempt; got != 2 || state.written != nil {
		t.Errorf("attempt %d from a fresh cache", got)
	}
}
