package migration

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/runtime/kube"
	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/internal/trust"
	"recua.dev/recua/test/cluster"
	"recua.dev/recua/test/rig"
)

const gatewayAPI = "gateway.networking.k8s.io/v1"

func TestKServesScenariosOnACluster(t *testing.T) {
	rig.OwnKubernetes(t)
	t.Run("side by side", func(t *testing.T) {
		for name, scenario := range map[string]func(*testing.T, *rig.Rig){
			"a token is needed unless the annotation says otherwise": auth,
			"listeners and the user's own routes are honoured":       routes,
			"a deleted pod finishes its streams":                     drain,
			"a claim serves every topology":                          claims,
			"live objects convert":                                   live,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				scenario(t, rig.Cluster(t))
			})
		}
	})
	t.Run("scheduling outlives one of its replicas", func(t *testing.T) { failover(t, rig.Cluster(t)) })
	t.Run("engines speak TLS once the install says so", func(t *testing.T) { engineTLS(t, rig.Cluster(t)) })
}

func auth(t *testing.T, r *rig.Rig) {
	as := func(name string) *rig.Rig {
		account, request := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: name}}, &authenticationv1.TokenRequest{}
		rig.Check(t, r.Client.Create(t.Context(), account))
		rig.Check(t, r.Client.SubResource("token").Create(t.Context(), account, request))
		return r.WithKey(request.Status.Token)
	}
	caller, stranger := as("caller"), as("stranger")
	r.Apply(t, service("guarded", "", single)+service("open", "security.opendatahub.io/enable-auth: 'false'", single)+`---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: call}, rules: [{apiGroups: [recua.dev], resources: [models], resourceNames: [guarded], verbs: [get, post]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: call}, roleRef: {kind: Role, name: call}, subjects: [{kind: ServiceAccount, name: caller}]}
`, "--wait")
	guarded := "/" + r.Namespace + "/guarded/v1"
	caller.AwaitStatus(t, guarded, "guarded", http.StatusOK)
	r.WithKey("").AwaitStatus(t, "/"+r.Namespace+"/open/v1", "open", http.StatusOK)
	for who, want := range map[*rig.Rig]int{r.WithKey(""): http.StatusUnauthorized, r.WithKey("not.a.token"): http.StatusUnauthorized, stranger: http.StatusForbidden} {
		if reply := who.Post(t, guarded+"/chat/completions", rig.ChatBody("guarded", 1, false)); reply.Status != want {
			t.Errorf("status %d, want %d: %s", reply.Status, want, reply.Body)
		}
	}
}

// routes has two listeners that differ by host name, of which only "http" answers at the node's address.
func routes(t *testing.T, r *rig.Rig) {
	testkit.Tool(t, "kubectl", "kubectl")
	rig.Check(t, rig.Kubernetes(t).StartTraefik(t.Context()))
	r.Put(t, gatewayAPI, "GatewayClass", "traefik", "spec: {controllerName: "+cluster.TraefikController+"}")
	r.Put(t, gatewayAPI, "Gateway", "front", "spec: {gatewayClassName: traefik, listeners: [{name: http, protocol: HTTP, port: "+cluster.TraefikPort+
		"}, {name: private, hostname: private.example.com, protocol: HTTP, port: "+cluster.TraefikPort+"}]}")
	for route, model := range map[string]string{"one": "own", "two": "own", "three": "own-pd"} {
		r.Put(t, gatewayAPI, "HTTPRoute", route, `spec: {parentRefs: [{name: front}], rules: [{matches: [{path: {value: /`+route+`}}],
			filters: [{type: URLRewrite, urlRewrite: {path: {type: ReplacePrefixMatch, replacePrefixMatch: /`+r.Namespace+"/"+model+`}}}],
			backendRefs: [{name: recua-gateway, namespace: recua-system, port: 80}]}]}`)
	}
	managed := func(name, section string) string {
		return service(name, "", single+", router: {route: {}, gateway: {refs: [{name: front"+section+"}]}}")
	}
	r.Apply(t, managed("hidden", ", sectionName: private")+managed("named", ", sectionName: http")+managed("any", "")+
		service("own", "", single+", router: {gateway: {refs: [{name: front}]}, route: {http: {refs: [{name: one}, {name: two}]}}}")+
		service("own-pd", "", split+", router: {route: {http: {refs: [{name: three}]}}}"), "--wait")

	front, base := r.At("http://"+cluster.NodeIP+":"+cluster.TraefikPort), "/"+r.Namespace
	for path, model := range map[string]string{base + "/named": "named", base + "/any": "any", "/one": "own", "/two": "own", "/three": "own-pd"} {
		front.AwaitStatus(t, path+"/v1", model, http.StatusOK)
	}
	testkit.Eventually(t, func() error {
		if url := r.Model(t, "hidden").Status.URL; !strings.Contains(url, "private.example.com") {
			return fmt.Errorf("the URL is %s", url)
		}
		return nil
	})
	front.AwaitStatus(t, base+"/hidden/v1", "hidden", http.StatusNotFound)
}

func drain(t *testing.T, r *rig.Rig) {
	r.Apply(t, service("drained", "", single+", replicas: 2"), "--wait")
	r.AwaitStatus(t, "/v1", "drained", http.StatusOK)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, r.URL+"/v1/chat/completions", strings.NewReader(rig.ChatBody("drained", 600, true)))
	rig.Check(t, err)
	request.Header = http.Header{"Authorization": {"Bearer " + r.Key}, "Content-Type": {"application/json"}}
	response, err := http.DefaultClient.Do(request)
	rig.Check(t, err)
	defer func() { _ = response.Body.Close() }()

	pods := r.Pods(t, "drained")
	serving := pods[slices.IndexFunc(pods, func(p corev1.Pod) bool {
		return p.Labels[v1alpha1.LabelReplica] == response.Header.Get("X-Recua-Replica")
	})]
	rig.Check(t, r.Client.Delete(t.Context(), &serving))
	body, err := io.ReadAll(response.Body)
	if text := string(body); err != nil || !strings.HasSuffix(text, "[DONE]\n\n") || strings.Contains(text, `"error"`) {
		t.Errorf("the stream ended in %q, %v", text[max(0, len(text)-200):], err)
	}
	r.AwaitGone(t, serving)
}

