package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/test/rig"
)

func readyAfter(restarts int32) func(v1alpha1.ReplicaStatus) bool {
	return func(s v1alpha1.ReplicaStatus) bool { return rig.Ready(s) && s.Restarts == restarts }
}

func TestAnEngineThatCannotStartFailsWithItsLastWordsAndBacksOff(t *testing.T) {
	rig.Both(t, func(t *testing.T, r *rig.Rig) {
		result := r.Try(t, rig.Manifest("broken", `{engine: {type: sim, args: [--sim-fail-start, "No module named vllm"]}}`), "apply", "-f", "-", "--wait")
		if result.Code == 0 || !strings.Contains(result.Stderr, "No module named vllm") {
			t.Errorf("apply --wait ended with %+v", result)
		}
		status := r.AwaitReplicas(t, "broken", 1, func(s v1alpha1.ReplicaStatus) bool {
			return s.Phase == v1alpha1.ReplicaFailed && s.Restarts >= 2
		})[0].Status
		failure := status.LastFailure
		if failure.ExitCode == nil || *failure.ExitCode == 0 || !strings.Contains(strings.Join(failure.Log, "\n"), "No module named vllm") {
			t.Errorf("the failure is %+v", failure)
		}
		if status.RetryAt == nil || status.Failures != status.Restarts {
			t.Errorf("no back-off in %+v", status)
		}
		r.AwaitPhase(t, "broken", v1alpha1.ModelFailed)
	})
}

func TestEnginesOutliveAKilledUpAndTheNextAdoptsThem(t *testing.T) {
	r := rig.Host(t)
	r.Serve(t, "m", "{engine: {type: sim}, replicas: 2}")
	before := r.Up.Processes(t)
	r.RestartController(t)
	r.Chat(t, "m")
	replicas := r.AwaitReplicas(t, "m", 2, readyAfter(0))
	if after := r.Up.Processes(t); len(before) != 4 || !slices.Equal(before, after) {
		t.Errorf("the processes were %v and are %v", before, after)
	}

	r.Up.Signal(t, r.Up.Engine(t, replicas[0].Status.Members[0].PID), syscall.SIGKILL)
	r.KillMember(t, replicas[1].Status.Members[0])
	r.AwaitReplicas(t, "m", 2, readyAfter(1))
	r.Up.AwaitProcesses(t, 4)
	if _, err := os.Stat(r.Up.Home.PreviousLog(r.Namespace, "m", replicas[0].Name, "0")); err != nil {
		t.Error(err)
	}

	r.Recua(t, "delete", "m", "--yes")
	if _, err := os.Stat(r.Up.Home.Logs(r.Namespace, "m")); err == nil || len(r.Up.Processes(t)) > 0 {
		t.Errorf("the Model left its logs or the processes %v", r.Up.Processes(t))
	}
}

func TestStoppingUpStopsTheEnginesAndTheyReturnWithoutCountingAsCrashes(t *testing.T) {
	r := rig.Host(t)
	r.Serve(t, "m", "{engine: {type: sim}, nodes: 2}")
	for name, stop := range map[string]func(){
		"SIGTERM":           func() { r.Up.Stop() },
		"kill -9, and down": func() { r.Up.Kill(); r.Recua(t, "down") },
	} {
		stop()
		if left := r.Up.Processes(t); len(left) > 0 {
			t.Fatalf("%s left the processes %v", name, left)
		}
		r.Up.Start(t)
		r.AwaitReplicas(t, "m", 1, readyAfter(0))
		r.Chat(t, "m")
	}
}

func TestEnginesWhoseReplicaIsGoneAreStoppedByTheNextUp(t *testing.T) {
	r := rig.Host(t)
	r.Serve(t, "m", "{engine: {type: sim}, nodes: 2}")
	r.Up.Kill()
	rig.Check(t, os.RemoveAll(r.Up.Home.Store()))
	r.Up.AwaitProcesses(t, 4)
	r.Up.Start(t)
	r.Up.AwaitProcesses(t, 0)
}

func TestALauncherThatWillNotStopIsKilledWithItsEngine(t *testing.T) {
	r := rig.Host(t)
	r.Serve(t, "m", "{engine: {type: sim, args: [--sim-ignore-sigterm]}, nodes: 2}")
	members := r.Replicas(t, "m")[0].Status.Members
	r.Up.Signal(t, members[0].PID, syscall.SIGSTOP)
	r.KillMember(t, members[1])
	r.AwaitReplicas(t, "m", 1, readyAfter(1))
	r.Up.AwaitProcesses(t, 4)
}

func TestAReplicaWaitsForGPUsAndGetsItsOwn(t *testing.T) {
	// The stand-in for nvidia-smi lists two devices, and each engine writes down those that it was given.
	dir := t.TempDir()
	rig.Check(t, os.WriteFile(filepath.Join(dir, "nvidia-smi"), []byte("#!/bin/sh\necho 0; echo 1\n"), 0o700))
	t.Setenv("CUDA_VISIBLE_DEVICES", "")
	rig.Check(t, os.Unsetenv("CUDA_VISIBLE_DEVICES"))
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	r := rig.Host(t)
	spec := func(gpus int) string {
		script := `echo $CUDA_VISIBLE_DEVICES >"$0/$MODEL_NAME"; exec "$1" sim --port $PORT --served-model-name $MODEL_NAME`
		return fmt.Sprintf("{engine: {type: custom, command: [sh, -c, %q, %q, %q]}, resources: {limits: {nvidia.com/gpu: %d}}}", script, dir, rig.Binary(), gpus)
	}
	sees := func(model, want string) {
		t.Helper()
		if got, _ := os.ReadFile(filepath.Join(dir, model)); strings.TrimSpace(string(got)) != want {
			t.Errorf("%s sees the GPUs %q, want %q", model, got, want)
		}
	}
	r.Serve(t, "a", spec(1))
	r.Serve(t, "b", spec(1))
	sees("a", "0")
	sees("b", "1")

	r.Apply(t, rig.Manifest("c", spec(1))+rig.Manifest("huge", spec(3)))
	for model, reason := range map[string]string{"c": v1alpha1.ReasonNoRoom, "huge": "TooLarge"} {
		r.AwaitReplicas(t, model, 1, func(s v1alpha1.ReplicaStatus) bool {
			return s.Phase == v1alpha1.ReplicaPending && s.Reason == reason && strings.Contains(s.Message, "GPU")
		})
	}
	r.Recua(t, "delete", "b", "--yes")
	r.AwaitPhase(t, "c", v1alpha1.ModelRunning)
	sees("c", "1")
}

func TestANewUpRetriesAFailedModelAtOnce(t *testing.T) {
	r := rig.Host(t)
	program := filepath.Join(t.TempDir(), "engine")
	r.Apply(t, rig.Manifest("m", fmt.Sprintf("{engine: {type: sim, command: [%q, sim]}}", program)))
	r.AwaitPhase(t, "m", v1alpha1.ModelFailed)
	testkit.Eventually(t, func() error {
		replica := r.Replicas(t, "m")[0]
		if replica.Status.RetryAt == nil {
			return fmt.Errorf("no back-off in %+v", replica.Status)
		}
		replica.Status.RetryAt.Time = time.Now().Add(time.Hour)
		return r.Client.Status().Update(t.Context(), &replica)
	})
	r.Up.Stop()
	rig.Check(t, os.Symlink(rig.Binary(), program))
	r.Up.Start(t)
	r.AwaitPhase(t, "m", v1alpha1.ModelRunning)
}
