// Package mesh carries routing.News between gateways, so that each knows the others' load and where they sent prompts.
//
// News is pushed and may be lost. Each carries its sender's whole load, and a lost placement costs at most a cache miss.
package mesh

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/gob"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/demand"
	"recua.dev/recua/internal/routing"
)

// Path is where a gateway's peer port takes news.
const Path = "/routing"

const (
	senderHeader = "X-Recua-Sender"
	listEvery    = time.Second
	// A gateway that has had no news for quietAfter looks for some only every quietInterval.
	quietAfter    = 5 * time.Second
	quietInterval = 250 * time.Millisecond
	sendTimeout   = 2 * time.Second
	// backlog is how many letters wait for a slow peer before new ones are dropped.
	backlog   = 16
	maxLetter = 64 << 20
)

// Name names a pool alike at every gateway.
type Name struct {
	Namespace, Model string
	Role             v1alpha1.Role
}

// Pools are a gateway's pools.
type Pools interface {
	// AllPools yields every pool.
	AllPools(yield func(name Name, pool *routing.Pool) bool)
	// Pool returns one, or nil.
	Pool(name Name) *routing.Pool
}

// letter is the news of all pools that have any.
type letter map[Name]*routing.News

// Mesh is one gateway's end. As an http.Handler it checks no credential.
type Mesh struct {
	pools    Pools
	gateways demand.Gateways
	token    string
	id       string
	client   *http.Client
}

type peer struct {
	letters chan []byte
	stop    context.CancelFunc
	// self is set once the address has turned out to be this gateway's own.
	self atomic.Bool
}

// New returns a Mesh that shows the peer token to the gateways listed.
func New(pools Pools, gateways demand.Gateways, token string) *Mesh {
	transport := &http.Transport{IdleConnTimeout: time.Minute}
	return &Mesh{pools: pools, gateways: gateways, token: token, id: rand.Text(), client: &http.Client{Transport: transport, Timeout: sendTimeout}}
}

func (m *Mesh) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	sender := r.Header.Get(senderHeader)
	if sender == m.id {
		w.WriteHeader(http.StatusConflict)
		return
	}
	var received letter
	if err := gob.NewDecoder(http.MaxBytesReader(w, r.Body, maxLetter)).Decode(&received); err != nil {
		http.Error(w, "reading the news: "+err.Error(), http.StatusBadRequest)
		return
	}
	for name, news := range received {
		if pool := m.pools.Pool(name); pool != nil {
			pool.Hear(sender, news)
		}
	}
	w.WriteHeader(http.StatusNoContent)
}

// Run sends this gateway's news until ctx ends. With no other gateway it only lists them, once a second.
func (m *Mesh) Run(ctx context.Context) {
	var senders sync.WaitGroup
	defer m.client.CloseIdleConnections()
	defer senders.Wait()
	peers := map[string]*peer{}
	var listed, told time.Time
	for ctx.Err() == nil {
		if time.Since(listed) >= listEvery {
			listed = time.Now()
			m.track(ctx, peers, &senders)
		}
		pause := listEvery
		if others := slices.DeleteFunc(slices.Collect(maps.Values(peers)), func(p *peer) bool { return p.self.Load() }); len(others) > 0 {
			if m.tell(others) {
				told = time.Now()
			}
			if pause = quietInterval; time.Since(told) < quietAfter {
				pause = routing.NewsInterval
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

// track makes peers the gateways that are listed now. When they cannot be listed, those known stay.
func (m *Mesh) track(ctx context.Context, peers map[string]*peer, senders *sync.WaitGroup) {
	urls, err := m.gateways(ctx)
	if err != nil {
		return
	}
	for url, p := range peers {
		if !slices.Contains(urls, url) {
			p.stop()
			delete(peers, url)
		}
	}
	for _, url := range urls {
		if peers[url] == nil {
			ctx, stop := context.WithCancel(ctx)
			p := &peer{letters: make(chan []byte, backlog), stop: stop}
			// An empty letter finds out at once whether the address is our own.
			p.letters <- encode(letter{})
			peers[url] = p
			senders.Go(func() { m.deliver(ctx, url, p) })
		}
	}
}

// tell says whether there was any news.
func (m *Mesh) tell(peers []*peer) bool {
	all := letter{}
	for name, pool := range m.pools.AllPools {
		if news := pool.News(); news != nil {
			all[name] = news
		}
	}
	if len(all) == 0 {
		return false
	}
	body := encode(all)
	for _, p := range peers {
		select {
		case p.letters <- body:
		default:
		}
	}
	return true
}

func encode(l letter) []byte {
	var body bytes.Buffer
	// Encoding fails only for a type that gob cannot carry.
	_ = gob.NewEncoder(&body).Encode(l)
	return body.Bytes()
}

func (m *Mesh) deliver(ctx context.Context, url string, p *peer) {
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case body := <-p.letters:
			err := m.post(ctx, url, body)
			if errors.Is(err, errSelf) {
				p.self.Store(true)
				return
			}
			if err != nil && !failing && ctx.Err() == nil {
				slog.Info("another gateway does not take routing news; it routes without this one's load", "gateway", url, "error", err)
			}
			failing = err != nil
		}
	}
}

var errSelf = errors.New("the gateway is this one")

func (m *Mesh) post(ctx context.Context, url string, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url+Path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+m.token)
	request.Header.Set(senderHeader, m.id)
	response, err := m.client.Do(request)
	if err != nil {
		return err
	}
	_ = response.Body.Close()
	switch response.StatusCode {
	case http.StatusNoContent:
		return nil
	case http.StatusConflict:
		return errSelf
	}
	return fmt.Errorf("it answered %s", response.Status)
}
