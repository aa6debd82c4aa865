# Gateways send prompts wherever these say, so not even an administrator writes them by mistake.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: recua-controller-only
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [recua.dev]
        apiVersions: ["*"]
        resources: [replicas, replicas/status, revisions, models/status]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: not-the-controller
      expression: request.userInfo.username != 'system:serviceaccount:recua-system:recua-controller'
  validations:
    # The garbage collector, and whoever must remove a finalizer, change nothing of these.
    - expression: >-
        oldObject != null && dyn(object).spec == dyn(oldObject).spec &&
        dyn(object).?status == dyn(oldObject).?status && object.metadata.?labels == oldObject.metadata.?labels
      message: only Recua's controller writes this; change the Model's spec instead
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: recua-do-not-terminate
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [recua.dev], apiVersions: ["*"], resources: [models], operations: [DELETE]}
  validations:
    - expression: oldObject.spec.?terminationPolicy.orValue('') != 'DoNotTerminate'
      messageExpression: >-
        'its terminationPolicy is DoNotTerminate; to delete it, first run recua update ' + oldObject.metadata.name + ' --termination-policy Delete'
      reason: Forbidden
{{- range list "recua-controller-only" "recua-do-not-terminate" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ . }}
spec:
  policyName: {{ . }}
  validationActions: [Deny]
{{- end }}
