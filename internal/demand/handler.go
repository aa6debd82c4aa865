package demand

import (
	"cmp"
	"encoding/json"
	"net/http"
	"reflect"
	"slices"
	"sync"
	"time"
)

// Path is where a gateway's peer port serves the stream: one JSON Report a line.
const Path = "/demand"

const (
	busyTick  = 200 * time.Millisecond
	quietTick = 500 * time.Millisecond
	// urgentGap makes a burst of held requests a few reports, not one each.
	urgentGap = 20 * time.Millisecond
	// heartbeat repeats an unchanged report, so that a follower can tell a quiet gateway from a lost one.
	heartbeat = 3 * time.Second
	silence   = 5 * heartbeat
)

// Handler streams the reports of source until the request's context ends, so a server that stops must close its
// connections and not wait for them. It checks no credential, and it sorts the reports that source returns.
func Handler(source Source) http.Handler {
	return &handler{source: source, urgent: make(chan struct{})}
}

type handler struct {
	source Source

	mu sync.Mutex
	// urgent is closed and replaced by whichever stream receives from the source, which wakes all the others.
	urgent chan struct{}
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/x-ndjson")
	var last Report
	var sent time.Time
	for {
		urgent := h.nextUrgent()
		report := sorted(h.source.Demand())
		if time.Since(sent) >= heartbeat || !reflect.DeepEqual(report, last) {
			if send(w, report) != nil {
				return
			}
			last, sent = report, time.Now()
		}
		time.Sleep(urgentGap)
		select {
		case <-r.Context().Done():
			return
		case <-h.source.Urgent():
			h.wakeAll()
		case <-urgent:
		case <-time.After(tick(report)):
		}
	}
}

func (h *handler) nextUrgent() <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.urgent
}

func (h *handler) wakeAll() {
	h.mu.Lock()
	defer h.mu.Unlock()
	close(h.urgent)
	h.urgent = make(chan struct{})
}

func send(w http.ResponseWriter, report Report) error {
	control := http.NewResponseController(w)
	// A writer without deadlines still works; it only lacks the bound on a follower that stops reading.
	_ = control.SetWriteDeadline(time.Now().Add(silence))
	if err := json.NewEncoder(w).Encode(report); err != nil {
		return err
	}
	return control.Flush()
}

func tick(report Report) time.Duration {
	if slices.ContainsFunc(report.Models, Model.busy) {
		return busyTick
	}
	return quietTick
}

func sorted(report Report) Report {
	slices.SortFunc(report.Models, func(a, b Model) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	for _, model := range report.Models {
		slices.SortFunc(model.Replicas, func(a, b Replica) int { return cmp.Compare(a.Name, b.Name) })
	}
	return report
}
