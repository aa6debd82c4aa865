package cluster

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"recua.dev/recua/internal/testkit"
)

// program prefers the copy that hack/tools.sh installed to one on PATH.
func program(name string) string {
	if path, err := exec.LookPath(filepath.Join(testkit.ToolsDir(), "cluster", "bin", name)); err == nil {
		return path
	}
	return name
}

// Daemon starts a program beside the cluster, with KUBECONFIG set. It ends with the namespaces.
func (c *Cluster) Daemon(name string, args ...string) error {
	log, err := os.OpenFile(filepath.Join(c.dir, name+".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	cmd := exec.Command(program(name), args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = c.dir, log, log
	cmd.Env = append(os.Environ(), "KUBECONFIG="+c.Kubeconfig, "NO_PROXY=*", "no_proxy=*")
	if err := cmd.Start(); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.daemons[name] = cmd
	return nil
}

// Kill ends a daemon, such as kube-apiserver, and returns the function that starts it again.
func (c *Cluster) Kill(name string) (restart func() error, err error) {
	c.mu.Lock()
	cmd := c.daemons[name]
	c.mu.Unlock()
	if cmd == nil {
		return nil, fmt.Errorf("the test cluster has no daemon %q", name)
	}
	if err := cmd.Process.Kill(); err != nil {
		return nil, err
	}
	_ = cmd.Wait()
	return func() error { return c.Daemon(name, cmd.Args[1:]...) }, nil
}

func (c *Cluster) run(ctx context.Context, name string, args ...string) ([]byte, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, program(name), args...)
	cmd.Dir, cmd.Stderr = c.dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", name, err, stderr.String())
	}
	return out, nil
}

// logTails returns the last lines of every daemon, since their files go with the cluster.
func (c *Cluster) logTails() string {
	var out strings.Builder
	files, _ := filepath.Glob(filepath.Join(c.dir, "*.log"))
	for _, file := range files {
		text, _ := os.ReadFile(file)
		lines := strings.Split(strings.TrimSpace(string(text)), "\n")
		fmt.Fprintf(&out, "--- %s\n%s\n", filepath.Base(file), strings.Join(lines[max(0, len(lines)-5):], "\n"))
	}
	return out.String()
}
