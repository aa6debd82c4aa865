# One copy over two nodes of eight GPUs: each layer is shared within a node, and the layers are divided between them.
apiVersion: recua.dev/v1alpha1
kind: Model
metadata: {name: big}
spec:
  source: hf://Qwen/Qwen3-235B-A22B
  engine: {type: vllm}
  nodes: 2
  parallelism: {tensor: 8, pipeline: 2}
  resources: {limits: {nvidia.com/gpu: 8}}
