package ray

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
)

const (
	// implicitPrefix starts the resources of which every node has 1 without saying so. Ray Serve spreads replicas by them.
	implicitPrefix = "node:__internal_implicit_resource_"
	// precision is the smallest amount that Ray tells apart.
	precision = 1e-4
)

// ledger is one of a node's two accounts: waiting work needs what is free, while a floor counts what is in use too.
type ledger int

const (
	free ledger = iota
	total
)

// bin is a node, or a worker that will be one, with the room that the plan has left on it.
type bin struct {
	// worker is zero for a fixed node, and node is nil until it has joined.
	worker Worker
	node   *Node
	// The maps are replaced and never changed, so a copy of a bin is a snapshot.
	room          [2]Resources
	labels        Labels
	needed, added bool
}

func newBin(worker Worker, node *Node, group Group) bin {
	if node == nil {
		return bin{worker: worker, room: [2]Resources{group.Offers, group.Offers}, labels: group.Labels}
	}
	return bin{worker: worker, node: node, room: [2]Resources{node.Available, node.Total}, labels: node.Labels}
}

// dispensable ranks a bin by how gladly it is given up.
func (b bin) dispensable() int {
	switch {
	case b.worker.Group == "":
		return 0
	case b.node != nil && b.node.Status != Idle:
		return 1
	case b.node != nil || b.worker.Placed:
		return 2
	}
	return 3
}

// take places up to count bundles, and returns how many it placed.
func (b *bin) take(want Bundle, count int64, l ledger) int64 {
	count = min(count, want.fits(b.room[l], b.labels))
	if count <= 0 {
		return 0
	}
	left := Resources{}
	maps.Copy(left, b.room[l])
	for name, amount := range want.Resources {
		left[name] = b.room[l].amount(name) - amount*float64(count)
	}
	b.room[l], b.needed = left, true
	return count
}

func (r Resources) amount(name string) float64 {
	amount, listed := r[name]
	if !listed && strings.HasPrefix(name, implicitPrefix) {
		return 1
	}
	return amount
}

// holds is how many times want fits.
func (r Resources) holds(want Resources) int64 {
	times := float64(math.MaxInt32)
	for name, amount := range want {
		times = min(times, (r.amount(name)+precision/2)/amount)
	}
	return int64(times)
}

// cluster is the nodes as they would be after the plan.
type cluster struct {
	groups  []Group
	bins    []bin
	taken   map[string]bool
	givenUp []string
	unfit   string
}

func (c *cluster) count(group string) (n int) {
	for _, b := range c.bins {
		if b.worker.Group == group {
			n++
		}
	}
	return n
}

func (c *cluster) has(worker string) bool {
	return slices.ContainsFunc(c.bins, func(b bin) bool { return b.worker.Name == worker })
}

func (c *cluster) canAdd(group Group) bool {
	return c.count(group.Name) < group.Max && len(c.added()) < maxAdded
}

// placeAll places the demands with selectors or the most kinds of resource first, since fewer nodes suit them.
func (c *cluster) placeAll(demands []Demand, l ledger) {
	demands = slices.Clone(demands)
	slices.SortStableFunc(demands, func(a, b Demand) int {
		x, y := a.Resources, b.Resources
		return cmp.Or(cmp.Compare(b.constraints(), a.constraints()),
			cmp.Compare(y["GPU"], x["GPU"]), cmp.Compare(len(y), len(x)), cmp.Compare(y["CPU"], x["CPU"]))
	})
	for _, demand := range demands {
		left := demand.Count
		for i := range c.bins {
			left -= c.bins[i].take(demand.Bundle, left, l)
		}
		for left > 0 {
			b := c.grow(demand.Bundle)
			if b == nil {
				break
			}
			left -= b.take(demand.Bundle, left, l)
		}
	}
}

// placeGang places all bundles or none, so that no worker is added for a placement group that cannot be complete.
func (c *cluster) placeGang(gang []Bundle) {
	if len(gang) > 0 && gang[0].Together {
		gang = []Bundle{merged(gang)}
	}
	before := slices.Clone(c.bins)
	used := map[int]bool{}
	for _, bundle := range gang {
		i := 0
		for i < len(c.bins) && (bundle.Apart && used[i] || bundle.fits(c.bins[i].room[free], c.bins[i].labels) < 1) {
			i++
		}
		if i == len(c.bins) && c.grow(bundle) == nil {
			// A gang that only the bound on one plan cuts short keeps what it has, and the next plan goes on.
			if len(c.added()) < maxAdded {
				c.bins = before
			}
			return
		}
		c.bins[i].take(bundle, 1, free)
		used[i] = true
	}
}

// merged returns one bundle that stands for all, on a node that each of them would choose first.
func merged(gang []Bundle) Bundle {
	sum, all := Resources{}, Selector{}
	for _, bundle := range gang {
		for name, amount := range bundle.Resources {
			sum[name] += amount
		}
		if len(bundle.Selectors) > 0 {
			all = append(all, bundle.Selectors[0]...)
		}
	}
	return Bundle{Resources: sum, Selectors: []Selector{all}}
}

// grow adds a worker of the group that want prefers and that wastes least, or returns nil.
func (c *cluster) grow(want Bundle) *bin {
	suited := slices.DeleteFunc(slices.Clone(c.groups), func(g Group) bool { return want.fits(g.Offers, g.Labels) < 1 })
	if len(suited) == 0 && !slices.ContainsFunc(c.bins, func(b bin) bool { return b.node != nil && want.fits(b.node.Total, b.labels) > 0 }) {
		if text := want.String(); c.unfit == "" || text < c.unfit {
			c.unfit = text
		}
	}
	suited = slices.DeleteFunc(suited, func(g Group) bool { return !c.canAdd(g) })
	if len(suited) == 0 {
		return nil
	}
	return c.add(slices.MinFunc(suited, func(a, b Group) int {
		return cmp.Or(cmp.Compare(want.choice(a.Labels), want.choice(b.Labels)), cmp.Compare(waste(a.Offers, want.Resources), waste(b.Offers, want.Resources)))
	}))
}

// waste scores the scarce resources that a worker would bring for nothing. An unused GPU outweighs all others.
func waste(offers, want Resources) (score int) {
	for name, amount := range offers {
		common := name == "CPU" || name == "memory" || name == "object_store_memory" || strings.Contains(name, ":")
		switch {
		case common || amount == 0 || want[name] > 0:
		case name == "GPU":
			score += 1000
		default:
			score++
		}
	}
	return score
}
