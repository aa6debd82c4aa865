package main

import "sort"

// dynamo takes the lowest sum of blocks to prefill and blocks in use. It is given its best case: KV events that arrive
// at once, and load that its gateways share with only the network's delay.
type dynamo struct {
	*world
	// views[gateway][replica]
	views [][]activity
}

type activity struct {
	prefill int
	blocks  map[uint64]int32
}

func startDynamo(w *world) router {
	d := &dynamo{world: w, views: make([][]activity, w.gateways)}
	for gateway := range d.views {
		for range w.replicas {
			d.views[gateway] = append(d.views[gateway], activity{blocks: map[uint64]int32{}})
		}
	}
	return d
}

func (d *dynamo) route(f *flight) {
	hashes := f.promptHashes()
	uncached := func(i int) int { return f.prompt - d.nodes[i].Holds(hashes)*blockTokens }
	best := d.lowest(func(i int) float64 {
		view := d.views[f.gateway][i]
		active := sort.Search(len(hashes), func(j int) bool { return view.blocks[hashes[j]] == 0 })
		return float64(view.prefill+uncached(i))/blockTokens + float64(len(view.blocks)+len(hashes)-active)
	})
	tokens := uncached(best)
	f.state = tokens
	d.dispatch(f, best)
	d.sync(f, func(a *activity) {
		a.prefill += tokens
		for _, hash := range hashes {
			a.blocks[hash]++
		}
	})
}

func (d *dynamo) firstToken(f *flight) { d.sync(f, func(a *activity) { a.prefill -= f.state.(int) }) }

func (d *dynamo) done(f *flight) {
	d.sync(f, func(a *activity) {
		for _, hash := range f.promptHashes() {
			if a.blocks[hash]--; a.blocks[hash] == 0 {
				delete(a.blocks, hash)
			}
		}
	})
}

func (d *dynamo) sync(f *flight, change func(*activity)) {
	for gateway, view := range d.views {
		if gateway == f.gateway {
			change(&view[f.replica])
		} else {
			d.AfterFunc(latency, func() { change(&view[f.replica]) })
		}
	}
}
