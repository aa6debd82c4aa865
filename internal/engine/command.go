package engine

import (
	"net"
	"net/netip"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/launch"
)

// Start is all that goes into the command of one member of a Replica.
type Start struct {
	// Spec has passed Validate, and its engine has a type.
	Spec v1alpha1.ReplicaSpec
	Rank int

	// Host is the address to listen on, Address the one at which peers reach this member, and Leader that of rank 0.
	Host, Address, Leader string
	Ports, LeaderPorts    launch.Ports

	// Weights is a file or folder, and Projector the vision part that goes with a GGUF file.
	Weights, Projector string
	// Adapters are the files of the adapters that must be given at start, in the order of their IDs.
	Adapters []string

	// WorkDir is a writable folder of this member alone.
	WorkDir string
	// Key is what the engine must demand of its callers.
	Key string
	// TLSDir holds tls.crt and tls.key when the engine itself serves TLS.
	TLSDir string
}

// Command is how to run a program. It is never given to a shell.
type Command struct {
	// Args follow the program, and Env is added to its environment as NAME=VALUE.
	Args, Env []string
	// Defaults are like Env, but yield to a variable that is already set.
	Defaults []string
	// Files and Links are to be made in WorkDir first: a path to its content, and a path to its target. A command
	// with links runs in WorkDir.
	Files, Links map[string]string
	// ModelName is what requests must send as "model", when that is not the served name.
	ModelName string
}

// CommandFor returns the command of a member. Its program is engine.command, expanded, or else one of Programs.
func CommandFor(s Start) Command {
	d, _ := define(s.Spec.Engine.Type)
	c := d.command(s)
	if program := s.Spec.Engine.Command; len(program) > 0 && len(c.Args) > 0 && c.Args[0] == "serve" {
		// These already name the server, and take no verb.
		if last := program[len(program)-1]; last == "serve" || last == "sglang.launch_server" {
			c.Args = c.Args[1:]
		}
	}
	c.Args = append(c.Args, s.Expand(s.Spec.Engine.Args)...)
	return c
}

func (c *Command) add(args ...string)        { c.Args = append(c.Args, args...) }
func (c *Command) number(flag string, n int) { c.add(flag, strconv.Itoa(n)) }
func (c *Command) set(name, value string)    { c.Env = append(c.Env, name+"="+value) }

// degree adds a degree of parallelism, unless it is the engines' default.
func (c *Command) degree(flag string, n int) {
	if n > 1 {
		c.number(flag, n)
	}
}

// suggest adds a flag and its value, unless the user gives that flag.
func (c *Command) suggest(s Start, flag, value string) {
	if !hasFlag(s.Spec.Engine.Args, flag) {
		c.add(flag, value)
	}
}

// pythonServer adds what vLLM and SGLang take alike.
func (c *Command) pythonServer(s Start, topic string) {
	c.add("--host", s.Host)
	c.number("--port", s.Ports.Engine)
	c.Defaults = append(c.Defaults, "PYTHONUNBUFFERED=1")
	c.keepRanksLocal(s)
	if s.Rank > 0 {
		return
	}
	if s.TLSDir != "" {
		c.add("--ssl-certfile", filepath.Join(s.TLSDir, "tls.crt"), "--ssl-keyfile", filepath.Join(s.TLSDir, "tls.key"), "--enable-ssl-refresh")
	}
	if s.Spec.KVEvents {
		c.add("--kv-events-config", kvEventsConfig(s, topic))
	}
}

// keepRanksLocal has the libraries by which ranks talk and caches move listen on loopback, when all peers are there.
// They would take the machine's outside address.
func (c *Command) keepRanksLocal(s Start) {
	if isLoopback(s.Address) && runtime.GOOS == "linux" {
		c.Defaults = append(c.Defaults, "GLOO_SOCKET_IFNAME=lo", "UCX_NET_DEVICES=lo")
	}
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return err == nil && address.Is4() && address.IsLoopback()
}

// keepAlive outlasts a gateway's idle connections, so that the engine is never the one to close them.
const keepAlive = "120"

// maxAdapterRank admits nearly every published adapter. The engines' own default, 16 or none, refuses many.
const maxAdapterRank = "64"

func hostPort(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }

// serverFlags returns the flags that place and guard a vLLM or SGLang server, and more.
func serverFlags(more ...string) []string {
	return slices.Concat([]string{
		"--host", "--port", "--api-key", "--served-model-name", "--ssl-certfile", "--ssl-keyfile", "--nnodes", "--node-rank",
	}, more)
}
