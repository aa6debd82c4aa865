package host

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/runtime"
	"recua.dev/recua/internal/testkit/storetest"
)

func TestWhoGetsRoom(t *testing.T) {
	const gib = 1 << 30
	now := time.Now()
	older := func(l load) []waiter { return []waiter{{l, "older", now.Add(-time.Minute)}} }
	for _, c := range []struct {
		name    string
		holders []holder
		waiters []waiter
		asks    load
		want    string
	}{
		{"an exact fit starts", []holder{{load{1, 4 * gib}, "a", false}}, nil, load{1, 4 * gib}, ""},
		{"taken GPUs name their holders", []holder{{load{1, 0}, "a", false}, {load{0, gib}, "b", false}}, nil, load{gpus: 2},
			"NoRoom: needs 2 GPUs, with 1 of 2 free (held by a);"},
		{"a draining member still holds its memory", []holder{{load{0, 6 * gib}, "a", true}}, nil, load{memory: 4 * gib},
			"NoRoom: needs 4.0 GiB of memory, with 2.0 GiB of 8.0 GiB free (held by a);"},
		{"more GPUs than exist is no reason to evict", nil, nil, load{gpus: 3}, "TooLarge: needs 3 GPUs, and this machine has 2;"},
		{"nor is more memory than the budget", nil, nil, load{memory: 9 * gib}, "TooLarge: needs 9.0 GiB of memory"},
		{"the older waiter goes first", nil, older(load{gpus: 2}), load{gpus: 1}, "NoRoom: the room that is free goes to older"},
		{"also while its room is being freed", []holder{{load{1, 0}, "a", true}}, older(load{gpus: 2}), load{gpus: 1}, "NoRoom: the room"},
		{"but not when it could not start anyway", []holder{{load{1, 0}, "a", false}}, older(load{gpus: 2}), load{gpus: 1}, ""},
		{"nor when there is room for both", nil, older(load{gpus: 1}), load{gpus: 1}, ""},
		{"a younger waiter holds up no one", nil, []waiter{{load{gpus: 2}, "younger", now.Add(time.Minute)}}, load{gpus: 1}, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := ""
			if obstacle := (room{load{2, 8 * gib}, c.holders, c.waiters}).refuse(waiter{c.asks, "asker", now}); obstacle != nil {
				got = obstacle.Reason + ": " + obstacle.Message
			}
			if !strings.HasPrefix(got, c.want) || c.want == "" && got != "" {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestDeviceListsAreReadAsCUDAReadsThem(t *testing.T) {
	for list, want := range map[string]string{
		"": "[]", "0\n1\n": "[0 1]", "3, 1,3": "[3 1]", "GPU-8932f937,MIG-1": "[GPU-8932f937 MIG-1]", "0,-1,2": "[0]", "NoDevFiles": "[]",
	} {
		if got := fmt.Sprint(deviceNames(list)); got != want {
			t.Errorf("%q gives %s, want %s", list, got, want)
		}
	}
}

func reasonOf(err error) string {
	if obstacle, ok := errors.AsType[*runtime.Obstacle](err); ok {
		return obstacle.Reason
	}
	return fmt.Sprint(err)
}

func TestGPUsAreHandedOutOnceAlsoAcrossARestartAndToAGroupAsAWhole(t *testing.T) {
	t.Setenv(envVisibleDevices, "4,5,6")
	m := open(t, idles)
	wanting := func(name, gpus string) *v1alpha1.Replica {
		replica := newReplica(name)
		replica.Spec.Resources.Limits = corev1.ResourceList{"nvidia.com/gpu": resource.MustParse(gpus)}
		return replica
	}
	sees := func(replica *v1alpha1.Replica, want string) {
		t.Helper()
		if m.run(replica); !strings.Contains(m.read("env"), envVisibleDevices+"="+want+"\n") {
			t.Errorf("%s does not see exactly the GPUs %s", replica.Name, want)
		}
	}
	first, group := wanting("first", "2"), wanting("group", "1")
	group.Spec.Nodes = new(int32(2))
	sees(first, "4,5")
	m.reopen()
	if err := m.start(group); reasonOf(err) != v1alpha1.ReasonNoRoom || len(m.list(group)) > 0 {
		t.Fatalf("half a group fits: error %v, members %v", err, m.list(group))
	}
	sees(wanting("small", "1"), "6")
	m.stopAll(first, time.Minute)
	if err := m.start(group); err != nil || len(m.list(group)) != 2 {
		t.Errorf("with room freed: error %v, members %v", err, m.list(group))
	}
}

func TestMemoryIsEstimatedFromTheWeights(t *testing.T) {
	m := open(t, idles)
	weighing := func(name string, bytes int64) *v1alpha1.Replica {
		m.write(name+"/model.safetensors", "")
		if err := os.Truncate(m.file(name+"/model.safetensors"), bytes); err != nil {
			t.Fatal(err)
		}
		replica := newReplica(name)
		replica.Spec.Source = "file://" + m.file(name)
		return replica
	}
	first := weighing("first", 5<<30)
	m.run(first)
	second := weighing("second", 4<<30)
	if err := m.start(second); reasonOf(err) != v1alpha1.ReasonNoRoom {
		t.Fatalf("6 GiB and 4.8 GiB in a budget of 10: %v", err)
	}
	second.Spec.Resources.Requests = corev1.ResourceList{"memory": resource.MustParse("4Gi")}
	m.run(second)
	m.stopAll(first, time.Minute)
	m.stopAll(second, time.Minute)
	// An estimate keeps nothing from running alone.
	m.run(weighing("huge", 20<<30))
}

func TestWeightsCountBeforeTheyAreDownloaded(t *testing.T) {
	m := open(t, idles)
	m.options.Memory = 10 << 20
	hub := storetest.NewHub(t, loopback)
	fromHub := func(name string, bytes int) *v1alpha1.Replica {
		hub.Commit("org/"+name, storetest.Files{"m.gguf": make([]byte, bytes), "other.safetensors": make([]byte, 8<<20)})
		replica := newReplica(name)
		replica.Spec.Source, replica.Spec.Engine.Type = "hf://org/"+name, v1alpha1.EngineLlamaCpp
		replica.Spec.Engine.Env = []corev1.EnvVar{{Name: "HF_ENDPOINT", Value: hub.URL}}
		return replica
	}
	m.run(fromHub("first", 5<<20))
	m.reopen()
	if err := m.start(fromHub("second", 4<<20)); reasonOf(err) != v1alpha1.ReasonNoRoom {
		t.Errorf("6 MiB and 4.8 MiB in a budget of 10: %v", err)
	}
	m.run(fromHub("small", 3<<20))
	if hub.Served() > 0 {
		t.Errorf("%d bytes were downloaded to learn a size", hub.Served())
	}
}
