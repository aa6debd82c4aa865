// Package cli holds the commands of recua. Each parses its flags, calls a package that does the work, and prints.
//
// A command is an options struct, a constructor that only declares flags, and a run method. Results go to Out;
// progress, questions and errors go to Err.
package cli

import (
	"context"
	"path/filepath"

	"github.com/spf13/cobra"

	"recua.dev/recua/internal/launcher"
	"recua.dev/recua/internal/runtime/kube"
	"recua.dev/recua/internal/sim"
)

// app is what all commands share: the streams and the global flags.
type app struct {
	Streams
	targetFlags

	// connected is the target once a command has asked for it, so that errors can name it.
	connected *target
}

// Main runs the command line, whose first word is the program's name, and returns the exit code.
func Main(ctx context.Context, argv []string, streams Streams) int {
	a := &app{Streams: streams}
	if len(argv) > 1 {
		if run := internalCommand(argv[1]); run != nil {
			// These start beside every engine, so they skip the command tree. A signal is their ordinary end.
			return a.exit(context.WithoutCancel(ctx), run(ctx, argv[2:]))
		}
	}
	a.plugin = filepath.Base(argv[0]) == "kubectl-recua"
	root := newRoot(a)
	root.SetArgs(argv[1:])
	return a.exit(ctx, root.ExecuteContext(ctx))
}

// internalCommand returns a command that only Recua itself starts, or nil.
func internalCommand(name string) func(ctx context.Context, args []string) error {
	switch name {
	case "launch":
		return launcher.Main
	case "sim":
		return sim.Run
	case kube.NodeCacheCommand:
		return kube.TendNodeCache
	}
	return nil
}

func newRoot(a *app) *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "recua",
		Short: "Serve language models behind one OpenAI-compatible endpoint",
		Long: `Recua serves language models behind one OpenAI-compatible endpoint, on this machine or on Kubernetes.

Commands act on this machine unless --context, --kubeconfig or RECUA_CONTEXT names a cluster.
Installed as kubectl-recua, they follow kubectl's context.`,
		Version:       thisBuild().String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	if a.plugin {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl recua"}
	}
	root.SetVersionTemplate("{{.Version}}\n")
	root.Flags().Bool("version", false, "print the version")
	root.SetIn(a.In)
	root.SetOut(a.Out)
	root.SetErr(a.Err)
	a.addFlags(root)

	addGroup(root, "Serve models:",
		newServe(a),
		newApply(a),
		newConvert(a),
		newChat(a),
		newDelete(a),
	)

	addGroup(root, "Look:",
		newList(a),
		newGet(a),
		newDescribe(a),
		newReplicas(a),
		newEvents(a),
		newLogs(a),
		newHistory(a),
		newTop(a),
		newDashboard(a),
		newBench(a),
	)

	addGroup(root, "Change:",
		newRestart(a),
		newStop(a),
		newStart(a),
		newScale(a),
		newResize(a),
		newExpandVolume(a),
		newUpgrade(a),
		newConfigure(a),
		newRollback(a),
		newPromote(a),
		newLabel(a),
		newUpdate(a),
		newOps(a),
	)

	addGroup(root, "Keys and usage:",
		newKeys(a),
		newUsage(a),
	)

	addGroup(root, "This machine:",
		newUp(a),
		newDown(a),
		newBackup(a),
		newRestore(a),
		newEngine(a),
		newCache(a),
	)

	addGroup(root, "Kubernetes:",
		newInstall(a),
		newUninstall(a),
		newController(),
		newClusterGateway(),
	)

	root.AddCommand(
		newDoctor(a),
		newVersion(a),
	)
	root.InitDefaultCompletionCmd()
	markUsageErrors(root)
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, command := range commands {
		command.GroupID = title
		root.AddCommand(command)
	}
}
