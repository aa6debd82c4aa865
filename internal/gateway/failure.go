package gateway

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strconv"
	"time"

	"recua.dev/recua/internal/access"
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

type errorBody struct {
	// Type, Code and Message are at the top only where the Messages or Responses API has them there.
	Type    string      `json:"type,omitempty"`
	Code    string      `json:"code,omitempty"`
	Message string      `json:"message,omitempty"`
	Error   errorDetail `json:"error"`
}

type errorDetail struct {
	Message string  `json:"message"`
	Type    string  `json:"type"`
	Param   *string `json:"param"`
	Code    string  `json:"code"`
}

func errorType(status int) string {
	switch {
	case status == http.StatusUnauthorized:
		return "authentication_error"
	case status == http.StatusForbidden:
		return "permission_error"
	case status == http.StatusNotFound:
		return "not_found_error"
	case status == http.StatusTooManyRequests:
		return "rate_limit_error"
	case status < http.StatusInternalServerError:
		return "invalid_request_error"
	}
	return "api_error"
}

func (f *failure) encode(top errorBody) []byte {
	top.Error = errorDetail{Message: f.message, Type: errorType(f.status), Code: f.code}
	encoded, _ := json.Marshal(top) // Strings always encode.
	return encoded
}

// write sends the failure as a whole answer, in OpenAI's form.
func (f *failure) write(w http.ResponseWriter, dialect meter.Dialect) {
	body := f.body
	if body == nil {
		var top errorBody
		if dialect == meter.Messages {
			top.Type = "error"
		}
		body = append(f.encode(top), '\n')
	}
	maps.Copy(w.Header(), f.header.Clone())
	w.Header()["Content-Type"] = contentJSON
	w.WriteHeader(f.status)
	_, _ = w.Write(body) // It fails only when the client has left.
}

// event is the failure as the last event of a stream, in the form that the dialect's clients raise as an error.
func (f *failure) event(dialect meter.Dialect) []byte {
	switch dialect {
	case meter.Responses:
		return fmt.Appendf(nil, "event: error\ndata: %s\n\n", f.encode(errorBody{Type: "error", Code: f.code, Message: f.message}))
	case meter.Messages:
		return fmt.Appendf(nil, "event: error\ndata: %s\n\n", f.encode(errorBody{Type: "error"}))
	}
	return fmt.Appendf(nil, "data: %s\n\n", f.encode(errorBody{}))
}
