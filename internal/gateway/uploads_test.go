package gateway

import (
	"context"
	"io"
	"net/http"
	"slices"
	"testing"
	"time"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/access"
)

// namingGate lets everybody in, and takes a credential for the caller's name.
type namingGate struct{}

func (namingGate) Authenticate(_ context.Context, credential string) (*access.Caller, *access.Denial) {
	if credential == "" {
		return nil, nil
	}
	return &access.Caller{ID: credential}, nil
}

func (namingGate) Allowed(context.Context, *access.Caller, access.Target) *access.Denial { return nil }

func (namingGate) Admit(context.Context, *access.Caller, access.Target, access.Tokens) (*access.Ticket, *access.Denial) {
	return nil, nil
}

func TestSlowUploadsGiveWayToOtherRequests(t *testing.T) {
	const uploads = 8
	for name, test := range map[string]struct {
		http2  bool
		length int64
	}{"in the lane": {length: 1 << 20}, "chunked": {length: -1}, "over HTTP/2": {http2: true, length: 1 << 20}} {
		t.Run(name, func(t *testing.T) {
			h := start(t, Options{Gate: namingGate{}, Limits: Limits{Buffered: uploads * firstBuffer}})
			if h.serve("m", answers, func(m *v1alpha1.Model) { m.Status.Serving.Auth = v1alpha1.AuthNone }); test.http2 {
				h.useHTTP2()
			}
			ended, started := make(chan reply, uploads+1), int64(0)
			fill := func(count int) {
				for range count {
					body, writer := io.Pipe()
					t.Cleanup(func() { _ = writer.Close() })
					request, err := http.NewRequest(http.MethodPost, h.url+chatPath, body)
					check(t, err)
					go func() { _, _ = writer.Write(make([]byte, 8<<10)) }()
					request.ContentLength = test.length
					go func() { ended <- replyOf(h.client.Do(request)) }()
					started = min(started+1, uploads)
					h.await("the upload", func() bool { return h.memory.used.Load() == started*firstBuffer })
				}
			}
			fill(uploads)
			h.wantFrom(h.post(chatPath, chat("m"), "X-Api-Key", "ada"), "m")
			h.wantError(<-ended, http.StatusServiceUnavailable, "gateway_overloaded")

			h.await("the request's end", func() bool { return h.traffic.active.Load() == uploads-1 })
			fill(1)
			h.await("room for one without a key", func() bool { return h.post(chatPath, chat("m")).status == http.StatusOK })
			h.wantError(<-ended, http.StatusServiceUnavailable, "gateway_overloaded")
		})
	}
}

func TestTheSlowestUploadsOfThePartyThatHoldsMostAreDropped(t *testing.T) {
	const old, young = 2 * uploadGrace, uploadGrace / 2
	// Each upload is known by its size.
	of := func(party string, held, received int64, age time.Duration) holder {
		return holder{party: party, held: held, received: received, age: age}
	}
	leaving := of("small", 10, 10, young)
	leaving.leaving = true
	for name, test := range map[string]struct {
		holders []holder
		asked   shortage
		want    []int64
	}{
		"the slowest, not the oldest": {[]holder{of("a", 20, 19, 2*old), of("a", 21, 1, old)}, shortage{size: 5, missing: 5}, []int64{21}},
		"the largest party first":     {[]holder{of("a", 20, 1, old), of("b", 11, 11, young), of("b", 12, 6, young)}, shortage{size: 5, missing: 5}, []int64{12}},
		"not a party that holds less": {[]holder{of("a", 20, 1, old), of("me", 30, 30, young)}, shortage{size: 5, missing: 5}, nil},
		"its own, after their grace":  {[]holder{of("me", 20, 1, young), of("me", 21, 21, old)}, shortage{size: 5, missing: 5}, []int64{21}},
		"none when all are too few":   {[]holder{of("me", 20, 1, old)}, shortage{size: 30, missing: 25}, nil},
		"some to spare":               {[]holder{of("a", 20, 1, old), of("a", 21, 21, old)}, shortage{size: 5, missing: 5, spare: 99}, []int64{20, 21}},
		"one that is leaving already": {[]holder{of("a", 20, 1, old), leaving}, shortage{size: 15, missing: 5}, []int64{10}},
	} {
		var got []int64
		for _, victim := range chooseVictims(test.holders, "me", test.asked) {
			got = append(got, victim.held)
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: dropped %v, want %v", name, got, test.want)
		}
	}
}

// net/http takes the interrupted read behind a whole body for a client that has left, also in later requests.
func TestAnUploadThatIsDroppedAsItEndsSpoilsNoLaterRequest(t *testing.T) {
	h := start(t, Options{Limits: Limits{Buffered: 2 * firstBuffer}})
	h.serve("m", answers)
	body, writer := io.Pipe()
	ended := make(chan reply, 1)
	go func() { ended <- replyOf(h.client.Post(h.url+chatPath, "application/json", body)) }()
	_, err := io.WriteString(writer, chat("m"))
	check(t, err)
	h.await("the upload", func() bool { return h.memory.used.Load() == firstBuffer })

	// The lock holds the request between the end of its body and that of its upload. Too short a moment only hides the fault.
	const moment = 50 * time.Millisecond
	h.uploads.mu.Lock()
	check(t, writer.Close())
	time.Sleep(moment)
	for u := range h.uploads.all {
		close(u.dropped)
		u.interrupt()
	}
	time.Sleep(moment)
	h.uploads.mu.Unlock()

	h.wantError(<-ended, http.StatusServiceUnavailable, "gateway_overloaded")
	h.wantFrom(h.post(chatPath, chat("m")), "m")
}
