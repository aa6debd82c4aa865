package plan

import (
	"errors"
	"strings"
	"testing"

	"recua.dev/recua/api/v1alpha1"
)

func TestLayersMergeInOrder(t *testing.T) {
	for name, c := range map[string]struct{ base, over, want string }{
		"maps by key": {
			"{resources: {limits: {cpu: 1, memory: 1Gi}}, nodes: 2}", "{resources: {limits: {cpu: 4}}}",
			"{resources: {limits: {cpu: 4, memory: 1Gi}}, nodes: 2}",
		},
		"args whole": {"{engine: {type: vllm, args: [a, b]}}", "{engine: {args: [c]}}", "{engine: {type: vllm, args: [c]}}"},
		"env by name": {
			"{engine: {env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}, {name: B, value: b}]}}", "{engine: {env: [{name: C, value: c}, {name: A, value: a}]}}",
			"{engine: {env: [{name: A, value: a}, {name: B, value: b}, {name: C, value: c}]}}",
		},
		"false and zero win": {
			"{parallelism: {expert: true}, autoscaling: {min: 2, max: 4}}", "{parallelism: {expert: false}, autoscaling: {min: 0}}",
			"{parallelism: {expert: false}, autoscaling: {min: 0, max: 4}}",
		},
		"containers by name": {
			"{podTemplate: {spec: {containers: [{name: main, workingDir: /a}, {name: side, image: s}], nodeSelector: {a: b}}}}",
			"{podTemplate: {spec: {containers: [{name: main, image: i}], nodeSelector: {c: d}}}}",
			"{podTemplate: {spec: {containers: [{name: main, workingDir: /a, image: i}, {name: side, image: s}], nodeSelector: {a: b, c: d}}}}",
		},
		"prefill and adapters": {
			"{prefill: {replicas: 2, engine: {env: [{name: A}]}}, adapters: [{name: a, source: x}]}", "{prefill: {engine: {env: [{name: B}]}}, adapters: [{name: b, source: z}]}",
			"{prefill: {replicas: 2, engine: {env: [{name: A}, {name: B}]}}, adapters: [{name: a, source: x}, {name: b, source: z}]}",
		},
		"empty sections count": {"{}", "{prefill: {}, ray: {}}", "{prefill: {}, ray: {}}"},
	} {
		got, err := Merge(parse[v1alpha1.Settings](t, c.base), parse[v1alpha1.Settings](t, c.over))
		if err != nil || !sameJSON(got, parse[v1alpha1.Settings](t, c.want)) {
			t.Errorf("%s: got %s, %v; want %s", name, encode(got), err, c.want)
		}
	}
}

func TestAPresetOfTheNamespaceHidesTheSystemsAndTheSpecWins(t *testing.T) {
	presets := []v1alpha1.Preset{
		newPreset(t, v1alpha1.SystemNamespace, "a", "{servedName: system}"),
		newPreset(t, "team", "a", "{servedName: team, nodes: 2, sourceSecret: a}"),
		newPreset(t, v1alpha1.SystemNamespace, "b", "{nodes: 3, sourceSecret: b}"),
		newPreset(t, "other", "c", "{}"),
	}
	got, err := Merged(newModel(t, "{presets: [a, b], sourceSecret: own}"), presets)
	if err != nil || got.ServedName != "team" || *got.Nodes != 3 || got.SourceSecret != "own" {
		t.Errorf("got %s, %v", encode(got), err)
	}
	if _, err := Merged(newModel(t, "{presets: [c]}"), presets); !errors.Is(err, ErrPresetNotFound) || !strings.Contains(err.Error(), `"c"`) {
		t.Errorf("another namespace's preset gave %v", err)
	}
}

func TestPrefillInheritsWhatItLeavesOut(t *testing.T) {
	s := parse[v1alpha1.Settings](t, `{engine: {type: vllm, args: [a]}, nodes: 2, resources: {requests: {cpu: 8}},
		prefill: {engine: {args: [b]}, resources: {limits: {cpu: 1}}}}`)
	want := parse[v1alpha1.Workload](t, "{engine: {type: vllm, args: [b]}, nodes: 2, resources: {limits: {cpu: 1}}}")
	if got := PrefillWorkload(&s); !same(got, want) {
		t.Errorf("got %s", encode(got))
	}
}

