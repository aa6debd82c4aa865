package routing

import "time"

// What is assumed until traffic says otherwise: roughly a large model on a data-centre GPU.
const (
	priorPerToken = 100e-6
	priorStep     = 15e-3
	// priorParity is the context of a batch at which reading it costs as much as reading the weights.
	priorParity = 250_000
	// attentionParity is the context at which a prompt token costs double. It is 30 to 60 thousand for common models.
	attentionParity = 40_000
)

// traffic is what a pool has learnt from its requests. Times are in seconds.
type traffic struct {
	tokens, bytes float64
	// duration is the mean time of a lease, and output its mean output tokens.
	duration, output, samples float64
	// private is the mean prompt tokens outside hot prefixes, and reused those of them that were cached.
	private, reused float64
	// prefill gives the time to the first token from {1, the request's work, the work ahead of it}.
	prefill fit
	// decode gives the time of a step from {1, the batch's context, nothing}.
	decode fit
}

func newTraffic() traffic {
	return traffic{
		tokens: 256, bytes: 1024, output: 256,
		prefill: fit{coef: [3]float64{0, priorPerToken, 0}},
		decode:  fit{coef: [3]float64{priorStep, priorStep / priorParity}},
	}
}

// work is the cost of computing the last uncached of a prompt's tokens, in tokens at the start of a prompt.
func work(uncached, tokens int) int {
	return uncached + uncached*(tokens-uncached/2)/attentionParity
}

func (t *traffic) tokensPerByte() float64 { return min(max(t.tokens/t.bytes, 1.0/16), 1) }

func (t *traffic) perToken() float64 { return max(t.prefill.coef[1], 1e-7) }

// serial is how far work that is ahead delays a prefill: near 1 for one engine, and 0 for a service that runs all at once.
func (t *traffic) serial() float64 { return min(t.prefill.coef[2]/t.perToken(), 1) }

func (t *traffic) step(context int) float64 { return t.decode.predict([3]float64{1, float64(context)}) }

func (t *traffic) perContext() float64 { return t.decode.coef[1] }

// reuse is how likely an ordinary block is to be hit again.
func (t *traffic) reuse() float64 { return min(t.reused/max(t.private, 1), 1) }

// expectedOutput knows only the mean and the client's limit.
func (t *traffic) expectedOutput(request *Request) float64 {
	if request.MaxOutput > 0 {
		return min(t.output, float64(request.MaxOutput))
	}
	return t.output
}

// learn takes in a request that ended well.
func (p *Pool) learn(l *Lease, result Result, now time.Duration) {
	t, r := &p.traffic, l.replica
	t.samples = min(t.samples+1, 200)
	t.duration += ((now - l.started).Seconds() - t.duration) / t.samples
	t.output += (float64(result.Output) - t.output) / t.samples
	if l.size >= minBlock {
		t.tokens, t.bytes = 0.99*t.tokens+float64(result.Input), 0.99*t.bytes+float64(l.size)
	}
	t.reused += (float64(max(result.Cached-l.hot, 0)) - t.reused) / t.samples
	t.private += (float64(max(result.Input-l.hot, 1)) - t.private) / t.samples
	if l.offloaded {
		if l.decodes {
			t.learnDecode(l, result.Output-1, now)
		}
		return
	}
	r.reportsHits = r.reportsHits || result.Cached > 0
	if r.reportsHits {
		p.correct(l, float64(result.Cached)/float64(result.Input))
	}
	x := [3]float64{1, float64(work(result.Input-min(result.Cached, result.Input), result.Input)), l.ahead}
	if !l.decodes && result.Output <= 1 {
		l.decodes, l.first = true, now
	}
	if l.decodes {
		t.learnPrefill(r, x, (l.first - l.started).Seconds())
	} else {
		l.first = l.started + seconds(t.prefill.predict(x)*r.prefillPace.factor)
		l.firstWork, l.firstDone = l.found, l.mark
	}
	t.learnDecode(l, result.Output-1, now)
}

func (t *traffic) learnPrefill(r *replica, x [3]float64, took float64) {
	predicted := t.prefill.predict(x)
	// Long waits vary more, so they count for less than their square.
	weight := 1000 / (1000 + x[1] + x[2])
	t.prefill.add(x, took/r.prefillPace.factor, weight, [3]float64{0, priorPerToken, 0}, [3]float64{1, 100, 1000})
	if t.samples > 8 {
		r.prefillPace.add(took, predicted)
	}
}

// learnDecode takes out the time that went to computing tokens, which leaves what the steps themselves cost.
func (t *traffic) learnDecode(l *Lease, steps int, now time.Duration) {
	if steps < 8 {
		return
	}
	r := l.replica
	load, total := r.load(), (now - l.first).Seconds()
	computed := r.backlog.done - l.firstDone + float64(steps*(l.firstWork.Running+load.Running))/2
	computing := computed * t.perToken() * r.prefillPace.factor
	if computing > total || total <= 0 {
		return
	}
	step, context := (total-computing)/float64(steps), (l.firstWork.Context+load.Context)/2
	predicted, share := t.step(context), (total-computing)/total
	weight := share * share * min(float64(steps)/64, 1)
	prior := [3]float64{priorStep, t.decode.coef[0] / priorParity}
	t.decode.add([3]float64{1, float64(context)}, step/r.decodePace.factor, weight, prior, [3]float64{0.1, priorParity / 2, 1})
	if t.samples > 8 {
		r.decodePace.add(weight*step, weight*predicted)
	}
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
