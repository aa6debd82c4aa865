package routing

import (
	"bytes"

	"github.com/zeebo/xxh3"
)

const (
	minBlock = 256
	maxBlock = 2048
	// maxBlocks covers 8 MB of prompt. What lies beyond is counted but not indexed.
	maxBlocks = 4096
	// mediaDiscount is how many bytes of base64 cost an engine as much as one byte of text.
	mediaDiscount = 64
)

// Block names a prompt from its start to the end of one of its blocks.
type Block struct {
	Key uint64
	// End is the weight up to here: bytes of text, with encoded media discounted.
	End int32
}

// Prompt is the chain of hashes of a prompt's raw bytes. It keeps no reference to them, and allocates nothing once it
// has been used for a prompt as long. The zero value is an empty prompt.
type Prompt struct {
	blocks []Block
	chain  uint64
	hashed int
	weight int
	tail   [maxBlock]byte
	held   int
}

// Reset starts a new prompt. Prompts that differ in adapter or salt share nothing.
func (p *Prompt) Reset(adapter, salt string) {
	p.blocks, p.hashed, p.weight, p.held = p.blocks[:0], 0, 0, 0
	p.chain = xxh3.HashStringSeed(salt, xxh3.HashString(adapter))
}

// Add appends a part. Parts go in the order in which a chat template prints them: tools, system text, messages.
func (p *Prompt) Add(part []byte) {
	for len(part) > 0 {
		size := blockSize(p.hashed)
		if p.held == 0 && len(part) >= size {
			p.push(part[:size])
			part = part[size:]
			continue
		}
		n := copy(p.tail[p.held:size], part)
		part = part[n:]
		if p.held += n; p.held == size {
			p.held = 0
			p.push(p.tail[:size])
		}
	}
}

// blockSize grows with the offset, so that a short prompt is matched finely and a long one needs few keys.
func blockSize(offset int) int {
	size := minBlock
	for size < maxBlock && offset >= 32*size {
		size *= 2
	}
	return size
}

func (p *Prompt) push(block []byte) {
	p.hashed += len(block)
	if len(block) > minBlock && looksEncoded(block) {
		p.weight += len(block) / mediaDiscount
	} else {
		p.weight += len(block)
	}
	if len(p.blocks) < maxBlocks {
		// Chaining outside the hash keeps xxh3 on its fast path, which a seed would leave.
		p.chain = mix(p.chain + xxh3.Hash(block))
		p.blocks = append(p.blocks, Block{Key: p.chain, End: int32(p.weight)})
	}
}

// looksEncoded tells an inline image or sound from text in any script and from a list of token ids.
func looksEncoded(block []byte) bool {
	for _, c := range block[:64] {
		if letter := c | 0x20; (letter < 'a' || letter > 'z') && (c < '/' || c > '9') && c != '+' {
			return false
		}
	}
	return bytes.IndexByte(block, ' ') < 0
}

func (p *Prompt) size() int { return p.weight + p.held }

// mix is SplitMix64's finaliser.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
