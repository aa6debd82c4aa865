package e2e

import (
	"testing"

	"recua.dev/recua/test/chaos"
)

// These are the quick faults that leave the shared cluster as it was. make chaos has them all.
func TestAShortRunOfChaos(t *testing.T) {
	chaos.Run(t, chaos.Options{Seed: 1, Rounds: 1, Only: []string{"kill-engine", "evict", "kill-up", "host/stop-valkey"}})
}
