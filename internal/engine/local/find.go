// Package local finds and installs engines on this machine.
package local

import (
	"os"
	"os/exec"
	"path/filepath"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
)

// Dir is the folder of installed engines: one folder for each, with its programs in bin. It may be empty.
type Dir string

func (d Dir) prefix(t v1alpha1.EngineType) string { return filepath.Join(string(d), string(t)) }

// unfinished is a file that exists while an install is under way or after one broke off. Environments hold their own
// path, so one cannot be made elsewhere and renamed.
func (d Dir) unfinished(t v1alpha1.EngineType) string { return d.prefix(t) + ".unfinished" }

// Find returns the absolute path of an engine's program, from the folder or else from PATH.
func (d Dir) Find(t v1alpha1.EngineType) (string, bool) {
	if _, err := os.Stat(d.unfinished(t)); d != "" && err != nil {
		if path, found := d.findInside(t); found {
			return path, true
		}
	}
	return lookPath(engine.Programs(t)...)
}

func (d Dir) findInside(t v1alpha1.EngineType) (string, bool) {
	programs := engine.Programs(t)
	if len(programs) == 0 {
		return "", false
	}
	return lookPath(filepath.Join(d.prefix(t), "bin", programs[0]))
}

// FindRay returns the absolute path of the ray program. The one beside the engine comes first, since Ray refuses to
// mix versions.
func (d Dir) FindRay(t v1alpha1.EngineType) (string, bool) {
	var places []string
	if program, found := d.Find(t); found {
		places = append(places, filepath.Join(filepath.Dir(program), "ray"))
	}
	if d != "" {
		places = append(places, filepath.Join(string(d), "ray", "bin", "ray"))
	}
	return lookPath(append(places, "ray")...)
}

// Installed lists the engines that Find finds.
func (d Dir) Installed() []v1alpha1.EngineType {
	var installed []v1alpha1.EngineType
	for _, t := range engine.Types() {
		if _, found := d.Find(t); found {
			installed = append(installed, t)
		}
	}
	return installed
}

func lookPath(candidates ...string) (string, bool) {
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			path, err = filepath.Abs(path)
			return path, err == nil
		}
	}
	return "", false
}
