package host

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
	"recua.dev/recua/internal/launch"
	"recua.dev/recua/internal/runtime"
)

// Start implements runtime.Backend. It finds room for all the members or for none.
func (h *Host) Start(ctx context.Context, replica *v1alpha1.Replica, launches []runtime.Launch) error {
	key := client.ObjectKeyFromObject(replica)
	env, err := h.environment(ctx, replica)
	if err != nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.stopWaiting(key)
		return err
	}
	var devices gpus
	if slices.ContainsFunc(launches, func(l runtime.Launch) bool { return engine.GPUs(runtime.Resources(l.Spec)) > 0 }) {
		devices = h.gpus()
	}
	announced := h.announcedSize(ctx, replica, launches, env)

	h.mu.Lock()
	defer h.mu.Unlock()
	launches = slices.DeleteFunc(slices.Clone(launches), func(l runtime.Launch) bool {
		return h.find(key, replica.UID, replica.Status.Attempt, l.Spec.Member) != nil
	})
	if err := h.admit(replica, launches, devices, announced); err != nil {
		return err
	}
	for _, l := range launches {
		if err := h.startMember(replica, l, env, devices, memoryOf(l.Spec, announced)); err != nil {
			return fmt.Errorf("starting the launcher: %w", err)
		}
	}
	h.pruneLogs(replica)
	return nil
}

// find returns one member or nil. The caller holds mu.
func (h *Host) find(key types.NamespacedName, owner types.UID, attempt int32, name string) *member {
	for _, m := range h.members[key] {
		if m.is(owner, attempt, name) {
			return m
		}
	}
	return nil
}

func (h *Host) startMember(replica *v1alpha1.Replica, l runtime.Launch, env []string, devices gpus, needs memory) error {
	m := h.newMember(newID())
	m.record = record{
		Namespace: replica.Namespace, Replica: replica.Name, Owner: replica.UID, Attempt: replica.Status.Attempt,
		Name: l.Spec.Member, Group: l.Spec.Group, Boot: bootID(), Started: time.Now(),
		GPUs: h.freeGPUs(devices)[:engine.GPUs(runtime.Resources(l.Spec))], Memory: needs, Grace: runtime.Grace(&replica.Spec),
	}
	spec, err := h.locate(m, l.Spec)
	if err != nil {
		return err
	}
	text, err := json.Marshal(spec)
	if err != nil {
		return err
	}
	cmd := exec.Command(h.options.Launcher[0], h.options.Launcher[1:]...)
	cmd.Env = slices.Concat(env, devices.variables(m.GPUs), []string{
		launch.EnvSpec + "=" + string(text), launch.EnvToken + "=" + l.Token, launch.EnvEngineKey + "=" + l.EngineKey,
		launch.EnvAddress + "=" + loopback, EnvMemberID + "=" + m.id,
	})
	if err := h.startLog(spec); err != nil {
		return err
	}
	return h.spawn(m, cmd)
}

// locate picks the member's ports, and returns its spec with the places on this machine.
func (h *Host) locate(m *member, spec launch.Spec) (launch.Spec, error) {
	picker := newPortPicker(h.all())
	ports, err := engine.Ports(spec.Workload, picker.take)
	if err != nil {
		return spec, err
	}
	m.Ports, m.Held = ports, picker.picked
	dir := h.options.Home
	spec.Bind, spec.Ports = loopback, ports
	spec.CacheDir, spec.EnginesDir, spec.WorkDir = dir.Cache(), dir.Engines(), filepath.Join(m.dir, workFolder)
	spec.RayDir = m.rayDir()
	spec.LogFile = dir.Log(m.Namespace, spec.Workload.Model, m.Replica, m.Name)
	if m.Name != runtime.LeaderName {
		leader := h.find(m.key(), m.Owner, m.Attempt, runtime.LeaderName)
		if leader == nil {
			return spec, errors.New("the leader is gone")
		}
		spec.Leader, spec.LeaderPorts = loopback, leader.Ports
	}
	return spec, nil
}

func (h *Host) spawn(m *member, cmd *exec.Cmd) error {
	if err := m.run(cmd); err != nil {
		m.removeFolder()
		return err
	}
	// A launcher that has already ended keeps no birth time, and so matches no process.
	m.Launcher.PID = cmd.Process.Pid
	if p, alive := inspect(cmd.Process.Pid); alive {
		m.Launcher = p.identity
	}
	exit := awaitChild(cmd)
	if err := m.save(); err != nil {
		h.discard(m)
		return err
	}
	h.watch(m, exit)
	return nil
}

func (m *member) run(cmd *exec.Cmd) error {
	if err := os.MkdirAll(filepath.Join(m.dir, workFolder), 0o700); err != nil {
		return err
	}
	// The output goes to a file, because a pipe would break when recua up ends.
	output, err := os.OpenFile(filepath.Join(m.dir, outputFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = output.Close() }()
	cmd.Stdout, cmd.Stderr = output, output
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd.Start()
}

func newID() string {
	var id [8]byte
	_, _ = rand.Read(id[:])
	return hex.EncodeToString(id[:])
}
