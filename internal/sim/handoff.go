package sim

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"
)

const (
	// leaseTime is how long vLLM holds a prefilled prompt, and pairTime how long SGLang waits for the other leg.
	leaseTime = 30 * time.Second
	pairTime  = 300 * time.Second
)

// ticket stands for a prompt's cache on its way between two engines.
type ticket struct {
	Engine       string
	Room, Digest uint64
}

// handoffs are the prompts that a prefill engine holds. Each can be taken once.
type handoffs struct {
	mu      sync.Mutex
	offers  map[uint64]*offer
	arrived chan struct{}
}

type offer struct {
	digest uint64
	taken  chan struct{}
}

func (h *handoffs) put(t ticket) *offer {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.offers == nil {
		h.offers = map[uint64]*offer{}
	}
	o := &offer{digest: t.Digest, taken: make(chan struct{})}
	h.offers[t.Room] = o
	if h.arrived != nil {
		close(h.arrived)
		h.arrived = nil
	}
	return o
}

// claim removes a room's offer. When there is none it returns a channel that closes at the next offer.
func (h *handoffs) claim(room uint64) (*offer, <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	o := h.offers[room]
	delete(h.offers, room)
	if h.arrived == nil {
		h.arrived = make(chan struct{})
	}
	return o, h.arrived
}

func (h *handoffs) offer(t ticket) {
	h.put(t)
	time.AfterFunc(leaseTime, func() { h.claim(t.Room) })
}

func (h *handoffs) offerAndWait(ctx context.Context, t ticket) error {
	ctx, cancel := context.WithTimeout(ctx, pairTime)
	defer cancel()
	defer h.claim(t.Room)
	select {
	case <-h.put(t).taken:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (h *handoffs) take(ctx context.Context, t ticket, wait bool) error {
	for {
		o, next := h.claim(t.Room)
		switch {
		case o != nil && o.digest != t.Digest:
			return errors.New("the two engines were sent different prompts")
		case o != nil:
			close(o.taken)
			return nil
		case !wait:
			return errors.New("the blocks were taken already, or their lease has ended")
		}
		select {
		case <-next:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

var sideChannel = &http.Client{Timeout: pairTime, Transport: &http.Transport{DisableKeepAlives: true}}

func pull(ctx context.Context, peer string, t ticket) error {
	body, err := json.Marshal(t)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+peer+"/pull", bytes.NewReader(body))
	if err != nil {
		return err
	}
	resp, err := sideChannel.Do(req)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode == http.StatusOK {
		return nil
	}
	refused := struct{ Error apiError }{apiError{Message: resp.Status}}
	_ = json.NewDecoder(io.LimitReader(resp.Body, 4096)).Decode(&refused)
	return errors.New(refused.Error.Message)
}
