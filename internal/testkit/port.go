package testkit

import (
	"math/rand/v2"
	"net"
	"strconv"
	"testing"
)

// These lie above the ports that Recua gives engines, and below those that the kernel gives any socket that asks.
const firstPort, lastPort = 30000, 32767

// FreePort returns a TCP port of 127.0.0.1 that stays the test's until it ends, even while nothing listens there.
func FreePort(t testing.TB) string {
	t.Helper()
	for range 200 {
		port := strconv.Itoa(firstPort + rand.IntN(lastPort-firstPort+1))
		// The UDP port of the same number is the lock between test processes.
		lock, err := net.ListenPacket("udp", "127.0.0.1:"+port)
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = lock.Close() })
		if probe, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil && probe.Close() == nil {
			return port
		}
	}
	t.Fatalf("found no free port from %d to %d", firstPort, lastPort)
	return ""
}
