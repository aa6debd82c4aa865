package sim

import (
	"context"
	"errors"
	"flag"
	"net/http"
	"time"
)

// The faults that a request can ask for in its field sim_fault.
const (
	faultError = "error"
	faultReset = "reset"
	faultCut   = "cut"
	faultHang  = "hang"
	faultExit  = "exit"
)

type faultOptions struct {
	startDelay, exitAfter, unhealthyAfter, idleClose time.Duration
	failStart                                        string
	failEvery, resetEvery, cutEvery                  int64
	failStatus                                       int
	noTokenize, ignoreTerm                           bool
}

func (f *faultOptions) flags(set *flag.FlagSet) {
	set.DurationVar(&f.startDelay, "sim-start-delay", 0, "time before it listens")
	set.StringVar(&f.failStart, "sim-fail-start", "", "exit with this message in place of listening")
	set.DurationVar(&f.exitAfter, "sim-exit-after", 0, "crash this long after getting ready")
	set.DurationVar(&f.unhealthyAfter, "sim-unhealthy-after", 0, "answer /health with 503 from this long after getting ready")
	set.DurationVar(&f.idleClose, "sim-idle-close", 0, "close idle connections after this long (default: as vLLM, 5s)")
	set.Int64Var(&f.failEvery, "sim-fail-every", 0, "answer every Nth request with an error")
	set.IntVar(&f.failStatus, "sim-fail-status", http.StatusInternalServerError, "the status of those errors")
	set.Int64Var(&f.resetEvery, "sim-reset-every", 0, "close the connection of every Nth request without a byte")
	set.Int64Var(&f.cutEvery, "sim-cut-every", 0, "close the connection of every Nth request halfway through its output")
	set.BoolVar(&f.noTokenize, "sim-no-tokenize", false, "have no tokenize or render route")
	set.BoolVar(&f.ignoreTerm, "sim-ignore-sigterm", false, "go on serving until killed")
}

func (f *faultOptions) start(ctx context.Context) error {
	if err := sleep(ctx, f.startDelay); err != nil || f.failStart == "" {
		return err
	}
	return errors.New(f.failStart)
}

// live returns when the engine is to end.
func (f *faultOptions) live(ctx context.Context) error {
	if f.exitAfter == 0 {
		<-ctx.Done()
		return nil
	}
	if err := sleep(ctx, f.exitAfter); err != nil {
		return err
	}
	return errors.New("simulated crash (--sim-exit-after)")
}

// of returns the fault of the nth request, counted from 1.
func (f *faultOptions) of(n int64) string {
	due := func(every int64) bool { return every > 0 && n%every == 0 }
	switch {
	case due(f.failEvery):
		return faultError
	case due(f.resetEvery):
		return faultReset
	case due(f.cutEvery):
		return faultCut
	}
	return ""
}

// inject carries out the faults that come before any output.
func (s *server) inject(ctx context.Context, fault string) error {
	switch fault {
	case "", faultCut:
		return nil
	case faultError:
		return refusal(s.faults.failStatus, "simulated failure")
	case faultReset:
		panic(http.ErrAbortHandler)
	case faultExit:
		s.die(errors.New("simulated crash (sim_fault)"))
	case faultHang:
	default:
		return badRequest("sim_fault %q: use error, reset, cut, hang or exit", fault)
	}
	<-ctx.Done()
	panic(http.ErrAbortHandler)
}
