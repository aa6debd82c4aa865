# A bare Ray cluster whose workers come and go with the tasks, actors and placement groups that wait.
apiVersion: recua.dev/v1alpha1
kind: Model
metadata: {name: jobs}
spec:
  engine: {type: none}
  resources: {limits: {cpu: 2, memory: 4Gi}}
  ray:
    idleTimeout: 2m
    workerGroups:
      - {name: cpu, min: 1, max: 8, resources: {limits: {cpu: 4, memory: 8Gi}}}
      - {name: ocr, max: 2, customResources: {ocr: 1}, resources: {limits: {cpu: 4, memory: 8Gi, nvidia.com/gpu: 1}}}
