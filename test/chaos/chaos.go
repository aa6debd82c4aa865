// Package chaos injects faults into a running Recua under streaming load, one at a time, and checks what must hold:
//
//   - No request fails while a healthy replica and gateway exist, and a stream whose engine dies ends with an error event.
//   - Nothing that the API acknowledged is lost.
//   - After each fault every Model is whole again, with no process or pod too many.
//   - At the end no request, buffer or goroutine is left over.
//
// It runs only in the private namespaces of rig.Main, so it can reach nothing but what it started.
package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/test/cluster"
	"recua.dev/recua/test/rig"
)

const (
	// outage is how long a fault lasts that does not mend itself.
	outage = 2 * time.Second
	// faultLimit ends the traffic of a fault that never heals.
	faultLimit = 2 * testkit.Patience
	replicas   = 2
)

// nodes is the size of each Model's replicas, and models are their names in a fixed order.
var (
	nodes  = map[string]int{"lone": 1, "group": 2}
	models = []string{"lone", "group"}
)

// Options choose the faults of a run.
type Options struct {
	// Seed decides their order and their victims.
	Seed uint64
	// Rounds is how often each is injected.
	Rounds int
	// Only names the faults to inject, as NAME or RUNTIME/NAME. Default: all that the runtime has.
	Only []string
}

func (o Options) wants(runtime, fault string) bool {
	return len(o.Only) == 0 || slices.Contains(o.Only, fault) || slices.Contains(o.Only, runtime+"/"+fault)
}

// run is one run on one runtime.
type run struct {
	*rig.Rig
	platform platform
	random   *rand.Rand
	// acknowledged are the Presets that the API server has accepted.
	acknowledged []string
}

// platform is what differs between the runtimes.
type platform interface {
	// faults are those that only this runtime has.
	faults() []fault
	// launcher returns the process of a member's launcher.
	launcher(t *testing.T, replica string, member v1alpha1.Member) int32
	// members counts the launchers or pods that exist, whatever Recua believes.
	members(t *testing.T) int
	// metrics returns the metrics page of each gateway and controller.
	metrics(t *testing.T) ([]string, error)
}

// Run runs on each runtime.
func Run(t *testing.T, options Options) {
	if !cluster.Isolated() {
		testkit.Unavailable(t, "faults are injected only in private namespaces, which need root on Linux")
	}
	t.Logf("seed %d", options.Seed)
	t.Run("host", func(t *testing.T) { newHostRun(t).inject(t, "host", options) })
	t.Run("cluster", func(t *testing.T) { newClusterRun(t, options).inject(t, "cluster", options) })
}

func (r *run) inject(t *testing.T, runtime string, options Options) {
	r.random = rand.New(rand.NewPCG(options.Seed, 0))
	faults := slices.DeleteFunc(append(r.faults(), r.platform.faults()...), func(f fault) bool { return !options.wants(runtime, f.name) })
	if len(faults) == 0 {
		t.Skipf("this runtime has none of the faults %v", options.Only)
	}
	r.serve(t)
	r.withstand(t, fault{name: "no-fault", inject: func(*testing.T) {}})
	goroutines := r.awaitRest(t, 0)
	for range options.Rounds {
		r.random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
		for _, f := range faults {
			if !t.Run(f.name, func(t *testing.T) { r.withstand(t, f) }) {
				t.FailNow()
			}
		}
	}
	t.Logf("goroutines: %d before, %d after", goroutines, r.awaitRest(t, goroutines+spareGoroutines))
	r.checkAcknowledged(t)
	for _, model := range models {
		r.Recua(t, "delete", model, "--yes")
	}
	r.awaitMembers(t, 0)
}

// serve starts the Models, under a limit that is counted and never reached.
func (r *run) serve(t *testing.T) {
	manifests := `
apiVersion: recua.dev/v1alpha1
kind: AccessPolicy
metadata: {name: chaos}
spec: {subjects: {users: [chaos]}, models: ["*"], limits: [{tokens: 1000000000, window: 1h, per: User}]}
`
	for _, model := range models {
		manifests += rig.Manifest(model, fmt.Sprintf("{engine: {type: sim, args: [--sim-step, 10ms]}, replicas: %d, nodes: %d}", replicas, nodes[model]))
	}
	r.Apply(t, manifests, "--wait")
	r.Key = strings.TrimSpace(r.Recua(t, "keys", "create", "chaos", "--user", "chaos"))
	r.awaitWhole(t)
}

// withstand injects one fault under load, and waits for all to heal.
func (r *run) withstand(t *testing.T, f fault) {
	ctx, cancel := context.WithTimeout(t.Context(), faultLimit)
	defer cancel()
	load := startTraffic(ctx, r.Rig, models)
	time.Sleep(time.Duration(r.random.IntN(300)) * time.Millisecond)
	rig.Check(t, r.write(ctx))
	f.inject(t)
	r.awaitWhole(t)
	for _, violation := range load.stop(f.excuses) {
		t.Error(violation)
	}
	t.Logf("%s: %d streams were whole, %d ended with an error event, %d lost their connection", f.name, load.whole, load.harmed[broken], load.harmed[disconnected])
}

// write stores an object, and remembers it if that is acknowledged.
func (r *run) write(ctx context.Context) error {
	preset := &v1alpha1.Preset{ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, GenerateName: "written-"}}
	err := r.Client.Create(ctx, preset)
	if err == nil {
		r.acknowledged = append(r.acknowledged, preset.Name)
	}
	return err
}

func (r *run) checkAcknowledged(t *testing.T) {
	for _, name := range r.acknowledged {
		if err := r.Client.Get(t.Context(), client.ObjectKey{Namespace: r.Namespace, Name: name}, &v1alpha1.Preset{}); err != nil {
			t.Errorf("an acknowledged write is lost: %v", err)
		}
	}
}
