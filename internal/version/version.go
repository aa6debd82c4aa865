// Package version names this build.
package version

// Version is set by the linker in release builds.
var Version = "dev"
