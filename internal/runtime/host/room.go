package host

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/runtime"
)

// ReasonTooLarge differs from NoRoom in that stopping other Models would not help.
const ReasonTooLarge = "TooLarge"

// load is an amount of what the machine has to share.
type load struct {
	gpus   int
	memory int64
}

func (l load) plus(other load) load { return load{l.gpus + other.gpus, l.memory + other.memory} }

// fits ignores what is not asked for, since a budget can be overdrawn by estimates that grew.
func (l load) fits(taken, capacity load) bool {
	return (l.gpus == 0 || taken.gpus+l.gpus <= capacity.gpus) && (l.memory == 0 || taken.memory+l.memory <= capacity.memory)
}

// holder is a member that holds room.
type holder struct {
	load
	replica  string
	stopping bool
}

// waiter is a Replica that asks for room.
type waiter struct {
	load
	replica string
	created time.Time
}

func byAge(a, b waiter) int {
	return cmp.Or(a.created.Compare(b.created), cmp.Compare(a.replica, b.replica))
}

// room is the machine's capacity, who holds it and who waits for it.
type room struct {
	capacity load
	holders  []holder
	waiters  []waiter
}

// refuse returns why the asker cannot start now, or nil.
//
// Room that is free or being freed goes to the oldest waiter that it suits, so a Model that had others stopped for it
// is not overtaken. A waiter that it does not suit holds up no one.
func (r room) refuse(asker waiter) *runtime.Obstacle {
	if !asker.fits(load{}, r.capacity) {
		return &runtime.Obstacle{Reason: ReasonTooLarge, Message: r.tooLarge(asker.load)}
	}
	var taken, staying load
	for _, h := range r.holders {
		taken = taken.plus(h.load)
		if !h.stopping {
			staying = staying.plus(h.load)
		}
	}
	if !asker.fits(taken, r.capacity) {
		return &runtime.Obstacle{Reason: v1alpha1.ReasonNoRoom, Message: r.noRoom(asker.load, taken)}
	}
	for _, older := range slices.SortedFunc(slices.Values(r.waiters), byAge) {
		if byAge(older, asker) >= 0 || !older.fits(staying, r.capacity) {
			continue
		}
		if staying = staying.plus(older.load); !asker.fits(staying, r.capacity) {
			return &runtime.Obstacle{Reason: v1alpha1.ReasonNoRoom, Message: "the room that is free goes to " + older.replica + ", which asked first"}
		}
	}
	return nil
}

func (r room) tooLarge(need load) string {
	switch {
	case need.gpus <= r.capacity.gpus:
		return fmt.Sprintf("needs %s of memory, and the whole budget is %s; lower resources, or raise recua up --memory",
			size(need.memory), size(r.capacity.memory))
	case r.capacity.gpus == 0:
		return fmt.Sprintf("needs %s, and this machine has none; remove it from resources, or name the devices in %s for recua up",
			gpuCount(need.gpus), envVisibleDevices)
	}
	return fmt.Sprintf("needs %s, and this machine has %d; ask for fewer in resources", gpuCount(need.gpus), r.capacity.gpus)
}

func (r room) noRoom(need, taken load) string {
	if !(load{gpus: need.gpus}).fits(taken, r.capacity) {
		return fmt.Sprintf("needs %s, with %d of %d free (held by %s); stop or scale down a Model",
			gpuCount(need.gpus), max(r.capacity.gpus-taken.gpus, 0), r.capacity.gpus, r.heldBy(func(l load) bool { return l.gpus > 0 }))
	}
	return fmt.Sprintf("needs %s of memory, with %s of %s free (held by %s); stop or scale down a Model, or raise recua up --memory",
		size(need.memory), size(max(r.capacity.memory-taken.memory, 0)), size(r.capacity.memory),
		r.heldBy(func(l load) bool { return l.memory > 0 }))
}

func (r room) heldBy(holds func(load) bool) string {
	const shown = 3
	var names []string
	for _, h := range r.holders {
		if holds(h.load) {
			names = append(names, h.replica)
		}
	}
	slices.Sort(names)
	if names = slices.Compact(names); len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

func gpuCount(n int) string {
	if n == 1 {
		return "1 GPU"
	}
	return fmt.Sprintf("%d GPUs", n)
}
