package routing

import (
	"maps"
	"slices"
	"time"
)

const (
	// NewsInterval is how often News should be collected while there are other gateways.
	NewsInterval = 20 * time.Millisecond
	// An unchanged load is repeated after newsRepeat, and forgotten by a peer that hears nothing for newsLife.
	newsRepeat = time.Second
	newsLife   = 4 * time.Second
	// maxNewsBlocks bounds the placements between two collections. Those beyond it are not passed on.
	maxNewsBlocks = 1 << 16
)

// News is what one gateway tells the others of a pool: its whole load, and where it has sent prompts since the last news.
type News struct {
	Load       map[string]Work
	Placements []Placement
}

// Placement is one prompt that was sent to an endpoint. It holds hashes, and nothing of the text.
type Placement struct {
	Endpoint, Instance string
	Blocks             []Block
	Work               int
}

type outbox struct {
	placements []Placement
	blocks     int
	changed    bool
	// until is when to stop recording, so that a gateway without peers pays nothing.
	until, sent time.Duration
}

type peer struct {
	load  map[string]Work
	heard time.Duration
}

func (o *outbox) place(l *Lease, blocks []Block, now time.Duration) {
	o.changed = true
	if now < o.until && o.blocks < maxNewsBlocks {
		o.blocks += 1 + len(blocks)
		o.placements = append(o.placements, Placement{l.endpoint.Name, l.endpoint.Instance, slices.Clone(blocks), l.work.Prefill})
	}
}

// News returns what other gateways should hear, or nil when there is nothing.
func (p *Pool) News() *News {
	p.mu.Lock()
	defer p.mu.Unlock()
	now, o := p.clock.Now(), &p.outbox
	o.until = now + newsRepeat
	if !o.changed && (p.running == 0 || now-o.sent < newsRepeat) {
		return nil
	}
	news := &News{Load: map[string]Work{}, Placements: o.placements}
	for _, r := range p.replicas {
		if r.own.Running > 0 {
			news.Load[r.Name] = r.own
		}
	}
	*o = outbox{until: o.until, sent: now}
	return news
}

// Hear takes in the news of another gateway, and keeps it.
func (p *Pool) Hear(gateway string, news *News) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.clock.Now()
	for _, placed := range news.Placements {
		r := p.byName[placed.Endpoint]
		if r == nil || r.Instance != placed.Instance {
			continue
		}
		p.ahead(r, now)
		r.backlog.sent += float64(placed.Work)
		// Counted at once, or the backlog would be cut back to the load that was heard before.
		r.peers.Prefill += placed.Work
		if len(placed.Blocks) > 0 {
			p.credit(r, placed.Blocks, r.index.held(placed.Blocks, 0), now)
		}
	}
	if len(p.peers) == 0 {
		p.clock.AfterFunc(newsLife, p.forgetSilentPeers)
	}
	p.peers[gateway] = peer{load: news.Load, heard: now}
	p.sumPeers(now)
}

func (p *Pool) forgetSilentPeers() {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.clock.Now()
	maps.DeleteFunc(p.peers, func(_ string, other peer) bool { return now-other.heard >= newsLife })
	if len(p.peers) > 0 {
		p.clock.AfterFunc(newsRepeat, p.forgetSilentPeers)
	}
	p.sumPeers(now)
}

func (p *Pool) sumPeers(now time.Duration) {
	for _, r := range p.replicas {
		r.peers = Work{}
	}
	for _, other := range p.peers {
		for name, load := range other.load {
			if r := p.byName[name]; r != nil {
				r.peers = r.peers.plus(load, 1)
			}
		}
	}
	p.drain(now)
}
