package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const referenceHead = `# Command line

<!-- make generate writes this page from the commands' own help. -->

Commands act on this machine unless ~--context~, ~--kubeconfig~ or ~RECUA_CONTEXT~ names a cluster; ~KUBECONFIG~ alone
never does. Linked or copied to ~kubectl-recua~ on your ~PATH~, the program runs as ~kubectl recua~ and follows kubectl's
context. Results go to standard output, and progress and errors to standard error. Without a terminal nothing is asked.

| exit code | meaning |
|---|---|
| 0 | Done. |
| 1 | It failed, or ~--timeout~ passed. |
| 2 | The command line is wrong, and nothing was changed. |
| 130 | Ctrl-C ended the command. A change that it had made goes on. |

Each fault gets a line that starts with ~error:~. Scripts should read ~-o json~, ~yaml~ or ~name~; tables and messages
are for people, and may change. A duration is written ~90s~, ~1h30m~ or ~7d~. ~--timeout~ covers all that one command
waits for, and a wait outlasts 30 s without the API server.

| variable | sets |
|---|---|
| ~RECUA_HOME~ | The folder of this machine's state (default ~$HOME/.recua~). |
| ~RECUA_CACHE~ | The folder of downloaded weights (default ~cache~ in that). |
| ~RECUA_LISTEN~ | The gateway's address, for ~up~ and for the ~up~ that ~serve~ starts. |
| ~RECUA_CONTEXT~ | The default of ~--context~. ~up~, ~down~, ~backup~, ~restore~, ~engine~ and ~cache~ ignore it. |
| ~RECUA_GATEWAY~, ~RECUA_API_KEY~ | The defaults of ~--gateway~ and ~--api-key~. |

## Manifests

A manifest is YAML or JSON, in UTF-8, UTF-16 or UTF-32 with any line ends. It may hold several documents or a ~List~.
A number or boolean where text is meant is taken as typed: ~args: [--top-p, 0.90]~ passes ~0.90~. A folder stands for
the ~.yaml~, ~.yml~ and ~.json~ files directly in it.

A file has at most 16 MiB, 100 levels and 1,048,576 keys and values, also with its aliases written out, and at most as
many lines, commas and list dashes. The first 20 faults of each document are shown.

## Commands
`

// Reference returns the manual of every command, as Markdown.
func Reference() string {
	root := newRoot(&app{})
	var page strings.Builder
	page.WriteString(strings.ReplaceAll(referenceHead, "~", "`"))
	page.WriteString("\nEvery command takes these flags:\n" + flagTable(root.PersistentFlags()))
	page.WriteString("\n| command | does |\n|---|---|\n")
	for _, cmd := range root.Commands() {
		if cmd.IsAvailableCommand() {
			fmt.Fprintf(&page, "| [%s](#recua-%[1]s) | %s |\n", cmd.Name(), cmd.Short)
		}
	}
	for _, cmd := range root.Commands() {
		writeCommand(&page, cmd, "##")
	}
	return page.String()
}

func writeCommand(page *strings.Builder, cmd *cobra.Command, heading string) {
	if !cmd.IsAvailableCommand() {
		return
	}
	fmt.Fprintf(page, "\n%s %s\n\n", heading, cmd.CommandPath())
	if cmd.Name() == "completion" {
		page.WriteString("Prints a script for `bash`, `zsh`, `fish` or `powershell` that completes commands, flags and the names of\n" +
			"Models and operations.\n\n```sh\nsource <(recua completion bash)\n```\n")
		return
	}
	if !cmd.HasSubCommands() {
		fmt.Fprintf(page, "`%s`\n\n", strings.TrimSuffix(cmd.UseLine(), " [flags]"))
	}
	page.WriteString(markdownText(cmp.Or(cmd.Long, cmd.Short+".")) + "\n")
	if cmd.Example != "" {
		fmt.Fprintf(page, "\n```sh%s\n```\n", strings.ReplaceAll("\n"+cmd.Example, "\n  ", "\n"))
	}
	page.WriteString(flagTable(cmd.LocalFlags()))
	for _, child := range cmd.Commands() {
		writeCommand(page, child, heading+"#")
	}
}

func flagTable(flags *pflag.FlagSet) string {
	if !flags.HasAvailableFlags() {
		return ""
	}
	table := "\n| flag | meaning |\n|---|---|\n"
	flags.VisitAll(func(flag *pflag.Flag) {
		kind, usage := pflag.UnquoteUsage(flag)
		name := strings.TrimSpace(strings.TrimPrefix("-"+flag.Shorthand+", --"+flag.Name+" "+strings.ToUpper(kind), "-, "))
		if !slices.Contains([]string{"", "false", "0", "0s", "[]"}, flag.DefValue) {
			usage += " (default " + flag.DefValue + ")"
		}
		if !flag.Hidden {
			table += fmt.Sprintf("| `%s` | %s |\n", name, markdownText(usage))
		}
	})
	return table
}

var markdownText = strings.NewReplacer("|", `\|`, "*", `\*`, "<", `\<`, "$", `\$`).Replace
