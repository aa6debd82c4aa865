# Recua's image. The engines' pods use it too, so every namespace with Models must be able to pull it.
image: localhost/recua:dev
imagePullPolicy: IfNotPresent
imagePullSecrets: [] # such as [{name: registry}]

# required: callers need a key or a token. none: anyone who reaches the gateway may call any Model.
auth: required

# Where a bare model name is looked for, in order, after the namespace of the caller's key.
namespaces: [default]

# The origins of the web pages that may call the API; "*" is all.
cors:
  origins: [] # such as [https://app.example.com]

# Accepts the ID tokens of this issuer as credentials.
oidc:
  issuer: ""
  audience: ""
  userClaim: sub
  groupsClaim: groups

# Lets the gateways share quota counters and usage. Without it each counts alone, in memory.
valkey:
  # Runs one Valkey in recua-system.
  install: false
  image: docker.io/valkey/valkey:8.1.3
  # A claim of this size keeps the counters over a restart.
  storage: {size: "", className: ""}
  resources:
    requests: {cpu: 50m, memory: 64Mi}
  # Your own Valkey or Redis, such as redis://valkey.data:6379, and a Secret in recua-system with the key "password".
  url: ""
  passwordSecret: ""
  # What happens to requests under a limit while it is away: local (count on each gateway), allow or deny.
  outage: local

# The namespaces whose Models may do each of these things; "*" is all.
permissions:
  serviceAccounts: [] # run as a service account, as for workload identity
  root: [] # run as root within the container
  hostAccess: [] # host paths, ports and namespaces
  privileged: [] # privileged containers and added capabilities
  fileSources: [] # file:// sources, which read the node's disk
  external: [] # route to other servers; lets the gateway read Secrets, for their credentials

# TLS from Recua's own CA between the gateway and the engines. It applies to replicas that start afterwards.
engineTLS:
  enabled: false
  lifetime: 2160h

# Keeps downloaded weights on each node. It is a host path, so namespaces with Models must allow privileged pods.
nodeCache:
  enabled: false
  path: /var/lib/recua/cache

# An engine that asks for one of these resources runs as root with IPC_LOCK, which RDMA needs.
rdma:
  resources: [] # such as [rdma/ib]

networkPolicy:
  enabled: true
  # NetworkPolicy peers that may scrape the engines' and Ray's own metrics.
  metricsFrom: []

# How long a replica of several nodes may hold machines for only some of them.
placementTimeout: 5m

# Leaves users and groups to the platform: true, false, or auto to look for OpenShift's API.
openshift: auto

gateway:
  replicas: 2
  service:
    type: ClusterIP
    annotations: {}
  # A kubernetes.io/tls Secret in recua-system, served on port 443 and reloaded when it changes.
  tlsSecret: ""
  # A stopping gateway accepts connections until it has had no new one for this long, and for at most 30s more.
  shutdownDelay: 5s
  # How long its requests may then take to finish.
  drainTimeout: 10m
  args: [] # more flags of recua gateway
  env: []
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

controller:
  # One leads, and any others stand by.
  replicas: 1
  env: []
  resources:
    requests: {cpu: 50m, memory: 128Mi}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecret: ""
  annotations: {}

# Sends traces over OTLP when the endpoint is set.
tracing:
  endpoint: "" # such as http://collector.monitoring:4318
  protocol: http/protobuf # or grpc
  sampleRatio: 1

# For the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
