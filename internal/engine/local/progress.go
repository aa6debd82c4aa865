package local

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

const (
	reportEvery = 5 * time.Second
	// keptOutput is how much of a failed program's output is shown.
	keptOutput = 4 << 10
)

// run runs a package manager. Its hundreds of lines matter only when it fails; until then the latest shows progress.
func (j job) run(ctx context.Context, program string, args ...string) error {
	var output ending
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &output, &output, time.Second
	done := make(chan error, 1)
	go func() { done <- cmd.Run() }()
	for began := time.Now(); ; {
		select {
		case <-time.After(reportEvery):
			_, _ = fmt.Fprintf(j.progress, "  %v: %.70s\n", time.Since(began).Round(time.Second), lastLine(output.String()))
		case err := <-done:
			if err == nil {
				return nil
			}
			_, _ = fmt.Fprintln(j.progress, output.String())
			return fmt.Errorf("%s: %w", filepath.Base(program), err)
		}
	}
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return strings.Join(strings.Fields(text[strings.LastIndexAny(text, "\r\n")+1:]), " ")
}

// ending keeps the end of what is written to it.
type ending struct {
	mu   sync.Mutex
	text []byte
}

func (e *ending) Write(p []byte) (int, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.text = append(e.text, p...)
	e.text = e.text[max(0, len(e.text)-keptOutput):]
	return len(p), nil
}

func (e *ending) String() string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return string(e.text)
}
