package routing

import (
	"math/bits"
	"math/rand/v2"
	"sort"
	"time"
)

// index holds the blocks that were sent to one endpoint, in order of last use. A prompt is stored from its end to its
// start, so a block never lies deeper than one that follows it: what the index has of any prompt is a prefix.
//
// It is a hash table of its own, since the keys are hashes already and a map's cache misses were most of a pick's cost.
type index struct {
	// buckets start the chains of entries. A secret multiplier spreads the keys, so prompts cannot be made to collide.
	buckets    []int32
	multiplier uint64
	shift      int
	// entries[0] is the head of the ring. Its next is the newest entry, and its prev the oldest.
	entries []entry
	free    int32
	count   int
	weight  int64
	depths  depths
	// written is the weight that the engine has had to compute. It wraps around.
	written uint32
}

type entry struct {
	key               uint64
	chain, prev, next int32
	weight            int32
	// mark is the block's place in depths, at the time and written the index's count, all as of its last use.
	mark    uint64
	at      time.Duration
	written uint32
	// heat is about how many running requests used it then.
	heat float32
}

// moment is the present, and how long a request lasts.
type moment struct{ now, life time.Duration }

func (e *entry) heatAt(m moment) float32 {
	return e.heat * float32(m.life) / float32(m.life+m.now-e.at)
}

func (x *index) bucket(key uint64) *int32 { return &x.buckets[key*x.multiplier>>x.shift] }

// find returns a key's place in entries, or 0.
func (x *index) find(key uint64) int32 {
	if x.count == 0 {
		return 0
	}
	slot := *x.bucket(key)
	for slot != 0 && x.entries[slot].key != key {
		slot = x.entries[slot].chain
	}
	return slot
}

// held returns how many of the blocks the index has. A right guess makes that two look-ups.
func (x *index) held(blocks []Block, guess int) int {
	lacks := func(i int) bool { return x.find(blocks[i].Key) == 0 }
	switch {
	case guess < len(blocks) && !lacks(guess):
		return guess + 1 + sort.Search(len(blocks)-guess-1, func(i int) bool { return lacks(guess + 1 + i) })
	case guess > 0 && lacks(guess-1):
		return sort.Search(guess-1, lacks)
	}
	return guess
}

// within returns how many of the blocks, which must all be held, lie no deeper than maxDepth.
func (x *index) within(blocks []Block, maxDepth int64) int {
	if len(blocks) == 0 || x.depth(blocks[len(blocks)-1]) <= maxDepth {
		return len(blocks)
	}
	return sort.Search(len(blocks)-1, func(i int) bool { return x.depth(blocks[i]) > maxDepth })
}

// depth is the weight of the blocks that were used after a held one.
func (x *index) depth(b Block) int64 { return x.depths.of(x.entries[x.find(b.Key)].mark) }

// pending returns how many of the blocks, which must all be held, were sent with the last so much weight to compute.
func (x *index) pending(blocks []Block, weight int64) int {
	return sort.Search(len(blocks), func(i int) bool { return int64(x.written-x.entries[x.find(blocks[i].Key)].written) >= weight })
}

// hot returns how many of the blocks, which must all be held, have at least the given heat.
func (x *index) hot(blocks []Block, heat float32, m moment) int {
	cold := func(i int) bool { return x.entries[x.find(blocks[i].Key)].heatAt(m) < heat }
	if len(blocks) == 0 || cold(0) {
		return 0
	}
	return sort.Search(len(blocks), cold)
}

// bounds are what an index may hold, and the depth around which its answers matter most.
type bounds struct {
	weight, horizon int64
	entries         int
}

// store marks the blocks as just used, of which the engine had to compute fresh weight.
func (x *index) store(blocks []Block, fresh int32, most bounds, m moment) {
	x.written += uint32(fresh)
	for i := min(len(blocks), most.entries) - 1; i >= 0; i-- {
		slot := x.find(blocks[i].Key)
		if slot != 0 {
			x.unlink(slot)
		} else {
			weight := blocks[i].End - end(blocks, i)
			x.trim(most.weight-int64(weight), most.entries-1)
			slot = x.add(entry{key: blocks[i].Key, weight: weight})
		}
		e := &x.entries[slot]
		e.mark, e.written, e.heat, e.at = x.depths.push(e.weight, most.horizon), x.written, e.heatAt(m)+1, m.now
		x.makeNewest(slot)
	}
}

// add puts an entry in the table, but not yet in the ring.
func (x *index) add(e entry) int32 {
	if 2*x.count >= len(x.buckets) {
		x.grow()
	}
	slot := x.free
	if slot != 0 {
		x.free = x.entries[slot].next
	} else {
		slot = int32(len(x.entries))
		x.entries = append(x.entries, entry{})
	}
	bucket := x.bucket(e.key)
	e.chain, *bucket = *bucket, slot
	x.entries[slot] = e
	x.count++
	x.weight += int64(e.weight)
	return slot
}

func (x *index) grow() {
	if x.entries == nil {
		x.entries, x.multiplier = make([]entry, 1), rand.Uint64()|1
	}
	x.buckets = make([]int32, max(2*len(x.buckets), 64))
	x.shift = 64 - bits.TrailingZeros(uint(len(x.buckets)))
	for slot := x.entries[0].next; slot != 0; slot = x.entries[slot].next {
		bucket := x.bucket(x.entries[slot].key)
		x.entries[slot].chain, *bucket = *bucket, slot
	}
}

func (x *index) trim(maxWeight int64, maxEntries int) {
	for x.count > 0 && (x.weight > maxWeight || x.count > maxEntries) {
		slot := x.entries[0].prev
		x.unlink(slot)
		e := &x.entries[slot]
		link := x.bucket(e.key)
		for *link != slot {
			link = &x.entries[*link].chain
		}
		*link, e.next, x.free = e.chain, x.free, slot
		x.count--
		x.weight -= int64(e.weight)
	}
}

// shrink gives memory back when the index has grown to far more than maxEntries.
func (x *index) shrink(maxEntries int) {
	if len(x.entries) <= maxEntries+maxEntries/4+1 {
		return
	}
	x.trim(x.weight, maxEntries)
	smaller := index{written: x.written, depths: x.depths}
	for slot := x.entries[0].prev; slot != 0; slot = x.entries[slot].prev {
		smaller.makeNewest(smaller.add(x.entries[slot]))
	}
	*x = smaller
}

func (x *index) makeNewest(slot int32) {
	newest := x.entries[0].next
	x.entries[slot].prev, x.entries[slot].next = 0, newest
	x.entries[newest].prev, x.entries[0].next = slot, slot
}

func (x *index) unlink(slot int32) {
	e := &x.entries[slot]
	x.entries[e.prev].next, x.entries[e.next].prev = e.next, e.prev
	x.depths.remove(e.mark, e.weight)
}

// end is the weight of the first n blocks.
func end(blocks []Block, n int) int32 {
	if n == 0 {
		return 0
	}
	return blocks[n-1].End
}
