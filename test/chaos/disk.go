package chaos

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"recua.dev/recua/test/rig"
)

// disk is a small file system in memory, which only the private namespaces see.
type disk struct {
	dir  string
	size int
}

func (d disk) mount(t *testing.T) {
	rig.Check(t, os.MkdirAll(d.dir, 0o700))
	if out, err := exec.Command("mount", "-t", "tmpfs", "-o", fmt.Sprintf("size=%d,mode=0700", d.size), "tmpfs", d.dir).CombinedOutput(); err != nil {
		t.Fatalf("mounting a small disk: %v: %s", err, out)
	}
}

func (d disk) unmount() { _ = exec.Command("umount", "--lazy", d.dir).Run() }

// fill leaves no byte free until free is called.
func (d disk) fill(t *testing.T) (free func()) {
	filler := filepath.Join(d.dir, "filler")
	if err := os.WriteFile(filler, make([]byte, d.size+1), 0o600); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("the disk did not fill: %v", err)
	}
	return func() { rig.Check(t, os.Remove(filler)) }
}
