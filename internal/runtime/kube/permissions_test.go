package kube

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"recua.dev/recua/api/v1alpha1"
)

func check(t *testing.T, p Permissions, spec string) string {
	t.Helper()
	var settings v1alpha1.Settings
	if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &settings); err != nil {
		t.Fatal(err)
	}
	if err := p.Check("team", &settings); err != nil {
		return err.Error()
	}
	return ""
}

func inPod(fields string) string  { return "podTemplate: {spec: {" + fields + "}}" }
func inMain(fields string) string { return inPod("containers: [{name: main, " + fields + "}]") }

func TestEachPermissionIsNeededAndSuffices(t *testing.T) {
	for permission, specs := range map[Permission][]string{
		permitExternal:    {`external: {urls: ["http://a"]}`},
		permitFileSources: {`source: "file:///m"`, `adapters: [{name: a, source: "file:///a"}]`},
		permitServiceAccounts: {
			inPod("serviceAccountName: a"), inPod("serviceAccount: a"), inPod("automountServiceAccountToken: true"),
			inPod("volumes: [{name: a, projected: {sources: [{serviceAccountToken: {path: t}}]}}]"),
		},
		permitHostAccess: {
			inPod("hostNetwork: true"), inPod("hostPID: true"), inPod("volumes: [{name: a, hostPath: {path: /}}]"),
			inPod("volumes: [{name: a, nfs: {server: s, path: /}}]"), inMain("ports: [{containerPort: 1, hostPort: 1}]"),
			inMain("livenessProbe: {httpGet: {host: h, port: 1}}"), inMain("lifecycle: {preStop: {tcpSocket: {host: h, port: 1}}}"),
			"workerPodTemplate: {spec: {hostIPC: true}}", "prefill: {" + inPod("hostIPC: true") + "}",
			"ray: {workerGroups: [{name: a, max: 1, " + inPod("hostIPC: true") + "}]}",
		},
		permitRoot: {
			inPod("securityContext: {runAsUser: 0}"), inMain("securityContext: {runAsNonRoot: false}"),
			inMain("securityContext: {allowPrivilegeEscalation: true}"), inMain("securityContext: {capabilities: {drop: [KILL]}}"),
		},
		permitPrivileged: {
			inMain("securityContext: {privileged: true}"), inMain("securityContext: {capabilities: {add: [SYS_ADMIN]}}"),
			inPod("initContainers: [{name: a, image: a, securityContext: {procMount: Unmasked}}]"),
			inPod("securityContext: {seccompProfile: {type: Unconfined}}"), inPod("securityContext: {seLinuxOptions: {type: spc_t}}"),
			inPod("priorityClassName: system-node-critical"),
			"podTemplate: {metadata: {annotations: {container.apparmor.security.beta.kubernetes.io/main: unconfined}}}",
		},
	} {
		for _, spec := range specs {
			if got := check(t, Permissions{permission: {"other"}}, spec); !strings.HasSuffix(got, `"team" to the chart's value permissions.`+string(permission)) {
				t.Errorf("%s without %s: %q", spec, permission, got)
			}
			for _, granted := range []string{"team", "*"} {
				same(t, spec, check(t, Permissions{permission: {granted}}, spec), "")
			}
		}
	}
}

func TestAnOrdinaryTemplateNeedsNoPermission(t *testing.T) {
	same(t, "error", check(t, nil, inPod(`nodeSelector: {gpu: h100}, securityContext: {runAsUser: 1000},
		volumes: [{name: a, secret: {secretName: s}}, {name: b, persistentVolumeClaim: {claimName: c}}], containers: [{name: log, image: l}]`)), "")
}

func TestAFaultyTemplateIsRefusedWithTheFix(t *testing.T) {
	for spec, want := range map[string]string{
		inPod("nodeSelecter: {}"):                                     `podTemplate: unknown field "spec.nodeSelecter"`,
		inPod("HostNetwork: true"):                                    `unknown field "spec.HostNetwork"`,
		inPod("securityContext: {$patch: replace}"):                   `unknown field "spec.securityContext.$patch"`,
		inMain("args: [--port]"):                                      "use engine.command and engine.args",
		inMain("volumeMounts: [{name: recua-file-a, mountPath: /a}]"): `the name "recua-file-a" is taken`,
		inPod("containers: [{name: vllm}]"):                           `the engine's container is named "main"`,
		inPod("initContainers: [{name: recua-share}]"):                `the name "recua-share" is taken`,
		"prefill: {" + inPod("volumes: [{name: recua-cache}]") + "}":  `prefill.podTemplate: the name "recua-cache" is taken`,
	} {
		if got := check(t, nil, spec); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q in it", spec, got, want)
		}
	}
}

func TestRootIsUsableOnceItIsPermitted(t *testing.T) {
	c := Config{Permissions: Permissions{permitRoot: {"*"}}}
	same(t, "pod", isTrue(leaderOf(t, c, inPod("securityContext: {runAsUser: 0}")).Spec.SecurityContext.RunAsNonRoot), false)
	same(t, "container", *mainOf(leaderOf(t, c, inMain("securityContext: {runAsUser: 0}"))).SecurityContext.RunAsNonRoot, false)
}
