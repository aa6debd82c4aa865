// Package machine benchmarks recua up as a whole: its start, its size at rest and at scale, and a long run.
package machine

import (
	"slices"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"recua.dev/recua/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// size returns the resident megabytes of recua up, and the CPU time that it has used.
func size(b *testing.B, r *rig.Rig) (megabytes float64, cpu time.Duration) {
	p, err := process.NewProcess(int32(r.Up.PID))
	rig.Check(b, err)
	memory, err := p.MemoryInfo()
	rig.Check(b, err)
	times, err := p.Times()
	rig.Check(b, err)
	return float64(memory.RSS) / 1e6, time.Duration((times.User + times.System) * float64(time.Second))
}

// rest waits, and returns the megabytes afterwards and the share of a core used meanwhile, in percent.
func rest(b *testing.B, r *rig.Rig, d time.Duration) (megabytes, percent float64) {
	_, before := size(b, r)
	time.Sleep(d)
	megabytes, after := size(b, r)
	return megabytes, 100 * float64(after-before) / float64(d)
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// atMost reports a figure, and fails the benchmark when it misses its target.
func atMost(b *testing.B, value, target float64, unit string) {
	b.ReportMetric(value, unit)
	if value > target {
		b.Errorf("%.2f %s is over the target of %.2f", value, unit, target)
	}
}
