package routing

import (
	"sort"
	"time"
)

// index holds the blocks that were sent to one endpoint, in order of last use. A prompt is stored from its end to its
// start, so a block is never older than one that follows it: what the index has of any prompt is a prefix.
type index struct {
	slots map[uint64]int32
	// entries[0] is the head of the ring. Its next is the newest entry, and its prev the oldest.
	entries []entry
	free    int32
	weight  int64
	// written is the weight of all blocks ever added. The engine evicts by volume, so this is the clock for ages.
	written int64
}

type entry struct {
	key        uint64
	used       int64
	prev, next int32
	weight     int32
	// heat is about how many running requests used the block at the time of its last use.
	heat float32
	at   time.Duration
}

// match returns how many of the blocks are held with at most the given age.
func (x *index) match(blocks []Block, maxAge int64) int {
	return leading(blocks, func(key uint64) bool {
		age, ok := x.age(key)
		return ok && age <= maxAge
	})
}

// moment is the present, and how long a request lasts.
type moment struct{ now, life time.Duration }

func (e *entry) heatAt(m moment) float32 {
	return e.heat * float32(m.life) / float32(m.life+m.now-e.at)
}

// hot returns how many of the blocks have at least the given heat.
func (x *index) hot(blocks []Block, heat float32, m moment) int {
	return leading(blocks, func(key uint64) bool {
		slot, ok := x.slots[key]
		return ok && x.entries[slot].heatAt(m) >= heat
	})
}

// leading counts the blocks for which holds is true, given that those come first.
func leading(blocks []Block, holds func(key uint64) bool) int {
	if len(blocks) == 0 || !holds(blocks[0].Key) {
		return 0
	}
	return 1 + sort.Search(len(blocks)-1, func(i int) bool { return !holds(blocks[i+1].Key) })
}

// age is the weight that was added since the block was last used.
func (x *index) age(key uint64) (int64, bool) {
	slot, ok := x.slots[key]
	if !ok {
		return 0, false
	}
	return x.written - x.entries[slot].used, true
}

// store marks the blocks as just used, of which the engine had to write fresh weight, and keeps within both limits.
func (x *index) store(blocks []Block, fresh, maxWeight int64, maxEntries int, m moment) {
	if x.slots == nil {
		x.slots, x.entries = map[uint64]int32{}, make([]entry, 1, 64)
	}
	x.written += fresh
	blocks = blocks[:min(len(blocks), maxEntries)]
	for i := len(blocks) - 1; i >= 0; i-- {
		slot, ok := x.slots[blocks[i].Key]
		if ok {
			x.unlink(slot)
		} else {
			weight := blocks[i].End - end(blocks, i)
			x.trim(maxWeight-int64(weight), maxEntries-1)
			slot = x.add(blocks[i].Key, weight)
		}
		newest := x.entries[0].next
		e := &x.entries[slot]
		e.used, e.prev, e.next = x.written, 0, newest
		e.heat, e.at = e.heatAt(m)+1, m.now
		x.entries[newest].prev, x.entries[0].next = slot, slot
	}
}

func (x *index) add(key uint64, weight int32) int32 {
	slot := x.free
	if slot != 0 {
		x.free = x.entries[slot].next
	} else {
		slot = int32(len(x.entries))
		x.entries = append(x.entries, entry{})
	}
	x.entries[slot] = entry{key: key, weight: weight}
	x.slots[key] = slot
	x.weight += int64(weight)
	return slot
}

func (x *index) trim(maxWeight int64, maxEntries int) {
	for len(x.slots) > 0 && (x.weight > maxWeight || len(x.slots) > maxEntries) {
		slot := x.entries[0].prev
		x.unlink(slot)
		e := &x.entries[slot]
		delete(x.slots, e.key)
		x.weight -= int64(e.weight)
		e.next, x.free = x.free, slot
	}
}

// shrink gives memory back when the index has grown to far more than maxEntries.
func (x *index) shrink(maxEntries int) {
	if len(x.entries) <= maxEntries+maxEntries/4+1 {
		return
	}
	x.trim(x.weight, maxEntries)
	slots, entries := make(map[uint64]int32, len(x.slots)), make([]entry, 1, len(x.slots)+1)
	for slot := x.entries[0].next; slot != 0; slot = x.entries[slot].next {
		e, at := x.entries[slot], int32(len(entries))
		e.prev, e.next = at-1, 0
		entries[at-1].next, entries[0].prev = at, at
		slots[e.key], entries = at, append(entries, e)
	}
	x.slots, x.entries, x.free = slots, entries, 0
}

func (x *index) unlink(slot int32) {
	e := &x.entries[slot]
	x.entries[e.prev].next, x.entries[e.next].prev = e.next, e.prev
}

// end is the weight of the first n blocks.
func end(blocks []Block, n int) int32 {
	if n == 0 {
		return 0
	}
	return blocks[n-1].End
}
