# Settings that Models share. In the namespace recua-system a Preset serves every namespace.
apiVersion: recua.dev/v1alpha1
kind: Preset
metadata:
  name: one-gpu
spec:
  engine:
    type: vllm
    args: [--max-model-len, "8192"]
  resources:
    limits: {nvidia.com/gpu: 1}
---
apiVersion: recua.dev/v1alpha1
kind: Model
metadata:
  name: qwen
spec:
  source: hf://Qwen/Qwen2.5-7B-Instruct
  presets: [one-gpu]
  replicas: 2
