package batch

// cache is the engine's memory in blocks. A block is empty, in use, or idle: unused but still holding its tokens.
type cache struct {
	byHash map[uint64]*block
	// ring.next is the idle block that is evicted first.
	ring        block
	empty, idle int
	evicted     []uint64
}

type block struct {
	hash       uint64
	users      int
	prev, next *block
}

func newCache(blocks int) *cache {
	c := &cache{byHash: map[uint64]*block{}, empty: blocks}
	c.ring.prev, c.ring.next = &c.ring, &c.ring
	return c
}

func (c *cache) available() int { return c.empty + c.idle }

// match counts the leading hashes that are cached, and how many of those are idle.
func (c *cache) match(hashes []uint64) (found, idle int) {
	for _, hash := range hashes {
		b := c.byHash[hash]
		if b == nil {
			break
		}
		found++
		if b.users == 0 {
			idle++
		}
	}
	return found, idle
}

// take makes n blocks private to the caller, who has checked that they are available.
func (c *cache) take(n int) {
	for c.empty -= n; c.empty < 0; c.empty++ {
		b := c.ring.next
		c.unlink(b)
		delete(c.byHash, b.hash)
		c.evicted = append(c.evicted, b.hash)
	}
}

func (c *cache) pin(b *block) *block {
	if b.users++; b.users == 1 {
		c.unlink(b)
	}
	return b
}

// share turns a private block into a cached one, and says whether the cache lacked it.
func (c *cache) share(hash uint64) (*block, bool) {
	if b := c.byHash[hash]; b != nil {
		c.empty++
		return c.pin(b), false
	}
	b := &block{hash: hash, users: 1}
	c.byHash[hash] = b
	return b, true
}

func (c *cache) unpin(b *block) {
	if b.users--; b.users > 0 {
		return
	}
	b.prev, b.next = c.ring.prev, &c.ring
	b.prev.next, c.ring.prev = b, b
	c.idle++
}

func (c *cache) unlink(b *block) {
	b.prev.next, b.next.prev = b.next, b.prev
	c.idle--
}
