package routing

import "time"

// traffic is what a pool has learnt from its requests.
type traffic struct {
	tokens, bytes float64
	// duration is the mean time of a lease in seconds, and output its mean output tokens.
	duration, output float64
}

func newTraffic() traffic { return traffic{tokens: 1024, bytes: 4096, output: 256} }

func (t *traffic) tokensPerByte() float64 { return min(max(t.tokens/t.bytes, 1.0/16), 1) }

func (t *traffic) secondsPerToken() float64 { return 1e-4 }

func (t *traffic) learn(l *Lease, result Result, now time.Duration) {
	const keep = 0.98
	t.duration = keep*t.duration + (1-keep)*(now-l.started).Seconds()
	if result.Input == 0 {
		return
	}
	t.output = keep*t.output + (1-keep)*float64(result.Output)
	if l.size >= minBlock {
		t.tokens, t.bytes = keep*t.tokens+float64(result.Input), keep*t.bytes+float64(l.size)
	}
}
