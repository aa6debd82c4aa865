package launcher

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"gopkg.in/natefinch/lumberjack.v2"
)

const (
	logMegabytes, logBackups = 10, 2
	// tailLines reach back past a Python traceback or two, to the first cause.
	tailLines, tailLineBytes = 200, 400
	// maxLine is where a longer line is broken.
	maxLine = 64 << 10
)

// engineLog takes the output of all that a member runs, and remembers its end.
type engineLog struct {
	// secret is kept out of the log: some engines print their settings.
	secret []byte

	mu    sync.Mutex
	out   io.Writer
	lines []string
	last  time.Time
}

func newEngineLog(file, secret string) *engineLog {
	l := &engineLog{out: os.Stdout, secret: []byte(secret)}
	if file != "" {
		l.out = &lumberjack.Logger{Filename: file, MaxSize: logMegabytes, MaxBackups: logBackups}
	}
	return l
}

// note adds a line of the launcher's own, which is no part of the tail.
func (l *engineLog) note(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.write(fmt.Appendf(nil, "recua: "+format+"\n", args...))
}

// write ignores errors: a full disk must not block the engine on its pipe.
func (l *engineLog) write(line []byte) []byte {
	if len(l.secret) > 0 && bytes.Contains(line, l.secret) {
		line = bytes.ReplaceAll(line, l.secret, []byte("***"))
	}
	_, _ = l.out.Write(line)
	l.last = time.Now()
	return line
}

func (l *engineLog) copyFrom(r io.Reader) {
	scanner := bufio.NewScanner(r)
	scanner.Buffer(nil, 2*maxLine)
	scanner.Split(splitLines)
	for scanner.Scan() {
		l.add(scanner.Bytes())
	}
}

// splitLines keeps each line's end. A carriage return is one too, so that progress bars show as they move.
func splitLines(data []byte, atEOF bool) (int, []byte, error) {
	end := bytes.IndexAny(data, "\r\n") + 1
	if end == 0 && (atEOF || len(data) >= maxLine) {
		end = len(data)
	}
	if end == 0 {
		return 0, nil, nil
	}
	return end, data[:end], nil
}

// ownProbe matches an access log's record of the launcher's checks, which would soon be all that a log holds.
var ownProbe = regexp.MustCompile(`"GET /(health|metrics|v1/models) HTTP/1\.1" 200`)

func (l *engineLog) add(line []byte) {
	if ownProbe.Match(line) {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if end := line[len(line)-1]; end != '\n' && end != '\r' {
		line = append(slices.Clip(line), '\n')
	}
	line = bytes.TrimSpace(l.write(line))
	if len(line) > 0 {
		l.lines = append(l.lines[max(0, len(l.lines)+1-tailLines):], string(line[:min(len(line), tailLineBytes)]))
	}
}

var terminalCodes = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f]`)

// tail returns the last lines as plain text.
func (l *engineLog) tail() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	var lines []string
	for _, line := range l.lines {
		lines = append(lines, strings.ToValidUTF8(terminalCodes.ReplaceAllString(line, ""), "?"))
	}
	return lines
}

// forget empties the tail, before another start.
func (l *engineLog) forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = nil
}

func (l *engineLog) silence() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Since(l.last)
}

func (l *engineLog) close() {
	if file, ok := l.out.(*lumberjack.Logger); ok {
		_ = file.Close()
	}
}