func TestFaultsAreRefusedWithTheirFix(t *testing.T) {
	presets := []v1alpha1.Preset{newPreset(t, "team", "p", "{engine: {type: sim}, autoscaling: {min: 3}, rollout: {maxSurge: 0}}")}
	for spec, want := range map[string]string{
		"{presets: [p], external: {urls: ['http://h']}}":                                   "check its Presets",
		"{presets: [p], autoscaling: {max: 2}}":                                            "min (3) exceeds max (2)",
		"{presets: [p], rollout: {maxUnavailable: 0%}}":                                    "raise one",
		"{presets: [p], podTemplate: {spec: {nodeSelecter: {}}}}":                          `unknown field "spec.nodeSelecter"`,
		"{presets: [p], podTemplate: {spec: {containers: [{image: x}]}}}":                  `"main"`,
		"{presets: [p], podTemplate: {spec: {overhead: {cpu: lots}}}}":                     "quantities must match",
		"{presets: [p], podTemplate: {spec: {overhead: {cpu: '1e-999999999'}}}}":           "exponent",
		"{presets: [p], prefill: {resources: {limits: {cpu: 1}, requests: {cpu: 1500m}}}}": "prefill: resources.requests.cpu (1500m) exceeds its limit (1)",
		"{presets: [p], resources: {limits: {memory: -1Gi}}}":                              "negative",
		"{presets: [p], adapters: [{name: m, source: 'hf://a/b'}]}":                        "own served name",
		"{presets: [p], servedName: --help}":                                               "starts with a dash",
		"{source: 'pvc://claim/w'}":                                                        "only Kubernetes",
		"{source: 'hf://a/b', engine: {type: llamacpp}, nodes: 2}":                         "cannot span nodes",
		"{external: {urls: ['http://me:secret@h']}}":                                       "external.credential",
		"{}": "source is missing",
	} {
		if _, err := Resolve(newModel(t, spec), presets, Platform{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", spec, err, want)
		}
	}
}

func TestTheInstallerJudgesTheMergedSettings(t *testing.T) {
	refused := errors.New("not allowed")
	platform := Platform{Kubernetes: true, Permit: func(namespace string, s *v1alpha1.Settings) error {
		if namespace == "team" && s.Source == "file:///w" {
			return refused
		}
		return nil
	}}
	presets := []v1alpha1.Preset{newPreset(t, "team", "p", "{source: 'file:///w'}")}
	if _, err := Resolve(newModel(t, "{presets: [p]}"), presets, platform); !errors.Is(err, refused) {
		t.Errorf("got %v", err)
	}
}

func TestOnlyKubernetesSettlesTheEngineAndImage(t *testing.T) {
	model := newModel(t, "{source: 'hf://a/b/w.gguf'}")
	host, hostErr := Resolve(model, nil, Platform{})
	kube, kubeErr := Resolve(model, nil, Platform{Kubernetes: true})
	if err := errors.Join(hostErr, kubeErr); err != nil {
		t.Fatal(err)
	}
	if e := ReplicaSpec(host, v1alpha1.RoleServe).Engine; e.Type != "" || e.Image != "" {
		t.Errorf("on the host the engine is %+v", e)
	}
	if e := ReplicaSpec(kube, v1alpha1.RoleServe).Engine; e.Type != v1alpha1.EngineLlamaCpp || e.Image == "" {
		t.Errorf("on Kubernetes the engine is %+v", e)
	}
	if host.Hash != kube.Hash {
		t.Error("a default went into the hash")
	}
}

// A change of this value would restart every engine of every user at the next upgrade.
func TestTheHashIsTheSameInEveryRelease(t *testing.T) {
	s := parse[v1alpha1.Settings](t, `{source: 'hf://a/b', servedName: x, engine: {type: vllm, args: [a], env: [{name: A, value: b}]}, nodes: 2,
		resources: {limits: {memory: 1024Mi}}, storage: {size: 1Gi}, podTemplate: {spec: {nodeName: node}}, prefill: {replicas: 2}, routing: {precise: true}}`)
	if got := hash(&s); got != "4d463b92bd" {
		t.Errorf("the hash is %s, of %s", got, encode(identity(&s)))
	}
}

func TestOnlyWhatAReplicaCannotChangeMakesARevision(t *testing.T) {
	const base = "{source: 'hf://a/b', storage: {size: 1Gi}, prefill: {storage: {size: 1Gi}}}"
	for change, rolls := range map[string]bool{
		"{storage: {size: 2Gi}, prefill: {replicas: 3, autoscaling: {max: 3}, storage: {size: 3Gi}}}":         false,
		"{routing: {policy: LeastLoad, precise: false}, rollout: {maxSurge: 2}, autoscaling: {}, auth: None}": false,
		"{adapters: [{name: a, source: 'hf://a/c'}], price: {input: 1}, expose: {routes: [r]}}":               false,
		"{storage: {className: fast}}": true, "{routing: {precise: true}}": true, "{servedName: x}": true,
		"{prefill: {nodes: 2}}": true, "{sourceSecret: s}": true, "{ray: {}}": true,
	} {
		before := parse[v1alpha1.Settings](t, base)
		after, err := Merge(before, parse[v1alpha1.Settings](t, change))
		if err != nil || (hash(&before) != hash(&after)) != rolls {
			t.Errorf("%s: a new revision should be %t (%v)", change, rolls, err)
		}
	}
}
