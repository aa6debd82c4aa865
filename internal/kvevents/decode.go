// Package kvevents mirrors an engine's prefix cache from the events that vLLM and SGLang publish over ZeroMQ.
//
// An engine is a tenant's code, so every size and depth in what it sends is bounded before it is believed.
package kvevents

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// The tags of the events.
const (
	tagStored  = "BlockStored"
	tagRemoved = "BlockRemoved"
	tagCleared = "AllBlocksCleared"
)

// positions names the fields of an event in its array form, which begins with the tag.
var positions = map[string][]string{
	tagStored: {"block_hashes", "parent_block_hash", "token_ids", "block_size", "lora_id", "medium", "lora_name", "extra_keys",
		"group_idx", "kv_cache_spec_kind"},
	tagRemoved: {"block_hashes", "medium", "group_idx"},
}

type event struct {
	tag string
	// hashes and parent are the engine's own names for blocks.
	hashes    []uint64
	parent    uint64
	hasParent bool
	tokens    []uint32
	blockSize int

	adapter, salt string
	medium        string
	group         int
	groupKind     string
}

// reader keeps its first error, after which it reads only zeros.
type reader struct {
	*msgpack.Decoder
	data *bytes.Reader
	err  error
}

// decode reads a batch, calling each for every event in it. The event and its slices are used again.
func decode(payload []byte, each func(*event) error) error {
	r := &reader{data: bytes.NewReader(payload)}
	r.Decoder = msgpack.NewDecoder(r.data)
	var e event
	r.record([]string{"ts", "events"}, func(name string) {
		if name != "events" {
			r.skip()
			return
		}
		r.list(func() {
			e = event{hashes: e.hashes[:0], tokens: e.tokens[:0]}
			if r.event(&e); r.err == nil {
				r.err = each(&e)
			}
		})
	})
	if r.err != nil {
		return fmt.Errorf("reading an event: %w", r.err)
	}
	return nil
}

func (r *reader) event(e *event) {
	if r.isMap() {
		r.record(nil, func(name string) { r.field(e, name) })
		return
	}
	at := -1
	r.list(func() {
		switch names := positions[e.tag]; {
		case at < 0:
			e.tag = r.text()
		case at < len(names):
			r.field(e, names[at])
		default:
			r.skip()
		}
		at++
	})
}

func (r *reader) field(e *event, name string) {
	if r.peek() == msgpcode.Nil {
		r.skip()
		return
	}
	switch name {
	case "type":
		e.tag = r.text()
	case "block_hashes":
		r.list(func() { e.hashes = append(e.hashes, r.hash()) })
	case "parent_block_hash":
		e.parent, e.hasParent = r.hash(), true
	case "token_ids":
		r.list(func() { e.tokens = append(e.tokens, r.token()) })
	case "block_size":
		e.blockSize = int(r.number())
	case "medium":
		e.medium = r.text()
	case "group_idx":
		e.group = int(r.number())
	case "kv_cache_spec_kind":
		e.groupKind = r.text()
	case "cache_salt":
		e.salt = r.text()
	case "lora_name", "metadata":
		r.adapterOrMetadata(e)
	case "extra_keys":
		r.extraKeys(e)
	default:
		r.skip()
	}
}

// adapterOrMetadata reads the position where vLLM has the adapter's name and SGLang a map with the salt.
func (r *reader) adapterOrMetadata(e *event) {
	if !r.isMap() {
		e.adapter = r.text()
		return
	}
	r.record(nil, func(name string) {
		if name == "cache_salt" {
			e.salt = r.text()
		} else {
			r.skip()
		}
	})
}

// extraKeys takes the salt, which is the last of the first block's keys unless that is the adapter's name.
func (r *reader) extraKeys(e *event) {
	first := true
	r.list(func() {
		if first && r.isList() {
			r.list(func() { e.salt = r.text() })
		} else {
			r.skip()
		}
		first = false
	})
}

func (r *reader) peek() byte {
	if r.err != nil {
		return msgpcode.Nil
	}
	var code byte
	code, r.err = r.PeekCode()
	return code
}

func (r *reader) isMap() bool {
	code := r.peek()
	return msgpcode.IsFixedMap(code) || code == msgpcode.Map16 || code == msgpcode.Map32
}

func (r *reader) isList() bool {
	code := r.peek()
	return msgpcode.IsFixedArray(code) || code == msgpcode.Array16 || code == msgpcode.Array32
}

// read runs one of the decoder's methods unless there has been an error.
func read[T any](r *reader, method func() (T, error)) (value T) {
	if r.err == nil {
		value, r.err = method()
	}
	return value
}

func (r *reader) list(item func()) {
	for n := read(r, r.DecodeArrayLen); n > 0 && r.err == nil; n-- {
		item()
	}
}

// record reads a map, or an array whose items have the given names.
func (r *reader) record(names []string, field func(name string)) {
	if r.isMap() {
		for n := read(r, r.DecodeMapLen); n > 0 && r.err == nil; n-- {
			field(r.text())
		}
		return
	}
	r.list(func() {
		name := ""
		if len(names) > 0 {
			name, names = names[0], names[1:]
		}
		field(name)
	})
}

// skip passes over a value without recursion, however deep it is.
func (r *reader) skip() {
	for left := 1; left > 0 && r.err == nil; left-- {
		switch code := r.peek(); {
		case r.isList():
			left += read(r, r.DecodeArrayLen)
		case r.isMap():
			left += 2 * read(r, r.DecodeMapLen)
		case msgpcode.IsString(code) || msgpcode.IsBin(code):
			r.bytes()
		case msgpcode.IsExt(code):
			r.err = errors.New("unexpected extension type")
		case r.err == nil:
			r.err = r.Skip()
		}
	}
}

func (r *reader) bytes() []byte {
	n := max(read(r, r.DecodeBytesLen), 0)
	if r.err == nil && n > r.data.Len() {
		r.err = errors.New("a value is longer than its message")
	}
	if r.err != nil {
		return nil
	}
	value := make([]byte, n)
	r.err = r.ReadFull(value)
	return value
}

// text reads a string, and gives "" for a value of any other type.
func (r *reader) text() string {
	if !msgpcode.IsString(r.peek()) {
		r.skip()
		return ""
	}
	return string(r.bytes())
}

func (r *reader) number() uint64 { return read(r, r.DecodeUint64) }

// hash reads an integer of either sign, or the last 8 bytes of a digest.
func (r *reader) hash() uint64 {
	if !msgpcode.IsBin(r.peek()) {
		return r.number()
	}
	digest := append(make([]byte, 8), r.bytes()...)
	return binary.BigEndian.Uint64(digest[len(digest)-8:])
}

// token reads an id, or the first of the pair that SGLang sends under speculative decoding.
func (r *reader) token() uint32 {
	if !r.isList() {
		return uint32(r.number())
	}
	var ids []uint32
	r.list(func() { ids = append(ids[:min(len(ids), 1)], uint32(r.number())) })
	return append(ids, 0)[0]
}
