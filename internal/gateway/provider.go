package gateway

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/gateway/upstream"
)

const (
	// providerIdleTimeout is long, since a new connection to a distant server costs several round trips.
	providerIdleTimeout = 50 * time.Second
	credentialLifetime  = 30 * time.Second
	probeInterval       = 3 * time.Second
	probeTimeout        = 5 * time.Second
	// probesToFail is how many checks in a row a server must fail to leave routing.
	probesToFail = 2
)

// provider is the servers of one version of an external Model.
type provider struct {
	model   *model
	secret  *v1alpha1.SecretKey
	targets []*target

	credential atomic.Pointer[credential]
	reading    singleflight.Group

	// used is set by each request, and checking while a round of checks is due or running.
	used, checking atomic.Bool
	// failures counts each target's failed checks in a row. Only the round of checks touches it.
	failures []int
}

type credential struct {
	key  string
	err  error
	read time.Time
}

// setProvider replaces the external servers. New ones enter routing before the old ones leave it.
func (m *model) setProvider(s *settings) {
	var next *provider
	if s.External != nil {
		next = newProvider(m, s)
		for _, t := range next.targets {
			m.route(t)
		}
	}
	if previous := m.external.Swap(next); previous != nil {
		for _, t := range previous.targets {
			if m.routed[t.name] == t {
				m.unroute(t)
			}
			t.conns.Retire()
		}
	}
}

func newProvider(m *model, s *settings) *provider {
	p := &provider{model: m, secret: s.External.Credential}
	seen := map[string]bool{}
	for _, text := range s.External.URLs {
		server, err := parseServer(text)
		if err != nil {
			slog.Warn("skipping an external URL", "namespace", m.namespace, "model", m.name, "error", err)
			continue
		}
		if name := server.Host + server.Prefix; !seen[name] {
			seen[name] = true
			t := newTarget(name, cmp.Or(s.External.Model, s.Name))
			t.provider, t.conns, t.takesSalt = p, upstream.NewPool(server), true
			p.targets = append(p.targets, t)
		}
	}
	p.failures = make([]int, len(p.targets))
	return p
}

// parseServer takes a base URL with or without the /v1 that OpenAI's clients want.
func parseServer(text string) (upstream.Server, error) {
	base, err := url.Parse(strings.TrimSpace(text))
	if err != nil {
		return upstream.Server{}, errors.Unwrap(err) // The URL itself may hold a password.
	}
	server := upstream.Server{
		Address:     net.JoinHostPort(base.Hostname(), cmp.Or(base.Port(), "80")),
		Host:        base.Host,
		Prefix:      strings.TrimSuffix(strings.TrimRight(base.EscapedPath(), "/"), "/v1"),
		IdleTimeout: providerIdleTimeout,
	}
	if base.Scheme == "https" {
		server.Address = net.JoinHostPort(base.Hostname(), cmp.Or(base.Port(), "443"))
		server.TLS = func() *tls.Config { return nil }
		server.Proxy, err = http.ProxyFromEnvironment(&http.Request{URL: base})
	}
	return server, err
}

// key returns the provider's API key, or "" when it needs none. A stale one is used while it is read again.
func (p *provider) key() (string, error) {
	if p.secret == nil {
		return "", nil
	}
	known := p.credential.Load()
	switch {
	case known == nil || known.err != nil && time.Since(known.read) > time.Second:
		<-p.reading.DoChan("", p.readCredential)
		known = p.credential.Load()
	case time.Since(known.read) > credentialLifetime:
		p.reading.DoChan("", p.readCredential)
	}
	return known.key, known.err
}

func (p *provider) readCredential() (any, error) {
	next := &credential{}
	next.key, next.err = p.readKey()
	if known := p.credential.Load(); next.err != nil && !errors.Is(next.err, fs.ErrNotExist) && known != nil && known.err == nil {
		next.key, next.err = known.key, nil // The API server is away.
	}
	next.read = time.Now()
	p.credential.Store(next)
	return nil, nil
}

func (p *provider) readKey() (string, error) {
	reader := p.model.options.Secrets
	if reader == nil {
		return "", errors.New("this gateway cannot read Secrets")
	}
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	values, err := reader.Read(ctx, p.model.namespace, p.secret.Name)
	if err != nil {
		return "", err
	}
	name := cmp.Or(p.secret.Key, "api-key")
	key := strings.TrimSpace(values[name])
	if key == "" {
		return "", fmt.Errorf("key %q of secret %q: %w", name, p.secret.Name, fs.ErrNotExist)
	}
	return key, nil
}

// use has the servers checked while the Model is in use or one of them is down, so that one at rest costs nothing.
// A lone server is never checked, since its requests have nowhere else to go.
func (p *provider) use() {
	if len(p.targets) < 2 || p.used.Load() {
		return
	}
	p.used.Store(true)
	if p.checking.CompareAndSwap(false, true) {
		time.AfterFunc(0, p.check)
	}
}

func (p *provider) check() {
	used := p.used.Swap(false)
	var probes errgroup.Group
	probes.SetLimit(32)
	for i, t := range p.targets {
		probes.Go(func() error {
			if p.failures[i]++; p.answers(t) {
				p.failures[i] = 0
			}
			return nil
		})
	}
	_ = probes.Wait()
	if current, failing := p.applyChecks(); current && (used || failing) {
		time.AfterFunc(probeInterval, p.check)
		return
	}
	p.checking.Store(false)
	p.used.Store(false)
}

// answers says whether a server lists its models, or at least refuses to without a fault of its own.
func (p *provider) answers(t *target) bool {
	request := upstream.Request{Method: http.MethodGet, Path: listModels.path, Deadline: time.Now().Add(probeTimeout)}
	if key, _ := p.key(); key != "" {
		request.Header = upstream.AppendHeader(nil, "Authorization", "Bearer "+key)
	}
	response, err := t.conns.Do(context.Background(), &request)
	if err != nil {
		return false
	}
	defer response.Close()
	_, _ = response.ReadAll(nil, maxErrorBody) // Reading it only keeps the connection.
	return response.Status < http.StatusInternalServerError || response.Status == http.StatusNotImplemented
}

// applyChecks routes to the servers that answer, or to all when none does.
func (p *provider) applyChecks() (current, failing bool) {
	m := p.model
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.external.Load() != p {
		return false, false
	}
	anyUp := slices.Min(p.failures) < probesToFail
	for i, t := range p.targets {
		switch up, routed := !anyUp || p.failures[i] < probesToFail, m.routed[t.name] != nil; {
		case up && !routed:
			m.route(t)
		case !up && routed:
			m.unroute(t)
		}
	}
	return true, anyUp && slices.Max(p.failures) > 0
}
