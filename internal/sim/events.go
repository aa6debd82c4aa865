package sim

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/go-zeromq/zmq4"
	"github.com/vmihailenco/msgpack/v5"
)

// eventOptions is --kv-events-config.
type eventOptions struct {
	Enabled        bool   `json:"enable_kv_cache_events"`
	Publisher      string `json:"publisher"`
	Endpoint       string `json:"endpoint"`
	ReplayEndpoint string `json:"replay_endpoint"`
	Topic          string `json:"topic"`
	BufferSteps    int    `json:"buffer_steps"`

	encoding  string
	dropEvery int
}

// publisher sends the changes of each step as one batch. A nil publisher sends nothing.
type publisher struct {
	eventOptions
	blockSize int
	socket    zmq4.Socket
	pending   []any

	mu sync.Mutex
	// kept are the latest batches, of which the first has the sequence number oldest.
	kept   [][]byte
	oldest uint64
}

func (s *server) publishEvents(ctx context.Context) error {
	if !s.events.Enabled && s.events.Publisher != "zmq" {
		return nil
	}
	bind := func(socket zmq4.Socket, endpoint string) error {
		s.closeWith(ctx, socket)
		return socket.Listen("tcp://" + net.JoinHostPort(s.host, endpoint[strings.LastIndex(endpoint, ":")+1:]))
	}
	p := &publisher{eventOptions: s.events, blockSize: s.engine.BlockSize, socket: zmq4.NewPub(ctx, zmq4.WithLogger(s.log))}
	endpoint := cmp.Or(p.Endpoint, "tcp://*:5557")
	if !strings.Contains(endpoint, "*") && !strings.Contains(endpoint, "::") {
		s.log.Printf("vLLM would connect to %s, not listen there", endpoint)
	}
	if err := bind(p.socket, endpoint); err != nil {
		return fmt.Errorf("publishing KV events: %w", err)
	}
	if err := p.socket.SetOption(zmq4.OptionHWM, 100_000); err != nil {
		return err
	}
	if p.ReplayEndpoint != "" {
		router := zmq4.NewRouter(ctx, zmq4.WithLogger(s.log))
		if err := bind(router, p.ReplayEndpoint); err != nil {
			return fmt.Errorf("replaying KV events: %w", err)
		}
		s.tasks.Go(func() { p.replay(ctx, router) })
	}
	s.loop.events = p
	return nil
}

// add queues an event whose fields are given as names and values in turn.
func (p *publisher) add(tag string, fields ...any) {
	array, object := []any{tag}, map[any]any{"type": tag}
	for i := 0; i < len(fields); i += 2 {
		array, object[fields[i]] = append(array, fields[i+1]), fields[i+1]
	}
	if p.encoding == "map" {
		p.pending = append(p.pending, object)
	} else {
		p.pending = append(p.pending, array)
	}
}

// wire gives hashes the type that each form has: unsigned, whole digests, or signed.
func (p *publisher) wire(hashes []uint64) []any {
	values := make([]any, len(hashes))
	for i, hash := range hashes {
		switch p.encoding {
		case "map":
			values[i] = binary.BigEndian.AppendUint64(make([]byte, 24), hash)
		case "sglang":
			values[i] = int64(hash)
		default:
			values[i] = hash
		}
	}
	return values
}

func (p *publisher) stored(seq *sequence, from, to int) {
	if p == nil {
		return
	}
	var parent any
	if from > 0 {
		parent = p.wire(seq.Hashes[from-1 : from])[0]
	}
	fields := []any{"block_hashes", p.wire(seq.Hashes[from:to]), "parent_block_hash", parent,
		"token_ids", seq.tokens[from*p.blockSize : to*p.blockSize], "block_size", p.blockSize, "lora_id", nil, "medium", "GPU"}
	if p.encoding == "sglang" {
		p.add("BlockStored", append(fields, "metadata", map[string]any{"cache_salt": orNil(seq.salt)})...)
		return
	}
	extras := make([][]string, to-from)
	for i := range extras {
		if seq.adapter != "" {
			extras[i] = append(extras[i], seq.adapter)
		}
		if from+i == 0 && seq.salt != "" {
			extras[i] = append(extras[i], seq.salt)
		}
	}
	p.add("BlockStored", append(fields, "lora_name", orNil(seq.adapter), "extra_keys", extras)...)
}

func orNil(text string) any {
	if text == "" {
		return nil
	}
	return text
}

func (p *publisher) removed(hashes []uint64) {
	if p == nil {
		return
	}
	// Room was made before it was filled, so a block that was evicted and stored again in one step stays.
	stored := p.pending
	p.pending = nil
	p.add("BlockRemoved", "block_hashes", p.wire(hashes), "medium", "GPU")
	p.pending = append(p.pending, stored...)
}

func (p *publisher) flush() {
	if p == nil || len(p.pending) == 0 {
		return
	}
	// Marshal fails only for types that are not among those above.
	payload, _ := msgpack.Marshal([]any{float64(time.Now().UnixMicro()) / 1e6, p.pending, 0})
	p.pending = nil
	p.mu.Lock()
	number := p.oldest + uint64(len(p.kept))
	if p.kept = append(p.kept, payload); len(p.kept) > cmp.Or(p.BufferSteps, 10_000) {
		p.kept, p.oldest = p.kept[1:], p.oldest+1
	}
	p.mu.Unlock()
	if p.dropEvery == 0 || (number+1)%uint64(p.dropEvery) != 0 {
		_ = p.socket.Send(zmq4.NewMsgFrom([]byte(p.Topic), binary.BigEndian.AppendUint64(nil, number), payload))
	}
}

func (p *publisher) replay(ctx context.Context, router zmq4.Socket) {
	for ctx.Err() == nil {
		asked, err := router.Recv()
		if err != nil || len(asked.Frames) != 3 || len(asked.Frames[2]) != 8 {
			continue
		}
		send := func(number, payload []byte) {
			frames := [][]byte{asked.Frames[0], {}}
			// Only vLLM's newer form repeats the topic.
			if p.encoding == "map" {
				frames = append(frames, []byte(p.Topic))
			}
			_ = router.Send(zmq4.NewMsgFrom(append(frames, number, payload)...))
		}
		p.mu.Lock()
		kept, oldest := p.kept, p.oldest
		p.mu.Unlock()
		for i, payload := range kept {
			if number := oldest + uint64(i); number >= binary.BigEndian.Uint64(asked.Frames[2]) {
				send(binary.BigEndian.AppendUint64(nil, number), payload)
			}
		}
		send(bytes.Repeat([]byte{0xff}, 8), nil)
	}
}
