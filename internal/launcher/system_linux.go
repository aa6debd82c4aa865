package launcher

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"syscall"
)

func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// connected reports whether anyone has a connection to a port of this machine or pod.
func connected(_ context.Context, port int) (bool, error) {
	v4, err := os.ReadFile("/proc/net/tcp")
	if err != nil {
		return false, err
	}
	v6, _ := os.ReadFile("/proc/net/tcp6") // It is missing where IPv6 is off.
	const established = "01"
	local := fmt.Appendf(nil, ":%04X", port)
	for line := range bytes.Lines(append(v4, v6...)) {
		if !bytes.Contains(line, local) {
			continue
		}
		if f := bytes.Fields(line); len(f) > 3 && bytes.HasSuffix(f[1], local) && string(f[3]) == established {
			return true, nil
		}
	}
	return false, nil
}
