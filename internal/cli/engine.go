package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
	"recua.dev/recua/internal/engine/local"
)

func newEngine(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "engine", Aliases: []string{"engines"}, Short: "Install and list the engines on this machine"}
	cmd.AddCommand(newEngineInstall(a), newEngineList(a))
	return cmd
}

func newEngineInstall(a *app) *cobra.Command {
	var again bool
	cmd := &cobra.Command{
		Use:   "install llamacpp|transformers",
		Short: "Install an engine into Recua's home",
		Long: `Installs an engine into Recua's home, and prints the path of its program.

llamacpp runs GGUF weights, and transformers runs safetensors weights on the CPU. They come from the first of
micromamba, mamba, conda and pixi that is present; else from Homebrew or llama.cpp's releases, or from uv or pip.`,
		Example: "  recua engine install llamacpp",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			h, err := a.localHome()
			if err != nil {
				return err
			}
			kind := v1alpha1.EngineType(strings.ToLower(args[0]))
			program, err := local.Dir(h.Engines()).Install(cmd.Context(), kind, again, a.Err)
			if err == nil {
				a.printf("%s", program)
			} else if !slices.Contains(local.Installable(), kind) {
				return usageError{err}
			}
			return err
		},
	}
	cmd.ValidArgs = texts(local.Installable())
	cmd.Flags().BoolVar(&again, "reinstall", false, "install afresh even if the engine is there")
	return cmd
}

type listedEngine struct {
	Name    v1alpha1.EngineType `json:"name"`
	Weights string              `json:"weights"`
	// Program is empty when the engine is not installed.
	Program string `json:"program,omitempty"`
}

func newEngineList(a *app) *cobra.Command {
	var output format
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the engines, and where each is installed",
		Example: "  recua engine list",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			h, err := a.localHome()
			if err != nil {
				return err
			}
			var engines []listedEngine
			for _, t := range engine.Types() {
				program, _ := local.Dir(h.Engines()).Find(t)
				engines = append(engines, listedEngine{t, string(engine.Of(t).Formats[0]), program})
			}
			if output.structured() {
				return output.print(a.Out, engines)
			}
			return printEngines(a, engines)
		},
	}
	output.addReportFlag(cmd)
	return cmd
}

func printEngines(a *app, engines []listedEngine) error {
	t := newTable(a.Out, "NAME", "WEIGHTS", "PROGRAM")
	for _, e := range engines {
		if e.Program == "" {
			e.Program = "not installed; " + engine.HowToInstall(e.Name)
		}
		t.row(string(e.Name), e.Weights, e.Program)
	}
	return t.flush()
}
