package runtime

import (
	"context"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
)

// Settle corrects the status of each Replica of which nothing runs any more. Called before the manager and the gateway
// start, it keeps both from acting on what was true before a shutdown.
func Settle(ctx context.Context, c client.Client, backend Backend) error {
	var replicas v1alpha1.ReplicaList
	if err := c.List(ctx, &replicas); err != nil {
		return fmt.Errorf("listing replicas: %w", err)
	}
	for i := range replicas.Items {
		replica := &replicas.Items[i]
		members, err := backend.Members(ctx, client.ObjectKeyFromObject(replica))
		if err != nil {
			return fmt.Errorf("listing members: %w", err)
		}
		if len(members) > 0 || len(replica.Status.Members) == 0 && replica.Status.Phase != v1alpha1.ReplicaFailed {
			continue
		}
		// A back-off ends too, since mending the cause and starting again is what a user does about a failure.
		replica.Status = view{replica: replica, now: time.Now()}.afresh()
		replica.Status.Failures, replica.Status.LastFailure = 0, nil
		if err := c.Status().Update(ctx, replica); err != nil {
			return fmt.Errorf("replica %q: %w", replica.Name, err)
		}
	}
	return nil
}
