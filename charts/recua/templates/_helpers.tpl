{{/* The labels that select one component's pods. Takes the component's name. */}}
{{- define "recua.selector" -}}
app.kubernetes.io/name: recua
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* The metadata of a component's objects. Takes the component's name. */}}
{{- define "recua.metadata" -}}
name: recua-{{ . }}
namespace: recua-system
labels:
  {{- include "recua.selector" . | nindent 2 }}
{{- end }}

{{- define "recua.openshift" -}}
{{- if eq (toString .Values.openshift) "auto" }}
{{- .Capabilities.APIVersions.Has "security.openshift.io/v1" }}
{{- else }}
{{- .Values.openshift }}
{{- end }}
{{- end }}

{{/* What the specs of all Recua's pods have. */}}
{{- define "recua.pod" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
  {{- if eq (include "recua.openshift" .) "false" }}
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  {{- end }}
{{- with .Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- end }}

{{/* Takes the values of the gateway or of the controller. */}}
{{- define "recua.placement" -}}
{{- range $field, $value := pick . "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- if $value }}
{{ $field }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{- define "recua.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* The address that a Model's status shows, unless it has a route of its own. */}}
{{- define "recua.url" -}}
{{- if and .Values.ingress.enabled .Values.ingress.host -}}
http{{ if .Values.ingress.tlsSecret }}s{{ end }}://{{ .Values.ingress.host }}
{{- else -}}
http://recua-gateway.recua-system.svc
{{- end }}
{{- end }}

{{- define "recua.config" -}}
{{- $config := pick .Values "image" "imagePullPolicy" "imagePullSecrets" "permissions" "engineTLS" "nodeCache" "rdma" "networkPolicy" "placementTimeout" }}
{{- $_ := set $config "openshift" (eq (include "recua.openshift" .) "true") }}
{{- $_ = set $config "gatewayURL" (include "recua.url" .) }}
{{- toYaml $config }}
{{- end }}

{{/* The seconds of a duration, by a detour that Helm 3 knows too. */}}
{{- define "recua.seconds" -}}
{{- toDate "2006 -0700" "1970 +0000" | mustDateModify . | unixEpoch }}
{{- end }}
