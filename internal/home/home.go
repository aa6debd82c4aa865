// Package home knows the layout of $RECUA_HOME, where recua up keeps everything.
package home

import (
	"fmt"
	"os"
	"path/filepath"
)

// Home is the absolute path of a state folder.
type Home string

// Find returns $RECUA_HOME, or else ~/.recua. It creates nothing.
func Find() (Home, error) {
	dir := os.Getenv("RECUA_HOME")
	if dir == "" {
		user, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("no folder for Recua's state: %w; set RECUA_HOME", err)
		}
		dir = filepath.Join(user, ".recua")
	}
	abs, err := filepath.Abs(dir)
	return Home(abs), err
}

func (h Home) path(parts ...string) string {
	return filepath.Join(append([]string{string(h)}, parts...)...)
}

// Kubeconfig is the file that gives access to the embedded API server.
func (h Home) Kubeconfig() string { return h.path("kubeconfig") }

// Store is the folder of the embedded API server.
func (h Home) Store() string { return h.path("store") }

// RootKey is the file of the secret that internal credentials derive from.
func (h Home) RootKey() string { return h.path("root.key") }

// Secrets is the folder that stands in for Secrets, as NAMESPACE/NAME/KEY.
func (h Home) Secrets() string { return h.path("secrets") }

// Usage is the folder of quota counters and usage records.
func (h Home) Usage() string { return h.path("usage") }

// Cache is the folder of downloaded weights: $RECUA_CACHE, which several homes may share, or else one in the home.
func (h Home) Cache() string {
	if dir, err := filepath.Abs(os.Getenv("RECUA_CACHE")); err == nil && os.Getenv("RECUA_CACHE") != "" {
		return dir
	}
	return h.path("cache")
}

// Engines is the folder that recua engine install fills.
func (h Home) Engines() string { return h.path("engines") }

// Run is the folder in which the host runtime records its processes.
func (h Home) Run() string { return h.path("run") }

// UpLog is the log of a recua up that was started in the background.
func (h Home) UpLog() string { return h.path("up.log") }

// Logs is the folder of a Model's engine logs.
func (h Home) Logs(namespace, model string) string { return h.path("logs", namespace, model) }

// Log is the file that one member of a Replica is writing.
func (h Home) Log(namespace, model, replica, member string) string {
	return filepath.Join(h.Logs(namespace, model), replica, member+".log")
}

// PreviousLog is the log of that member's run before the present one.
func (h Home) PreviousLog(namespace, model, replica, member string) string {
	return filepath.Join(h.Logs(namespace, model), replica, member+".previous.log")
}