// claims converts first and swaps the engine after, so that the Models keep their source.
func claims(t *testing.T, r *rig.Rig) {
	onClaim := "model: {uri: 'pvc://weights/opt'}"
	result := r.Try(t, service("alone", "", onClaim)+service("pd", "", onClaim+", prefill: {}")+
		service("wide", "", onClaim+", parallelism: {data: 2, dataLocal: 1}, worker: {containers: [{name: main}]}"), "convert", "-f", "-")
	r.Put(t, "v1", "PersistentVolumeClaim", "weights", "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}")
	r.Apply(t, strings.ReplaceAll(result.Stdout, "type: vllm", "type: sim"))
	r.AwaitMessage(t, "alone", "pvc://weights/opt", "no such file or folder")

	volume := filepath.Join(rig.Kubernetes(t).VolumeDir(r.Namespace, "weights"), "opt")
	rig.Check(t, os.MkdirAll(volume, 0o755))
	rig.Check(t, os.WriteFile(filepath.Join(volume, "model.safetensors"), []byte("weights"), 0o644))
	for name, pods := range map[string]int{"alone": 1, "pd": 2, "wide": 2} {
		r.AwaitPhase(t, name, v1alpha1.ModelRunning)
		r.AwaitStatus(t, "/v1", name, http.StatusOK)
		if got := len(r.Pods(t, name)); got != pods {
			t.Errorf("%s has %d pods, want %d", name, got, pods)
		}
	}
}

func live(t *testing.T, r *rig.Rig) {
	for kind, plural := range map[string]string{"LLMInferenceService": "llminferenceservices", "LLMInferenceServiceConfig": "llminferenceserviceconfigs"} {
		r.Put(t, "apiextensions.k8s.io/v1", "CustomResourceDefinition", plural+".serving.kserve.io", `spec: {group: serving.kserve.io, scope: Namespaced,
			names: {kind: `+kind+`, plural: `+plural+`}, versions: [{name: v1alpha1, served: true, storage: true,
			schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}`)
	}
	const kserve = "serving.kserve.io/v1alpha1"
	r.Put(t, "v1", "Namespace", "kserve", "spec: {}")
	r.Put(t, kserve, "LLMInferenceServiceConfig", "shared", "metadata: {namespace: kserve}, spec: {template: "+simulated("--sim-reply live")+"}")
	r.Put(t, "v1", "ConfigMap", "picker", "data: {epp: '"+picker("{type: queue-scorer}")+"'}")
	r.Put(t, kserve, "LLMInferenceService", "running", "spec: {baseRefs: [{name: shared}], model: {uri: 'hf://org/model'}, router: {scheduler: {config: {ref: {name: picker}}}}}, status: {url: 'http://old'}")

	r.Apply(t, r.Recua(t, "convert", "--from-cluster", "--strict"), "--wait", "--namespace=")
	if reply := r.AwaitStatus(t, "/v1", "running", http.StatusOK); !strings.HasPrefix(reply.Text(), "live") || r.Model(t, "running").Spec.Routing.Policy != v1alpha1.RoutingLeastLoad {
		t.Errorf("the Model is %+v, and answered %s", r.Model(t, "running").Spec, reply.Body)
	}
}

func failover(t *testing.T, r *rig.Rig) {
	r.Apply(t, service("scheduled", "", single+", router: {scheduler: {replicas: 2}}"), "--wait")
	r.AwaitStatus(t, "/v1", "scheduled", http.StatusOK)
	endLoad, gateway := r.Load(t, "scheduled"), r.GatewayPods(t)[0]
	rig.Check(t, r.Client.Delete(t.Context(), &gateway))
	r.AwaitGone(t, gateway)
	endLoad()
}

func engineTLS(t *testing.T, r *rig.Rig) {
	certified := `model: {uri: 'hf://org/model'}, template: {containers: [{name: main, command: [/app/llm-d-inference-sim],
		args: [--ssl-certfile, /var/run/kserve/tls/tls.crt, --ssl-keyfile, /var/run/kserve/tls/tls.key]}]}`
	_, authority, err := trust.Read(t.Context(), r.Client)
	rig.Check(t, err)
	verifying, err := trust.EngineTLS(authority)
	rig.Check(t, err)
	handshake := func(model string) error {
		r.Apply(t, service(model, "", certified), "--wait")
		r.AwaitStatus(t, "/v1", model, http.StatusOK)
		conn, err := (&tls.Dialer{Config: verifying(r.Namespace, model)}).DialContext(t.Context(), "tcp", r.Replicas(t, model)[0].Status.Endpoint.Address)
		if err == nil {
			err = conn.Close()
		}
		return err
	}
	if _, plain := errors.AsType[tls.RecordHeaderError](handshake("plain")); !plain {
		t.Error("without the option the engine does not speak plain HTTP")
	}
	var controllers corev1.PodList
	rig.Check(t, r.Client.List(t.Context(), &controllers, client.InNamespace(v1alpha1.SystemNamespace), client.MatchingLabels(kube.OwnLabels(kube.ComponentController))))
	r.Recua(t, "install", "--set", "engineTLS.enabled=true")
	r.AwaitGone(t, controllers.Items...)
	rig.Check(t, handshake("secure"))
}
