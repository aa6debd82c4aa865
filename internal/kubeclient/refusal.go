package kubeclient

import "time"

// WordingHeld is how long a Refusal keeps its words.
const WordingHeld = 5 * time.Second

// Refusal keeps the words of a lasting failure steady, for a reconciler that shows them in status. They often differ on
// each try, by a generated name, a port or a request's id. Each try would then write status, and that write would bring
// the next try at once, past every back-off.
type Refusal[T any] struct {
	words T
	since time.Time
}

// Steady returns what status is to say of a try that has failed.
func (r *Refusal[T]) Steady(words T, now time.Time) T {
	if now.Sub(r.since) >= WordingHeld {
		r.words, r.since = words, now
	}
	return r.words
}

// Clear notes a try that has succeeded.
func (r *Refusal[T]) Clear() { *r = Refusal[T]{} }
