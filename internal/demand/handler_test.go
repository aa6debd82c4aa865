package demand

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestEveryStreamHearsOfAHeldRequestBeforeTheNextTick(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := &fakeGateway{urgent: make(chan struct{}, 1)}
		h, streams := Handler(g), []*httptest.ResponseRecorder{httptest.NewRecorder(), httptest.NewRecorder()}
		var wg sync.WaitGroup
		t.Cleanup(wg.Wait)
		for _, stream := range streams {
			wg.Go(func() { h.ServeHTTP(stream, httptest.NewRequestWithContext(t.Context(), http.MethodGet, Path, nil)) })
		}
		time.Sleep(heartbeat + 2*quietTick)
		synctest.Wait()
		g.set(Model{Queued: 1})
		g.urgent <- struct{}{}
		synctest.Wait()
		for _, stream := range streams {
			lines := strings.Fields(stream.Body.String())
			if len(lines) != 3 || !strings.Contains(lines[2], `"queued":1`) {
				t.Errorf("want a first report, a heartbeat and the request; got %q", lines)
			}
		}
	})
}
