package v1alpha1

import "time"

// Duration is a length of time such as 90s, 10m or 1h30m.
//
// It is a string, so that no stored object can fail to decode and a value is shown as it was written. Its rule admits
// only what time.ParseDuration reads.
//
// +kubebuilder:validation:MaxLength=32
// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,6}([.][0-9]{1,9})?(ms|s|m|h)){1,2}([0-9]{1,6}([.][0-9]{1,9})?(ms|s))?$')",message="give a duration in ms, s, m or h, such as 90s or 1h30m; a day is 24h"
type Duration string

// NewDuration returns d in the API's form, to the millisecond.
func NewDuration(d time.Duration) *Duration {
	text := Duration(d.Round(time.Millisecond).String())
	return &text
}

// Or returns the duration, or fallback when it is unset.
func (d *Duration) Or(fallback time.Duration) time.Duration {
	if d == nil {
		return fallback
	}
	parsed, err := time.ParseDuration(string(*d))
	if err != nil {
		return fallback
	}
	return parsed
}
