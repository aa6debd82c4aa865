package embedded_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"recua.dev/recua/api/v1alpha1"
	"recua.dev/recua/internal/embedded"
	"recua.dev/recua/internal/embedded/embeddedtest"
	"recua.dev/recua/internal/testkit"
)

func model(name string) *v1alpha1.Model {
	m := &v1alpha1.Model{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}}
	m.Spec.Source = "hf://org/repo"
	return m
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// The embedded server stores the definitions unchecked, so this is what keeps them fit for a cluster.
func TestDefinitionsPassAClustersValidation(t *testing.T) {
	definitions, err := embedded.Definitions()
	check(t, err)
	if len(definitions) == 0 {
		t.Fatal("the chart has no CRDs")
	}
	for _, definition := range definitions {
		apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(&definition)
		var internal apiextensions.CustomResourceDefinition
		check(t, apiextensionsv1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(&definition, &internal, nil))
		for _, problem := range validation.ValidateCustomResourceDefinition(t.Context(), &internal) {
			t.Errorf("%s: %v", definition.Name, problem)
		}
	}
}

func TestObjectsAndCredentialsSurviveARestart(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a home with spaces, 100% "+strings.Repeat("long", 30))
	first, err := embedded.Start(dir)
	check(t, err)
	c := embeddedtest.Client(t, first.Config)
	created := model("kept")
	check(t, c.Create(t.Context(), created))
	first.Close()

	second, err := embedded.Start(dir)
	check(t, err)
	defer second.Close()
	old := rest.CopyConfig(first.Config)
	old.Host = second.Config.Host
	var got v1alpha1.Model
	check(t, embeddedtest.Client(t, old).Get(t.Context(), client.ObjectKeyFromObject(created), &got))
	if got.UID != created.UID || *got.Spec.Replicas != 1 {
		t.Errorf("after a restart the Model is %+v", got)
	}

	store, err := embedded.DialStore(dir)
	check(t, err)
	defer store.Close()
	objects, err := store.Objects(t.Context())
	check(t, err)
	if len(objects) != 1 || !strings.Contains(string(objects["models/default/kept"]), string(created.UID)) {
		t.Errorf("the store holds %s", objects)
	}
}

func TestEveryRequestNeedsTheToken(t *testing.T) {
	config := embeddedtest.Start(t)
	if !strings.HasPrefix(config.Host, "https://127.0.0.1:") {
		t.Errorf("listens on %s", config.Host)
	}
	for _, token := range []string{"", "wrong"} {
		stranger := rest.AnonymousClientConfig(config)
		stranger.BearerToken = token
		for _, path := range []string{"/apis/recua.dev/v1alpha1/models", "/version", "/metrics"} {
			err := discovery.NewDiscoveryClientForConfigOrDie(stranger).RESTClient().Get().AbsPath(path).Do(t.Context()).Error()
			if !apierrors.IsUnauthorized(err) {
				t.Errorf("token %q on %s: %v", token, path, err)
			}
		}
	}
}

func TestDoNotTerminateRefusesTheDeleteOutright(t *testing.T) {
	c := embeddedtest.Client(t, embeddedtest.Start(t))
	m := model("precious")
	m.Spec.TerminationPolicy = v1alpha1.TerminationDoNotTerminate
	m.Finalizers = []string{"example.com/hold"}
	check(t, c.Create(t.Context(), m))

	for _, err := range []error{c.Delete(t.Context(), m), c.DeleteAllOf(t.Context(), &v1alpha1.Model{}, client.InNamespace("default"))} {
		if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "--termination-policy Delete") {
			t.Errorf("delete: %v", err)
		}
	}
	check(t, c.Get(t.Context(), client.ObjectKeyFromObject(m), m))
	if m.DeletionTimestamp != nil {
		t.Fatal("the Model is half deleted")
	}
	m.Spec.TerminationPolicy, m.Finalizers = v1alpha1.TerminationDelete, nil
	check(t, c.Update(t.Context(), m))
	check(t, c.Delete(t.Context(), m, client.PropagationPolicy(metav1.DeletePropagationForeground)))
	if err := c.Get(t.Context(), client.ObjectKeyFromObject(m), m); !apierrors.IsNotFound(err) {
		t.Errorf("after the delete: %v", err)
	}
}

func TestKubeconfigIsPrivateAndWorksWithKubectl(t *testing.T) {
	kubectl := testkit.Tool(t, "kubectl", "kubectl")
	server, err := embedded.Start(t.TempDir())
	check(t, err)
	defer server.Close()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	check(t, server.WriteKubeconfig(kubeconfig))
	if info, err := os.Stat(kubeconfig); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("kubeconfig: %v, %v", info, err)
	}
	check(t, embeddedtest.Client(t, server.Config).Create(t.Context(), model("seen")))
	out, err := exec.Command(kubectl, "--kubeconfig", kubeconfig, "--cache-dir", t.TempDir(), "get", "recua").CombinedOutput()
	if err != nil || !strings.Contains(string(out), "seen") {
		t.Errorf("kubectl get: %v: %s", err, out)
	}
}
