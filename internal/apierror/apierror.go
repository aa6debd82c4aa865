// Package apierror is the one form of the errors that a gateway's clients get, which is OpenAI's.
package apierror

import (
	"encoding/json"
	"maps"
	"net/http"
)

// Body is a whole error, as an answer or as an event.
type Body struct {
	// Type, Code and Message are at the top only where the Messages or Responses API has them there.
	Type    string `json:"type,omitempty"`
	Code    string `json:"code,omitempty"`
	Message string `json:"message,omitempty"`
	Error   Detail `json:"error"`
}

// Detail is what OpenAI's clients read.
type Detail struct {
	Message string  `json:"message"`
	Type    string  `json:"type"`
	Param   *string `json:"param"`
	Code    string  `json:"code"`
}

// New returns an error whose type follows from its status.
func New(status int, code, message string) Body {
	return Body{Error: Detail{Message: message, Type: typeOf(status), Code: code}}
}

func typeOf(status int) string {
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

// Line returns the error as one line of JSON, with its line end.
func (b Body) Line() []byte {
	encoded, _ := json.Marshal(b) // Strings always encode.
	return append(encoded, '\n')
}

// Write sends the JSON of an error as a whole answer, with some more headers.
func Write(w http.ResponseWriter, status int, header http.Header, body []byte) {
	maps.Copy(w.Header(), header.Clone())
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(body) // It fails only when the client has left.
}
