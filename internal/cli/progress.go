package cli

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"recua.dev/recua/api/v1alpha1"
)

const barWidth = 24

// progress shows how a wait is going: as one line that is drawn again on a terminal, and otherwise as a line for each
// change and each tenth of a download.
type progress struct {
	out      io.Writer
	terminal bool
	started  time.Time

	text  string
	tenth int64
	// firstDone and firstSeen are where the present download stood when we joined it, for its rate.
	firstDone int64
	firstSeen time.Time
}

func newProgress(out io.Writer) *progress {
	return &progress{out: out, terminal: isTerminal(out), started: time.Now()}
}

func (p *progress) show(text string, download *v1alpha1.Progress) {
	text, tenth := oneLine(text), int64(-1)
	line := text
	if download == nil || download.Done < p.firstDone {
		p.firstDone, p.firstSeen = 0, time.Time{}
	}
	if download != nil {
		tenth = download.Done * 10 / max(download.Total, download.Done, 1)
		line += "  " + p.bytes(*download)
	}
	changed := text != p.text || tenth != p.tenth
	p.text, p.tenth = text, tenth
	if p.terminal {
		width, _ := terminalSize(p.out)
		_, _ = fmt.Fprintf(p.out, "\r%s\x1b[K", clip(fmt.Sprintf("[%v] %s", time.Since(p.started).Round(time.Second), line), width-1))
	} else if changed {
		_, _ = fmt.Fprintln(p.out, line)
	}
}

func (p *progress) bytes(download v1alpha1.Progress) string {
	if p.firstSeen.IsZero() {
		p.firstDone, p.firstSeen = download.Done, time.Now()
	}
	text := downloaded(download)
	if p.terminal && download.Total > 0 {
		filled := int(min(max(download.Done*barWidth/download.Total, 0), barWidth))
		text = strings.Repeat("█", filled) + strings.Repeat("░", barWidth-filled) + " " + text
	}
	if elapsed := time.Since(p.firstSeen); elapsed >= time.Second {
		text += ", " + humanize.Bytes(uint64(float64(download.Done-p.firstDone)/elapsed.Seconds())) + "/s"
	}
	return text
}

// clear removes the line from a terminal, so that a result can take its place.
func (p *progress) clear() {
	if p.terminal && p.text != "" {
		_, _ = io.WriteString(p.out, "\r\x1b[K")
	}
}

func downloaded(download v1alpha1.Progress) string {
	done := humanize.Bytes(uint64(download.Done))
	if download.Total <= 0 {
		return done
	}
	return fmt.Sprintf("%d%% of %s", download.Done*100/download.Total, humanize.Bytes(uint64(download.Total)))
}

// clip shortens text to width characters.
func clip(text string, width int) string {
	if runes := []rune(text); len(runes) > width && width > 0 {
		return string(runes[:width-1]) + "…"
	}
	return text
}
