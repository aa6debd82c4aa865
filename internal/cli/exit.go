package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
)

// The exit codes.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitInterrupted = 130
)

// usageError is a fault in the command line itself. Nothing was changed.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// interruptedError says what goes on after Ctrl-C has ended a wait.
type interruptedError string

func (e interruptedError) Error() string { return string(e) }

// exit prints err and returns its exit code.
func (a *app) exit(ctx context.Context, err error) int {
	if err == nil {
		return 0
	}
	var interrupted interruptedError
	if errors.As(err, &interrupted) {
		a.notef("%s", interrupted)
		return exitInterrupted
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return exitInterrupted
	}
	a.notef("error: %s", a.explain(err))
	if errors.As(err, new(usageError)) {
		return exitUsage
	}
	return exitFailed
}

// explain rewords the errors that any call to the API server can give.
func (a *app) explain(err error) string {
	t := a.connected
	if t == nil {
		return err.Error()
	}
	var network *url.Error
	unreachable := errors.As(err, &network) && strings.HasPrefix(network.URL, t.Config.Host)
	switch {
	case unreachable && t.Local:
		return notRunning(t.Home).Error()
	case unreachable:
		return fmt.Sprintf("cannot reach %s: %v; check the cluster and your kubeconfig", t, network.Err)
	case meta.IsNoMatchError(err) && strings.Contains(err.Error(), "recua.dev") && !t.Local:
		return fmt.Sprintf("Recua is not installed in %s; run recua install --context %s", t, t.Context)
	case apierrors.IsUnauthorized(err):
		return fmt.Sprintf("%s refused the credential in the kubeconfig; sign in again", t)
	}
	return err.Error()
}

// markUsageErrors gives every fault in flags, arguments and command names the exit code of a usage error.
func markUsageErrors(cmd *cobra.Command) {
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if strings.HasSuffix(err.Error(), "?") {
			return usageError{err}
		}
		return usagef("%w; see %s --help", err, cmd.CommandPath())
	})
	if cmd.HasSubCommands() && !cmd.Runnable() {
		cmd.Args, cmd.RunE = unknownCommand, func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	} else if check := cmd.Args; check != nil {
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			for _, err := range []error{check(cmd, args), cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups()} {
				if err != nil {
					return usagef("%s; usage: %s", spellFlags(err.Error()), cmd.UseLine())
				}
			}
			return nil
		}
	}
	for _, child := range cmd.Commands() {
		markUsageErrors(child)
	}
}

// spellFlags rewords cobra's complaint about a group of flags of which none was given.
func spellFlags(complaint string) string {
	group, found := strings.CutPrefix(complaint, "at least one of the flags in the group [")
	if !found {
		return complaint
	}
	group, _, _ = strings.Cut(group, "]")
	return "give at least one of --" + strings.ReplaceAll(group, " ", ", --")
}

func unknownCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	cmd.SuggestionsMinimumDistance = 2
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return usagef("unknown command %q; did you mean %s?", args[0], strings.Join(near, " or "))
	}
	return usagef("unknown command %q; see %s --help", args[0], cmd.CommandPath())
}
