package launcher

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"recua.dev/recua/internal/engine"
	"recua.dev/recua/internal/launch"
)

// environment is a list of NAME=VALUE in which the last of a name wins.
type environment []string

func (e environment) get(name string) string {
	for _, entry := range slices.Backward(e) {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value
		}
	}
	return ""
}

// forCommand returns the environment of a program: this one without the launcher's credentials, between the command's
// defaults and its own variables.
func (e environment) forCommand(program string, c engine.Command) []string {
	inherited := slices.DeleteFunc(slices.Clone(e), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return strings.HasPrefix(name, launch.EnvSourcePrefix) ||
			slices.Contains([]string{launch.EnvSpec, launch.EnvToken, launch.EnvEngineKey, launch.EnvAddress}, name)
	})
	// A program from a Python environment that is not active still expects that environment's tools.
	path := filepath.SplitList(e.get("PATH"))
	if dir := filepath.Dir(program); filepath.IsAbs(dir) && !slices.Contains(path, dir) {
		inherited = append(inherited, "PATH="+strings.Join(slices.Insert(path, 0, dir), string(os.PathListSeparator)))
	}
	return slices.Concat(c.Defaults, inherited, c.Env)
}
