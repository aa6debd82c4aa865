// Package testkit holds what the tests of several packages share. Only tests and benchmarks import it.
package testkit

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// ToolsDir is the folder that hack/tools.sh fills, with one folder for each set.
func ToolsDir() string {
	if dir := os.Getenv("RECUA_TOOLS"); dir != "" {
		return dir
	}
	cache := os.Getenv("XDG_CACHE_HOME")
	if cache == "" {
		cache = filepath.Join(os.Getenv("HOME"), ".cache")
	}
	return filepath.Join(cache, "recua-tools")
}

// Tool returns the path of a program from a set of hack/tools.sh, or else from PATH.
func Tool(t testing.TB, set, program string) string {
	t.Helper()
	for _, candidate := range []string{filepath.Join(ToolsDir(), set, "bin", program), program} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	Unavailable(t, program+" is not installed; run hack/tools.sh "+set)
	return ""
}

// Unavailable skips a test that this machine cannot run. Under CI that is a failure.
func Unavailable(t testing.TB, why string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal(why)
	}
	t.Skip(why)
}
