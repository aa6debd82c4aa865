package convert

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/engine"
	"recua.dev/recua/internal/launch"
	"recua.dev/recua/internal/manifest"
	"recua.dev/recua/internal/plan"
	"recua.dev/recua/internal/runtime/kube"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func try(text string) (Result, error) {
	documents, err := manifest.Parse("in.yaml", []byte(text))
	if err != nil {
		return Result{}, err
	}
	return Convert(documents, Options{})
}

func run(t *testing.T, text string) Result {
	t.Helper()
	result, err := try(text)
	check(t, err)
	return result
}

func fixture(t testing.TB, name string) string {
	text, err := os.ReadFile("testdata/" + name + ".yaml")
	check(t, err)
	return string(text)
}

func objects[T any](t *testing.T, r Result, kind string) (all []T) {
	for _, d := range filter(r.Documents, func(d manifest.Document) bool { return d.Ours() && d.Kind == kind }) {
		var object T
		check(t, d.Decode(&object))
		all = append(all, object)
	}
	return all
}

// describe returns all that a test may look for in a result: its documents as JSON, its notes, and for each role of
// each Model what the planner, the engine and the Kubernetes runtime make of it.
func describe(t *testing.T, r Result) string {
	t.Helper()
	var out strings.Builder
	for _, d := range r.Documents {
		text, err := d.JSON()
		check(t, err)
		fmt.Fprintln(&out, strings.ReplaceAll(string(text), `"`, ""))
	}
	for _, note := range r.Notes {
		fmt.Fprintln(&out, note)
	}
	presets := objects[v1alpha1.Preset](t, r, "Preset")
	for _, model := range objects[v1alpha1.Model](t, r, "Model") {
		revision, err := plan.Resolve(&model, presets, plan.Platform{Kubernetes: true})
		check(t, err)
		switch s := revision.Settings; {
		case s.Prefill != nil:
			fmt.Fprintln(&out, describeRole(t, revision, v1alpha1.RoleDecode), describeRole(t, revision, v1alpha1.RolePrefill))
		case s.External == nil:
			fmt.Fprintln(&out, describeRole(t, revision, v1alpha1.RoleServe))
		}
	}
	return out.String()
}

func describeRole(t *testing.T, revision *v1alpha1.RevisionSpec, role v1alpha1.Role) string {
	replica := &v1alpha1.Replica{Spec: plan.ReplicaSpec(revision, role)}
	replica.Name, replica.Namespace = "r", "default"
	spec, shape := replica.Spec, engine.ShapeOf(replica.Spec.Workload)
	everywhere := []string{"*"}
	config := kube.Config{Image: "recua", Permissions: kube.Permissions{"serviceAccounts": everywhere, "root": everywhere, "hostAccess": everywhere, "privileged": everywhere, "fileSources": everywhere}}
	var gpus []int
	for rank := range shape.Nodes {
		pod, err := config.Pod(replica, launch.Spec{Member: fmt.Sprint(rank), Rank: rank, Workload: spec}, nil)
		check(t, err)
		main, _ := find(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == mainContainer })
		gpus = append(gpus, engine.GPUs(main.Resources))
	}
	ports := engine.PodPorts(spec)
	command := engine.CommandFor(engine.Start{Spec: spec, Weights: "WEIGHTS", Ports: ports, LeaderPorts: ports})
	return fmt.Sprintf("%s %s gpus=%v tp=%d pp=%d dp=%d args=[%s]\n\tcommand: %s\n", role, spec.Engine.Type, gpus, shape.Tensor, shape.Pipeline, shape.Data,
		strings.Join(spec.Engine.Args, " "), strings.Join(command.Args, " "))
}

// expect looks for each part in the description of a result. A part that starts with ! must be absent.
func expect(t *testing.T, r Result, parts ...string) {
	t.Helper()
	text := describe(t, r)
	wrong := filter(parts, func(part string) bool {
		rest, absent := strings.CutPrefix(part, "!")
		return strings.Contains(text, rest) == absent
	})
	if len(wrong) > 0 {
		t.Errorf("not so:\n  %s\nin:\n%s", strings.Join(wrong, "\n  "), text)
	}
}

