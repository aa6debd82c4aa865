package launcher

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"recua.dev/recua/api/v1alpha1"
)

// failureLines is how much of the log goes into a status.
const failureLines = 20

// failure is an error with the word by which status names it.
type failure struct{ reason, message string }

func (f *failure) Error() string { return f.message }

func failf(reason, format string, args ...any) error {
	return &failure{reason, fmt.Sprintf(format, args...)}
}

// exit is the end of a process that should have kept running.
type exit struct {
	// what is "engine" or "Ray".
	what   string
	status syscall.WaitStatus
}

func (e *exit) code() int32 {
	if e.status.Signaled() {
		return 128 + int32(e.status.Signal())
	}
	return int32(e.status.ExitStatus())
}

func (e *exit) Error() string {
	switch {
	case !e.status.Signaled():
		return fmt.Sprintf("%s exited (code %d)", e.what, e.code())
	case e.status.Signal() == syscall.SIGKILL:
		return fmt.Sprintf("%s was killed (code %d), perhaps for lack of memory", e.what, e.code())
	}
	return fmt.Sprintf("%s exited (code %d, %v)", e.what, e.code(), e.status.Signal())
}

func describeFailure(err error, log []string, now time.Time) *v1alpha1.Failure {
	f := &v1alpha1.Failure{Time: metav1.NewTime(now), Reason: "StartFailed", Message: err.Error(), Log: log[max(0, len(log)-failureLines):]}
	if named, ok := errors.AsType[*failure](err); ok {
		f.Reason = named.reason
	}
	if e, ok := errors.AsType[*exit](err); ok {
		f.Reason, f.ExitCode = "EngineExited", new(e.code())
		if e.what == rayName {
			f.Reason = "RayExited"
		}
		// A process that was killed had no say, so its last words explain nothing.
		if line := tellingLine(log); line != "" && e.code() != 128+int32(syscall.SIGKILL) {
			f.Message += ": " + line
		}
	}
	return f
}

var (
	// A Python exception, an argument parser's complaint, or llama.cpp's.
	causeLine = regexp.MustCompile(`\w(Error|Exception): \S|(?i:\berror(:| loading| while)|couldn't bind|not found$)`)
	// The errors that only pass an earlier one on.
	echoLine = regexp.MustCompile(`(?i)root cause above|see stack trace|exiting due to`)
)

// tellingLine returns the line most likely to say why a program ended.
func tellingLine(log []string) string {
	for _, line := range slices.Backward(log) {
		if causeLine.MatchString(line) && !echoLine.MatchString(line) {
			return line
		}
	}
	if len(log) == 0 {
		return ""
	}
	return log[len(log)-1]
}
