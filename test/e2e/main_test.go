// Package e2e tests the real binary, on this machine and on a real cluster.
package e2e

import (
	"testing"

	"recua.dev/recua/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