func document(apiVersion, kind, metadata, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {%s}, spec: {%s}}\n", apiVersion, kind, metadata, spec)
}

func TestAServiceWithEveryField(t *testing.T) {
	expect(t, run(t, fixture(t, "kserve")),
		"decode vllm gpus=[4 4 4 4] tp=2 pp=1 dp=8", "prefill vllm gpus=[1] tp=1 pp=1 dp=1", "--nnodes 4", "--enable-expert-parallel",
		`--max-model-len 8192 --chat-template WEIGHTS/chat.jinja --speculative-config {"method": "ngram"} --hf-overrides={"a":1,"b":2} --max-num-seqs 64`,
		"--max-lora-rank 32 --max-loras 2 --max-cpu-loras 4 --otlp-traces-endpoint http://traces:4317",
		`{"kv_connector":"NixlConnector","kv_role":"kv_consumer"},{"kv_connector":"OffloadingConnector"`, `"cpu_bytes_to_use":1073741824`,
		"source:hf://org/sql@v2", "sourceSecret:bucket", "{name:S3_ENDPOINT,value:s3.example.com}", "stopped:true", "auth:None",
		"autoscaling:{idleAfter:10m,max:6,min:0}", "rollout:{drainTimeout:30m,maxSurge:2,maxUnavailable:25%}", "gang:{queue:gpus,scheduler:Kueue}",
		"routing:{policy:LeastLoad,splitThreshold:16,timeout:30s}", "gateways:[{name:public,namespace:edge,sectionName:https}]",
		"nodeSelector:{pool:h100-workers}", "warning: in.yaml:39: spec.scaling.keda.triggers: left out",
		"!/var/run/kserve", "!uid:", "!readinessProbe:{", "!old.example.com")
}

func TestTheOtherSystemsWithEveryField(t *testing.T) {
	expect(t, run(t, fixture(t, "others")),
		"serve vllm gpus=[1 1] tp=2 pp=1 dp=1 args=[--gpu-memory-utilization 0.95 --trust-remote-code --max-num-seqs 8]",
		"servedName:org/big,source:hf://org/big,storage:{className:fast,size:40Gi},terminationPolicy:Halt",
		"{deadline:1h,force:true,model:shards,scale:{addNodes:-1},ttl:1m30s,type:Scale}",
		"engine:{env:[{name:SHARED,value:yes}],image:example.com/ray:1,type:none}", "customResources:{licence:2},idleTimeout:30s,max:8,min:2,name:gpu-workers",
		"podTemplate:{spec:{containers:[{image:example.com/ray:1-gpu,name:main}]}}", "startParams:{labels:zone=a}", "startParams:{num-cpus:0}",
		"serve vllm gpus=[2] tp=2 pp=1 dp=1 args=[--chat-template=/config/chat.jinja]", "name:llama-3.1_sql", "data:{file-0:{{ messages }}",
		"autoscaling:{max:3,min:1,scaleDownAfter:1m,targetConcurrency:20}",
		"external:{credential:{name:provider-key},urls:[https://ai.example.com/openai/v1]},servedName:large")
}

// eachLeaf calls visit for each value of a tree, with that value taken out for the time.
func eachLeaf(node any, path string, visit func(path string)) {
	switch node := node.(type) {
	case map[string]any:
		for _, key := range sortedKeys(node) {
			value, at := node[key], strings.TrimPrefix(path+"."+key, ".")
			delete(node, key)
			visit(at)
			node[key] = value
			eachLeaf(value, at, visit)
		}
	case []any:
		for i, child := range node {
			eachLeaf(child, item(path, i), visit)
		}
	}
}

// covers reports whether a note is about a field. One on a whole pod, role or spec does not speak for all that is in it.
func covers(n Note, path string) bool {
	switch {
	case n.Field == "metadata":
		return strings.HasPrefix(path, "metadata") && !strings.Contains(path, "labels") && !strings.Contains(path, "annotations")
	case n.Field == "spec", n.Field == "spec.prefill", strings.HasSuffix(n.Field, "containers[0]"):
		return path == n.Field
	}
	return strings.HasPrefix(n.Field, path) || strings.HasPrefix(path, n.Field)
}

