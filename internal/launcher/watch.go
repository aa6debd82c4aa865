package launcher

import (
	"context"
	"time"

	"recua.dev/recua/internal/engine"
)

// loadEvery is how many health checks pass between two looks at the metrics, which cost the engine far more.
const loadEvery = 15

// watch fails the member when its engine has frozen.
func (m *member) watch(ctx context.Context, running *child) {
	v := vitals{patience: m.patience}
	for round := 1; pause(ctx, m.patience.between); round++ {
		began := time.Now()
		err := m.client.health(ctx, m.patience.probe)
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			err = v.silent(began, time.Now(), running.cpuTime(ctx), err)
		} else if v.answered(); round%loadEvery == 0 {
			err = v.worked(time.Now(), m.load(ctx))
		}
		if err != nil {
			m.fail(err)
			return
		}
	}
}

// vitals tells a frozen engine from a busy one. A busy engine may miss its health checks, but it uses the processor.
type vitals struct {
	patience patience

	// mute is when the present run of failed checks began. Since still, the engine has used no more than cpu.
	mute, still time.Time
	cpu         time.Duration

	// Since stalled, the engine has had requests and its counters have stood at work.
	stalled time.Time
	work    float64
}

// idleCPU is what the timers of a deadlocked process may use between two checks.
const idleCPU = 50 * time.Millisecond

func (v *vitals) answered() { v.mute = time.Time{} }

// silent takes a check that failed, and the processor time used so far.
func (v *vitals) silent(began, now time.Time, cpu time.Duration, cause error) error {
	if v.mute.IsZero() {
		v.mute, v.still = began, now
	} else if (cpu - v.cpu).Abs() > idleCPU {
		v.still = now
	}
	v.cpu = cpu
	if now.Sub(v.still) >= v.patience.frozen || now.Sub(v.mute) >= v.patience.stuck {
		return failf("EngineFrozen", "the engine has failed its health check for %v: %v", now.Sub(v.mute).Round(time.Second), cause)
	}
	return nil
}

// worked takes the metrics of an engine that answers. One whose GPUs are deadlocked does, while no token comes.
func (v *vitals) worked(now time.Time, load engine.Load) error {
	if load.Running == 0 || load.Work == 0 || load.Work != v.work || v.stalled.IsZero() {
		v.stalled, v.work = now, load.Work
	}
	if now.Sub(v.stalled) >= v.patience.stuck {
		return failf("EngineFrozen", "the engine has %d requests and has made no token for %v", load.Running, now.Sub(v.stalled).Round(time.Second))
	}
	return nil
}
