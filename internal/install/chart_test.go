package install

import (
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"

	"recua.dev/recua/internal/kubeclient"
)

const everything = `oidc.issuer=https://id.example.com,oidc.audience=recua,oidc.userClaim=email,valkey.install=true,valkey.storage.size=1Gi,` +
	`permissions.external={team},gateway.tlsSecret=tls,gateway.nodeSelector.pool=edge,gateway.args={--max-body=1Mi},imagePullSecrets[0].name=pull,` +
	`ingress.enabled=true,ingress.host=ai.example.com,ingress.tlsSecret=tls,tracing.endpoint=http://otel:4318,serviceMonitor.enabled=true,namespaces={a,b},` +
	`cors.origins={https://app.example.com,*}`

func render(t *testing.T, assignments ...string) (string, error) {
	t.Helper()
	values, err := Given{Sets: assignments}.Read()
	if err != nil {
		return "", err
	}
	return Render(t.Context(), values)
}

// rendered returns the manifests, and those of built-in kinds decoded strictly.
func rendered(t *testing.T, assignments ...string) (text string, objects []runtime.Object) {
	t.Helper()
	text, err := render(t, assignments...)
	if err != nil {
		t.Fatal(err)
	}
	decoder := serializer.NewCodecFactory(kubeclient.Scheme(), serializer.EnableStrict).UniversalDeserializer()
	for document := range strings.SplitSeq(text, "\n---\n") {
		object, _, err := decoder.Decode([]byte(document), nil, nil)
		if err == nil {
			objects = append(objects, object)
		} else if !runtime.IsNotRegisteredError(err) && strings.Contains(document, "kind:") {
			t.Errorf("%v in:\n%s", err, document)
		}
	}
	return text, objects
}

func TestTheChartRendersTheSameEveryTimeAndHoldsNoSecret(t *testing.T) {
	first, _ := rendered(t, everything)
	if second, _ := rendered(t, everything); first != second {
		t.Error("two renderings differ, so Argo CD would never be in sync")
	}
	if strings.Contains(first, "\nkind: Secret") || strings.Contains(first, "WebhookConfiguration") {
		t.Error("the chart holds a Secret or a webhook")
	}
}

func TestValuesReachTheirObjects(t *testing.T) {
	text, _ := rendered(t, everything)
	for _, want := range []string{
		"--oidc-user-claim=email", "--valkey-url=redis://recua-valkey.", "--namespaces=a,b", "--max-body=1Mi", "--tls-dir=", `{"pool":"edge"}`,
		"gatewayURL: https://ai.example.com", "kind: ServiceMonitor", "volumeClaimTemplates", "OTEL_EXPORTER_OTLP_ENDPOINT", "name: models.recua.dev",
		"--cors-origins=https://app.example.com,*",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing", want)
		}
	}
	if text, _ := rendered(t, "openshift=true,valkey.install=true"); strings.Contains(text, "runAsUser") || !strings.Contains(text, "openshift: true") {
		t.Error("OpenShift is not left to choose the user")
	}
}

func TestNoRoleHasMoreRightsThanItNeeds(t *testing.T) {
	_, objects := rendered(t)
	var gatewayMay []string
	for _, object := range objects {
		role, ok := object.(*rbacv1.ClusterRole)
		if !ok {
			continue
		}
		for _, rule := range role.Rules {
			if slices.Contains(slices.Concat(rule.Verbs, rule.Resources, rule.APIGroups), "*") ||
				slices.Contains(rule.Resources, "secrets") && (role.Name != "recua-controller" || slices.Contains(rule.Verbs, "list")) {
				t.Errorf("%s has %v", role.Name, rule)
			}
			if role.Name == "recua-gateway" && !slices.Contains(rule.Verbs, "watch") {
				gatewayMay = append(gatewayMay, rule.Resources...)
			}
		}
	}
	if want := []string{"apikeys", "tokenreviews", "subjectaccessreviews"}; !slices.Equal(gatewayMay, want) {
		t.Errorf("the gateway may write %v, want %v", gatewayMay, want)
	}
}

func TestABadValueGetsOneLineThatNamesIt(t *testing.T) {
	for assignment, want := range map[string]string{
		"gatway.replicas=3":                        "gatway",
		"gateway.replicas=many":                    "/gateway/replicas",
		"permissions.external=team":                "/permissions/external",
		"engineTLS.lifetime=90d":                   "/engineTLS/lifetime",
		"valkey.install=true,valkey.url=redis://a": "not both",
		"oidc.issuer=https://a":                    "oidc.audience",
		"gateway.nodeSelector.gpu=true":            "--set-string",
		"tracing.sampleRatio=often":                "/tracing/sampleRatio",
		"auth":                                     "write NAME=VALUE",
	} {
		if _, err := render(t, assignment); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: got %v, want one line with %q", assignment, err, want)
		}
	}
}

func TestAGatewayGetsItsDelayAndItsDrainBeforeItIsKilled(t *testing.T) {
	if text, _ := rendered(t, "gateway.shutdownDelay=2m,gateway.drainTimeout=1h30m"); !strings.Contains(text, "terminationGracePeriodSeconds: 5580\n") {
		t.Error("the grace is not the delay, the drain and a minute")
	}
}

func TestTextThatLooksLikeABooleanCanBeSet(t *testing.T) {
	values, err := Given{Strings: []string{"gateway.nodeSelector.gpu=true"}}.Read()
	if err != nil {
		t.Fatal(err)
	}
	if text, err := Render(t.Context(), values); err != nil || !strings.Contains(text, `{"gpu":"true"}`) {
		t.Errorf("the selector is missing (%v)", err)
	}
}
