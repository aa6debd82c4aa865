package gateway

import (
	"fmt"
	"net/http"
	"strconv"
	"time"

	"recua.dev/recua/internal/access"
	"recua.dev/recua/internal/apierror"
	"recua.dev/recua/internal/gateway/meter"
	"recua.dev/recua/internal/telemetry"
)

const (
	codeClientLeft = "client_left"
	codeTimeout    = "timeout"
)

// failure is why a request was refused or went wrong. The client gets the message, and only the log gets the cause.
type failure struct {
	status int
	// code comes from a fixed set, since it becomes a label.
	code    string
	message string
	header  http.Header
	// body, when set, is the engine's own error and is sent as it is.
	body  []byte
	cause error

	// fault says what a failed attempt shows of replica, and so whether to try again.
	fault   fault
	replica string
}

func fail(status int, code, format string, args ...any) *failure {
	return &failure{status: status, code: code, message: fmt.Sprintf(format, args...)}
}

func invalid(code, format string, args ...any) *failure {
	return fail(http.StatusBadRequest, code, format, args...)
}

func denied(d *access.Denial) *failure {
	if d == nil {
		return nil
	}
	return &failure{status: d.Status, code: d.Code, message: d.Message, header: d.Header}
}

func clientLeft() *failure {
	return fail(telemetry.StatusClientLeft, codeClientLeft, "the client closed the request")
}

// Error lets a failure pass through a queue or a context.
func (f *failure) Error() string { return f.message }

func (f *failure) because(cause error) *failure {
	f.cause = cause
	return f
}

func (f *failure) retryAfter(wait time.Duration) *failure {
	f.header = http.Header{"Retry-After": {strconv.Itoa(int(wait.Seconds()))}}
	return f
}

// clip shortens a client's text for a message.
func clip(text string) string {
	const limit = 300
	if len(text) > limit {
		return text[:limit] + "..."
	}
	return text
}

// write sends the failure as a whole answer.
func (f *failure) write(w http.ResponseWriter, dialect meter.Dialect) {
	body := f.body
	if body == nil {
		own := apierror.New(f.status, f.code, f.message)
		if dialect == meter.Messages {
			own.Type = "error"
		}
		body = own.Line()
	}
	apierror.Write(w, f.status, f.header, body)
}

// event is the failure as the last event of a stream, in the form that the dialect's clients raise as an error.
func (f *failure) event(dialect meter.Dialect) []byte {
	body := apierror.New(f.status, f.code, f.message)
	switch dialect {
	case meter.OpenAI:
		return fmt.Appendf(nil, "data: %s\n", body.Line())
	case meter.Responses:
		body.Code, body.Message = f.code, f.message
	}
	body.Type = "error"
	return fmt.Appendf(nil, "event: error\ndata: %s\n", body.Line())
}
