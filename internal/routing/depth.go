package routing

import (
	"slices"
	"sort"
)

// depths tells how deep a block lies in an index: the weight of all the blocks that were used after it, new or not. An
// engine evicts what was used least recently, so it still has a block whose depth is less than its cache.
//
// Blocks are counted in layers, so that using one again only moves its weight from one layer to another.
type depths struct {
	// layers has the oldest first.
	layers []layer
}

// layer weighs the blocks whose mark is at least its own, and less than the next layer's.
type layer struct {
	mark   uint64
	weight int64
}

const (
	// A layer is at most one part in fineness of the depth that matters, or of its own depth if that is more.
	fineness  = 32
	thinLayer = 1024
)

// push puts weight on top, and returns the mark by which it is found again. Horizon is the depth that matters.
func (d *depths) push(weight int32, horizon int64) uint64 {
	switch n := len(d.layers); {
	case n == 0:
		d.layers = append(d.layers, layer{})
	case d.layers[n-1].weight >= max(horizon/fineness, thinLayer):
		next := layer{mark: d.layers[n-1].mark + 1}
		d.join(horizon)
		d.layers = append(d.layers, next)
	}
	top := &d.layers[len(d.layers)-1]
	top.weight += int64(weight)
	return top.mark
}

// join makes one layer of neighbours that are thin even together.
func (d *depths) join(horizon int64) {
	kept, above := len(d.layers)-1, int64(0)
	for _, older := range slices.Backward(d.layers[:kept]) {
		newer := d.layers[kept].weight
		if older.weight+newer <= max(horizon, above)/fineness {
			older.weight += newer
		} else {
			kept, above = kept-1, above+newer
		}
		d.layers[kept] = older
	}
	d.layers = slices.Delete(d.layers, 0, kept)
}

func (d *depths) remove(mark uint64, weight int32) {
	after := sort.Search(len(d.layers), func(i int) bool { return d.layers[i].mark > mark })
	d.layers[after-1].weight -= int64(weight)
}

// of returns the depth of the middle of a mark's layer.
func (d *depths) of(mark uint64) int64 {
	depth, i := int64(0), len(d.layers)-1
	for ; d.layers[i].mark > mark; i-- {
		depth += d.layers[i].weight
	}
	return depth + (d.layers[i].weight+1)/2
}
