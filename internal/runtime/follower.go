package runtime

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/launch"
)

const (
	// answerTimeout is how long a launcher may take to answer, on top of the 30 s for which it may hold a question.
	answerTimeout = 5 * time.Second
	holdTimeout   = 30 * time.Second
	// silenceLimit is how long a launcher may leave every question unanswered before that is news.
	silenceLimit = 20 * time.Second
	// progressInterval is the least time between two status writes that differ only in a download's progress.
	progressInterval = time.Second
	// A launcher is the tenant's process, and these bound what it can cost the controller.
	maxAnswersPerSecond = 10
	maxReportBytes      = 4 << 20
)

// follower keeps up with one launcher by long polls, and calls changed when there is news.
type follower struct {
	client  *http.Client
	address string
	token   string
	changed func()
	cancel  context.CancelFunc
	updates chan launch.Update

	mu        sync.Mutex
	known     hearsay
	published time.Time
	// withheld is progress that came too soon after the last.
	withheld *launch.Status
	offered  int64
}

func follow(ctx context.Context, client *http.Client, address, token string, changed func()) *follower {
	ctx, cancel := context.WithCancel(ctx)
	f := &follower{client: client, address: address, token: token, changed: changed, cancel: cancel, updates: make(chan launch.Update, 1)}
	go f.poll(ctx)
	go f.push(ctx)
	return f
}

func (f *follower) hearsay() hearsay {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.known
}

func (f *follower) poll(ctx context.Context) {
	var last *launch.Status
	answers := rate.NewLimiter(maxAnswersPerSecond, 2*maxAnswersPerSecond)
	for ctx.Err() == nil {
		status, err := f.ask(ctx, last)
		if last = status; err == nil {
			f.heard(status)
			_ = answers.Wait(ctx)
			continue
		}
		// A launcher that has just started listens within milliseconds, and waking a Model waits for it.
		pause(ctx, min(max(f.missed(err)/10, 5*time.Millisecond), 2*time.Second))
	}
}

func (f *follower) ask(ctx context.Context, last *launch.Status) (*launch.Status, error) {
	path, timeout := launch.PathStatus, answerTimeout
	if last != nil {
		path, timeout = fmt.Sprintf("%s?after=%d", path, last.Serial), timeout+holdTimeout
	}
	body, err := f.call(ctx, http.MethodGet, path, nil, timeout)
	if err != nil {
		return nil, err
	}
	status := new(launch.Status)
	if err := json.Unmarshal(body, status); err != nil {
		return nil, fmt.Errorf("reading the launcher's status: %w", err)
	}
	return status, nil
}

func (f *follower) heard(status *launch.Status) {
	f.mu.Lock()
	defer f.mu.Unlock()
	before := f.known
	if before.silentSince.IsZero() && before.report != nil {
		if before.report.Serial == status.Serial {
			return
		}
		wait := progressInterval - time.Since(f.published)
		if wait > 0 && before.report.Phase == v1alpha1.ReplicaDownloading && status.Phase == v1alpha1.ReplicaDownloading {
			if f.withheld == nil {
				time.AfterFunc(wait, f.publishWithheld)
			}
			f.withheld = status
			return
		}
	}
	f.publish(status)
}

func (f *follower) publishWithheld() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.withheld != nil {
		f.publish(f.withheld)
	}
}

func (f *follower) publish(status *launch.Status) {
	f.known, f.published, f.withheld = hearsay{report: status}, time.Now(), nil
	f.changed()
}

// missed records an unanswered question, and returns how long the launcher has been silent.
func (f *follower) missed(err error) time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.known.silentSince.IsZero() {
		slog.Debug("a launcher does not answer", "address", f.address, "error", err)
		f.known.silentSince = time.Now()
		time.AfterFunc(silenceLimit, f.reportSilence)
	}
	return time.Since(f.known.silentSince)
}

func (f *follower) reportSilence() {
	if !f.hearsay().silentSince.IsZero() {
		f.changed()
	}
}

// offer has the update sent, in place of any that is still waiting. It must not be called concurrently.
func (f *follower) offer(update launch.Update) {
	if update.Generation == f.offered {
		return
	}
	f.offered = update.Generation
	select {
	case <-f.updates:
	default:
	}
	f.updates <- update
}

func (f *follower) push(ctx context.Context) {
	var update launch.Update
	var retry <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case update = <-f.updates:
		case <-retry:
		}
		retry = nil
		if err := f.send(ctx, update); err != nil {
			slog.Debug("updating a launcher", "address", f.address, "error", err)
			retry = time.After(time.Second)
		}
	}
}

func (f *follower) send(ctx context.Context, update launch.Update) error {
	body, err := json.Marshal(update)
	if err != nil {
		return err
	}
	_, err = f.call(ctx, http.MethodPut, launch.PathUpdate, body, answerTimeout)
	return err
}

func (f *follower) call(ctx context.Context, method, path string, body []byte, timeout time.Duration) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, "http://"+f.address+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+f.token)
	response, err := f.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode/100 != 2 {
		return nil, fmt.Errorf("the launcher answered %s", response.Status)
	}
	return io.ReadAll(io.LimitReader(response.Body, maxReportBytes))
}

// launcherClient uses no proxy and follows no redirect: a pod is the tenant's, and must not steer the controller.
func launcherClient() *http.Client {
	return &http.Client{
		Transport:     &http.Transport{IdleConnTimeout: time.Minute, ReadBufferSize: 1024, WriteBufferSize: 1024},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
