package cli

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"recua.dev/recua/internal/atomicfile"
	"recua.dev/recua/internal/backup"
)

func newBackup(a *app) *cobra.Command {
	var overwrite bool
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save this machine's Models, keys, secrets and usage to a file",
		Long: `Saves every object, the secrets and the usage records of $RECUA_HOME, whether or not recua up is running.
Weights, engines and logs are left out. The file holds secrets, so only you can read it. FILE may be - for standard output.`,
		Example: "  recua backup recua.tar.gz",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			h, err := a.localHome()
			if err != nil {
				return err
			}
			var objects int
			write := func(w io.Writer) (err error) {
				objects, err = backup.Write(cmd.Context(), h, w)
				return err
			}
			existing, missing := os.Lstat(args[0])
			switch {
			case args[0] == "-" && isTerminal(a.Out):
				return usagef("a backup is not text; name a file, or redirect the output")
			case args[0] == "-":
				err = write(a.Out)
			case missing == nil && !existing.Mode().IsRegular():
				return usagef("%s is not a plain file; name one, or give - to write to standard output", args[0])
			case missing == nil && !overwrite:
				return fmt.Errorf("%s exists; choose another name, or add --overwrite", args[0])
			default:
				err = atomicfile.Fill(args[0], write)
			}
			if err == nil {
				a.notef("Saved %d objects from %s.", objects, h)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&overwrite, "overwrite", false, "replace FILE if it exists")
	return cmd
}

func newRestore(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "restore FILE",
		Short:   "Fill an empty home from a backup",
		Long:    "Fills $RECUA_HOME, which must hold no objects, from a file that recua backup made. FILE may be - for standard input.",
		Example: "  recua restore recua.tar.gz && recua up",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			h, err := a.localHome()
			if err != nil {
				return err
			}
			var in io.Reader = interruptibleReader{cmd.Context(), a.In}
			if args[0] == "-" && isTerminal(a.In) {
				return usagef("a backup is not text; name a file, or redirect the input")
			} else if args[0] != "-" {
				file, err := os.Open(args[0])
				if err != nil {
					return err
				}
				defer file.Close()
				in = file
			}
			objects, err := backup.Restore(cmd.Context(), h, in)
			if err == nil {
				a.printf("Restored %d objects to %s. Start them with recua up.", objects, h)
			}
			return err
		},
	}
}
