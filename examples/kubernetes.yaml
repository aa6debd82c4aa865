# Two GPU replicas on Kubernetes, with weights that outlive pods and a route on a Gateway API gateway.
apiVersion: recua.dev/v1alpha1
kind: Model
metadata:
  name: qwen-public
spec:
  source: hf://Qwen/Qwen2.5-7B-Instruct
  replicas: 2
  resources:
    limits: {nvidia.com/gpu: 1, memory: 32Gi}
  storage: {size: 30Gi}
  terminationPolicy: Halt
  expose:
    gateways: [{name: public, namespace: infra, sectionName: https}]
  podTemplate:
    spec:
      nodeSelector: {nvidia.com/gpu.product: NVIDIA-L40S}
