# A Model, and a tracked change to it. Follow it with: recua ops wait demo-to-three
apiVersion: recua.dev/v1alpha1
kind: Model
metadata: {name: demo}
spec:
  engine: {type: sim}
---
apiVersion: recua.dev/v1alpha1
kind: Operation
metadata: {name: demo-to-three}
spec: {model: demo, type: Scale, scale: {replicas: 3}, deadline: 10m}
