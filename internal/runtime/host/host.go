// Package host runs the members of Replicas as processes on this machine.
//
// Each launcher leads a session of its own, so it outlives recua up. A record in the home lets the next one adopt it,
// and a variable that all its descendants inherit lets them be found when the launcher itself is gone.
package host

import (
	"context"
	"fmt"
	"os"
	"sync"

	"github.com/shirou/gopsutil/v4/mem"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"recua.dev/recua/internal/home"
	"recua.dev/recua/internal/runtime"
)

// Options are the settings of a Host.
type Options struct {
	Home home.Home
	// Memory is the number of bytes that all Replicas together may need. Default: all that the machine has.
	Memory int64
	// Launcher is the command that starts a launcher. Default: this program, with the argument launch.
	Launcher []string
}

// Host is the runtime.Backend of one machine. Only one may be open on a home, which the lock of recua up ensures.
type Host struct {
	options  Options
	hostname string
	gpus     func() gpus

	// watching ends with Close, and with it the goroutines that watch processes.
	watching context.Context
	unwatch  context.CancelFunc
	watchers sync.WaitGroup

	mu      sync.Mutex
	members map[types.NamespacedName][]*member
	waiting map[types.NamespacedName]queued
	changed func(types.NamespacedName)
}

var _ runtime.Backend = (*Host)(nil)

// New returns the Host of a home, having adopted the processes that an earlier one left.
func New(options Options) (*Host, error) {
	if options.Launcher == nil {
		self, err := os.Executable()
		if err != nil {
			return nil, fmt.Errorf("finding this program: %w", err)
		}
		options.Launcher = []string{self, "launch"}
	}
	if options.Memory == 0 {
		memory, err := mem.VirtualMemory()
		if err != nil {
			return nil, fmt.Errorf("measuring this machine's memory: %w; give recua up a memory budget", err)
		}
		options.Memory = int64(memory.Total)
	}
	h := &Host{
		options: options, gpus: sync.OnceValue(findGPUs), changed: func(types.NamespacedName) {},
		members: map[types.NamespacedName][]*member{}, waiting: map[types.NamespacedName]queued{},
	}
	h.hostname, _ = os.Hostname()
	h.watching, h.unwatch = context.WithCancel(context.Background())
	if err := h.adopt(); err != nil {
		h.Close()
		return nil, err
	}
	return h, nil
}

// Close stops watching the members, and leaves them running for the next Host to adopt.
func (h *Host) Close() {
	h.unwatch()
	h.watchers.Wait()
}

// Source implements runtime.Backend.
func (h *Host) Source() source.Source {
	return source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.changed = func(key types.NamespacedName) { queue.Add(reconcile.Request{NamespacedName: key}) }
		for key := range h.members {
			h.changed(key)
		}
		return nil
	})
}

// Members implements runtime.Backend.
func (h *Host) Members(_ context.Context, replica types.NamespacedName) ([]runtime.Member, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	var members []runtime.Member
	for _, m := range h.members[replica] {
		members = append(members, m.observed(h.hostname))
	}
	return members, nil
}

// Release implements runtime.Backend.
func (h *Host) Release(_ context.Context, replica types.NamespacedName) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stopWaiting(replica)
	return nil
}

// all lists every member. The caller holds mu.
func (h *Host) all() []*member {
	var all []*member
	for _, members := range h.members {
		all = append(all, members...)
	}
	return all
}
