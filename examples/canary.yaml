# Each new revision gets a tenth of the traffic until: recua promote qwen-careful (or: recua rollback qwen-careful).
# With maxSurge 0 the canary takes the place of an old replica, so no fifth GPU is needed.
apiVersion: recua.dev/v1alpha1
kind: Model
metadata: {name: qwen-careful}
spec:
  source: hf://Qwen/Qwen2.5-7B-Instruct
  resources: {limits: {nvidia.com/gpu: 1}}
  replicas: 4
  rollout: {maxSurge: 0, canaryPercent: 10}
  terminationPolicy: Halt
