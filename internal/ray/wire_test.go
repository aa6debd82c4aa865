package ray

import (
	"encoding/hex"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// These were encoded by ray.core.generated.autoscaler_pb2 of Ray 2.54.
const (
	stateReply = "0ac30108071a400a02010212056f63722d301a036f6372220e0a0343505511000000000000e03f2a0e0a03435055110000000000000040" +
		"400348dc0b52093132372e302e302e3122140a100a0e0a036f637211000000000000f03f10032a1d0a180a0e0a03475055110000000000" +
		"00f03f12060a040a0270671201782a301a1a0a180a0e0a0343505511000000000000f03f120612040a0270671a120a100a0e0a03435055" +
		"11000000000000224032160a140a100a0e0a0343505511000000000000f03f1004"
	labelsReply  = "0a361a0b6a090a047a6f6e6512016122270a231a1f0a0e0a047a6f6e6510011a01611a01620a0d0a0473706f7410021a037965731a001001"
	drainRequest = "0a02010210011a1a69646c652c20616e642072656d6f766564206279205265637561"
)

func TestMessagesMatchRaysOwnEncoding(t *testing.T) {
	reply, _ := hex.DecodeString(stateReply)
	got, err := decodeStateReply(reply)
	if err != nil {
		t.Fatal(err)
	}
	want := &State{
		Nodes: []Node{{
			ID: []byte{1, 2}, Instance: "ocr-0", Status: Idle, IdleFor: 1500 * time.Millisecond,
			Available: Resources{"CPU": 0.5}, Total: Resources{"CPU": 2}, Labels: Labels{},
		}},
		Pending: wants(3, Resources{"ocr": 1}),
		Gangs:   [][]Bundle{{{Resources: Resources{"GPU": 1}, Apart: true}}, {{Resources: Resources{"CPU": 1}, Together: true}}},
		Floors:  wants(4, Resources{"CPU": 1}),
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if got := hex.EncodeToString(encodeIdleDrain([]byte{1, 2})); got != drainRequest {
		t.Errorf("the drain request is %s", got)
	}
	if _, err := decodeStateReply(reply[:len(reply)-1]); err == nil {
		t.Error("a cut reply was accepted")
	}
}

func TestLabelsAndSelectorsMatchRaysOwnEncoding(t *testing.T) {
	reply, _ := hex.DecodeString(labelsReply)
	got, err := decodeStateReply(reply)
	if err != nil {
		t.Fatal(err)
	}
	want := []Selector{{{Key: "zone", Values: []string{"a", "b"}}, {Key: "spot", Values: []string{"yes"}, Not: true}}, nil}
	if diff := cmp.Diff(want, got.Pending[0].Selectors); diff != "" || got.Nodes[0].Labels["zone"] != "a" {
		t.Errorf("labels %v, and selectors %s", got.Nodes[0].Labels, diff)
	}
}

// A head runs the tenant's code, so nothing that it sends may crash the controller or carry a group past its maximum.
func FuzzStateReply(f *testing.F) {
	for _, text := range []string{stateReply, labelsReply} {
		reply, _ := hex.DecodeString(text)
		f.Add(reply)
	}
	f.Fuzz(func(t *testing.T, reply []byte) {
		state, err := decodeStateReply(reply)
		if err != nil {
			return
		}
		if changes := Plan(threeGroups(), placed("ocr-0"), state); len(changes.Add)-len(changes.Remove) > 7 {
			t.Errorf("planned %s", summary(changes))
		}
	})
}
