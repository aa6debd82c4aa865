package rig

import (
	"testing"

	"recua.dev/recua/internal/testkit"
)

// Cluster returns a namespace of the shared test cluster.
func Cluster(t testing.TB) *Rig {
	testkit.Unavailable(t, "no test cluster")
	return nil
}
