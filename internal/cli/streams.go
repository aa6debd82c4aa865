package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// Streams are a command's standard input, output and error.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// printf writes one line of results.
func (s Streams) printf(format string, args ...any) {
	_, _ = fmt.Fprintln(s.Out, plain(fmt.Sprintf(format, args...)))
}

// notef writes one line of progress or advice.
func (s Streams) notef(format string, args ...any) {
	_, _ = fmt.Fprintln(s.Err, plain(fmt.Sprintf(format, args...)))
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

// terminalSize returns the columns and rows of a terminal, or a usual size.
func terminalSize(stream any) (width, height int) {
	if file, ok := stream.(*os.File); ok {
		if width, height, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
			return width, height
		}
	}
	return 80, 24
}

var escapeSequence = regexp.MustCompile("\x1b(\\[[0-?]*[ -/]*[@-~]|\\][^\a\x1b\n]*(\a|\x1b\\\\))")

// plain removes what a terminal would act on rather than show, since engines, models and other users write much of
// what we print. Line feeds and tabs stay.
func plain(text string) string {
	if strings.Contains(text, "\x1b") {
		text = escapeSequence.ReplaceAllString(text, "")
	}
	return strings.Map(func(r rune) rune {
		overridesDirection := r >= 0x202a && r <= 0x202e || r >= 0x2066 && r <= 0x2069
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || overridesDirection) {
			return -1
		}
		return r
	}, text)
}

// oneLine is plain, with each run of white space as one blank.
func oneLine(text string) string { return strings.Join(strings.Fields(plain(text)), " ") }

// consent is the --yes flag of a destructive command.
type consent struct{ yes bool }

func (c *consent) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&c.yes, "yes", "y", false, "do not ask for confirmation")
	cmd.Flags().BoolVar(&c.yes, "auto-approve", false, "the same as --yes")
}

// acceptYes lets scripts pass --yes to every change, also to those that lose no data and so never ask.
func acceptYes(cmd *cobra.Command) {
	new(consent).addFlags(cmd)
	_, _ = cmd.Flags().MarkHidden("yes"), cmd.Flags().MarkHidden("auto-approve")
}

// confirm asks whether to do action, such as `delete model "qwen"`. Without a terminal it never asks, and refuses.
func (s Streams) confirm(ctx context.Context, c consent, action string) error {
	if c.yes {
		return nil
	}
	if !isTerminal(s.In) {
		return usagef("there is no terminal to ask on; add --yes to %s", action)
	}
	_, _ = fmt.Fprintf(s.Err, "Really %s? [y/N] ", plain(action))
	answer, err := readLine(ctx, bufio.NewReader(s.In))
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("not confirmed; nothing was changed")
	}
	return nil
}

func readLine(ctx context.Context, in *bufio.Reader) (string, error) {
	return interruptible(ctx, func() (string, error) { return in.ReadString('\n') })
}

// interruptible returns early on Ctrl-C from a read of standard input, which no context can stop.
func interruptible[T any](ctx context.Context, read func() (T, error)) (T, error) {
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		value, err := read()
		done <- result{value, err}
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-ctx.Done():
		var zero T
		return zero, ctx.Err()
	}
}

// interruptibleReader is a stream whose reads end on Ctrl-C.
type interruptibleReader struct {
	ctx context.Context
	in  io.Reader
}

func (r interruptibleReader) Read(p []byte) (int, error) {
	// A read that is abandoned must not write to the caller's buffer.
	size := len(p)
	data, err := interruptible(r.ctx, func() ([]byte, error) {
		own := make([]byte, size)
		n, err := r.in.Read(own)
		return own[:n], err
	})
	return copy(p, data), err
}