func TestNothingIsDroppedSilently(t *testing.T) {
	output := func(r Result) (text string) {
		for _, d := range r.Documents {
			data, _ := d.JSON()
			text += string(data)
		}
		return text
	}
	for text := range strings.SplitSeq(fixture(t, "kserve")+"---\n"+fixture(t, "others"), "---\n") {
		var root map[string]any
		check(t, yaml.Unmarshal([]byte(text), &root))
		whole := run(t, string(encode(root)))
		eachLeaf(root, "", func(path string) {
			if slices.ContainsFunc(whole.Notes, func(n Note) bool { return covers(n, path) }) {
				return
			}
			if less, err := try(string(encode(root))); err == nil && output(less) == output(whole) {
				t.Errorf("%s: %s changes nothing and has no note", root["kind"], path)
			}
		})
	}
}

func TestOtherKindsPassThroughAsTheyWereWritten(t *testing.T) {
	const others = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: z # kept\ndata:\n  b: \"on\"\n  a: |\n    text\n"
	r := run(t, others+document("apps.kubeblocks.io/v1", "Cluster", "name: db", "clusterDef: mysql")+document("ray.io/v1", "RayJob", "name: job", "")+
		"---\n{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: r}, rules: [{resources: [llminferenceservices]}]}")
	if text, err := r.Documents[0].YAML(); err != nil || string(text) != others {
		t.Errorf("got %q, %v", text, err)
	}
	expect(t, r, "clusterDef:mysql", "this Cluster is not converted", "this RayJob is not converted", "rules[0]: this grants nothing on Models")
}

func TestTextThatKubectlWouldMisreadIsQuoted(t *testing.T) {
	text, err := run(t, llmService(hub+container("env: [{name: A, value: 'y'}, {name: B, value: 'off'}, {name: C, value: 010}]"))).Documents[0].YAML()
	check(t, err)
	var model v1alpha1.Model
	check(t, yaml.UnmarshalStrict(text, &model))
	if got := fmt.Sprint(model.Spec.Engine.Env[0].Value, " ", model.Spec.Engine.Env[1].Value, " ", model.Spec.Engine.Env[2].Value); got != "y off 010" {
		t.Errorf("kubectl reads %q from\n%s", got, text)
	}
}

func TestFaultsNameTheFileThePathAndTheFix(t *testing.T) {
	const ops = "operations.kubeblocks.io/v1alpha1"
	for text, want := range map[string]string{
		llmService(hub + "replica: 2"):                                                        `in.yaml:2: spec.replica: unknown field; did you mean "replicas"?`,
		llmService(hub + container("resorces: {}")):                                           "spec.template.containers[0].resorces: unknown field",
		llmService("model: {uri: 'hf://a/b', criticality: Critical}"):                         "spec.model.criticality: unknown field; only v1alpha1 has it",
		llmService("model: {uri: 'hdfs://a/b'}"):                                              `spec.model.uri: source "hdfs://a/b": unknown scheme`,
		llmService("replicas: 1"):                                                             "it has no uri",
		llmService(hub + "baseRefs: [{name: gone}]"):                                          `spec.baseRefs[0]: the LLMInferenceServiceConfig "gone" is not in the input`,
		llmService(hub + "worker: {}"):                                                        "spec.worker: nothing says how many",
		llmService(hub + container(`env: [{name: VLLM_ADDITIONAL_ARGS, value: "--a '{"}]`)):   "env[0]: a shell cannot read it",
		llmService(hub + container("args: ['{{ .Nothing }}']")):                               "args[0]: the Go template fails",
		llmService(hub + container("args: [-tp, 4], resources: {limits: {amd.com/gpu: 2}}")):  "needs 4 GPUs",
		document("serving.kserve.io/v9", kindService, "name: m", ""):                          "use v1alpha2 or v1alpha1",
		document("ray.io/v1", "RayCluster", "name: r", "workerGroupSpecs: [{maxReplica: 1}]"): "spec.workerGroupSpecs[0].maxReplica: unknown field",
		document(ops, "OpsRequest", "name: o", "clusterName: c, type: Backup"):                "a Model holds no data",
		document(ops, "OpsRequest", "name: o", "clusterName: c, type: VerticalScaling"):       "must have one entry",
		document("kubeai.org/v1", "Model", "name: m", "url: 'hf://a/b', engine: TGI"):         "use VLLM",
	} {
		if _, err := try(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%sgot %v\nwant %s", text, err, want)
		}
	}
}

