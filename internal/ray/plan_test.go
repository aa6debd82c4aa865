package ray

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"pgregory.net/rapid"

	"recua.dev/recua/api/v1alpha1"
)

func threeGroups() []Group {
	return []Group{
		{Name: "gpu", Max: 2, Offers: Resources{"CPU": 8, "GPU": 1}, IdleTimeout: time.Minute},
		{Name: "ocr", Max: 3, Offers: Resources{"CPU": 2, "ocr": 1}, IdleTimeout: time.Minute},
		{Name: "cpu", Max: 3, Offers: Resources{"CPU": 2}, IdleTimeout: time.Minute},
	}
}

func wants(count int64, r Resources) []Demand { return []Demand{{Bundle{Resources: r}, count}} }

func node(name string, status NodeStatus, idle time.Duration) Node {
	n := Node{Instance: name, Status: status, IdleFor: idle, Total: Resources{"CPU": 2}}
	if status == Idle {
		n.Available = n.Total
	}
	return n
}

func placed(names ...string) []Worker {
	var workers []Worker
	for _, name := range names {
		group, _, _ := strings.Cut(name, "-")
		workers = append(workers, Worker{Name: name, Group: group, Placed: true})
	}
	return workers
}

func gang(count int, bundle Bundle) [][]Bundle {
	bundles := make([]Bundle, count)
	for i := range bundles {
		bundles[i] = bundle
	}
	return [][]Bundle{bundles}
}

func summary(c Changes) string {
	var parts []string
	for _, worker := range c.Add {
		parts = append(parts, "+"+worker.Name)
	}
	for _, node := range c.Drain {
		parts = append(parts, "drain:"+node.Instance)
	}
	for _, name := range c.Remove {
		parts = append(parts, "-"+name)
	}
	if c.Unfit != "" {
		parts = append(parts, "unfit:"+c.Unfit)
	}
	return strings.Join(parts, " ")
}

