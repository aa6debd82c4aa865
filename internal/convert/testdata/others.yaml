# Every field here changes the result or gets a note; a test removes each in turn.
apiVersion: apps.kubeblocks.io/v1alpha1
kind: Cluster
metadata:
  name: shards
  annotations:
    kubeblocks.io/extra-env: '{"MODEL_NAME": "org/big", "EXTRA_ARGS": "--trust-remote-code --max-num-seqs 8"}'
spec:
  clusterDefinitionRef: vllm
  clusterVersionRef: vllm-latest
  terminationPolicy: Halt
  affinity: {podAntiAffinity: Preferred, nodeLabels: {pool: a100}}
  tolerations: [{key: dedicated}]
  componentSpecs:
    - replicas: 2
      monitor: true
      serviceAccountName: kb-shards
      env: [{name: NCCL_DEBUG, value: WARN}]
      resources: {limits: {nvidia.com/gpu: 1}}
      volumeClaimTemplates:
        - name: data
          spec: {storageClassName: fast, resources: {requests: {storage: 40Gi}}}
---
apiVersion: operations.kubeblocks.io/v1alpha1
kind: OpsRequest
metadata: {generateName: shrink-}
spec:
  clusterName: shards
  type: HorizontalScaling
  force: true
  timeoutSeconds: 3600
  ttlSecondsAfterSucceed: 90
  horizontalScaling: [{componentName: vllm, scaleIn: {replicaChanges: 1}}]
---
apiVersion: ray.io/v1
kind: RayCluster
metadata: {name: pool}
spec:
  rayVersion: 2.54.0
  suspend: true
  enableInTreeAutoscaling: true
  autoscalerOptions: {idleTimeoutSeconds: 120, upscalingMode: Conservative, version: v2}
  gcsFaultToleranceOptions: {redisAddress: "redis:6379"}
  headGroupSpec:
    serviceType: NodePort
    rayStartParams: {dashboard-host: 0.0.0.0, num-cpus: "0"}
    template:
      metadata: {labels: {role: head}}
      spec:
        containers:
          - image: example.com/ray:1
            env: [{name: SHARED, value: "yes"}, {name: HEAD_ONLY, value: "1"}]
            lifecycle: {preStop: {exec: {command: [/bin/sh, -c, ray stop]}}}
  workerGroupSpecs:
    - groupName: GPU_Workers
      replicas: 2
      minReplicas: 1
      maxReplicas: 4
      numOfHosts: 2
      idleTimeoutSeconds: 30
      labels: {zone: a}
      rayStartParams: {resources: '"{\"licence\": 2}"'}
      template:
        spec:
          initContainers:
            - {name: wait, image: busybox, command: [sh, -c, "until nslookup $RAY_IP; do sleep 2; done"]}
          containers:
            - image: example.com/ray:1-gpu
              env: [{name: SHARED, value: "yes"}]
              resources: {limits: {nvidia.com/gpu: 1}}
---
apiVersion: kubeai.org/v1
kind: Model
metadata: {name: llama-3.1}
spec:
  url: hf://org/llama
  engine: VLLM
  features: [TextGeneration]
  resourceProfile: nvidia-gpu-h100:2
  cacheProfile: shared
  image: example.com/vllm:2
  args: [--tensor-parallel-size=2, --chat-template=/config/chat.jinja]
  env: {VLLM_USE_V1: 1}
  adapters: [{name: sql, url: "s3://adapters/sql"}]
  minReplicas: 1
  maxReplicas: 3
  targetRequests: 20
  scaleDownDelaySeconds: 60
  priorityClassName: urgent
  loadBalancing: {strategy: PrefixHash, prefixHash: {meanLoadFactor: 150}}
  files: [{path: /config/chat.jinja, content: "{{ messages }}\n"}]
---
apiVersion: maas.opendatahub.io/v1alpha1
kind: ExternalModel
metadata: {name: hosted}
spec: {provider: azure-openai, targetModel: large, endpoint: ai.example.com, credentialRef: {name: provider-key}}