func TestOpsRequests(t *testing.T) {
	for spec, want := range map[string]string{
		"type: HorizontalScaling, horizontalScaling: [{replicas: 4}]":                                                    "scale:{nodes:4},type:Scale",
		"type: HorizontalScaling, horizontalScaling: [{scaleIn: {onlineInstancesToOffline: [a, b]}}]":                    "scale:{addNodes:-2}",
		"type: VolumeExpansion, volumeExpansion: [{volumeClaimTemplates: [{name: data, storage: 9Gi}]}]":                 "expandVolume:{size:9Gi}",
		"type: Upgrade, upgrade: {components: [{serviceVersion: 0.12.0}]}":                                               "image:docker.io/vllm/vllm-openai:v0.12.0",
		"type: Reconfiguring, reconfigures: [{parameters: [{key: max-model-len, value: 4096}, {key: DEBUG, value: 1}]}]": "args:[--max-model-len=4096],env:[{name:DEBUG,value:1}]",
		"type: Stop}, status: {phase: Succeed":                                                                           "!kind:Operation",
	} {
		expect(t, run(t, document("apps.kubeblocks.io/v1alpha1", "OpsRequest", "name: o", "clusterRef: c, "+spec)), want)
	}
}

func TestKubeRaysIdleTerminationAndNodeLabelsAreLeftOutWithWarnings(t *testing.T) {
	const spec = "idleSuspend: true, idleTerminationOptions: {timeoutSeconds: 60}, workerGroupSpecs: [{groupName: g, labelRefs: [{name: zone}]}]"
	expect(t, run(t, document("ray.io/v1", "RayCluster", "name: r", spec)), "idleSuspend: left out", "idleTerminationOptions: left out", "labelRefs: left out")
}

func TestKubeAIsOtherEngines(t *testing.T) {
	for spec, want := range map[string][]string{
		"engine: OLlama, url: 'ollama://nomic', features: [TextEmbedding]":             {"serve llamacpp", "args=[--embeddings]", "library/nomic"},
		"engine: OLlama, url: 'ollama://hf.co/org/m-GGUF:Q8_0'":                        {"source:hf://org/m-GGUF:Q8_0"},
		"engine: LlamaCpp, url: 'pvc://models/dir?model=a.gguf'":                       {"source:pvc://models/dir/a.gguf"},
		"engine: FasterWhisper, url: 'hf://Systran/faster-whisper-small'":              {"serve vllm", "hf://openai/whisper-small"},
		"engine: VLLM, url: 'gs://bucket/m', autoscalingDisabled: true, replicas: 2":   {"s3://bucket/m", "storage.googleapis.com", "replicas:2", "!autoscaling:"},
		"engine: SGLang, url: 'hf://org/m', resourceProfile: 'nvidia-gpu-a100-80gb:4'": {"serve sglang gpus=[4] tp=4"},
	} {
		expect(t, run(t, document("kubeai.org/v1", "Model", "name: m", spec)), want...)
	}
}

func FuzzConvert(f *testing.F) {
	f.Add(fixture(f, "kserve"))
	f.Add(fixture(f, "others"))
	f.Add(llmService(hub + container(`command: [bash, -c, 'A=1; cd /; eval "vllm serve $A $@"', --, --x]`)))
	f.Fuzz(func(t *testing.T, text string) {
		result, err := try(text)
		for _, d := range result.Documents {
			if _, failure := d.YAML(); cmp.Or(err, failure) != nil {
				t.Errorf("a document came with an error: %v, %v", err, failure)
			}
		}
	})
}
