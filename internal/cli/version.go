package cli

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"recua.dev/recua/internal/version"
)

type build struct {
	Version  string `json:"version"`
	Commit   string `json:"commit,omitempty"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func thisBuild() build {
	b := build{Version: version.Version, Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				b.Commit = setting.Value[:min(12, len(setting.Value))]
			}
		}
	}
	return b
}

func (b build) String() string {
	details := b.Go + ", " + b.Platform
	if b.Commit != "" {
		details = b.Commit + ", " + details
	}
	return "recua " + b.Version + " (" + details + ")"
}

func newVersion(a *app) *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print the version of this program",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if output.structured() {
				return output.print(a.Out, thisBuild())
			}
			a.printf("%s", thisBuild())
			return nil
		},
	}
	output.addReportFlag(cmd)
	return cmd
}