func TestPlan(t *testing.T) {
	cpu := Resources{"CPU": 1}
	for _, c := range []struct {
		name    string
		minCPU  int
		workers []Worker
		state   *State
		want    string
	}{
		{"the minimum needs no head", 2, nil, nil, "+cpu-0 +cpu-1"},
		{"no answer from the head removes nothing", 0, []Worker{{Name: "cpu-0", Group: "cpu"}}, nil, ""},
		{"a custom resource grows its group", 0, nil, &State{Pending: wants(2, Resources{"ocr": 1})}, "+ocr-0 +ocr-1"},
		{"plain tasks are packed, and spare the scarce groups", 0, nil, &State{Pending: wants(3, cpu)}, "+cpu-0 +cpu-1"},
		{"fractions add up exactly", 0, nil, &State{Pending: wants(10, Resources{"GPU": 0.1})}, "+gpu-0"},
		{"max bounds a group", 0, nil, &State{Pending: wants(1e12, Resources{"GPU": 1})}, "+gpu-0 +gpu-1"},
		{"workers on their way count", 0, placed("cpu-0"), &State{Pending: wants(2, cpu)}, ""},
		{"free room on the head counts", 0, nil, &State{Nodes: []Node{node("0", Idle, time.Hour)}, Pending: wants(2, cpu)}, ""},
		{"what no group offers is reported", 0, nil, &State{Pending: wants(1, Resources{"TPU": 4})}, "unfit:{TPU: 4}"},
		{"a killed worker is no capacity, and its name waits for Ray to notice", 0, nil,
			&State{Nodes: []Node{node("cpu-0", Idle, 0), node("cpu-1", Dead, 0)}, Pending: wants(1, cpu)}, "+cpu-1"},
		{"a strict spread gets a node for each bundle", 0, nil,
			&State{Gangs: gang(3, Bundle{Resources: cpu, Apart: true})}, "+cpu-0 +cpu-1 +cpu-2"},
		{"a strict pack gets one node that holds all", 0, nil, &State{Gangs: gang(3, Bundle{Resources: cpu, Together: true})}, "+gpu-0"},
		{"a placement group that cannot be complete adds nothing", 0, nil, &State{Gangs: gang(3, Bundle{Resources: Resources{"GPU": 1}})}, ""},
		{"Serve's limit for each node is met with more nodes", 0, nil,
			&State{Pending: wants(2, Resources{"CPU": 1, implicitPrefix + "app": 1})}, "+cpu-0 +cpu-1"},
		{"a floor counts busy nodes", 0, placed("cpu-0"), &State{Nodes: []Node{node("cpu-0", Running, 0)}, Floors: wants(4, cpu)}, "+cpu-1"},
		{"a floor keeps idle nodes", 0, placed("cpu-0"), &State{Nodes: []Node{node("cpu-0", Idle, time.Hour)}, Floors: wants(1, cpu)}, ""},
		{"only a worker idle for long enough is drained", 0, placed("cpu-0", "cpu-1", "cpu-2"),
			&State{Nodes: []Node{node("cpu-0", Running, 0), node("cpu-1", Idle, time.Second), node("cpu-2", Idle, time.Minute)}}, "drain:cpu-2"},
		{"the minimum stays though idle", 1, placed("cpu-0", "cpu-1"),
			&State{Nodes: []Node{node("cpu-0", Idle, time.Hour), node("cpu-1", Idle, time.Hour)}}, "drain:cpu-1"},
		{"a worker without a machine goes with its demand", 0, []Worker{{Name: "gpu-0", Group: "gpu"}}, &State{}, "-gpu-0"},
		{"a drain that was accepted earlier is finished", 0, placed("cpu-0"), &State{Nodes: []Node{node("cpu-0", Draining, 0)}}, "-cpu-0"},
	} {
		t.Run(c.name, func(t *testing.T) {
			groups := threeGroups()
			groups[2].Min = c.minCPU
			if got := summary(Plan(groups, c.workers, c.state)); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestLabelSelectorsPickTheGroup(t *testing.T) {
	zone := func(name string) Selector { return Selector{{Key: "zone", Values: []string{name}}} }
	on := func(selectors ...Selector) Bundle {
		return Bundle{Resources: Resources{"CPU": 1}, Selectors: selectors}
	}
	one := func(b Bundle) []Demand { return []Demand{{b, 1}} }
	joined := node("cpu-0", Running, 0)
	joined.Labels = Labels{"disk": "ssd", labelNodeID: "7"}
	for _, c := range []struct {
		name  string
		state State
		want  string
	}{
		{"room on a node without the label is of no use", State{Nodes: []Node{node("0", Idle, 0)}, Pending: one(on(zone("b")))}, "+ocr-0"},
		{"Ray's own label names the group", State{Pending: one(on(Selector{{Key: labelGroup, Values: []string{"gpu"}}}))}, "+gpu-0"},
		{"a negated selector takes a node without the label", State{Pending: one(on(Selector{{Key: "zone", Values: []string{"b", "c"}, Not: true}}))}, "+gpu-0"},
		{"the first alternative that a group meets wins", State{Pending: one(on(zone("x"), zone("b"), zone("c")))}, "+ocr-0"},
		{"what has a selector is placed first", State{Pending: append(one(on()), one(on(zone("b")))...)}, "+ocr-0"},
		{"each bundle of a gang has its own", State{Gangs: [][]Bundle{{on(zone("b")), on(zone("c"))}}}, "+ocr-0 +cpu-0"},
		{"a strict pack keeps them", State{Gangs: gang(2, Bundle{Resources: Resources{"CPU": 1}, Selectors: []Selector{zone("b")}, Together: true})}, "+ocr-0"},
		{"a label that no group has is reported", State{Pending: one(on(zone("x")))}, "unfit:{CPU: 1} on a node with zone=x"},
		{"labels are learnt from a worker", State{Nodes: []Node{joined}, Pending: one(on(Selector{{Key: "disk", Values: []string{"ssd"}}}))}, "+cpu-1"},
		{"work for one node adds no other", State{Nodes: []Node{joined}, Pending: one(on(Selector{{Key: labelNodeID, Values: []string{"7"}}}))}, ""},
	} {
		groups, workers := threeGroups(), []Worker(nil)
		for i, labels := range []string{"", "rack=1, zone=b", `{"zone": "c"}`} {
			groups[i].Labels = LabelsOf(v1alpha1.RayWorkerGroup{Name: groups[i].Name, StartParams: map[string]string{"labels": labels}})
		}
		if len(c.state.Nodes) > 0 && !isFixed(c.state.Nodes[0].Instance) {
			workers = placed(c.state.Nodes[0].Instance)
		}
		if got := summary(Plan(groups, workers, &c.state)); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestPlansKeepTheBoundsSettleAndSpareBusyWorkers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		groups, state := threeGroups(), &State{}
		var workers []Worker
		for i, group := range groups {
			groups[i].Min = rapid.IntRange(0, group.Max).Draw(t, "min")
			for n := range rapid.IntRange(0, group.Max).Draw(t, "workers") {
				joined := node(fmt.Sprintf("%s-%d", group.Name, n), rapid.SampledFrom([]NodeStatus{Running, Idle}).Draw(t, "status"), time.Hour)
				if joined.Total = group.Offers; joined.Status == Idle {
					joined.Available = group.Offers
				}
				state.Nodes, workers = append(state.Nodes, joined), append(workers, placed(joined.Instance)...)
			}
			state.Pending = append(state.Pending, wants(rapid.Int64Range(0, 4).Draw(t, "count"), group.Offers)...)
		}
		changes := Plan(groups, workers, state)
		count := map[string]int{}
		for _, worker := range changes.Add {
			workers = append(workers, placed(worker.Name)...)
		}
		for _, worker := range workers {
			count[worker.Group]++
		}
		for _, drained := range changes.Drain {
			if count[placed(drained.Instance)[0].Group]--; drained.Status != Idle {
				t.Fatalf("drains the busy %s", drained.Instance)
			}
		}
		for _, group := range groups {
			if count[group.Name] < group.Min || count[group.Name] > group.Max {
				t.Fatalf("%s would have %d workers", group.Name, count[group.Name])
			}
		}
		if again := Plan(groups, workers, state); len(again.Add) > 0 {
			t.Fatalf("after %s, the same demand gives %s", summary(changes), summary(again))
		}
	})
}

func TestOffersRoundCPUsUpAndLetStartParamsWin(t *testing.T) {
	group := v1alpha1.RayWorkerGroup{
		Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{
			"cpu": resource.MustParse("500m"), "nvidia.com/mig-1g.5gb": resource.MustParse("1"), "nvidia.com/mig-2g.10gb": resource.MustParse("1"),
		}},
		CustomResources: map[string]resource.Quantity{"ocr": resource.MustParse("3")},
	}
	if got := Offers(group).String(); got != "{CPU: 1, GPU: 2, ocr: 3}" {
		t.Errorf("offers %s", got)
	}
	group.StartParams = map[string]string{"num-cpus": "0", "resources": `{"asr": 1}`}
	if got := Offers(group).String(); got != "{CPU: 0, GPU: 2, asr: 1}" {
		t.Errorf("with startParams, offers %s", got)
	}
}
