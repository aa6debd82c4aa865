package usage

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync"
	"time"

	"recua.dev/recua/internal/peer"
)

// PeerPath is where a gateway's peer port serves its Peers.
const PeerPath = "/usage"

const peerTimeout = 10 * time.Second

// Peers is the Archive of a gateway that has neither a disk nor Valkey. It keeps its own records in memory, reads
// those of the other gateways from them, and hands its own to one of them when it stops.
type Peers struct {
	// Gateways lists the peer ports of all gateways, this one's included. Nil means that there is no other.
	Gateways func(ctx context.Context) ([]string, error)
	Token    string

	mu      sync.Mutex
	id      string
	records map[Subject]Totals
	leaving bool
	// flush brings in what the gateway's ledger has gathered.
	flush func(context.Context) error
}

// Ledger returns the ledger that fills this archive.
func (p *Peers) Ledger(id string) *Ledger {
	ledger := NewLedger(p)
	p.id, p.records, p.flush = id, map[Subject]Totals{}, ledger.Flush
	return ledger
}

// Add implements Archive.
func (p *Peers) Add(_ context.Context, _ string, records []Record) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.leaving {
		return errors.New("this gateway is stopping")
	}
	for _, r := range records {
		p.records[r.Subject] = p.records[r.Subject].Plus(r.Totals)
	}
	return nil
}

func (p *Peers) own(q Query) []Record {
	p.mu.Lock()
	defer p.mu.Unlock()
	oldest := Day(time.Now().Add(-Retention))
	var records []Record
	for s, totals := range p.records {
		if s.Day < oldest {
			delete(p.records, s)
		} else if q.Matches(s) {
			records = append(records, Record{s, totals})
		}
	}
	return records
}

// Read implements Archive. It fails when a gateway does not answer, rather than give a sum that is too low.
func (p *Peers) Read(ctx context.Context, q Query) ([]Record, error) {
	gateways, err := p.gateways(ctx)
	if err != nil {
		return nil, err
	}
	records := p.own(q)
	for _, gateway := range gateways {
		theirs, err := p.call(ctx, http.MethodGet, gateway, url.Values{"namespace": {q.Namespace}, "from": {q.From}, "to": {q.To}}, nil)
		if err != nil && !errors.Is(err, errSelf) {
			return nil, fmt.Errorf("the gateway at %s: %w", gateway, err)
		}
		records = append(records, theirs...)
	}
	return records, nil
}

// HandOver moves the records to a gateway that is not stopping.
func (p *Peers) HandOver(ctx context.Context) error {
	p.mu.Lock()
	p.leaving = true
	p.mu.Unlock()
	records := p.own(Query{To: "9999"})
	if len(records) == 0 || p.Gateways == nil {
		return nil
	}
	body, err := json.Marshal(records)
	if err != nil {
		return err
	}
	gateways, err := p.Gateways(ctx)
	for _, gateway := range gateways {
		if _, err = p.call(ctx, http.MethodPost, gateway, url.Values{}, body); err == nil {
			p.mu.Lock()
			clear(p.records)
			p.mu.Unlock()
			return nil
		}
	}
	return errors.Join(errors.New("no other gateway took the usage records; install Valkey to keep them"), err)
}

func (p *Peers) gateways(ctx context.Context) ([]string, error) {
	if p.Gateways == nil {
		return nil, nil
	}
	return p.Gateways(ctx)
}

// errSelf is what a gateway answers to its own call.
const errSelf = peer.Refusal(http.StatusLoopDetected)

func (p *Peers) call(ctx context.Context, method, gateway string, query url.Values, body []byte) ([]Record, error) {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	query.Set("sender", p.id)
	return peer.Call[[]Record](ctx, p.Token, method, gateway+PeerPath+"?"+query.Encode(), body)
}

// ServeHTTP answers the other gateways. The caller checks their credential.
func (p *Peers) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	if query.Get("sender") == p.id {
		w.WriteHeader(int(errSelf))
		return
	}
	if r.Method == http.MethodGet {
		_ = p.flush(r.Context()) // Fails only while stopping, when everything was flushed before.
		_ = json.NewEncoder(w).Encode(p.own(Query{Namespace: query.Get("namespace"), From: query.Get("from"), To: query.Get("to")}))
		return
	}
	var records []Record
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, peer.MaxJSON)).Decode(&records); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	} else if err := p.Add(r.Context(), "", records); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	} else {
		_, _ = io.WriteString(w, "[]")
	}
}
