package main

import (
	"slices"
	"sort"
)

// recency is the baselines' index of one replica: the blocks last sent to it.
type recency struct {
	limit int
	last  map[uint64]int
	// uses is every use from number first on. One that is not its block's last is stale.
	uses  []uint64
	first int
}

func newRecency(limit int) *recency { return &recency{limit: limit, last: map[uint64]int{}} }

func (r *recency) match(hashes []uint64) int {
	return sort.Search(len(hashes), func(i int) bool {
		_, held := r.last[hashes[i]]
		return !held
	})
}

func (r *recency) add(hashes []uint64) {
	for _, hash := range slices.Backward(hashes) {
		r.last[hash], r.uses = r.first+len(r.uses), append(r.uses, hash)
	}
	for ; len(r.last) > r.limit; r.uses, r.first = r.uses[1:], r.first+1 {
		if r.last[r.uses[0]] == r.first {
			delete(r.last, r.uses[0])
		}
	}
}
