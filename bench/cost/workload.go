package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"recua.dev/recua/internal/gateway/upstream"
)

var promptSizes = []int{1 << 10, 8 << 10, 400 << 10}

const (
	// sharedPrefixes is how many conversations the requests continue.
	sharedPrefixes = 32
	messageSize    = 1000
)

var words = strings.Fields(`the of and to in is that for it as with was on be by at this have from or an they which one you had but not
	what all were when we there can your their said if do will each about how up out them then she many some so these would other into
	mountain valley weather market journey answer question because, however, although. evening. morning.\n\n \"quoted\" número`)

// workload makes chat requests of one size. The first three quarters of each are shared with others, and the rest is new.
type workload struct {
	size     int
	prefixes [][]byte
	suffix   []byte
	serial   atomic.Int64
}

func newWorkload(size int) *workload {
	random := rand.New(rand.NewPCG(1, uint64(size)))
	w := &workload{size: size}
	for range sharedPrefixes {
		w.prefixes = append(w.prefixes, conversation(random, []byte(`"messages":[{"role":"system","content":"`), size*3/4))
	}
	w.suffix = append(conversation(random, nil, size/4-len(plainStart)), `"}]}`...)
	return w
}

// conversation extends text, which is inside a message's content, by words and further messages.
func conversation(random *rand.Rand, text []byte, size int) []byte {
	for turn := 1; len(text) < size; {
		text = append(append(text, words[random.IntN(len(words))]...), ' ')
		if len(text) > turn*messageSize {
			text = fmt.Appendf(text, `"},{"role":%q,"content":"`, []string{"assistant", "user"}[turn%2])
			turn++
		}
	}
	return text
}

func (w *workload) label() string { return fmt.Sprintf("%d KB", w.size>>10) }

func (w *workload) next(start string) [][]byte {
	serial := w.serial.Add(1)
	return [][]byte{[]byte(start), w.prefixes[serial%sharedPrefixes], fmt.Appendf(nil, "%d ", serial), w.suffix}
}

// sender sends requests to one address. It uses the gateway's client, since net/http's would be the bottleneck.
type sender struct {
	pool   *upstream.Pool
	header []byte
}

func newSender(address, key string) *sender {
	header := upstream.AppendHeader(nil, "Content-Type", "application/json")
	return &sender{
		pool:   upstream.NewPool(upstream.Server{Address: address, Host: address, IdleTimeout: time.Minute}),
		header: upstream.AppendHeader(header, "Authorization", "Bearer "+key),
	}
}

func (s *sender) close() { s.pool.Abort() }

func (s *sender) open(ctx context.Context, body [][]byte) (*upstream.Response, error) {
	request := upstream.Request{Method: http.MethodPost, Path: "/v1/chat/completions", Header: s.header, Body: body, Deadline: time.Now().Add(2 * time.Minute)}
	response, err := s.pool.Do(ctx, &request)
	if err != nil || response.Status == http.StatusOK {
		return response, err
	}
	defer response.Close()
	text, _ := response.ReadAll(nil, 4096)
	return nil, fmt.Errorf("status %d: %s", response.Status, text)
}

// exchange sends a request and checks that the answer has a text as often as it should.
func (s *sender) exchange(ctx context.Context, body [][]byte, text string, times int) error {
	response, err := s.open(ctx, body)
	if err != nil {
		return err
	}
	defer response.Close()
	reply, err := response.ReadAll(nil, 1<<20)
	if err == nil && strings.Count(string(reply), text) != times {
		return fmt.Errorf("wrong answer: %.300s", reply)
	}
	return err
}

func (s *sender) chat(ctx context.Context, load *workload) error {
	return s.exchange(ctx, load.next(plainStart), "llamas", 1)
}
