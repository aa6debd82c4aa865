package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"recua.dev/recua/internal/demand"
	"recua.dev/recua/internal/peer"
)

const fetchTimeout = 5 * time.Second

// Client reads Stats from all gateways.
type Client struct {
	Gateways demand.Gateways
	// Token is the peer token.
	Token string
}

// Stats returns the sum over the gateways that answer within 5 s. It fails only when none does.
func (c *Client) Stats(ctx context.Context, q Query) (Stats, error) {
	gateways, err := c.Gateways(ctx)
	if err != nil {
		return Stats{}, fmt.Errorf("listing gateways: %w", err)
	}
	parts, errs := make([]Stats, len(gateways)), make([]error, len(gateways))
	var wg sync.WaitGroup
	for i, base := range gateways {
		wg.Go(func() { parts[i], errs[i] = c.fetch(ctx, base, q) })
	}
	wg.Wait()

	var sum Stats
	for i, part := range parts {
		if errs[i] != nil {
			sum.Missing++
			continue
		}
		if part.Now.After(sum.Now) {
			sum.From, sum.Now, sum.Step = part.From, part.Now, part.Step
		}
		sum.Gateways++
		sum.Models = append(sum.Models, part.Models...)
	}
	if sum.Gateways == 0 {
		return Stats{}, fmt.Errorf("reading statistics: %w", cmp.Or(errors.Join(errs...), errors.New("no gateway is running")))
	}
	sum.Models = combine(sum.Models)
	return sum, nil
}

func (c *Client) fetch(ctx context.Context, base string, q Query) (Stats, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	stats, err := peer.Call[Stats](ctx, c.Token, http.MethodGet, base+StatsPath+"?"+q.Values().Encode(), nil)
	if err != nil {
		return Stats{}, fmt.Errorf("the gateway at %s: %w", base, err)
	}
	return stats, nil
}

// combine sorts the entries and adds up those of one Model.
func combine(models []ModelStats) []ModelStats {
	return fold(models, compareModels, func(sum *ModelStats, m ModelStats) {
		sum.Running, sum.Queued, sum.Prefilling = sum.Running+m.Running, sum.Queued+m.Queued, sum.Prefilling+m.Prefilling
		sum.Total += m.Total
		sum.PreciseError = cmp.Or(sum.PreciseError, m.PreciseError)
		sum.Points = fold(append(sum.Points, m.Points...),
			func(a, b Point) int { return cmp.Compare(a.Unix, b.Unix) },
			func(sum *Point, p Point) { sum.add(&p) })
		sum.Replicas = fold(append(sum.Replicas, m.Replicas...),
			func(a, b demand.Replica) int { return cmp.Compare(a.Name, b.Name) },
			addReplica)
	})
}

// addReplica adds what each gateway has sent, and takes the largest of what all of them observe of the one engine.
func addReplica(sum *demand.Replica, r demand.Replica) {
	sum.Running, sum.PrefillTokens = sum.Running+r.Running, sum.PrefillTokens+r.PrefillTokens
	sum.CachedTokens, sum.KVUsage = max(sum.CachedTokens, r.CachedTokens), max(sum.KVUsage, r.KVUsage)
}

// fold sorts items in place, and adds each to the first that compares equal to it.
func fold[T any](items []T, compare func(a, b T) int, add func(sum *T, item T)) []T {
	slices.SortFunc(items, compare)
	folded := items[:0]
	for _, item := range items {
		if last := len(folded) - 1; last >= 0 && compare(folded[last], item) == 0 {
			add(&folded[last], item)
		} else {
			folded = append(folded, item)
		}
	}
	return folded
}
