package runtime

import (
	"net"
	"testing"
	"time"

	"recua.dev/recua/internal/testkit"
)

// A head that is evicted is replaced at once, so no reconcile sees the Replica without one.
func TestDemandIsAskedOfThePresentHead(t *testing.T) {
	var s scaler
	defer s.close()
	for attempt := range int32(2) {
		gcs, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			t.Fatal(err)
		}
		_ = gcs.SetDeadline(time.Now().Add(testkit.Patience))
		asked := make(chan error)
		go func() {
			conn, err := gcs.Accept()
			if err == nil {
				_ = conn.Close()
			}
			_ = gcs.Close()
			asked <- err
		}()
		head := readyMember(LeaderName, attempt)
		head.RayGCS = gcs.Addr().String()
		_, _ = s.demand(t.Context(), &head)
		if err := <-asked; err != nil {
			t.Fatalf("the head of attempt %d was not asked: %v", attempt, err)
		}
	}
}
