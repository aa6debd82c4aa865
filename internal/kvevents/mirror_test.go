package kvevents

import (
	"bufio"
	"bytes"
	"strings"
	"testing"

	"github.com/vmihailenco/msgpack/v5"
)

type (
	list   = []any
	object = map[string]any
)

func batch(t testing.TB, events ...any) []byte {
	payload, err := msgpack.Marshal(list{1.5, events})
	if err != nil {
		t.Fatal(err)
	}
	return payload
}

func connected() *Mirror { return &Mirror{hints: &Hints{}} }

func TestEventsChangeWhatIsCached(t *testing.T) {
	first := list{tagStored, list{-1}, nil, list{1, 2}, 2}
	second := object{"type": tagStored, "block_hashes": list{7}, "parent_block_hash": ^uint64(0), "token_ids": list{3, 4}, "block_size": 2, "new": list{object{}}}
	for name, test := range map[string]struct {
		events list
		cached int
	}{
		"a signed hash is its unsigned self": {list{first, second}, 4},
		"a digest is its last eight bytes":   {list{first, second, list{tagRemoved, list{[]byte{9, 0, 0, 0, 0, 0, 0, 0, 7}}}}, 2},
		"a block stored twice needs two":     {list{first, first, list{tagRemoved, list{-1}}}, 2},
		"cleared":                            {list{first, list{tagCleared}}, 0},
		"unknown tags are passed over":       {list{list{"Other", 1, list{2}}, first}, 2},
		"another tier does not count":        {list{first, list{tagRemoved, list{-1}, "CPU"}}, 2},
		"another group does not count":       {list{first, list{tagRemoved, list{-1}, "GPU", 1}}, 2},
		"a window does not count":            {list{list{tagStored, list{1}, nil, list{1, 2}, 2, nil, "GPU", nil, nil, 0, "sliding_window"}}, 0},
		"an adapter's blocks are its own":    {list{list{tagStored, list{1}, nil, list{1, 2}, 2, 1, "GPU", "sql", list{list{"sql"}}}}, 0},
		"pairs of tokens":                    {list{list{tagStored, list{1}, nil, list{list{1, 2}, list{2, 3}}, 2}}, 2},
		"an unknown parent places nothing":   {list{second}, 0},
	} {
		m := connected()
		if err := m.apply(batch(t, test.events...)); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		if cached, known := m.Cached(&Prompt{Tokens: []uint32{1, 2, 3, 4, 5}}); cached != test.cached || !known {
			t.Errorf("%s: %d cached (known: %v), want %d", name, cached, known, test.cached)
		}
	}
}

func TestAdaptersAreKnownOnlyFromAnEngineThatNamesThem(t *testing.T) {
	m, prompt := connected(), &Prompt{Tokens: []uint32{1, 2}, Adapter: "sql"}
	if _, known := m.Cached(prompt); known {
		t.Error("known before any event named an adapter")
	}
	payload, err := msgpack.Marshal(object{"ts": 1, "events": list{list{tagStored, list{1}, nil, list{1, 2}, 2, 1, "GPU", "sql", list{list{"sql"}}}}})
	if err != nil || m.apply(payload) != nil {
		t.Fatal("a batch in the form of a map was refused")
	}
	if cached, _ := m.Cached(prompt); cached != 2 {
		t.Errorf("%d cached", cached)
	}
}

func TestAGapThatReplayCannotFillWipesTheMirror(t *testing.T) {
	s := &subscription{mirror: connected()}
	for number, want := range []int{2, 2, 0} {
		events := list{list{tagStored, list{1}, nil, list{1, 2}, 2}}[min(number, 1):]
		if err := s.take(uint64(number*number), batch(t, events...)); err != nil || s.mirror.Tokens() != want {
			t.Errorf("after batch %d: %d tokens, %v", number*number, s.mirror.Tokens(), err)
		}
	}
}

func hostile(t testing.TB) [][]byte {
	return [][]byte{
		nil,
		batch(t, list{tagStored, list{1, 2}, nil, list{1, 2, 3}, 2}),
		batch(t, list{tagStored, list{1}, nil, list{1}, 0}),
		[]byte("\x92\xc6\xff\xff\xff\xff"),
		[]byte("\x92\x00\xdd\xff\xff\xff\xff"),
		append([]byte("\x92"), bytes.Repeat([]byte("\x91"), 1<<16)...),
	}
}

func TestMalformedBatchesAndOversizedFramesAreRefused(t *testing.T) {
	for _, payload := range hostile(t) {
		if connected().apply(payload) == nil {
			t.Errorf("%.20q was accepted", payload)
		}
	}
	for _, wire := range []string{"\x02\x7f\xff\xff\xff\xff\xff\xff\xff", strings.Repeat("\x01\x00", maxFrames) + "\x00\x00"} {
		if _, err := readMessage(bufio.NewReader(strings.NewReader(wire))); err == nil {
			t.Errorf("%q was accepted", wire)
		}
	}
}

func FuzzBatch(f *testing.F) {
	f.Add(batch(f, list{tagStored, list{1}, nil, list{1, 2}, 2, nil, "GPU", object{"cache_salt": "s"}}, list{tagRemoved, list{1}}))
	for _, payload := range hostile(f) {
		f.Add(payload)
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		m := connected()
		_ = m.apply(payload)
		if cached, _ := m.Cached(&Prompt{Tokens: []uint32{1, 2, 3}}); cached > 3 || len(m.keys) > len(m.blocks) {
			t.Errorf("%d of 3 tokens cached, with %d keys for %d blocks", cached, len(m.keys), len(m.blocks))
		}
	})
}

func FuzzMessage(f *testing.F) {
	f.Add([]byte("\x04\x01x\x01\x00\x03\x00\x00\x00\x00\x00\x00\x00\x01a\x00\x01b"))
	f.Fuzz(func(t *testing.T, wire []byte) {
		frames, err := readMessage(bufio.NewReader(bytes.NewReader(wire)))
		if err == nil && (len(frames) == 0 || len(bytes.Join(frames, nil)) > len(wire)) {
			t.Errorf("got %q", frames)
		}
	})
}
