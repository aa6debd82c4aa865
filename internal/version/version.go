// Package version names this build.
package version

import "strings"

// Dev is the version of a build that is no release.
const Dev = "dev"

// Version is set by the linker in release builds.
var Version = Dev

// Image names the container image of a version. A tag cannot hold a plus sign.
func Image(version string) string {
	return "localhost/recua:" + strings.ReplaceAll(version, "+", "_")
}
