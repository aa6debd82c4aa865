package runtime

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/launch"
)

// fakeLauncher speaks the launcher's protocol without a socket, so that tests can run it in virtual time.
type fakeLauncher struct {
	mu      sync.Mutex
	status  launch.Status
	news    chan struct{}
	down    bool
	calls   int
	updates []int64
}

func (l *fakeLauncher) change(edit func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	edit()
	l.status.Serial++
	close(l.news)
	l.news = make(chan struct{})
}

func (l *fakeLauncher) RoundTrip(r *http.Request) (*http.Response, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls++
	if news := l.news; r.URL.Query().Get("after") == strconv.FormatUint(l.status.Serial, 10) {
		l.mu.Unlock()
		select {
		case <-news:
		case <-time.After(holdTimeout):
		case <-r.Context().Done():
		}
		l.mu.Lock()
	}
	if l.down || r.Header.Get("Authorization") != "Bearer token" {
		return nil, errors.New("refused")
	}
	if r.Method == http.MethodPut {
		var update launch.Update
		if err := json.NewDecoder(r.Body).Decode(&update); err != nil {
			return nil, err
		}
		l.updates = append(l.updates, update.Generation)
	}
	body, err := json.Marshal(l.status)
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(body))}, err
}

func followFake(t *testing.T, phase v1alpha1.ReplicaPhase) (*fakeLauncher, *follower, *atomic.Int32) {
	l := &fakeLauncher{status: launch.Status{Phase: phase}, news: make(chan struct{})}
	var changes atomic.Int32
	f := follow(t.Context(), &http.Client{Transport: l}, "launcher", "token", func() { changes.Add(1) })
	synctest.Wait()
	return l, f, &changes
}

func TestAQuietLauncherIsAskedTwiceAMinuteAndCausesNoReconcile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _, changes := followFake(t, v1alpha1.ReplicaReady)
		time.Sleep(10*time.Minute + time.Second)
		synctest.Wait()
		if l.calls != 22 || changes.Load() != 1 {
			t.Errorf("%d questions and %d reconciles", l.calls, changes.Load())
		}
	})
}

func TestProgressIsThrottledButItsEndIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, f, changes := followFake(t, v1alpha1.ReplicaDownloading)
		for done := range int64(95) {
			time.Sleep(100 * time.Millisecond)
			l.change(func() { l.status.Download = &v1alpha1.Progress{Done: done} })
		}
		time.Sleep(600 * time.Millisecond)
		if got := f.hearsay().report.Download.Done; got != 94 || changes.Load() > 12 {
			t.Errorf("progress is %d after %d reconciles", got, changes.Load())
		}
		l.change(func() { l.status.Phase = v1alpha1.ReplicaStarting })
		synctest.Wait()
		if phase := f.hearsay().report.Phase; phase != v1alpha1.ReplicaStarting {
			t.Errorf("phase is still %s", phase)
		}
	})
}

func TestTheLatestUpdateArrivesOnceTheLauncherIsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, f, changes := followFake(t, v1alpha1.ReplicaReady)
		l.change(func() { l.down = true })
		for generation := range int64(3) {
			f.offer(launch.Update{Generation: generation + 1})
		}
		time.Sleep(time.Minute)
		if known := f.hearsay(); time.Since(known.silentSince) != time.Minute || known.report == nil || changes.Load() != 2 {
			t.Errorf("while it is away: %+v", known)
		}
		l.change(func() { l.down = false })
		time.Sleep(time.Minute)
		synctest.Wait()
		if len(l.updates) != 1 || l.updates[0] != 3 || !f.hearsay().silentSince.IsZero() {
			t.Errorf("updates %v, silent since %v", l.updates, f.hearsay().silentSince)
		}
	})
}

func TestALauncherThatNeverRestsIsNotFollowedAtFullSpeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _, changes := followFake(t, v1alpha1.ReplicaStarting)
		for range 10_000 {
			time.Sleep(time.Millisecond)
			l.change(func() {})
		}
		if got := changes.Load(); got > 13*maxAnswersPerSecond {
			t.Errorf("%d reconciles in 10 s", got)
		}
	})
}
