package weights

import (
	"errors"
	"fmt"
	"strings"
	"syscall"

	"recua.dev/recua/internal/weights/source"
)

// The reasons for a failed fetch, as status shows them.
const (
	ReasonInvalid  = "InvalidSource"
	ReasonNotFound = "WeightsNotFound"
	ReasonDenied   = "WeightsDenied"
	ReasonFormat   = "UnusableWeights"
	ReasonChanged  = "WeightsChanged"
	ReasonCorrupt  = "ChecksumMismatch"
	ReasonDiskFull = "DiskFull"
	ReasonFailed   = "DownloadFailed"
)

// Reason returns one word for the cause of an error from Fetch.
func Reason(err error) string {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.reason
	}
	if _, ok := errors.AsType[*FormatError](err); ok {
		return ReasonFormat
	}
	return ReasonFailed
}

// refusal is a failure that trying again at once would not mend.
type refusal struct{ reason, message string }

func (r *refusal) Error() string { return r.message }

func refuse(reason, format string, args ...any) error {
	return &refusal{reason, fmt.Sprintf(format, args...)}
}

// FormatError says that a source has no weights in any of the wanted formats.
type FormatError struct{ Have, Want []source.Format }

func (e *FormatError) Error() string {
	if len(e.Have) == 0 {
		return fmt.Sprintf("it holds no %s weights; name a repository, folder or file that does", joinFormats(e.Want, " or "))
	}
	return fmt.Sprintf("the weights are %s, and the engine needs %s", joinFormats(e.Have, " and "), joinFormats(e.Want, " or "))
}

func joinFormats(formats []source.Format, separator string) string {
	names := make([]string, len(formats))
	for i, f := range formats {
		names[i] = string(f)
	}
	return strings.Join(names, separator)
}

const makeRoom = "free space with recua cache prune, or give the cache a larger disk (RECUA_CACHE, or spec.storage.size on Kubernetes)"

func diskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}
