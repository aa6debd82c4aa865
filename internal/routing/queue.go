package routing

import (
	"slices"
	"sort"

	"recua.dev/recua/api/v1alpha1"
)

const (
	// ageing is for how many times the length of its own prefill a request lets later, shorter ones go first.
	ageing = 16
	// outputWeight is what an output token counts for against a prompt token in a caller's share.
	outputWeight = 2
)

// queue orders waiting requests: by priority, then the caller who has been served the fewest tokens, then the shortest
// prefill with ageing.
type queue struct {
	len   int
	flows []*flow
	byKey map[flowKey]*flow
	// floor is, for each priority, the service of the caller served last. A newcomer starts there, so that time spent
	// away earns no credit.
	floor [3]float64
}

type flowKey struct {
	rank   int
	caller string
}

// flow is one caller's requests of one priority.
type flow struct {
	flowKey
	waiting []*Lease
	served  float64
	// skipped is how many of the waiting could not be placed in this pass.
	skipped int
}

func keyOf(l *Lease) flowKey {
	key := flowKey{rank: 1, caller: l.request.Caller}
	switch l.request.Priority {
	case v1alpha1.PriorityCritical:
		key.rank = 0
	case v1alpha1.PrioritySheddable:
		key.rank = 2
	}
	return key
}

func (q *queue) push(l *Lease) {
	key := keyOf(l)
	f := q.byKey[key]
	if f == nil {
		if q.byKey == nil {
			q.byKey = map[flowKey]*flow{}
		}
		f = &flow{flowKey: key}
		q.byKey[key], q.flows = f, append(q.flows, f)
	}
	if len(f.waiting) == 0 {
		f.served = max(f.served, q.floor[key.rank])
	}
	at := sort.Search(len(f.waiting), func(i int) bool { return f.waiting[i].due > l.due })
	f.waiting, l.flow = slices.Insert(f.waiting, at, l), f
	q.len++
}

// shed refuses the request with the worst claim: of the lowest priority, from the caller with the most waiting. Among
// equals that is the newcomer.
func (q *queue) shed(newcomer *Lease) {
	worst := newcomer.flow
	for _, f := range q.flows {
		if len(f.waiting) > 0 && (f.rank > worst.rank || f.rank == worst.rank && len(f.waiting) > len(worst.waiting)) {
			worst = f
		}
	}
	victim := newcomer
	if worst != newcomer.flow {
		victim = worst.waiting[len(worst.waiting)-1]
	}
	q.remove(victim)
	victim.finishWait(ErrQueueFull)
}

func (q *queue) remove(l *Lease) {
	f := l.flow
	at := slices.Index(f.waiting, l)
	f.waiting, l.flow = slices.Delete(f.waiting, at, at+1), nil
	if q.len--; q.len == 0 {
		*q = queue{}
	}
}

func (q *queue) fail(err error, doomed func(*Lease) bool) {
	for _, f := range q.flows {
		for _, l := range slices.Clone(f.waiting) {
			if doomed(l) {
				q.remove(l)
				l.finishWait(err)
			}
		}
	}
}

// rewind starts a pass, and forgets the callers who neither wait nor owe.
func (q *queue) rewind() {
	crowded := len(q.flows) > q.len+DefaultMaxQueue
	q.flows = slices.DeleteFunc(q.flows, func(f *flow) bool {
		f.skipped = 0
		if len(f.waiting) > 0 || f.served > q.floor[f.rank] && !crowded {
			return false
		}
		delete(q.byKey, f.flowKey)
		return true
	})
}

// next is the first request that this pass has not skipped.
func (q *queue) next() *Lease {
	var best *Lease
	var bestFinish float64
	for _, f := range q.flows {
		if f.skipped == len(f.waiting) {
			continue
		}
		l := f.waiting[f.skipped]
		finish := f.served + float64(l.uncached)
		if best == nil || f.rank < best.flow.rank || f.rank == best.flow.rank && finish < bestFinish {
			best, bestFinish = l, finish
		}
	}
	return best
}

func (q *queue) skip(l *Lease) { l.flow.skipped++ }

// serve takes l out and charges its caller the expected tokens.
func (q *queue) serve(l *Lease, output float64) {
	f := l.flow
	l.charged = 1 + float64(l.tokens) + outputWeight*output
	// The floor moves even when every caller comes only once, or a long prompt could be passed for ever.
	q.floor[f.rank] = max(q.floor[f.rank]+l.charged/float64(q.len+len(q.flows)), f.served)
	f.served += l.charged
	q.remove(l)
}

// settle replaces the charge by what was used.
func (q *queue) settle(l *Lease, result Result) {
	if l.charged == 0 || result.Input == 0 {
		return
	}
	if f := q.byKey[keyOf(l)]; f != nil {
		f.served += float64(result.Input+outputWeight*result.Output) - l.charged
	}
}
