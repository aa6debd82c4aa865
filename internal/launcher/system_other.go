//go:build !linux

package launcher

import (
	"context"
	"slices"
	"syscall"

	"github.com/shirou/gopsutil/v4/net"
)

// childAttributes has no way here to end a child with its parent. The runtime finds what a killed launcher leaves.
func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

// connected reports whether anyone has a connection to a port of this machine.
func connected(ctx context.Context, port int) (bool, error) {
	all, err := net.ConnectionsWithContext(ctx, "tcp")
	return slices.ContainsFunc(all, func(c net.ConnectionStat) bool { return int(c.Laddr.Port) == port && c.Status == "ESTABLISHED" }), err
}
