package kvevents

import (
	"encoding/binary"
	"sync"

	"github.com/zeebo/xxh3"
)

// Prompt is a request as the engine will see it.
type Prompt struct {
	Tokens        []uint32
	Adapter, Salt string

	// keys are those of its whole blocks of blockSize tokens.
	keys      []uint64
	hinted    *Hints
	blockSize int
}

// Blocks are named by keys of our own, chained over their tokens, so no engine's seed or algorithm has to be matched.
func rootKey(adapter, salt string) uint64 { return xxh3.HashStringSeed(salt, xxh3.HashString(adapter)) }

func blockKey(parent uint64, tokens []uint32) uint64 {
	var room [264]byte
	data := binary.LittleEndian.AppendUint64(room[:0], parent)
	for _, token := range tokens {
		data = binary.LittleEndian.AppendUint32(data, token)
	}
	return xxh3.Hash(data)
}

func (p *Prompt) keysOf(blockSize int) []uint64 {
	if p.blockSize != blockSize {
		p.keys, p.blockSize = p.keys[:0], blockSize
		key := rootKey(p.Adapter, p.Salt)
		for tokens := p.Tokens; len(tokens) >= blockSize; tokens = tokens[blockSize:] {
			key = blockKey(key, tokens[:blockSize])
			p.keys = append(p.keys, key)
		}
	}
	return p.keys
}

// maxHints bounds each of the two generations of Hints.
const maxHints = 1 << 16

// Hints remember which block preceded which in recent prompts. A gateway that starts long after an engine has missed
// the events for blocks that never leave the cache, such as a system prompt's, and could not otherwise place any
// block that follows them. The zero value is ready.
type Hints struct {
	mu            sync.Mutex
	recent, older map[uint64]uint64
}

// add records the parent of each of the prompt's blocks, under the block's tokens alone.
func (h *Hints) add(p *Prompt) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for i := 1; i < len(p.keys); i++ {
		if h.recent == nil || len(h.recent) >= maxHints {
			h.recent, h.older = map[uint64]uint64{}, h.recent
		}
		h.recent[blockKey(0, p.Tokens[i*p.blockSize:(i+1)*p.blockSize])] = p.keys[i-1]
	}
}

func (h *Hints) parentOf(tokens []uint32) (uint64, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	key := blockKey(0, tokens)
	if parent, ok := h.recent[key]; ok {
		return parent, true
	}
	parent, ok := h.older[key]
	return parent, ok
}
