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

// grow gives b room for size bytes in all, and says whether the budget allows that.
func (m *budget) grow(b *buffer, size int) bool {
	if size <= cap(b.data) {
		return true
	}
	class := max(bits.Len(uint(size-1)), smallestClass)
	if class <= largestClass {
		size = 1 << class
	}
	if m.used.Add(int64(size)) > m.limit {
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
