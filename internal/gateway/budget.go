package gateway

import (
	"math/bits"
	"sync"
	"sync/atomic"
)

// Buffers of 2^smallestClass to 2^largestClass bytes are pooled.
const (
	smallestClass = 11
	largestClass  = 22
)

var bufferPools [largestClass + 1]sync.Pool

// buffer is memory that is counted against a budget. The zero value is empty.
type buffer struct {
	data []byte
	// pooled is what goes back to a pool, so that doing so allocates nothing.
	pooled *[]byte
}

// budget bounds the memory of all buffers together.
type budget struct {
	limit int64
	used  atomic.Int64
}

// calm is the share of the budget within which memory is given with no way to take it back. Slow clients can
// therefore tie up no more than this.
func (m *budget) calm() int64 { return m.limit / 4 }

// shortage describes the growth of a buffer to size, which the budget has just refused.
func (m *budget) shortage(size int) shortage {
	_, size = classOf(size)
	return shortage{size: int64(size), missing: m.used.Load() + int64(size) - m.limit, spare: m.limit / 32}
}

// classOf returns the class of a buffer for size bytes, and its capacity.
func classOf(size int) (class, capacity int) {
	if class = max(bits.Len(uint(size-1)), smallestClass); class <= largestClass {
		return class, 1 << class
	}
	return class, size
}

// grow gives b room for size bytes in all, unless all buffers together would then take more than ceiling.
func (m *budget) grow(b *buffer, size int, ceiling int64) bool {
	if size <= cap(b.data) {
		return true
	}
	class, size := classOf(size)
	if m.used.Add(int64(size)) > ceiling {
		m.used.Add(-int64(size))
		return false
	}
	var larger buffer
	if class > largestClass {
		larger.data = make([]byte, 0, size)
	} else if larger.pooled, _ = bufferPools[class].Get().(*[]byte); larger.pooled == nil {
		larger.pooled = new(make([]byte, 0, size))
	}
	if larger.pooled != nil {
		larger.data = *larger.pooled
	}
	larger.data = append(larger.data, b.data...)
	m.release(b)
	*b = larger
	return true
}

// release empties b. Nothing may refer to its bytes any more.
func (m *budget) release(b *buffer) {
	if b.data == nil {
		return
	}
	m.used.Add(-int64(cap(b.data)))
	if b.pooled != nil {
		bufferPools[bits.Len(uint(cap(b.data)-1))].Put(b.pooled)
	}
	*b = buffer{}
}
