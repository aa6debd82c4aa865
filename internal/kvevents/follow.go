package kvevents

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"time"
)

const (
	firstRetry = 100 * time.Millisecond
	lastRetry  = 10 * time.Second
	// endOfReplay is the sequence number of the message that ends a replay.
	endOfReplay = math.MaxUint64
)

// Source is where an engine publishes, each as host:port. Replay may be empty.
type Source struct{ Events, Replay string }

// Follow keeps the mirror current until ctx ends, connecting again whenever it must.
func (m *Mirror) Follow(ctx context.Context, source Source) {
	for retry := firstRetry; ctx.Err() == nil; retry = min(2*retry, lastRetry) {
		began := time.Now()
		m.setProblem((&subscription{mirror: m, source: source}).run(ctx))
		m.reset(true)
		if time.Since(began) > lastRetry {
			retry = firstRetry
		}
		select {
		case <-ctx.Done():
		case <-time.After(retry):
		}
	}
}

// subscription is one connection. It starts from nothing, as a lost connection may have been a restart.
type subscription struct {
	mirror *Mirror
	source Source
	// next is the batch that is due, and live the one after the last that came by the subscription itself.
	next, live uint64
}

func (s *subscription) run(ctx context.Context) error {
	events, err := dial(ctx, s.source.Events, "SUB", []byte{1})
	if err != nil {
		return err
	}
	defer events.close()
	s.mirror.reset(s.source.Replay == "")
	if err := s.replay(ctx); err != nil {
		return err
	}
	s.mirror.setProblem(nil)
	for {
		number, payload, err := nextBatch(events, 0)
		if err != nil {
			return err
		}
		if number < s.live {
			s.next = 0
			s.mirror.reset(false)
		}
		if s.live = number + 1; number > s.next {
			if err := s.replay(ctx); err != nil {
				return err
			}
		}
		if err := s.take(number, payload); err != nil {
			return err
		}
	}
}

// take applies a batch unless it has been. After a gap nothing that was known can be trusted.
func (s *subscription) take(number uint64, payload []byte) error {
	if number < s.next {
		return nil
	}
	if number > s.next {
		s.mirror.reset(true)
	}
	s.next = number + 1
	return s.mirror.apply(payload)
}

// replay takes the batches from the one that is due on, as far as the engine has kept them.
func (s *subscription) replay(ctx context.Context) error {
	if s.source.Replay == "" {
		return nil
	}
	replies, err := dial(ctx, s.source.Replay, "DEALER", nil, binary.BigEndian.AppendUint64(nil, s.next))
	if err != nil {
		return fmt.Errorf("replay: %w", err)
	}
	defer replies.close()
	for {
		number, payload, err := nextBatch(replies, patience)
		if errors.Is(err, os.ErrDeadlineExceeded) && s.next > 0 {
			// ZeroMQ drops what a long replay sends too fast, its end included. The next gap asks for the rest.
			return nil
		}
		if err != nil {
			return fmt.Errorf("replay: %w", err)
		}
		if number == endOfReplay {
			return nil
		}
		if err := s.take(number, payload); err != nil {
			return err
		}
	}
}

// nextBatch reads from the end of a message, since layouts differ only in what comes first.
func nextBatch(s *socket, wait time.Duration) (number uint64, payload []byte, err error) {
	frames, err := s.receive(wait)
	if err != nil {
		return 0, nil, err
	}
	last := len(frames) - 1
	if last < 1 || len(frames[last-1]) != 8 {
		return 0, nil, errors.New("a message has no sequence number")
	}
	return binary.BigEndian.Uint64(frames[last-1]), frames[last], nil
}
