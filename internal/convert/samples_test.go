package convert

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/internal/embedded/embeddedtest"
	"recua.dev/recua/internal/manifest"
)

const oneGPU = "serve vllm gpus=[1] tp=1 pp=1 dp=1 args=[]"

var splitOnGPUs = []string{"decode vllm gpus=[1] tp=1 pp=1 dp=1 args=[]", "prefill vllm gpus=[1] tp=1 pp=1 dp=1 args=[]", "kv_producer", "kv_consumer", "splitThreshold:0"}

// samples says what other projects' published manifests must come to. Files joined by + belong together.
var samples = map[string][]string{
	"kserve-amd-no-scheduler":                          {oneGPU, "amd.com/gpu:1", "replicas:2"},
	"kserve-deepseek-dp-ep":                            {"gpus=[8 8] tp=1 pp=1 dp=16 args=[--gpu-memory-utilization 0.95 --max-model-len 8192 --enforce-eager]", "--enable-expert-parallel"},
	"kserve016-deepseek-dp-ep-pvc":                     {"gpus=[8 8 8 8] tp=1 pp=1 dp=32 args=[--gpu-memory-utilization 0.95 --max-model-len 8192 --enforce-eager]", "pvc://llm-test-pvc-deepseek"},
	"kserve-gptoss-baseref+kserve-gptoss-config":       {"serve vllm gpus=[1] tp=1 pp=1 dp=1 args=[--disable-access-log-for-endpoints /health,/metrics,/ping]", "presets:[", "replicas:2"},
	"kserve-gptoss-pd-baseref+kserve-gptoss-pd-config": splitOnGPUs,
	"kserve-gptoss-config":                             {"kind:Preset", "type:vllm"},
	"kserve-gptoss-pd-config":                          {"kind:Preset", "prefill:{"},
	"kserve-latency-predictor":                         {oneGPU, "policy:CacheAware", "replicas:3"},
	"kserve-lora-multi-hf":                             {"gpus=[0] tp=1 pp=1 dp=1 args=[--max-lora-rank 64 --max-loras 2 --max-cpu-loras 4]", "--enable-lora", "adapter-2"},
	"kserve-managed-dra":                               {"serve vllm gpus=[0] tp=1", "count:2,deviceClassName:gpu.nvidia.com", "claims:[{name:devices}]", "name:sidecar"},
	"kserve-opt125m-cpu":                               {"serve vllm gpus=[0] tp=1 pp=1 dp=1 args=[]", "permissions.root"},
	"kserve-precise-prefix-sim":                        {"serve sim gpus=[0] tp=1 pp=1 dp=1 args=[--block-size 16]", "precise:true", "--kv-events-config"},
	"kserve-preset-route":                              {"timeout:0s", "name:kserve-ingress-gateway", "!warning"},
	"kserve-preset-tracing":                            {"args:[--otlp-traces-endpoint,http://otel-collector:4317]"},
	"kserve-qwen-pd-gpu":                               append([]string{"prefill:{replicas:2}", "k8s.v1.cni.cncf.io/networks:roce-p2"}, splitOnGPUs...),
	"kserve016-preset-scheduler":                       {"kind:Preset", "!warning"},
	"kserve016-qwen-no-scheduler":                      {oneGPU, "replicas:3"},
	"kubeai-model-ollama-cpu":                          {"serve llamacpp gpus=[0]", "library/qwen2:0.5b", "min:0"},
	"kubeai-model-vllm-gpu":                            {"gpus=[1] tp=1 pp=1 dp=1 args=[--max-model-len=16384 --max-num-batched-token=16384 --gpu-memory-utilization=0.9]"},
	"kubeblocks-llm-cluster":                           {"serve vllm gpus=[0] tp=1 pp=1 dp=1 args=[--max-num-seqs 512]", "storage:{size:20Gi}"},
	"kubeblocks-llm-ops-restart":                       {"{model:llm-cluster,type:Restart}"},
	"kubeblocks-llm-ops-start":                         {"{model:llm-cluster,type:Start}"},
	"kubeblocks-llm-ops-stop":                          {"{model:llm-cluster,type:Stop}"},
	"kubeblocks-qdrant-ops-scale-out":                  {"scale:{addNodes:1}"},
	"kubeblocks-qdrant-ops-verticalscale":              {"resize:{limits:{cpu:1,memory:1Gi}"},
	"kubeblocks-qdrant-ops-volumeexpand":               {"expandVolume:{size:30Gi}"},
	"maas-free-authpolicy+maas-free-modelref+maas-free-subscription": {
		"limits:[{per:User,tokens:100,window:1m}],models:[facebook-opt-125m-simulated],precedence:10,subjects:{groups:[system:authenticated]}", "!warning",
	},
	"maas-premium-authpolicy+maas-premium-modelref": {"!kind:AccessPolicy", "grants nothing"},
	"odhkserve-qwen":           {"gpus=[1] tp=1 pp=1 dp=1 args=[--cpu-offload-gb 4]"},
	"odhmaas-granite-modelcar": {"gpus=[0] tp=1 pp=1 dp=1 args=[--max-model-len 4096]", "name:maas-default-gateway"},
	"odhmaas-simulator":        {"serve sim gpus=[0] tp=1 pp=1 dp=1 args=[]", "!source:"},
	"odhmc-pd-config":          {"kind:Preset", "prefill:{", "rdma/roce_gdr:1"},
	"odhmc-router-config":      {"policy:CacheAware"},
	"odhmc-s3-minimal":         {"serve vllm gpus=[0] tp=1 pp=1 dp=1 args=[]", "s3://test-bucket/test-model"},
	"odhmc-single-node-config": {"kind:Preset", "nvidia.com/gpu:1"},
	"raycluster-autoscaler":    {"serve none gpus=[0]", "max:10,name:small-group", "startParams:{num-cpus:0}", "kind:ConfigMap"},
	"raycluster-three-groups":  {"max:10,min:1,name:large-cpu-group", "max:5,name:spot-group", "num-gpus:1", "idleTimeout:10m"},
	"topsail-simple":           {oneGPU, "auth:None", "name:set-at-runtime"},
}

