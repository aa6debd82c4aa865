package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/testkit"
	"recua.dev/recua/internal/testkit/storetest"
	"recua.dev/recua/test/cluster"
	"recua.dev/recua/test/rig"
)

const gatewayAPI = "gateway.networking.k8s.io/v1"

// awaitExposed waits for a reason of the condition Exposed, and for the Model's URL to end in url.
func awaitExposed(t *testing.T, r *rig.Rig, name, reason, url string) {
	t.Helper()
	testkit.Eventually(t, func() error {
		status := r.Model(t, name).Status
		if condition := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionExposed); condition == nil || condition.Reason != reason {
			return fmt.Errorf("model %s: the condition is %v, not %s", name, condition, reason)
		}
		if !strings.HasSuffix(status.URL, url) {
			return fmt.Errorf("model %s has the URL %s, not %s", name, status.URL, url)
		}
		return nil
	})
}

// storedWeights puts a tiny model in S3, in a registry and on a claim, and returns the three sources.
func storedWeights(t *testing.T, r *rig.Rig) map[string]string {
	files := storetest.Files{"tiny.gguf": testkit.TinyGGUFBytes()}
	s3, registry := storetest.NewS3(t, r.HostIP(t)), storetest.NewRegistry(t, r.HostIP(t))
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: r.Namespace, Name: "stores"}, StringData: maps.Clone(s3.Env)}
	maps.Copy(secret.StringData, registry.Env)
	rig.Check(t, r.Client.Create(t.Context(), secret))

	volume := rig.Kubernetes(t).VolumeDir(r.Namespace, "weights")
	rig.Check(t, os.MkdirAll(volume, 0o755))
	rig.Check(t, os.WriteFile(filepath.Join(volume, "tiny.gguf"), files["tiny.gguf"], 0o644))
	r.Put(t, "v1", "PersistentVolumeClaim", "weights", "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}")
	return map[string]string{"s3": s3.Put(t, "tiny", files), "oci": registry.PushArtifact(t, "tiny:1", files), "pvc": "pvc://weights/tiny.gguf"}
}

func TestRealEnginesAnswerThroughTraefik(t *testing.T) {
	t.Parallel()
	c := rig.OwnKubernetes(t)
	testkit.Tool(t, "llamacpp", "llama-server")
	testkit.Tool(t, "kubectl", "kubectl")
	r := rig.Cluster(t)
	r.Restrict(t)
	const expose = "expose: {gateways: [{name: public, sectionName: web}]}"
	sources := storedWeights(t, r)
	for name, source := range sources {
		r.Apply(t, rig.Manifest(name, "{source: '"+source+"', sourceSecret: stores, engine: {type: llamacpp}, "+expose+"}"))
	}
	r.Apply(t, rig.Manifest("slow", "{engine: {type: sim}, routing: {timeout: 1s}, expose: {routes: [mine]}}"))

	t.Log("the Gateway API arrives after the Models")
	awaitExposed(t, r, "s3", "GatewayAPIMissing", "")
	rig.Check(t, c.StartTraefik(t.Context()))
	awaitExposed(t, r, "s3", "GatewayNotFound", "")
	awaitExposed(t, r, "slow", "RouteNotFound", "")
	r.Put(t, gatewayAPI, "GatewayClass", "traefik", "spec: {controllerName: "+cluster.TraefikController+"}")
	r.Put(t, gatewayAPI, "Gateway", "public", "spec: {gatewayClassName: traefik, listeners: [{name: web, protocol: HTTP, port: "+cluster.TraefikPort+"}]}")
	r.Put(t, gatewayAPI, "HTTPRoute", "mine", `spec: {parentRefs: [{name: public}], rules: [{matches: [{path: {value: /mine}}],
		filters: [{type: URLRewrite, urlRewrite: {path: {type: ReplacePrefixMatch, replacePrefixMatch: /`+r.Namespace+`/slow}}}],
		backendRefs: [{name: recua-gateway, namespace: recua-system, port: 80}]}]}`)

	traefik := "http://" + cluster.NodeIP + ":" + cluster.TraefikPort
	for name := range sources {
		r.AwaitPhase(t, name, v1alpha1.ModelRunning)
		base := traefik + "/" + r.Namespace + "/" + name
		awaitExposed(t, r, name, v1alpha1.ReasonRouteAccepted, base+"/v1")
		r.At(base).AwaitStatus(t, "/v1", name, http.StatusOK)
		if reply, err := r.At(traefik+"/publishers/"+r.Namespace+"/models/"+name).Stream(t.Context(), name, 32); err != nil || len(reply.Text()) != 32 {
			t.Errorf("%s streamed %q: %v", name, reply.Text(), err)
		}
	}

	t.Log("the timeout of a route fires")
	r.AwaitPhase(t, "slow", v1alpha1.ModelRunning)
	mine := r.At(traefik + "/mine/v1")
	awaitExposed(t, r, "slow", v1alpha1.ReasonRouteAccepted, mine.URL)
	mine.AwaitStatus(t, "", "slow", http.StatusOK)
	reply := mine.Post(t, "/chat/completions", `{"model":"slow","messages":[{"role":"user","content":"Hello"}],"sim_fault":"hang"}`)
	if reply.Status != http.StatusGatewayTimeout || reply.Get("error.code").Str != "timeout" {
		t.Errorf("%s answered %d %s", mine.URL, reply.Status, reply.Body)
	}

	t.Log("routes and grants go with their Models")
	r.Serve(t, "pvc", "{source: '"+sources["pvc"]+"', sourceSecret: stores, engine: {type: llamacpp}}")
	r.Recua(t, "delete", "s3", "oci", "slow", "--yes")
	testkit.Eventually(t, func() error {
		for _, kind := range []string{"HTTPRouteList", "ReferenceGrantList"} {
			list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: gatewayAPI, Kind: kind}}
			if rig.Check(t, r.Client.List(t.Context(), list, client.HasLabels{v1alpha1.LabelModel})); len(list.Items) > 0 {
				return fmt.Errorf("%s still holds %s", kind, list.Items[0].Name)
			}
		}
		return nil
	})
}
