package manifest

import (
	"cmp"
	"errors"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// RewordInvalid gives one error for each field that the API server refused, without the server's boilerplate.
func RewordInvalid(err error, reword func(field, message string) error) error {
	var status apierrors.APIStatus
	if !apierrors.IsInvalid(err) || !errors.As(err, &status) || status.Status().Details == nil {
		return err
	}
	var faults []error
	for _, cause := range status.Status().Details.Causes {
		if strings.Contains(cause.Message, "some validation rules were not checked") {
			continue
		}
		field, message := strings.TrimPrefix(cause.Field, "<nil>"), strings.Replace(cause.Message, cause.Field+" in body ", "", 1)
		if strings.Contains(message, "RFC 1123") {
			message, _, _ = strings.Cut(message, ": a lowercase")
			message += ": use lower-case letters, digits and '-'"
		}
		for _, noise := range []string{`Invalid value: "object": `, `Invalid value: "string": `, "Invalid value: "} {
			message = strings.TrimPrefix(message, noise)
		}
		faults = append(faults, reword(field, message))
	}
	return cmp.Or(errors.Join(faults...), err)
}

// FieldError is a rewording for an object that came from no file.
func FieldError(field, message string) error {
	return errors.New(strings.TrimPrefix(field+": "+message, ": "))
}