func TestTheAPIServerAcceptsWhatIsConverted(t *testing.T) {
	c := client.NewDryRunClient(embeddedtest.Client(t, embeddedtest.Start(t)))
	accept := func(t *testing.T, r Result) {
		for _, d := range filter(r.Documents, manifest.Document.Ours) {
			object, err := d.Object()
			check(t, err)
			object.SetNamespace(cmp.Or(object.GetNamespace(), "default"))
			check(t, c.Create(t.Context(), object, client.FieldValidation("Strict")))
		}
	}
	accept(t, run(t, fixture(t, "kserve")+"---\n"+fixture(t, "others")))

	t.Run("published manifests", func(t *testing.T) {
		dir := cmp.Or(os.Getenv("RECUA_TEST_MANIFESTS"), "../../../shared/manifests")
		files, _ := filepath.Glob(filepath.Join(dir, "*.yaml"))
		if len(files) == 0 {
			t.Skip("they are other projects' files; set RECUA_TEST_MANIFESTS to a folder of them")
		}
		convert := func(paths ...string) (Result, error) {
			documents, err := manifest.Read(paths, nil)
			check(t, err)
			return Convert(documents, Options{})
		}
		for _, file := range files {
			switch r, err := convert(file); {
			case filepath.Base(file) == "kserve-kv-offloading.yaml":
				if err == nil || !strings.Contains(err.Error(), "spec.workload: unknown field") {
					t.Errorf("%s: got %v", file, err)
				}
			case err == nil:
				accept(t, r)
			case !strings.Contains(err.Error(), "is not in the input"):
				t.Error(err)
			}
		}
		for names, want := range samples {
			t.Run(names, func(t *testing.T) {
				var paths []string
				for name := range strings.SplitSeq(names, "+") {
					paths = append(paths, filepath.Join(dir, name+".yaml"))
				}
				r, err := convert(paths...)
				check(t, err)
				accept(t, r)
				expect(t, r, want...)
			})
		}
	})
}
