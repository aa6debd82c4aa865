package telemetry

import (
	"slices"
	"time"
)

const ms = time.Millisecond

// bounds are the upper ends of every histogram's buckets but the last. Gateways of different versions add their
// histograms together, so these cannot change.
var bounds = [...]time.Duration{
	1 * ms, 5 * ms, 10 * ms, 20 * ms, 35 * ms, 50 * ms, 75 * ms, 100 * ms, 150 * ms, 250 * ms, 500 * ms, 750 * ms,
	1000 * ms, 2000 * ms, 5000 * ms, 10 * time.Second, 30 * time.Second, time.Minute, 3 * time.Minute, 10 * time.Minute,
}

func bucketOf(d time.Duration) int {
	bucket, _ := slices.BinarySearch(bounds[:], d)
	return bucket
}

// Mean is a sum of durations and their number.
type Mean struct {
	Count int64         `json:"count"`
	Sum   time.Duration `json:"sum"`
}

func (m *Mean) add(other Mean) { m.Count, m.Sum = m.Count+other.Count, m.Sum+other.Sum }

// Average is the mean, or 0 when Count is.
func (m Mean) Average() time.Duration { return m.Sum / time.Duration(max(m.Count, 1)) }

// Histogram is a distribution of durations within at most an hour.
type Histogram struct {
	Mean
	Buckets [len(bounds) + 1]uint32 `json:"buckets"`
}

func (h *Histogram) observe(d time.Duration) {
	h.Mean.add(Mean{1, d})
	h.Buckets[bucketOf(d)]++
}

func (h *Histogram) add(other *Histogram) {
	h.Mean.add(other.Mean)
	for i, count := range other.Buckets {
		h.Buckets[i] += count
	}
}

// Quantile estimates the duration that the share q of all stay under. It is 0 for an empty histogram.
func (h Histogram) Quantile(q float64) time.Duration {
	rank, lower := q*float64(h.Count), time.Duration(0)
	for i, upper := range bounds {
		count := float64(h.Buckets[i])
		if count == float64(h.Count) && count > 0 { // The buckets say less than the mean does.
			return h.Average()
		}
		if count > 0 && rank <= count {
			return lower + time.Duration(float64(upper-lower)*rank/count)
		}
		rank, lower = rank-count, upper
	}
	return min(lower, h.Sum)
}

// lifetime is a distribution since the process started, too wide to overflow.
type lifetime struct {
	seconds float64
	buckets [len(bounds) + 1]uint64
}

func (l *lifetime) observe(d time.Duration) {
	l.seconds += d.Seconds()
	l.buckets[bucketOf(d)]++
}
