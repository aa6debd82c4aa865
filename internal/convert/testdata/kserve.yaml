# Every field here changes the result or gets a note; a test removes each in turn.
apiVersion: serving.kserve.io/v1alpha2
kind: LLMInferenceService
metadata:
  name: wide
  namespace: team
  uid: 5d1b2c1e-7a55-4f0e-9c1a-0c2f6e1d9b11
  resourceVersion: "812"
  creationTimestamp: "2026-01-05T10:00:00Z"
  managedFields:
    - {manager: kubectl, operation: Apply, fieldsType: FieldsV1, fieldsV1: {"f:spec": {}}}
  labels: {team: search, kueue.x-k8s.io/queue-name: gpus}
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: "{}"
    serving.kserve.io/stop: "true"
    serving.kserve.io/storageSecretName: bucket
    serving.kserve.io/s3-endpoint: s3.example.com
    serving.kserve.io/enable-prometheus-scraping: "true"
    security.opendatahub.io/enable-auth: "false"
    k8s.v1.cni.cncf.io/networks: fabric
spec:
  model:
    uri: s3://models/wide
    name: org/wide
    confidential: {enabled: true}
    lora:
      maxRank: 32
      maxAdapters: 2
      maxCpuAdapters: 4
      adapters:
        - {name: sql, uri: "hf://org/sql:v2"}
  scaling:
    minReplicas: 3
    maxReplicas: 6
    keda:
      idleReplicaCount: 0
      cooldownPeriod: 600
      pollingInterval: 5
      triggers: [{type: prometheus}]
  parallelism: {tensor: 2, data: 8, dataLocal: 2, dataRPCPort: 5555, expert: true}
  rolloutStrategy: {maxSurge: 2, maxUnavailable: 25%}
  labels: {tier: gold}
  annotations: {example.com/owner: search}
  kvCacheOffloading:
    cpu: 1Gi
    evictionPolicy: arc
    secondary:
      - fileSystem: {emptyDir: {size: 10Gi}}
      - fileSystem: {pvc: {ref: {name: kv, path: shared}}}
  tracing: {exporterEndpoint: "http://traces:4317", sampler: always_on, samplerArg: "1", exporter: console}
  template:
    terminationGracePeriodSeconds: 1800
    nodeSelector: {pool: h100}
    initContainers:
      - name: storage-initializer
        env: [{name: AWS_REGION, value: eu-west-1}]
    containers:
      - name: main
        image: example.com/vllm:1
        args: ['--hf-overrides={"a":1,"b":2}', --max-num-seqs 64]
        env:
          - {name: LENGTH, value: 8192}
          - name: VLLM_ADDITIONAL_ARGS
            value: |
              --max-model-len ${LENGTH} --chat-template /mnt/models/chat.jinja
              --speculative-config '{"method": "ngram"}' --ssl-certfile /var/run/kserve/tls/tls.crt
        ports: [{containerPort: 8000}]
        readinessProbe: {httpGet: {path: /health, port: 8000, scheme: HTTPS}}
        resources: {limits: {nvidia.com/gpu: 4}}
        volumeMounts:
          - {name: tls-certs, mountPath: /var/run/kserve/tls}
    volumes:
      - {name: dshm, emptyDir: {medium: Memory, sizeLimit: 8Gi}}
  worker:
    nodeSelector: {pool: h100-workers}
    containers:
      - name: main
        env: [{name: NCCL_DEBUG, value: INFO}]
  prefill:
    replicas: 3
    template:
      containers:
        - name: main
          resources: {limits: {nvidia.com/gpu: 1}}
  router:
    gateway: {refs: [{name: public, namespace: edge, sectionName: https}]}
    route:
      group: chat
      weight: 9
      http:
        spec:
          hostnames: [llm.example.com]
          rules:
            - matches: [{path: {value: "/{{ .ObjectMeta.Namespace }}/{{ .ObjectMeta.Name }}"}}]
              timeouts: {request: 2m, backendRequest: 30s}
    scheduler:
      replicas: 2
      pool: {spec: {targetPorts: [{number: 8000}]}}
      config:
        inline:
          plugins:
            - {type: queue-scorer}
            - {type: prefix-based-pd-decider, parameters: {nonCachedTokens: 16}}
status:
  url: http://old.example.com
