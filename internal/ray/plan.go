package ray

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// maxAdded bounds the workers that one plan adds, and with it the plan's cost. The next plan adds more.
const maxAdded = 64

// maxUnfit bounds what a head's own words add to a Replica's status.
const maxUnfit = 300

// Group is a set of like workers.
type Group struct {
	Name        string
	Min, Max    int
	Offers      Resources
	Labels      Labels
	IdleTimeout time.Duration
}

// Worker is an elastic member, which may not have joined yet.
type Worker struct {
	Name, Group string
	// Placed is true once it has a machine, and Leaving once it has failed or was told to stop.
	Placed, Leaving bool
}

// Changes is what to do to the workers.
type Changes struct {
	Add []Worker
	// Drain are idle nodes, whose workers are to be removed if Ray accepts.
	Drain []Node
	// Remove names the workers that cannot have work: they have no machine, or Ray has given them up.
	Remove []string
	// Unfit describes a demand that no group could meet, however many workers it had.
	Unfit string
}

// Plan returns the changes that meet the demand within each group's bounds. Workers that are on their way count as
// capacity, so asking twice adds nothing twice. With no state it only keeps each group at its minimum.
func Plan(groups []Group, workers []Worker, state *State) Changes {
	c := newCluster(groups, workers, cmp.Or(state, &State{}))
	for _, group := range c.groups {
		for c.count(group.Name) < group.Min && c.canAdd(group) {
			c.add(group)
		}
	}
	if state == nil {
		return Changes{Add: c.added()}
	}
	for _, gang := range state.Gangs {
		c.placeGang(gang)
	}
	c.placeAll(state.Pending, free)
	c.placeAll(state.Floors, total)
	changes := Changes{Add: c.added(), Remove: c.givenUp, Unfit: fmt.Sprintf("%.*s", maxUnfit, c.unfit)}
	c.shrink(&changes)
	return changes
}

func newCluster(groups []Group, workers []Worker, state *State) *cluster {
	c := &cluster{groups: slices.Clone(groups), taken: map[string]bool{}}
	nodes := map[string]*Node{}
	for i := range state.Nodes {
		if node := &state.Nodes[i]; node.Status != Dead {
			// Ray notices a killed node late. Its name is not used again until then, so that a name means one node.
			nodes[node.Instance], c.taken[node.Instance] = node, true
		}
	}
	for _, worker := range workers {
		node := nodes[worker.Name]
		delete(nodes, worker.Name)
		c.taken[worker.Name] = true
		c.admit(worker, node)
	}
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		if node := nodes[name]; node.Status != Draining && isFixed(name) {
			c.bins = append(c.bins, newBin(Worker{}, node, Group{}))
		}
	}
	// Busy nodes are filled first, so that idle ones can go.
	slices.SortStableFunc(c.bins, func(a, b bin) int { return cmp.Compare(a.dispensable(), b.dispensable()) })
	return c
}

// isFixed tells a rank from GROUP-N, which is the name of a worker that no longer exists.
func isFixed(instance string) bool {
	return !strings.Contains(instance, "-")
}

func (c *cluster) admit(worker Worker, node *Node) {
	i := slices.IndexFunc(c.groups, func(g Group) bool { return g.Name == worker.Group })
	switch {
	case worker.Leaving:
	case i < 0 || node != nil && node.Status == Draining:
		c.givenUp = append(c.givenUp, worker.Name)
	default:
		c.bins = append(c.bins, newBin(worker, node, c.groups[i]))
		if node != nil {
			// A node that has joined shows better than any prediction what the next one will offer.
			c.groups[i].Offers, c.groups[i].Labels = node.Total, node.Labels.ofSibling()
		}
	}
}

func (c *cluster) add(group Group) *bin {
	name := ""
	for n := 0; name == "" || c.taken[name] || c.has(name); n++ {
		name = fmt.Sprintf("%s-%d", group.Name, n)
	}
	b := newBin(Worker{Name: name, Group: group.Name}, nil, group)
	b.added = true
	c.bins = append(c.bins, b)
	return &c.bins[len(c.bins)-1]
}

func (c *cluster) added() []Worker {
	var workers []Worker
	for _, b := range c.bins {
		if b.added {
			workers = append(workers, b.worker)
		}
	}
	return workers
}

// shrink picks, above each group's minimum, the workers that no demand was placed on.
func (c *cluster) shrink(changes *Changes) {
	for _, group := range c.groups {
		spare := c.count(group.Name) - group.Min
		for _, b := range slices.Backward(c.bins) {
			if spare <= 0 || b.worker.Group != group.Name || b.needed || b.added {
				continue
			}
			switch {
			case b.node == nil && !b.worker.Placed:
				changes.Remove = append(changes.Remove, b.worker.Name)
				spare--
			case b.node != nil && b.node.Status == Idle && b.node.IdleFor >= group.IdleTimeout:
				changes.Drain = append(changes.Drain, *b.node)
				spare--
			}
		}
	}
}
