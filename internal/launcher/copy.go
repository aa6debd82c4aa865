package launcher

import (
	"fmt"
	"io"
	"os"

	"recua.dev/recua/internal/atomicfile"
)

func copySelf(path string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	program, err := os.Open(self)
	if err != nil {
		return err
	}
	defer func() { _ = program.Close() }()
	err = atomicfile.Fill(path, func(w io.Writer) error {
		_, err := io.Copy(w, program)
		return err
	})
	if err != nil {
		return fmt.Errorf("copying the launcher: %w", err)
	}
	// The engine's container may run as another user.
	return os.Chmod(path, 0o755)
}
