package testkit

import (
	"testing"
	"time"
)

// Patience is how long Eventually waits. It is far above what a loaded machine needs, so that no test asserts a timing.
const Patience = 3 * time.Minute

// Eventually polls check until it returns nil, and fails the test with the last error if it never does.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("still not so after %v: %v", Patience, err)
		}
		time.Sleep(pause)
	}
}
