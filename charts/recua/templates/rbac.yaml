apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: recua-controller
rules:
  - {apiGroups: [recua.dev], resources: [models], verbs: [get, list, watch, update, patch]}
  - {apiGroups: [recua.dev], resources: [presets], verbs: [get, list, watch]}
  - {apiGroups: [recua.dev], resources: [replicas, revisions, operations], verbs: [get, list, watch, create, update, patch, delete]}
  - {apiGroups: [recua.dev], resources: [models/status, replicas/status, operations/status], verbs: [update, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [""], resources: [persistentvolumeclaims, services], verbs: [get, list, watch, create, patch, delete]}
  # One Secret for each Model, which it can neither list nor watch. Changing a Secret's owner takes the right to delete it.
  - {apiGroups: [""], resources: [secrets], verbs: [get, create, update, delete]}
  # Only a pod's Events say why a volume does not mount.
  - {apiGroups: [""], resources: [events], verbs: [list, create, patch]}
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [create]}
  - {apiGroups: [scheduling.volcano.sh], resources: [podgroups], verbs: [create]}
  - {apiGroups: [gateway.networking.k8s.io], resources: [httproutes], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [gateway.networking.k8s.io], resources: [gateways, referencegrants], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "recua.metadata" "controller" | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [recua-controller], verbs: [get, update]}
  - {apiGroups: [gateway.networking.k8s.io], resources: [referencegrants], verbs: [create, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: recua-gateway
rules:
  - {apiGroups: [recua.dev], resources: [models, replicas, accesspolicies, apikeys], verbs: [get, list, watch]}
  # Users who sign in with a token make and revoke their own keys.
  - {apiGroups: [recua.dev], resources: [apikeys], verbs: [create, delete]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  {{- if has "*" .Values.permissions.external }}
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "recua.metadata" "gateway" | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [secrets], resourceNames: [recua-root], verbs: [get]}
  # The gateways find one another.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
{{- range list "controller" "gateway" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "recua.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: recua-{{ . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: recua-{{ . }}}
subjects: [{kind: ServiceAccount, name: recua-{{ . }}, namespace: recua-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "recua.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: recua-{{ . }}}
subjects: [{kind: ServiceAccount, name: recua-{{ . }}, namespace: recua-system}]
{{- end }}
{{- range without (uniq .Values.permissions.external) "*" }}
---
# The credentials of external Models.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: recua-credentials, namespace: {{ quote . }}}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: recua-credentials, namespace: {{ quote . }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: recua-credentials}
subjects: [{kind: ServiceAccount, name: recua-gateway, namespace: recua-system}]
{{- end }}
