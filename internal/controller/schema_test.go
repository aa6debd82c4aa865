package controller

import (
	"strings"
	"testing"

	"recua.dev/recua/api/v1alpha1"
)

func TestTheAPIServerRefusesWhatASpecAloneShowsToBeWrong(t *testing.T) {
	h := newHarness(t)
	const external = "external: {urls: ['http://h']}"
	for _, c := range []struct{ kind, spec, want string }{
		{"Model", "{}", "set spec.source"},
		{"Model", "{source: 'ftp://x'}", "unknown scheme"},
		{"Model", "{engine: {type: custom}}", "needs engine.command"},
		{"Model", "{source: 'hf://a/b', " + external + "}", "takes the place of source"},
		{"Preset", "{autoscaling: {}, " + external + "}", "does not run an external"},
		{"Preset", "{rollout: {maxSurge: 0, maxUnavailable: 0%}}", "raise one"},
		{"Preset", "{rollout: {maxSurge: lots}}", "percentage"},
		{"Preset", "{rollout: {maxSurge: -1}}", "percentage"},
		{"Preset", "{autoscaling: {min: 3, max: 2}}", "min must not exceed max"},
		{"Preset", "{autoscaling: {idleAfter: 1d}}", "a day is 24h"},
		{"AccessPolicy", "{subjects: {users: [u]}, models: ['*'], limits: [{requests: 1, window: 7d}]}", "a day is 24h"},
		{"Operation", "{model: m, type: Stop, deadline: '30'}", "such as 90s"},
		{"Preset", "{sourceSecret: ../other}", "spec.sourceSecret"},
		{"Preset", "{expose: {gateways: [{name: infra/public}]}}", "gateways[0].name"},
		{"Preset", "{external: {urls: ['http://h'], credential: {name: ''}}}", "credential.name"},
		{"Preset", "{ray: {workerGroups: [{name: a, min: 2000000000, max: 2000000000}]}}", "4096"},
		{"Preset", "{parallelism: {data: 2000000000}}", "8192"},
		{"AccessPolicy", "{subjects: {users: [u]}, models: ['qwen-*']}", "patterns match nothing"},
		{"AccessPolicy", "{subjects: {users: [u]}, models: [Qwen/Qwen2.5]}", "metadata.name"},
		{"Operation", "{model: m, type: Stop, deadline: 0s}", "at least 1s"},
		{"Operation", "{model: m, type: Scale, scale: {min: 3, max: 2}}", "min must not exceed max"},
		{"Operation", "{model: m, type: Scale, scale: {addNodes: 2147483647}}", "1023"},
		{"Operation", "{model: m, type: Scale}", "needs spec.scale"},
		{"Operation", "{model: m, type: Stop, upgrade: {image: x}}", "no other type"},
		{"Operation", "{model: m, type: Stop, role: prefill}", "take a role"},
		{"Operation", "{model: m, type: Scale, scale: {replicas: 1, max: 2}}", "not both"},
		{"Operation", "{model: m, type: Scale, scale: {nodes: 1, addNodes: 2}}", "not both"},
	} {
		if err := h.Create(t.Context(), h.object(c.kind, "x", c.spec)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s %s: got %v, want %q", c.kind, c.spec, err, c.want)
		}
	}
}

// One object that an informer cannot decode would stop the controller for every tenant.
func TestNothingCanBeStoredThatFailsToDecode(t *testing.T) {
	h := newHarness(t)
	for _, c := range []struct{ kind, spec string }{
		{"Preset", "{resources: {limits: {cpu: '1e1.5'}}}"},
		{"Preset", "{resources: {limits: {cpu: '1e-999999999'}}}"},
		{"Preset", "{storage: {size: 8GB}}"},
		{"Preset", "{price: {input: '1e99999999999999999999'}}"},
		{"Preset", "{engine: {env: [{name: A, valueFrom: {resourceFieldRef: {resource: r, divisor: '1e.5'}}}]}}"},
		{"Preset", "{rollout: {maxSurge: 4294967296}}"},
		{"Preset", "{routing: {maxQueue: 4294967296}}"},
		{"Preset", "{routing: {timeout: 1d}}"},
		{"Operation", "{model: m, type: Scale, scale: {addNodes: -4294967296}}"},
		{"Operation", "{model: m, type: ExpandVolume, expandVolume: {size: '1E.1'}}"},
		{"APIKey", "{user: u, hash: 'sha256:" + strings.Repeat("0", 64) + "', expires: '2030-01-01t00:00:00z'}"},
	} {
		if err := h.Create(t.Context(), h.object(c.kind, "x", c.spec)); err == nil {
			t.Errorf("%s %s was stored", c.kind, c.spec)
			h.delete(c.kind, "x")
		}
	}
	h.create("Preset", "x", "{resources: {limits: {a: '.5', b: '5.', c: '+1e3', d: 1Ei, e: 9223372036854775807}}, rollout: {maxSurge: 25%, maxUnavailable: 0}}")
	if n := h.count(&v1alpha1.PresetList{}); n != 1 {
		t.Errorf("%d Presets were read", n)
	}
}

func TestAnOperationIsImmutableButForCancel(t *testing.T) {
	h := newHarness(t)
	h.create("Operation", "op", "{model: m, type: Reconfigure, reconfigure: {args: [a]}}")
	for _, change := range []string{"{model: other}", "{reconfigure: {args: [b]}}", "{deadline: 1m}", "{force: true}", "{type: Stop, reconfigure: null}"} {
		if err := h.patch("Operation", "op", change); err == nil || !strings.Contains(err.Error(), "immutable") {
			t.Errorf("%s: got %v", change, err)
		}
	}
	h.check(h.patch("Operation", "op", "{cancel: true}"))
	if err := h.patch("Operation", "op", "{cancel: null}"); err == nil {
		t.Error("cancel was unset")
	}
}
