package launcher

import (
	"encoding/json"
	"net/http"
	"reflect"
	"strconv"
	"sync"
	"time"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/launch"
	"recua.dev/recua/internal/trust"
)

const (
	longPoll      = 30 * time.Second
	maxUpdateSize = 8 << 20
)

// board is where the member and its runtime leave word for one another.
type board struct {
	mu     sync.Mutex
	status launch.Status
	// changed is closed and replaced with every change of status.
	changed chan struct{}
	update  launch.Update
	// updated has a value while the member has not looked at the latest update.
	updated chan struct{}
}

func newBoard(spec v1alpha1.ReplicaSpec) *board {
	return &board{
		status:  launch.Status{Version: launch.Version, Serial: 1, Phase: v1alpha1.ReplicaStarting},
		changed: make(chan struct{}),
		update:  launch.Update{Adapters: spec.Adapters, DrainTimeout: spec.DrainTimeout},
		updated: make(chan struct{}, 1),
	}
}

// change applies edit, which must replace what the status points to and never write through it.
func (b *board) change(edit func(*launch.Status)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	before := b.status
	if edit(&b.status); reflect.DeepEqual(before, b.status) {
		return
	}
	b.status.Serial++
	close(b.changed)
	b.changed = make(chan struct{})
}

func (b *board) enter(phase v1alpha1.ReplicaPhase, reason, message string) {
	b.change(func(s *launch.Status) { s.Phase, s.Reason, s.Message, s.Download = phase, reason, message, nil })
}

func (b *board) read() (launch.Status, <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.status, b.changed
}

func (b *board) latest() launch.Update {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.update
}

func (b *board) handler(token string) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET "+launch.PathStatus, trust.Require(token, http.HandlerFunc(b.serveStatus)))
	mux.Handle("PUT "+launch.PathUpdate, trust.Require(token, http.HandlerFunc(b.serveUpdate)))
	mux.HandleFunc("GET "+launch.PathLive, func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET "+launch.PathReady, func(w http.ResponseWriter, _ *http.Request) {
		if status, _ := b.read(); status.Phase != v1alpha1.ReplicaReady {
			http.Error(w, string(status.Phase), http.StatusServiceUnavailable)
		}
	})
	return mux
}

func (b *board) serveStatus(w http.ResponseWriter, r *http.Request) {
	status, changed := b.read()
	if r.URL.Query().Get("after") == strconv.FormatUint(status.Serial, 10) {
		select {
		case <-changed:
		case <-time.After(longPoll):
		case <-r.Context().Done():
		}
		status, _ = b.read()
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(status)
}

func (b *board) serveUpdate(w http.ResponseWriter, r *http.Request) {
	var update launch.Update
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxUpdateSize)).Decode(&update); err != nil {
		http.Error(w, "reading the update: "+err.Error(), http.StatusBadRequest)
		return
	}
	b.change(func(s *launch.Status) { b.update, s.Generation = update, update.Generation })
	select {
	case b.updated <- struct{}{}:
	default:
	}
}
