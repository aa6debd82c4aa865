package host

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/atomicfile"
	"recua.dev/recua/internal/launch"
	"recua.dev/recua/internal/runtime"
)

// A member's folder is named after its ID, and is made before its launcher starts, so no process is ever unaccounted for.
const (
	recordFile = "member.json"
	outputFile = "launcher.log"
	workFolder = "work"
	loopback   = "127.0.0.1"
)

var idPattern = regexp.MustCompile(`^[0-9a-f]{16}$`)

// record is what is stored of a member. A newer Recua reads it, so fields may be added but never changed.
type record struct {
	Namespace string    `json:"namespace"`
	Replica   string    `json:"replica"`
	Owner     types.UID `json:"owner"`
	Attempt   int32     `json:"attempt"`
	Name      string    `json:"name"`
	Group     string    `json:"group,omitempty"`

	Boot     string    `json:"boot"`
	Launcher identity  `json:"launcher"`
	Started  time.Time `json:"started"`

	Ports launch.Ports `json:"ports"`
	// Held is every port that was picked for it, since some of Ports start a range.
	Held   []int    `json:"held"`
	GPUs   []string `json:"gpus,omitempty"`
	Memory memory   `json:"memory,omitzero"`

	// Grace is how long it may drain when recua up stops. Deadline is set once it was told to stop.
	Grace    time.Duration `json:"grace"`
	Deadline time.Time     `json:"deadline,omitzero"`
}

// member is a record with what is known of its processes. Host.mu guards what changes.
type member struct {
	record
	id  string
	dir string

	ended *v1alpha1.Failure
	// hurry tells the watcher that Deadline has changed, and removed is closed when nothing of the member is left.
	hurry   chan struct{}
	removed chan struct{}
}

func (h *Host) newMember(id string) *member {
	return &member{id: id, dir: filepath.Join(h.options.Home.Run(), id), hurry: make(chan struct{}, 1), removed: make(chan struct{})}
}

func (m *member) key() types.NamespacedName {
	return types.NamespacedName{Namespace: m.Namespace, Name: m.Replica}
}

func (m *member) is(owner types.UID, attempt int32, name string) bool {
	return m.Owner == owner && m.Attempt == attempt && m.Name == name
}

func (m *member) observed(hostname string) runtime.Member {
	seen := runtime.Member{
		ID: m.id, Owner: m.Owner, Attempt: m.Attempt,
		Member: v1alpha1.Member{Name: m.Name, Group: m.Group, PID: int32(m.Launcher.PID), Node: hostname},
		Placed: m.Started, Launcher: address(m.Ports.Launcher), Local: true, Ended: m.ended, Deadline: m.Deadline,
	}
	if m.Name == runtime.LeaderName && m.Ports.RayGCS != 0 {
		seen.RayGCS = address(m.Ports.RayGCS)
	}
	return seen
}

func address(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }

func (m *member) save() error {
	data, err := json.Marshal(m.record)
	if err != nil {
		return err
	}
	return atomicfile.Write(filepath.Join(m.dir, recordFile), data)
}

func (m *member) load() error {
	data, err := os.ReadFile(filepath.Join(m.dir, recordFile))
	if err != nil {
		return err
	}
	return json.Unmarshal(data, &m.record)
}

// rayDir lies outside the home, since the path of a socket is limited to about 100 bytes.
func (m *member) rayDir() string { return "/tmp/ray-" + m.id }

func (m *member) removeFolder() {
	if err := errors.Join(os.RemoveAll(m.rayDir()), os.RemoveAll(m.dir)); err != nil {
		slog.Warn("removing the folder of a stopped member", "error", err)
	}
}

// adopt takes over the members that are recorded in the home.
func (h *Host) adopt() error {
	entries, err := os.ReadDir(h.options.Home.Run())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("reading the record of running engines: %w", err)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, entry := range entries {
		if !idPattern.MatchString(entry.Name()) {
			continue
		}
		switch m := h.newMember(entry.Name()); {
		case m.load() != nil:
			// The launcher was started and never recorded, or the record is damaged. Its Replica will get another.
			h.discard(m)
		case m.Boot != bootID():
			m.removeFolder()
		case m.Launcher.alive():
			h.watch(m, h.awaitStranger(m.Launcher))
		default:
			m.ended = m.failure("ended while recua up was not running")
			h.watch(m, nil)
		}
	}
	return nil
}
