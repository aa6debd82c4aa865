# Two models share a memory budget that fits one: recua up --memory 3Gi
# A request for the sleeping one stops the other, once that has no request left.
apiVersion: recua.dev/v1alpha1
kind: Model
metadata: {name: small-chat}
spec:
  source: hf://HuggingFaceTB/SmolLM2-360M-Instruct-GGUF
  resources: {limits: {memory: 2Gi}}
  autoscaling: {min: 0, max: 1}
---
apiVersion: recua.dev/v1alpha1
kind: Model
metadata: {name: small-qwen}
spec:
  source: hf://Qwen/Qwen2.5-0.5B-Instruct-GGUF
  resources: {limits: {memory: 2Gi}}
  autoscaling: {min: 0, max: 1}
