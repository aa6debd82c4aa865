package telemetry

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"recua.dev/recua/internal/demand"
	"recua.dev/recua/internal/trust"
)

func served(end time.Time, firstToken time.Duration) *Request {
	return &Request{
		Namespace: "default", Model: "m", Replica: "a", Status: http.StatusOK,
		Start: end.Add(-time.Second), Duration: time.Second, FirstToken: firstToken, Input: 100, Cached: 25, Output: 11,
	}
}

func TestHistoryKeepsTheLastHourInSteps(t *testing.T) {
	var telemetry Telemetry
	start := time.Unix(1_800_000_000, 0)
	now := start.Add(3 * time.Hour)
	for at := start; at.Before(now); at = at.Add(time.Second) {
		if idle := now.Sub(at) <= 2*time.Minute && now.Sub(at) > time.Minute; !idle {
			telemetry.Record(served(at, 0), nil)
		}
	}
	stats := telemetry.Stats(Query{Window: 3 * time.Minute, Step: time.Minute}, now)
	var requests []int64
	for _, point := range stats.Series(stats.Model("default", "m")) {
		requests = append(requests, point.Requests)
	}
	if diff := cmp.Diff([]int64{60, 0, 60, 0}, requests); diff != "" {
		t.Error(diff)
	}
	if sum, span := stats.Recent(stats.Model("default", "m"), time.Minute); sum.Output != 660 || sum.CacheHitRate() != 0.25 || span != time.Minute {
		t.Errorf("the last minute: %+v in %v", sum, span)
	}
	kept, _ := telemetry.series.Load(modelKey{"default", "m"})
	if points := len(kept.(*series).history); points > int(MaxWindow/Resolution)+1 {
		t.Errorf("%d points are kept", points)
	}
}

func TestTheClientSumsTheGatewaysThatAnswer(t *testing.T) {
	var urls []string
	for i, token := range []string{"peer", "peer", "other"} {
		telemetry := &Telemetry{}
		telemetry.Observe(func() State {
			replicas := []demand.Replica{{Name: "a", Running: 2, KVUsage: 0.5}}
			return State{Models: []Load{{Model: demand.Model{Namespace: "default", Name: "m", Running: 2, Total: 1, Replicas: replicas}}}}
		})
		telemetry.Record(served(time.Now(), time.Duration(i+1)*400*ms), nil)
		telemetry.Record(&Request{Namespace: "other", Model: "m", Start: time.Now()}, nil)
		server := httptest.NewServer(trust.Require(token, telemetry.StatsHandler()))
		defer server.Close()
		urls = append(urls, server.URL)
	}
	client := Client{Token: "peer", Gateways: func(context.Context) ([]string, error) { return urls, nil }}
	stats, err := client.Stats(t.Context(), Query{Namespace: "default"})
	if err != nil || stats.Gateways != 2 || stats.Missing != 1 || len(stats.Models) != 1 {
		t.Fatalf("%+v, %v", stats, err)
	}
	m := stats.Model("default", "m")
	if diff := cmp.Diff([]demand.Replica{{Name: "a", Running: 4, KVUsage: 0.5}}, m.Replicas); diff != "" || m.Running != 4 {
		t.Errorf("%d running; %s", m.Running, diff)
	}
	if sum, _ := stats.Recent(m, time.Hour); sum.Requests != 2 || sum.FirstToken.Average() != 600*ms || sum.InterToken.Average() != 40*ms {
		t.Errorf("%+v", sum)
	}
	client.Token = "wrong"
	if _, err := client.Stats(t.Context(), Query{}); err == nil || !strings.Contains(err.Error(), "401") {
		t.Errorf("with no gateway answering: %v", err)
	}
}

func TestQuantilesLieCloseToTheTruth(t *testing.T) {
	var h Histogram
	if h.Quantile(0.5) != 0 {
		t.Error("an empty histogram has a median")
	}
	if h.observe(ms); h.Quantile(0.95) != ms {
		t.Errorf("one value: %v", h.Quantile(0.95))
	}
	for d := 2 * ms; d <= time.Second; d += ms {
		h.observe(d)
	}
	if median, high := h.Quantile(0.5), h.Quantile(0.95); median != 500*ms || high != 950*ms {
		t.Errorf("got %v and %v", median, high)
	}
}

func TestAClientsTextStaysTextInTheLog(t *testing.T) {
	const path = "/\"\n{\"status\":0}\\é\x00"
	var log bytes.Buffer
	telemetry := &Telemetry{log: &accessLog{out: &log}}
	telemetry.Record(&Request{Path: path, Status: http.StatusNotFound, Duration: 1500 * time.Microsecond, Cause: errors.New("a\tb")}, nil)
	if err := telemetry.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	type entry struct {
		Path, Cause string
		Status      int
		Duration    float64 `json:"duration_ms"`
	}
	var got entry
	if err := json.Unmarshal(log.Bytes(), &got); err != nil || got != (entry{path, "a\tb", http.StatusNotFound, 1.5}) {
		t.Errorf("%s: %v", &log, err)
	}
}

func TestAStuckLogDropsLinesAndHoldsUpNoRequest(t *testing.T) {
	reader, writer := io.Pipe()
	defer reader.Close()
	telemetry := &Telemetry{log: &accessLog{out: writer}}
	for telemetry.log.dropped.Load() == 0 {
		telemetry.Record(&Request{Path: strings.Repeat("x", 500)}, nil)
	}
}
