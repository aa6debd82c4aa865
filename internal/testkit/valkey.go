package testkit

import (
	"net"
	"os/exec"
	"path/filepath"
	"testing"
)

// Valkey is a real Valkey server that a test runs. It keeps its data through a restart.
type Valkey struct {
	// URL is redis://HOST:PORT.
	URL string

	program, address, dir string
	process               *exec.Cmd
}

// StartValkey runs a server on an address of this machine until the test ends.
func StartValkey(t testing.TB, host string) *Valkey {
	t.Helper()
	v := &Valkey{program: Tool(t, "valkey", "valkey-server"), dir: t.TempDir()}
	v.address = net.JoinHostPort(host, FreePort(t))
	v.URL = "redis://" + v.address
	v.Start(t)
	t.Cleanup(v.Kill)
	return v
}

// Start runs the server again after Kill.
func (v *Valkey) Start(t testing.TB) {
	t.Helper()
	host, port, _ := net.SplitHostPort(v.address)
	v.process = exec.Command(v.program, "--bind", host, "--port", port, "--protected-mode", "no", "--dir", v.dir,
		"--save", "", "--appendonly", "yes", "--logfile", filepath.Join(v.dir, "log"))
	if err := v.process.Start(); err != nil {
		t.Fatal(err)
	}
	Eventually(t, func() error {
		conn, err := net.Dial("tcp", v.address)
		if err == nil {
			_ = conn.Close()
		}
		return err
	})
}

// Kill is kill -9.
func (v *Valkey) Kill() {
	_ = v.process.Process.Kill()
	_ = v.process.Wait()
}
