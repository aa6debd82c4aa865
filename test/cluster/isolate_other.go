//go:build !linux

package cluster

// Isolate does nothing, since only Linux has namespaces.
func Isolate() {}
