package kubeclient

import (
	"testing"
	"time"
)

func TestARefusalKeepsItsWordsForAWhileAndUntilASuccess(t *testing.T) {
	var r Refusal[string]
	start := time.Now()
	expect := func(words string, after time.Duration, want string) {
		t.Helper()
		if got := r.Steady(words, start.Add(after)); got != want {
			t.Errorf("after %v status says %q; want %q", after, got, want)
		}
	}
	expect("first", 0, "first")
	expect("second", WordingHeld-1, "first")
	expect("third", WordingHeld, "third")
	r.Clear()
	expect("fourth", WordingHeld, "fourth")
}
