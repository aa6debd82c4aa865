package ray

import (
	"fmt"
	"iter"
	"math"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// This file reads and writes the few fields that scaling needs of the messages in Ray's autoscaler.proto. The numbers
// are those of that file, and unknown fields are skipped, as protobuf demands.

// field is one field of a message: bytes, or a number of any width.
type field struct {
	bytes  []byte
	number uint64
}

// decoder keeps the first error, so that the functions for each message need not pass it on.
type decoder struct{ err error }

func (d *decoder) fields(message []byte) iter.Seq2[protowire.Number, field] {
	return func(yield func(protowire.Number, field) bool) {
		for rest := message; len(rest) > 0 && d.err == nil; {
			number, kind, size := protowire.ConsumeField(rest)
			if size < 0 {
				d.err = fmt.Errorf("reading the reply of Ray's head: %w", protowire.ParseError(size))
				return
			}
			_, _, tagSize := protowire.ConsumeTag(rest)
			var f field
			switch value := rest[tagSize:size]; kind {
			case protowire.BytesType:
				f.bytes, _ = protowire.ConsumeBytes(value)
			case protowire.VarintType:
				f.number, _ = protowire.ConsumeVarint(value)
			case protowire.Fixed64Type:
				f.number, _ = protowire.ConsumeFixed64(value)
			}
			if rest = rest[size:]; !yield(number, f) {
				return
			}
		}
	}
}

// each yields the occurrences of one field.
func (d *decoder) each(message []byte, want protowire.Number) iter.Seq[field] {
	return func(yield func(field) bool) {
		for number, f := range d.fields(message) {
			if number == want && !yield(f) {
				return
			}
		}
	}
}

// last returns the value of a field that is not repeated.
func (d *decoder) last(message []byte, want protowire.Number) (last field) {
	for f := range d.each(message, want) {
		last = f
	}
	return last
}

// decodeStateReply reads a GetClusterResourceStateReply.
func decodeStateReply(reply []byte) (*State, error) {
	var d decoder
	state := new(State)
	for number, f := range d.fields(d.last(reply, 1).bytes) {
		switch number {
		case 3:
			state.Nodes = append(state.Nodes, d.node(f.bytes))
		case 4:
			state.Pending = append(state.Pending, d.demand(f.bytes))
		case 5:
			state.Gangs = append(state.Gangs, d.gang(f.bytes))
		case 6:
			for floor := range d.each(f.bytes, 1) {
				state.Floors = append(state.Floors, d.demand(floor.bytes))
			}
		}
	}
	if d.err != nil {
		return nil, d.err
	}
	return state, nil
}

// node reads a NodeState.
func (d *decoder) node(message []byte) Node {
	return Node{
		ID:        d.last(message, 1).bytes,
		Instance:  string(d.last(message, 2).bytes),
		Available: d.resources(message, 4),
		Total:     d.resources(message, 5),
		Status:    NodeStatus(d.last(message, 8).number),
		IdleFor:   time.Duration(d.last(message, 9).number) * time.Millisecond,
		Labels:    d.labels(message, 13),
	}
}

// labels reads a field of type map<string, string>.
func (d *decoder) labels(message []byte, number protowire.Number) Labels {
	labels := Labels{}
	for entry := range d.each(message, number) {
		labels[string(d.last(entry.bytes, 1).bytes)] = string(d.last(entry.bytes, 2).bytes)
	}
	return labels
}

// selector reads a LabelSelector, which is in Ray's common.proto.
func (d *decoder) selector(message []byte) (selector Selector) {
	const notIn = 2
	for f := range d.each(message, 1) {
		c := Constraint{Key: string(d.last(f.bytes, 1).bytes), Not: d.last(f.bytes, 2).number == notIn}
		for value := range d.each(f.bytes, 3) {
			c.Values = append(c.Values, string(value.bytes))
		}
		selector = append(selector, c)
	}
	return selector
}

// demand reads a ResourceRequestByCount.
func (d *decoder) demand(message []byte) Demand {
	return Demand{Bundle: d.bundle(d.last(message, 1).bytes), Count: int64(d.last(message, 2).number)}
}

// gang reads a GangResourceRequest. Newer versions of Ray list alternatives in bundle_selectors, the preferred first.
func (d *decoder) gang(message []byte) []Bundle {
	for selector := range d.each(message, 3) {
		message = selector.bytes
		break
	}
	var bundles []Bundle
	for request := range d.each(message, 1) {
		bundles = append(bundles, d.bundle(request.bytes))
	}
	return bundles
}

// bundle reads a ResourceRequest.
func (d *decoder) bundle(message []byte) Bundle {
	bundle := Bundle{Resources: d.resources(message, 1)}
	for constraint := range d.each(message, 2) {
		for kind := range d.fields(constraint.bytes) {
			bundle.Apart = bundle.Apart || kind == 1
			bundle.Together = bundle.Together || kind == 2
		}
	}
	for selector := range d.each(message, 3) {
		bundle.Selectors = append(bundle.Selectors, d.selector(selector.bytes))
	}
	return bundle
}

// resources reads a field of type map<string, double>, leaving out what is not a positive amount.
func (d *decoder) resources(message []byte, number protowire.Number) Resources {
	resources := Resources{}
	for entry := range d.each(message, number) {
		if amount := math.Float64frombits(d.last(entry.bytes, 2).number); amount > 0 && !math.IsInf(amount, 1) {
			resources[string(d.last(entry.bytes, 1).bytes)] = amount
		}
	}
	return resources
}

// encodeIdleDrain writes a DrainNodeRequest with the one reason that a busy node may refuse.
func encodeIdleDrain(node []byte) []byte {
	const idleTermination = 1
	request := protowire.AppendBytes(protowire.AppendTag(nil, 1, protowire.BytesType), node)
	request = protowire.AppendVarint(protowire.AppendTag(request, 2, protowire.VarintType), idleTermination)
	return protowire.AppendString(protowire.AppendTag(request, 3, protowire.BytesType), "idle, and removed by Recua")
}

// decodeDrainReply reads a DrainNodeReply.
func decodeDrainReply(reply []byte) (accepted bool, err error) {
	var d decoder
	accepted = d.last(reply, 1).number != 0
	return accepted && d.err == nil, d.err
}
