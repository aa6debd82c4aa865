# Two tiers over one Model. A user in both groups gets premium, which has the higher precedence.
#   recua keys create ada --user ada --group students
apiVersion: recua.dev/v1alpha1
kind: AccessPolicy
metadata:
  name: free
spec:
  subjects: {groups: [students]}
  models: [qwen]
  priority: Sheddable
  limits:
    - {tokens: 100000, window: 1h}
    - {requests: 60, window: 1m}
---
apiVersion: recua.dev/v1alpha1
kind: AccessPolicy
metadata:
  name: premium
spec:
  subjects: {groups: [staff]}
  models: ["*"]
  precedence: 10
  isolateCache: User
  limits:
    - {tokens: 5000000, window: 24h}
