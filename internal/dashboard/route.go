package dashboard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/internal/access"
	"recua.dev/recua/internal/apierror"
	"recua.dev/recua/internal/manifest"
)

const (
	maxBody        = 1 << 20
	requestTimeout = 30 * time.Second
)

// refusal is an error with the status to answer with.
type refusal struct {
	status  int
	message string
}

func (r refusal) Error() string { return r.message }

func badInput(format string, args ...any) error {
	return refusal{http.StatusBadRequest, fmt.Sprintf(format, args...)}
}

var errCannotManage = refusal{http.StatusForbidden, "An API key can call models but not manage them. Sign in with recua dashboard."}

// request is a call by a signed-in user.
type request struct {
	*http.Request

	credential string
	caller     *access.Caller
	// config and kube have the user's own rights. They are nil for an API key, which is never put to the API server.
	config *rest.Config
	kube   client.Client
}

func (r request) namespace() string { return r.PathValue("namespace") }

func (r request) key() client.ObjectKey {
	return client.ObjectKey{Namespace: r.namespace(), Name: r.PathValue("name")}
}

// answer sends a handler's result as JSON.
func answer[T any](handle func(*http.Request) (T, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
		defer cancel()
		result, err := handle(r.WithContext(ctx))
		if err != nil {
			writeError(w, err)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(result)
	})
}

// writeError uses the gateway's form, so that the page reads one kind of error.
func writeError(w http.ResponseWriter, err error) {
	status := statusOf(err)
	apierror.Write(w, status, nil, apierror.New(status, "dashboard_error", manifest.RewordInvalid(err, manifest.FieldError).Error()).Line())
}

func statusOf(err error) int {
	var own refusal
	var api apierrors.APIStatus
	switch {
	case errors.As(err, &own):
		return own.status
	case errors.As(err, &api) && api.Status().Code >= http.StatusBadRequest:
		return int(api.Status().Code)
	}
	return http.StatusBadGateway
}

func signedIn[T any](s *server, handle func(request) (T, error)) http.Handler {
	return answer(func(r *http.Request) (result T, err error) {
		call := request{Request: r, credential: access.Credential(r.Header)}
		var denial *access.Denial
		if call.caller, denial = s.Authenticate(r.Context(), call.credential); denial != nil {
			return result, refusal{denial.Status, denial.Message}
		}
		if call.caller == nil {
			return result, refusal{http.StatusUnauthorized, "Sign in first: run recua dashboard."}
		}
		if call.caller.Key == "" {
			call.config = s.ConfigFor(call.credential)
			if call.kube, err = client.New(call.config, s.clientOptions); err != nil {
				return result, err
			}
		}
		return handle(call)
	})
}

func managing[T any](s *server, handle func(request) (T, error)) http.Handler {
	return signedIn(s, func(r request) (result T, err error) {
		if r.kube == nil {
			return result, errCannotManage
		}
		return handle(r)
	})
}

func decode[T any](r *http.Request) (form T, err error) {
	decoder := json.NewDecoder(io.LimitReader(r.Body, maxBody))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&form); err != nil {
		return form, badInput("The request is not as expected: %v.", err)
	}
	return form, nil
}

// done is the answer to a change that has nothing to return.
type done struct{}
