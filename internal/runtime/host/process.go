package host

import (
	"bytes"
	"context"
	"os"
	"slices"
	"syscall"
	"time"
)

// EnvMemberID marks a launcher and all that descends from it.
const EnvMemberID = "RECUA_MEMBER_ID"

// identity names one process for as long as the machine runs. A PID alone is used again.
type identity struct {
	PID int `json:"pid"`
	// Born is when the process started, in the kernel's own unit.
	Born uint64 `json:"born"`
}

// process is a live process, which a zombie is not.
type process struct {
	identity
	session int
}

func (id identity) alive() bool {
	p, ok := inspect(id.PID)
	return ok && p.identity == id
}

// signal reaches that very process or none.
func (id identity) signal(signal syscall.Signal) {
	if id.PID > 1 && id.alive() {
		_ = syscall.Kill(id.PID, signal)
	}
}

// family finds the processes of one member: those that carry its mark, and those in its launcher's session. Each way
// covers the other's gap, since a process can start a session, or drop its environment.
type family struct {
	mark    []byte
	session int
	// trusted is true once the session is known to be the launcher's, and not that of a later process with its PID.
	trusted bool
}

func familyOf(m *member, trusted bool) *family {
	return &family{mark: []byte(EnvMemberID + "=" + m.id + "\x00"), session: m.Launcher.PID, trusted: trusted}
}

func (f *family) find() []process {
	var marked, inSession []process
	for _, pid := range processIDs() {
		p, ok := inspect(pid)
		if !ok || pid == os.Getpid() {
			continue
		}
		ours := f.session > 1 && p.session == f.session
		if bytes.Contains(environment(pid), f.mark) {
			marked = append(marked, p)
			f.trusted = f.trusted || ours
		} else if ours {
			inSession = append(inSession, p)
		}
	}
	if !f.trusted {
		return marked
	}
	return slices.Concat(marked, inSession)
}

// kill returns true once no process of the family is left, and false if ctx ends first. One that is stuck in a driver
// can take long to die, and holds its GPU until then.
func (f *family) kill(ctx context.Context) bool {
	for wait := 2 * time.Millisecond; ; wait = min(2*wait, time.Second) {
		left := f.find()
		if len(left) == 0 {
			return true
		}
		for _, p := range left {
			p.signal(syscall.SIGKILL)
		}
		select {
		case <-ctx.Done():
			return false
		case <-time.After(wait):
		}
	}
}
