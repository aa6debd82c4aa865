# These add Recua's kinds to the cluster's own roles view, edit and admin.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: recua-view
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
  - {apiGroups: [recua.dev], resources: [models, models/scale, presets, replicas, revisions, operations], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: recua-edit
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
rules:
  - {apiGroups: [recua.dev], resources: [models, models/scale, presets, operations], verbs: [create, update, patch, delete, deletecollection]}
  - {apiGroups: [recua.dev], resources: [models], verbs: [use]}
  - {apiGroups: [recua.dev], resources: [replicas], verbs: [delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: recua-admin
  labels: {rbac.authorization.k8s.io/aggregate-to-admin: "true"}
rules:
  - {apiGroups: [recua.dev], resources: [accesspolicies, apikeys], verbs: [get, list, watch, create, update, patch, delete, deletecollection]}
---
# Bind this to a ServiceAccount, and its token may call the namespace's Models.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: recua-caller
rules:
  - {apiGroups: [recua.dev], resources: [models], verbs: [use]}
