# Two simulated replicas that are routed by their KV events. Each runs 8 requests, 100 more may wait, and the rest get 429.
apiVersion: recua.dev/v1alpha1
kind: Model
metadata:
  name: routed
spec:
  engine: {type: sim}
  replicas: 2
  routing:
    precise: true
    maxConcurrency: 8
    maxQueue: 100
