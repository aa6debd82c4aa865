package kvevents

import (
	"errors"
	"fmt"
	"sort"
	"strings"
	"sync"
)

// maxBlocks bounds a mirror at about 40 MB.
const maxBlocks = 1 << 19

// ErrConnecting is a Mirror's problem until it has first reached its engine or failed to.
var ErrConnecting = errors.New("not connected yet")

// Mirror is what one engine has in its cache. It is safe for concurrent use.
type Mirror struct {
	hints *Hints

	mu      sync.RWMutex
	problem error
	cache
}

type cache struct {
	// blocks goes from the engine's hashes to our keys, and keys counts the hashes that have each.
	blocks    map[uint64]block
	keys      map[uint64]int32
	blockSize int
	// group is the one group of a hybrid model's layers that is followed: the first that attends to the whole prompt.
	group int
	// partial is set when events were missed, so that a block may be held without those before it being known.
	partial bool
	// adapters and salts say whether the engine has shown that its events name them.
	adapters, salts bool
}

type block struct {
	key uint64
	// copies is above 1 when the engine has stored the same block again.
	copies int32
}

// NewMirror returns a Mirror that knows nothing until it follows an engine. Those of one Model share their hints.
func NewMirror(hints *Hints) *Mirror { return &Mirror{hints: hints, problem: ErrConnecting} }

// Problem says why the mirror cannot be relied on, or is nil.
func (m *Mirror) Problem() error {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.problem
}

// Tokens is how many tokens the engine is known to hold.
func (m *Mirror) Tokens() int {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return len(m.keys) * m.blockSize
}

// Cached returns how many leading tokens of the prompt the engine holds, if its events can tell.
func (m *Mirror) Cached(p *Prompt) (tokens int, known bool) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if m.problem != nil || p.Adapter != "" && !m.adapters || p.Salt != "" && !m.salts {
		return 0, false
	}
	if m.blockSize == 0 {
		return 0, !m.partial
	}
	keys := p.keysOf(m.blockSize)
	if !m.partial {
		return m.blockSize * sort.Search(len(keys), func(i int) bool { return m.keys[keys[i]] == 0 }), true
	}
	if p.hinted != m.hints {
		p.hinted = m.hints
		m.hints.add(p)
	}
	// Engines evict a prompt from its end, so whatever precedes a held block is held too.
	held := len(keys)
	for held > 0 && m.keys[keys[held-1]] == 0 {
		held--
	}
	return m.blockSize * held, true
}

// reset forgets all. Partial says that the engine may still hold something.
func (m *Mirror) reset(partial bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.cache = cache{partial: partial}
}

func (m *Mirror) setProblem(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.problem = err
}

func (m *Mirror) apply(payload []byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return decode(payload, func(e *event) error {
		switch offloaded := e.medium != "" && !strings.EqualFold(e.medium, "GPU"); {
		case e.tag == tagCleared:
			m.cache = cache{}
		case offloaded:
		case e.tag == tagStored:
			return m.store(e)
		case e.tag == tagRemoved && e.group == m.group:
			m.remove(e.hashes)
		}
		return nil
	})
}

func (m *Mirror) store(e *event) error {
	windowed := strings.Contains(e.groupKind, "window") || strings.Contains(e.groupKind, "mamba") || strings.Contains(e.groupKind, "local")
	switch {
	case windowed || len(e.hashes) == 0 || m.blocks != nil && e.group != m.group:
		return nil
	case e.blockSize < 1 || e.blockSize > len(e.tokens) || len(e.tokens) != e.blockSize*len(e.hashes):
		return fmt.Errorf("%d tokens do not make %d blocks of %d", len(e.tokens), len(e.hashes), e.blockSize)
	case len(m.blocks)+len(e.hashes) > maxBlocks:
		return fmt.Errorf("the cache has more than %d blocks; raise the engine's block or page size", maxBlocks)
	case m.blocks == nil:
		m.blocks, m.keys, m.blockSize, m.group = map[uint64]block{}, map[uint64]int32{}, e.blockSize, e.group
	}
	key, placed := m.parentKey(e)
	if !placed || e.blockSize != m.blockSize {
		return nil
	}
	for i, hash := range e.hashes {
		key = blockKey(key, e.tokens[i*e.blockSize:(i+1)*e.blockSize])
		m.add(hash, key)
	}
	return nil
}

func (m *Mirror) parentKey(e *event) (uint64, bool) {
	if !e.hasParent {
		if e.salt == e.adapter {
			e.salt = ""
		}
		m.adapters, m.salts = m.adapters || e.adapter != "", m.salts || e.salt != ""
		return rootKey(e.adapter, e.salt), true
	}
	if parent, ok := m.blocks[e.parent]; ok {
		return parent.key, true
	}
	m.partial = true
	key, ok := m.hints.parentOf(e.tokens[:e.blockSize])
	if ok {
		m.add(e.parent, key)
	}
	return key, ok
}

func (c *cache) add(hash, key uint64) {
	b, ok := c.blocks[hash]
	if !ok {
		b.key = key
		c.keys[key]++
	}
	b.copies++
	c.blocks[hash] = b
}

func (c *cache) remove(hashes []uint64) {
	for _, hash := range hashes {
		b, ok := c.blocks[hash]
		if b.copies--; b.copies > 0 {
			c.blocks[hash] = b
		} else if ok {
			delete(c.blocks, hash)
			if c.keys[b.key]--; c.keys[b.key] == 0 {
				delete(c.keys, b.key)
			}
		}
	}
}
