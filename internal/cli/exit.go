package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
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
	for _, fault := range faultsOf(err) {
		a.notef("error: %s", a.explain(fault))
	}
	if errors.As(err, new(usageError)) {
		return exitUsage
	}
	return exitFailed
}

// faultsOf takes apart what errors.Join has put together.
func faultsOf(err error) (faults []error) {
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok || errors.Join(joined.Unwrap()...).Error() != err.Error() {
		return []error{err}
	}
	for _, part := range joined.Unwrap() {
		faults = append(faults, faultsOf(part)...)
	}
	return faults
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
		return fmt.Sprintf("Recua is not installed in %s; run %s", t, a.clusterHint(t, "install"))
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
					return usagef("%s; usage: %s", reword(err.Error()), cmd.UseLine())
				}
			}
			return nil
		}
	}
	for _, child := range cmd.Commands() {
		markUsageErrors(child)
	}
}

var (
	noneOfGroup  = regexp.MustCompile(`^at least one of the flags in the group \[(.*)\] is required$`)
	requiredFlag = regexp.MustCompile(`^required flag\(s\) "(.*)" not set$`)
	extraWord    = regexp.MustCompile(`^unknown command (".*") for ".*"$`)
	wrongCount   = regexp.MustCompile(`^(?:accepts|requires) .*arg\(s\), (?:only )?received (\d+)$`)
)

// reword puts cobra's complaints about flags and arguments in plain words.
func reword(complaint string) string {
	if match := noneOfGroup.FindStringSubmatch(complaint); match != nil {
		return "give at least one of --" + strings.ReplaceAll(match[1], " ", ", --")
	}
	if match := wrongCount.FindStringSubmatch(complaint); match != nil && match[1] == "0" {
		return "an argument is missing"
	} else if match != nil {
		return "too many arguments"
	}
	return extraWord.ReplaceAllString(requiredFlag.ReplaceAllString(complaint, "--$1 is missing"), "unexpected argument $1")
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
