// Package peer calls the port on which a gateway answers Recua's other parts.
package peer

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
)

// MaxJSON bounds a body of JSON, in either direction.
const MaxJSON = 256 << 20

// client takes no proxy from the environment and follows no redirect, so the token goes to the peer alone. It keeps no
// connection, since a gateway's address passes to another pod when it stops.
var client = &http.Client{
	Transport:     &http.Transport{DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// Refusal is the status of an answer other than 200.
type Refusal int

func (r Refusal) Error() string {
	return fmt.Sprintf("it answered %d %s", int(r), http.StatusText(int(r)))
}

// Open sends a request with the peer token, and returns the body of the answer. Only ctx bounds the time.
func Open(ctx context.Context, token, method, url string, body []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		_ = response.Body.Close()
		return nil, Refusal(response.StatusCode)
	}
	return response.Body, nil
}

// Call is Open for an answer that is one JSON value.
func Call[T any](ctx context.Context, token, method, url string, body []byte) (reply T, err error) {
	answer, err := Open(ctx, token, method, url, body)
	if err != nil {
		return reply, err
	}
	defer answer.Close()
	err = json.NewDecoder(io.LimitReader(answer, MaxJSON)).Decode(&reply)
	return reply, err
}
